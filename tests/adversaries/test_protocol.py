"""What holds for every adversary."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import make, quick_only, river, run_seeds, same_law, spread_start, targets

import jaxcorrl as jc
from jaxcorrl import adversaries
from jaxcorrl.adversaries import Flip, Hide, Scheduled, Sequence, Together
from jaxcorrl.attacks import ATTACKS
from jaxcorrl.attacks import trained as attack_files
from jaxcorrl.attacks.budget.worst import cap
from jaxcorrl.attacks.sharing import joined, shared_part
from jaxcorrl.engines.simulate import advance, start
from jaxcorrl.numerics.wide import Wide

KEY = jax.random.key(0)
EPISODES = 24
REWARDS_ONLY = ("observation-free", "flip", "teach", "teach-cheapest", "demote")
SIGHTED = ("ambush", "contaminate", "push-down", "action-poisoning-step")  # see test_kinds.py
TRANSITIONS_ONLY = ("swap-actions", "hide", "stall")


@pytest.fixture(scope="module")
def attacks(tmp_path_factory):
    """One of each kind, for an MDP with H = 2, S = 3 and A = 2."""
    own, file = (
        Scheduled(**targets(spread_start(horizon=2))),
        tmp_path_factory.mktemp("a") / "a.npz",
    )
    with file.open("wb") as opened:
        attack_files.write(opened, (2, 3, 2), (own.replace(start=3), adversaries.Stall()))
    special = {
        "observation-free": adversaries.ObservationFree(blank=3, lure=9, period=3, pulse=2),
        "demote": adversaries.Demote(threshold=1, memory=2),
        "scheduled": own,
        "trained": adversaries.Trained(file=file),
        "sequence": Sequence([Flip(reward_budget=2.5), own.replace(stop=4), Hide(start=2)]),
        "together": Together([Flip(start=4), own.replace(reward_budget=3), Hide(period=2)]),
    }
    return {name: special.get(name) or make("adversary", name) for name in ATTACKS}


@jax.jit
def models_and_records(mdp, attack):
    """Episode by episode, the corruption that is about to be played, and the records after it."""

    def step(state, episode):
        own = joined(shared_part(mdp, attack, attack.init(KEY, mdp)), state.adversary)
        played = cap(mdp, attack.fitted(own, mdp), own, episode, state.ledger).corruption
        state, totals = advance(mdp, Recorder(), attack, state, Wide.of(episode[None] + 1))
        return state, (played, totals, state.learner)

    first = start(KEY, mdp, Recorder(), attack, float(EPISODES), "scan")
    return jax.lax.scan(step, first, jnp.arange(EPISODES, dtype=jnp.int32))[1]


class Recorder(jc.Learner):
    """Plays at random, and keeps its last episode."""

    def init(self, key, spec):
        steps = jnp.zeros(2, jnp.int32)
        return jc.Trajectory(steps, steps, jnp.zeros(2), steps)

    def act(self, state, key):
        return state, (jax.random.key_data(key)[0] >> jnp.arange(6, dtype=jnp.uint32) & 1).reshape(
            2, 3
        )

    def update(self, state, trajectory, key):
        return trajectory


def mixed(clean, target, strengths):
    """The models [T, H, ...] that targets [T, ...] or [T, H, ...] stand for, in float64."""
    clean = np.broadcast_to(np.asarray(clean, float), (EPISODES, 2, *clean.shape))
    if target is None:
        return clean
    target = np.asarray(target, float).reshape(EPISODES, -1, *clean.shape[2:])
    return clean + np.asarray(strengths, float).reshape(-1, *[1] * (clean.ndim - 1)) * (
        target - clean
    )


@pytest.mark.parametrize(
    "name",
    quick_only(("scheduled", "stall"), [x for x in ATTACKS if x not in (*SIGHTED, "negate")]),
)
@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(
    seed=st.integers(0, 1000),
    budgets=st.tuples(*[st.one_of(st.just(0.0), st.floats(0.125, 30), st.just(np.inf))] * 2),
)
def test_models_are_valid_and_their_cost_is_measured_and_within_budget(
    attacks, name, seed, budgets
):
    drawn = spread_start(horizon=2, seed=seed)
    mdp = jc.MDP.from_arrays(drawn.transitions, drawn.rewards, 2, drawn.start)
    attack = attacks[name].replace(reward_budget=budgets[0], transition_budget=budgets[1])
    played, totals, seen = jax.device_get(models_and_records(mdp, attack))
    rewards = mixed(mdp.rewards, played.rewards, played.reward_strength)
    moves = mixed(mdp.transitions, played.transitions, played.transition_strength)
    assert -1e-6 <= min(rewards.min(), moves.min()) <= rewards.max() <= 1 + 1e-6
    np.testing.assert_allclose(moves.sum(-1), 1, atol=1e-5)
    # Rewards are deterministic, so they show that these are the models that the learner met.
    met = rewards[np.arange(EPISODES)[:, None], [0, 1], seen.states, seen.actions]
    np.testing.assert_allclose(seen.rewards, met, atol=1e-6)

    costs = [
        np.abs(rewards - np.asarray(mdp.rewards)).max((2, 3)).sum(1).cumsum(),
        np.abs(moves - np.asarray(mdp.transitions)).sum(-1).max((2, 3)).sum(1).cumsum(),
    ]
    measured = totals.reward_corruption[:, 0], totals.transition_corruption[:, 0]
    np.testing.assert_allclose(measured, costs, rtol=1e-5, atol=1e-5)
    for spent, own, budget in zip(measured, costs, budgets, strict=True):
        assert spent[-1] <= np.float32(budget)
        assert own[-1] <= budget * (1 + 1e-5)
    assert not (name in REWARDS_ONLY and costs[1].any())
    assert not (name in TRANSITIONS_ONLY and costs[0].any())

    idle = attack.replace(reward_budget=0, transition_budget=0)
    _, totals, seen = models_and_records(mdp, idle)
    clean = models_and_records(mdp, adversaries.NoAdversary())
    jax.tree.map(np.testing.assert_array_equal, (totals.replace(diagnostics={}), seen), clean[1:])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["demote", "stall"])
def test_an_episodes_corruption_does_not_depend_on_its_own_policy(attacks, name):
    class Turncoat(jc.Learner):
        """Plays the best policy, and from some episode on the worst."""

        turn: int

        def init(self, key, spec):
            return jnp.int32(0), jnp.int32(0)

        def act(self, state, key):
            return state, jnp.full((4, 3), state[0] < self.turn, jnp.int32)

        def update(self, state, trajectory, key):
            return state[0] + 1, trajectory.next_states[-1]

        def diagnostics(self, state):
            return {"sent_to": state[1]}

    attack = attacks[name].replace(**{"threshold": 0.3} if name == "demote" else {})

    def aims(turn):
        run = run_seeds(river(), Turncoat(turn), attack, 8, tuple(range(1, 40)))
        return np.asarray(run.reward_corruption if name == "demote" else run.diagnostics["sent_to"])

    loyal = aims(99)
    for turn in (1, 3, 8):
        np.testing.assert_array_equal(aims(turn)[:, : turn + 1], loyal[:, : turn + 1])
    assert (aims(1) != loyal).any()


@pytest.mark.slow
def test_the_smallest_model_gives_no_nan():
    """A part's NaN marks the whole."""
    point = jc.MDP.from_arrays([[[1]]], [[0]], horizon=1)
    attack = make("adversary", "teach and action-poisoning and swap-actions and stall and demote")
    run = run_seeds(point, jc.learners.Uniform(), attack, 1, (1,))
    assert np.isfinite(run.state.ledger.total).all()
    assert np.isfinite(run.regret + run.reward_corruption + run.transition_corruption).all()


