"""A loop of the user's own: `Environment` and `as_learner`."""

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from benchmarks.own_loop import own_loop
from support import Fixed, FixedMixture, keys, river, run_seeds, same_law, spread_start

import jaxcorrl as jc
from jaxcorrl.adversaries import Flip, PushDown, SwapActions

KEY = jax.random.key(0)
MDP = spread_start()
POLICY = np.array([[0, 1, 1], [1, 0, 0], [0, 0, 1], [1, 1, 0]])


class Drawn(jc.Adversary):
    """A fixed schedule that differs by seed."""

    def init(self, key, mdp):
        return jax.random.uniform(key, mdp.rewards.shape)

    def corrupt(self, state, episode):
        return jc.Corruption(rewards=state)

    def next_change(self, episode):
        return jnp.inf


class Punish(jc.PolicyAdversary):
    def corrupt(self, state, episode, policy):
        return jc.Corruption(rewards=1 - jax.nn.one_hot(policy, 2))


@pytest.mark.parametrize(
    "attack",
    [
        Drawn(reward_budget=7.5),
        pytest.param(Punish(reward_budget=7.5), marks=pytest.mark.slow),
        pytest.param(PushDown(reward_budget=2.5), marks=pytest.mark.slow),
    ],
    ids=["blind", "policy", "step"],
)
def test_the_same_key_and_policies_give_simulates_episodes_within_the_budget(attack):
    environment, seen = jc.Environment(MDP, attack), []
    state = environment.init(KEY)
    for _ in range(30):
        state, trajectory = environment.play(state, POLICY)
        seen.append((trajectory, state.reward_corruption, state.corrupted_episodes))
    options = {"episodes": 30, "snapshots": {"trajectory": lambda e: e.trajectory}}
    run = jc.simulate(KEY, MDP, Fixed(POLICY), attack, **options)
    jax.tree.map(
        lambda ours, theirs: np.testing.assert_allclose(ours, theirs, 1e-5, 1e-6),
        jax.tree.map(lambda *rows: np.stack(rows), *seen),
        (run.snapshots["trajectory"], run.reward_corruption, run.corrupted_episodes),
    )
    gap = float(jc.optimal_value(MDP)) - oracle.value(MDP, POLICY)
    assert state.regret == pytest.approx(30 * gap, rel=1e-5)
    assert state.reward_corruption == pytest.approx(attack.reward_budget)
    assert state.episodes == 30
    assert isinstance(state, jc.EnvironmentState)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mdp", "learner", "attack"),
    [
        (river(), jc.learners.UCBVI(), Flip(reward_budget=40)),
        (
            jc.mdps.garnet(states=13, actions=2, branching=2, horizon=3),
            jc.learners.UCBVIPhased(growth=2),
            SwapActions(transition_budget=40),
        ),
    ],
    ids=["episodic", "phased on lists"],
)
def test_a_batched_loop_has_simulates_law(mdp, learner, attack):
    environment, episodic = jc.Environment(mdp, attack), jc.as_learner(learner)
    loop = jax.jit(jax.vmap(lambda key: own_loop(environment, episodic, 60, key)))
    ours, theirs = loop(keys(500, 1)), run_seeds(mdp, learner, attack, 500, (60,)).regret
    assert np.std(ours) > 0
    assert same_law(ours, theirs) > 1e-3
    counts = jc.Counts.of(environment.spec(60))
    assert isinstance(counts.transitions, jc.Successors) == (mdp.layout == "lists")


def test_a_phased_learner_gets_each_phases_counts_by_slot():
    arms = jc.mdps.bandit([0.25, 0.5, 1.0], bernoulli=False)
    mixture = FixedMixture(jnp.array([2, 0, 1]).reshape(3, 1, 1), jnp.array([3.0, 1.0, 0.0]), 40)
    options = {"episodes": 81, "records": [40, 80, 81], "sums": {"best": lambda e: e.regret == 0}}
    run = jc.simulate(KEY, arms, jc.as_learner(mixture), **options)
    counts, best = run.state.learner.learner, np.diff(run.sums["best"])[0]
    assert 20 < best < 40
    assert counts.visits[:, 0].tolist() == [[0, 0, best], [40 - best, 0, 0], [0, 0, 0]]
    assert counts.rewards.sum() == best + 0.25 * (40 - best)
    broken = jc.as_learner(mixture.replace(weights=-mixture.weights))
    assert np.isnan(jc.simulate(KEY, arms, broken, **options).regret).all()


def test_bad_input_is_refused_by_name_or_marked():
    environment = jc.Environment(MDP, Punish(reward_budget=7.5))
    state = environment.init(KEY)
    for call, message in [
        (lambda: environment.play(state, POLICY.T), r"policy must have shape \[H, S\]"),
        (lambda: environment.play(state, 2 * POLICY), r"policy\[0, 1\] is 2"),
        (lambda: jax.jit(environment.play)(state, POLICY / 2), "policy must hold integers"),
        (lambda: environment.play(KEY, POLICY), "state must come from init"),
        (lambda: environment.play(jax.tree.map(lambda x: x[None], state), POLICY), "one seed's"),
        (lambda: environment.init(0), "key must be one key"),
        (lambda: environment.spec(1e12), "episodes must be in"),
        (lambda: jc.Environment("riverswim"), "mdp must be an instance"),
        (lambda: jc.Environment(MDP, Flip), "adversary must be an instance"),
        (lambda: jc.as_learner("ucbvi"), "learner must be an instance"),
    ]:
        with pytest.raises(jc.InputError, match=message):
            call()
    assert np.isnan(jax.jit(environment.play)(state, 2 * POLICY)[0].regret)
