import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import Fixed, river, run_seeds

import jaxcorrl as jc
from jaxcorrl.adversaries import ObservationFree, Staged, Together
from jaxcorrl.attacks.aims import MOVES, REWARDS

STAY = Fixed(np.zeros((4, 3), int))
# The first action chooses a room, which pays 0.9 or 0.8.
ROOMS = jc.MDP.from_arrays(np.eye(3)[[[1, 2], [1, 1], [2, 2]]], [[0, 0], [0.9, 0.9], [0.8, 0.8]], 2)


@jax.jit
def targets(attack, mdp):
    return attack.init(jax.random.key(0), mdp)


@pytest.mark.parametrize(
    ("word", "hall", "rooms"),
    [
        ("blank", [0, 0], [[0, 0], [0, 0]]),
        ("lure", [0, 1], [[1, 0], [1, 0]]),
        ("flip", [1, 1], [[0.1, 0.1], [0.2, 0.2]]),
        ("bury", [0, 0], [[0, 0], [0.8, 0.8]]),
        ("sink", [0, 0], [[0.65, 0.65], [0.8, 0.8]]),
    ],
)
def test_rewards_change_as_worked_by_hand_and_only_where_they_can_be_met(word, hall, rooms):
    expected = [[hall, *ROOMS.rewards[1:]], [[0, 0], *rooms]]
    np.testing.assert_allclose(targets(Staged(rewards=word), ROOMS).rewards, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("word", "from_the_hall", "from_the_rooms"),
    [("swap", [2, 1], [1, 2]), ("detour", [1, 1], [1, 2]), ("trap", [0, 0], [0, 0])],
)
def test_moves_change_as_worked_by_hand(word, from_the_hall, from_the_rooms):
    moves = np.asarray(targets(Staged(moves=word), ROOMS).transitions)
    np.testing.assert_array_equal(moves[0, 0], np.eye(3)[from_the_hall])
    np.testing.assert_array_equal(moves[1, 1:, 0], np.eye(3)[from_the_rooms])


@pytest.mark.slow
@pytest.mark.parametrize("horizon", [5, 20])
def test_lists_of_successors_get_the_targets_of_a_dense_table(horizon):
    mdp = jc.mdps.riverswim(16, horizon)
    assert mdp.layout == "lists"
    for rewards, moves in zip(REWARDS[2:], MOVES, strict=True):
        attack = Staged(rewards=rewards, moves=moves)
        listed, dense = (targets(attack, each) for each in (mdp, mdp.with_layout("dense")))
        assert isinstance(listed.transitions, jc.Successors)
        np.testing.assert_allclose(np.asarray(listed.transitions), dense.transitions, atol=1e-6)
        np.testing.assert_allclose(listed.rewards, dense.rewards, atol=1e-6)


def test_pulses_follow_the_opening_and_grow():
    """They are due at episodes 10, 100 and 1,000."""
    timing = {"start": 4, "opening_length": 6, "length": 22, "pulses": 3, "until": 10_000}
    attack = Staged(moves="swap", strength=0.5, growth=0, **timing)
    state, episodes = targets(attack, ROOMS), jnp.arange(1200)
    played = jax.jit(jax.vmap(lambda attack, now: attack.corrupt(state, now), (None, 0)))

    def spans(strengths):
        assert set(np.unique(strengths)) == {0, 0.5}
        return np.flatnonzero(np.diff(strengths, prepend=0)).tolist()

    even = played(attack, episodes)
    assert spans(even.reward_strength) == [4, 17, 100, 108, 1000, 1007]
    assert spans(even.transition_strength) == [10, 17, 100, 108, 1000, 1007]
    np.testing.assert_array_equal(even.rewards[9:11], [state.opening, state.rewards])
    growing = played(attack.replace(length=30, growth=0.5), episodes)
    assert spans(growing.transition_strength) == [10, 12, 100, 107, 1000, 1021]
    changes = jax.jit(jax.vmap(attack.next_change))(jnp.array([0, 4, 9, 10, 17, 1006, 1007]))
    assert changes.tolist() == [4, 10, 10, 17, 100, 1007, np.inf]


def test_a_pulse_of_one_episode_is_placed_exactly_late_in_a_long_run():
    attack = Staged(start=10**15 + 1, length=1)
    assert [float(attack.next_change(10**15 + each)) for each in (0, 1)] == [1e15 + 1, 1e15 + 2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rewards": "burry"}, "did you mean 'bury'"),
        ({"moves": "lure"}, "unknown moves"),
        ({"pulses": 129}, "pulses must be in"),
        ({"length": np.inf}, "length must be"),
        ({"start": 2**53}, "must end by"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(jc.InputError, match=message):
        Staged(**settings)


@pytest.mark.parametrize(
    ("settings", "blank", "lure"),
    [
        ({"blank": 2, "lure": 6, "reward_budget": 16}, 1, 3),
        ({"blank": 2, "lure": 6, "reward_budget": 1000}, 2, 6),
        ({"blank": 20, "lure": np.inf, "reward_budget": 16}, 2, 2),
        pytest.param({"reward_budget": 16}, 2, 2, marks=pytest.mark.slow),
        pytest.param({"reward_budget": 24_000}, 3000, 3000, marks=pytest.mark.slow),
        pytest.param({"blank": 9, "reward_budget": 16, "fit": False}, 4, 0, marks=pytest.mark.slow),
    ],
)
def test_a_budget_leaves_the_observation_free_attack_its_lure(settings, blank, lure):
    """Either stage costs 4 an episode. Staying earns 0.4 in a clean one, and 4 in the lure."""
    run = run_seeds(river(), STAY, ObservationFree(**settings, target=[0, 0]), 1, (7000,))
    assert run.corrupted_episodes[0, 0] == blank + lure
    earned = 4 * lure + 0.4 * (7000 - blank - lure)
    assert run.state.learner.counts.rewards[0, 0, 0] == pytest.approx(earned, abs=0.1)


@pytest.mark.slow
def test_a_part_of_a_composite_is_fitted_too():
    attack = Together([ObservationFree(reward_budget=16, target=[0, 0])])
    counts = run_seeds(river(), STAY, attack, 1, (4,)).state.learner.counts
    assert counts.rewards[0, 0, 0] == pytest.approx(8)