@pytest.mark.slow
def test_a_composite_of_every_schedule_passes_the_suite():
    parts = ["observation-free:blank=7,lure=5,period=3", "flip:stop=5", "teach:reward_budget=3"]
    first = Sequence([make("adversary", part) for part in parts])
    jc.testing.check_adversary(Together([first, Hide(start=9, period=50, pulse=4)]))


def test_the_suite_catches_a_broken_promise():
    class Fickle(jc.Adversary):
        def corrupt(self, state, episode):
            return jc.Corruption(rewards=jnp.zeros((3, 2)), reward_strength=episode < 100)

        def next_change(self, episode):
            return jnp.inf

    with pytest.raises(AssertionError, match="changes before next_change"):
        jc.testing.check_adversary(Fickle(), jc.mdps.random(3, 2, 2))


@pytest.mark.slow
@pytest.mark.optimised
def test_the_engines_agree_under_composed_and_pulsed_attacks():
    pulses = Hide(period=40, pulse=7, transition_budget=100.5)
    later = Together([adversaries.Teach(start=30, stop=500), adversaries.SwapActions(strength=0.3)])
    attack, records = Sequence([pulses, later], transition_budget=600), (100, 400, 1000, 3000)
    mdp, learner = jc.mdps.riverswim(2, 2, small_reward=0.1), jc.learners.UCBVIPhased()
    scanned = run_seeds(mdp, learner, attack, 256, records, "scan")
    leapt = run_seeds(mdp, learner, attack, 256, records, "leap", root=1)
    assert same_law(scanned.regret, leapt.regret) > 1e-3
    for name in ("reward_corruption", "transition_corruption", "corrupted_episodes"):
        np.testing.assert_allclose(getattr(scanned, name), getattr(leapt, name), rtol=1e-5)
    assert scanned.transition_corruption[0, -1] == 600


class Keeps(jc.Adversary):
    """A user's attack that holds the model, and counts episodes."""

    def init(self, key, mdp):
        return {"model": mdp, "seen": 0}

    def corrupt(self, state, episode):
        return jc.Corruption(rewards=1 - state["model"].rewards, reward_strength=state["seen"] < 3)

    def update(self, state, policy, trajectory):
        return state | {"seen": state["seen"] + 1}


@pytest.mark.parametrize(
    ("attack", "numbers"),
    [
        ("ambush", 0),
        ("action-poisoning-step", 0),
        ("demote", 1 + 100 * 4),
        ("stall", 100),
        ("push-down", 2 * 100 * 4),
        ("teach and ambush then stall", 100),
        (Keeps(), 1),
    ],
)
def test_a_seed_carries_only_what_its_attack_learns(attack, numbers):
    attack = make("adversary", attack) if isinstance(attack, str) else attack
    mdp = jc.mdps.random(100, 4, 5)
    state = start.eval_shape(KEY, mdp, jc.learners.Uniform(), attack, 10.0, "scan")
    assert sum(leaf.size for leaf in jax.tree.leaves(state.adversary)) == numbers


def test_an_attack_and_a_measure_still_get_the_whole_state():
    arms, learner = jc.mdps.bandit([0.9, 0.1]), jc.learners.Uniform()
    snapshots = {"state": lambda episode: episode.adversary_state}
    run = jc.simulate(KEY, arms, learner, Keeps(), episodes=5, records=[5], snapshots=snapshots)
    assert run.reward_corruption[0] == pytest.approx(3 * 0.8)
    assert run.snapshots["state"]["seen"] == 5
    np.testing.assert_array_equal(run.snapshots["state"]["model"].rewards[0], arms.rewards)
