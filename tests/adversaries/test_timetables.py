"""Timetables at the limits of the clocks, and their fields as users read them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import FixedMixture, make, river, run_seeds

import jaxcorrl as jc
from jaxcorrl.adversaries import Flip, Hide, ObservationFree, Sequence, Together
from jaxcorrl.engines.choice import choose_engine
from jaxcorrl.engines.simulate import start

KEY = jax.random.key(0)
ARMS = jc.mdps.bandit([0.9, 0.1])
FIRST_ARM = FixedMixture(np.zeros((1, 1, 1), int), np.ones(1), np.inf)


def traced_run(attack, episodes, mdp=ARMS):
    """The run's shapes. The attack is not traced, and nothing is played."""
    learner = jc.learners.UCBVIPhased()
    return jax.eval_shape(
        lambda key: jc.simulate(key, mdp, learner, attack, episodes=episodes), KEY
    )


@pytest.mark.parametrize(
    "attack",
    [
        Flip(period=1e15, pulse=1, reward_budget=1000),
        Flip(period=10**15 + 1, pulse=2**20),
        Together([Flip(stop=3), Flip(period=1e15)]),
        Sequence([Flip(strength=1e-9, reward_budget=4e7), Flip(stop=5)]),
        ObservationFree(start=2**53, blank=3, lure=3),
    ],
)
def test_changes_that_the_clock_cannot_place_are_refused(attack):
    with pytest.raises(ValueError, match=r"past 2\^53"):
        traced_run(attack, 1e17)


def test_under_jit_they_are_marked_and_those_that_it_can_place_are_right():
    def spent(**timetable):
        run = run_seeds(ARMS, FIRST_ARM, Flip(**timetable), 1, (1e17,), "leap")
        return run.reward_corruption[0, 0]

    assert np.isnan(spent(period=1e15, pulse=1, reward_budget=1000))
    assert np.isnan(spent(period=10**15 + 1, pulse=2**20, reward_budget=1e9))
    for timetable, expected in (
        ({"period": 1e15, "pulse": 1024}, 100 * 1024 * 0.8),
        ({"period": 1e15, "stop": 5e15}, 4),
        ({"period": 1000, "reward_budget": 8}, 8),
        ({"strength": 1e-9, "reward_budget": 4e7}, 4e7),
    ):
        assert traced_run(Flip(**timetable), 1e17).engine == "leap"
        assert spent(**timetable) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("attack", "theta"),
    [
        (Flip(start=2**24 + 1, stop=2**24 + 3), 1.6),
        (Sequence([Flip(start=2**30 + 65, stop=2**30 + 66), Flip(start=1, stop=4)]), 3.2),
    ],
)
def test_a_timetable_is_exact_where_float32_is_not(attack, theta):
    state = start(KEY, ARMS, jc.learners.UCBVIRobust(budget="known"), attack, 2e9, "scan")
    assert state.learner.budget == pytest.approx(theta)


def test_numbers_past_float32_and_float64_are_kept_or_refused():
    assert Flip(stop=2**24 + 1).next_change(jnp.int32(2**24)) < np.inf
    with jax.enable_x64(True):
        assert float(jax.jit(lambda n: Flip(start=n))(2**52 + 2**17 + 1).start) == 2**52 + 2**17 + 1
    with pytest.raises(ValueError, match="start must be in"):
        Flip(start=2**53 + 1)


@pytest.mark.parametrize(
    "attack",
    [
        Flip(period=10),
        Flip(period=10, transition_budget=1),
        Hide(period=10, reward_budget=1),
        Together([Flip(period=10), Hide(stop=5)], transition_budget=1),
        Sequence([Hide(transition_budget=5), Flip(period=10)]),
    ],
)
def test_too_many_leaps_are_refused_with_their_count(attack):
    with pytest.raises(ValueError, match=r"2e\+12 leaps"):
        traced_run(attack, 1e13, river())


@pytest.mark.parametrize(
    "attack",
    [
        Flip(period=10, reward_budget=100),
        Flip(period=10, stop=1000),
        ObservationFree(period=10),
        Together([Flip(period=10), Flip()], reward_budget=100),
        Sequence([Flip(), Flip(period=10)]),
    ],
)
def test_pulses_that_soon_end_or_never_come_are_not_refused(attack):
    assert traced_run(attack, 1e13, river()).engine == "leap"


def test_auto_chooses_alike_however_the_attack_is_traced():
    def run(attack):
        return jc.simulate(KEY, ARMS, FIRST_ARM, attack, episodes=1e6, records=1)

    attacks, engine = [Flip(period=10), Flip()], traced_run(Flip(period=10), 1e6).engine
    stacked = jax.tree.map(lambda *leaves: jnp.array(leaves), *attacks)
    assert jax.eval_shape(run, attacks[0]).engine == engine
    assert jax.eval_shape(jax.vmap(run), stacked).engine == engine
    periods = jnp.array([1, 10])
    assert jax.eval_shape(jax.vmap(lambda n: run(Flip(period=n))), periods).engine == engine


def test_a_sweep_counts_pulses_with_the_budget_that_is_spent():
    def choice(**budgets):
        return choose_engine("auto", ARMS, FIRST_ARM, Flip(period=10, **budgets), 10**7)

    assert choice(transition_budget=1) == "scan"
    assert choice(reward_budget=1, transition_budget=0) == "leap"


@pytest.mark.parametrize("field", ["start", "stop", "period", "pulse", "blank", "lure"])
@pytest.mark.parametrize("number", [5, 10**12 + 1])
def test_a_field_reads_back_as_its_number(field, number):
    attack = ObservationFree(**{"period": 2**50, field: number})
    rebuilt = jax.jit(lambda same: same)(attack)
    for read in (getattr(each, field) for each in (attack, attack.replace(strength=0.5), rebuilt)):
        assert read == number == int(read) == np.asarray(read)
        assert number - 1 < read <= number
        assert read != number + 1
        assert (read + 1, 2 * read, 1 - read, read // 2) == (
            number + 1,
            2 * number,
            1 - number,
            number // 2,
        )
        assert (hash(read), repr(read), f"{read:,}") == (hash(number), str(number), f"{number:,}")
        assert range(read) == range(number)


def test_attacks_with_equal_timetables_are_equal_and_are_checked_again():
    assert Flip(start=5) == Flip(start=5.0) != Flip(start=6)
    assert len({Flip(start=5), Flip().replace(start=5)}) == 1
    assert Flip().stop == np.inf
    with pytest.raises(ValueError, match="period must be in"):
        Flip(period=Flip().start)


@pytest.mark.parametrize("name", ["flip", "observation-free", "demote", "flip then hide"])
def test_an_episode_may_be_a_python_integer(name):
    attack = make("adversary", name)
    state = attack.init(KEY, river())
    jax.tree.map(
        np.testing.assert_array_equal, attack.corrupt(state, 0), attack.corrupt(state, jnp.int32(0))
    )


def test_python_integers_are_exact():
    late = Flip(start=10**12 + 1, stop=10**12 + 3)
    state, episodes = late.init(KEY, ARMS), range(10**12, 10**12 + 4)
    assert [float(late.corrupt(state, n).reward_strength) for n in episodes] == [0, 1, 1, 0]
    assert [late.next_change(n) for n in (0, 10**12 + 1)] == [10**12 + 1, 10**12 + 3]


def test_a_users_timetabled_attack_plays_its_stages():
    class Fading(jc.adversaries.Timetabled):
        def target_at(self, state, turn):
            return jc.Corruption(rewards=jnp.array([[0.0, 0.1]]) + jnp.eye(1, 2) * (turn >= 2) / 2)

        def stage_lengths(self):
            return 2, 3

    run = run_seeds(ARMS, FIRST_ARM, Fading(period=10), 1, (15, 1000))
    np.testing.assert_allclose(run.reward_corruption[0], [1.8, 1.8 + 1.2], rtol=1e-6)
