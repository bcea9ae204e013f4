"""Models that differ by step, Gaussian noise, and rewards that keep their own randomness."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import (
    BANDIT_ONLY,
    NEEDS_MORE,
    TABULAR,
    Fixed,
    FixedMixture,
    assert_mean,
    make,
    river,
    run_seeds,
    same_law,
)

import jaxcorrl as jc
from jaxcorrl.sweeps.names import ADVERSARIES
from jaxcorrl.testing import _require_numbers

KEY = jax.random.key(0)


def drawn_tables(seed, horizon=4, states=3, actions=2):
    generator, shape = np.random.default_rng(seed), (horizon, states, actions)
    return generator.dirichlet(np.ones(states), shape), generator.random(shape)


class Mixer(FixedMixture):
    def init(self, key, spec):
        return jc.Counts.of(spec, (len(self.policies),))


@pytest.mark.parametrize("layout", ["dense", pytest.param("lists", marks=pytest.mark.slow)])
def test_exact_values_by_step_match_numpy(layout):
    for seed in range(3):
        (moves, rewards), start = drawn_tables(seed), np.array([0.2, 0.5, 0.3])
        mdp = jc.MDP.from_steps(moves, rewards, start).with_layout(layout)
        policies = np.random.default_rng(seed).integers(0, 2, (2, 4, 3))
        best, mass, visits = np.zeros(3), start, np.zeros((4, 3, 2))
        for step in range(4):
            best = (rewards[3 - step] + moves[3 - step] @ best).max(1)
            visits[step, range(3), policies[0, step]] = mass
            mass = np.einsum("sa,sat->t", visits[step], moves[step])
        value = (visits * rewards).sum()
        assert jc.optimal_value(mdp) == pytest.approx(start @ best, rel=1e-6)
        assert jc.evaluate(mdp, policies[0]) == pytest.approx(value, rel=1e-6)
        assert jc.policy_gaps(mdp, policies)[0] == pytest.approx(start @ best - value, rel=1e-5)
        np.testing.assert_allclose(jc.occupancy(mdp, policies[0]), visits, atol=1e-6)


@pytest.mark.parametrize("engine", ["scan", "leap"])
@pytest.mark.slow
def test_a_run_by_step_has_numpys_costs_regret_and_counts(engine):
    (moves, rewards), (aimed, paid) = drawn_tables(0), drawn_tables(1)
    mdp, policy = jc.MDP.from_steps(moves, rewards), np.random.default_rng(0).integers(0, 2, (4, 3))
    attack = jc.adversaries.Scheduled(rewards=paid[0], transitions=aimed, strength=0.5)
    run = run_seeds(mdp, Mixer(policy[None], np.ones(1), 40), attack, 256, (41,), engine)
    costs = np.abs(paid[0] - rewards).max((1, 2)), np.abs(aimed - moves).sum(-1).max((1, 2))
    found = run.reward_corruption[0, 0], run.transition_corruption[0, 0]
    np.testing.assert_allclose(found, 41 * 0.5 * np.sum(costs, 1), rtol=1e-5)
    np.testing.assert_allclose(run.regret, 41 * jc.policy_gaps(mdp, policy[None])[0], rtol=1e-5)
    mass, expected, mixed = np.eye(3)[0], np.zeros(moves.shape), (moves + aimed) / 2
    for step, taken in enumerate(policy):
        expected[step, range(3), taken] = 40 * mass[:, None] * mixed[step, range(3), taken]
        mass = expected[step].sum((0, 1)) / 40
    assert_mean(run.state.learner.transitions[:, 0], expected)
    assert_mean(run.state.learner.rewards[:, 0], expected.sum(-1) * (rewards + paid[0]) / 2)


@pytest.mark.slow
def test_every_attack_works_by_step():
    parts = [make("adversary", name) for name in ADVERSARIES if name not in NEEDS_MORE]
    parts = [part.replace(reward_budget=3, transition_budget=4) for part in parts]
    mdp = jc.MDP.from_steps(*drawn_tables(0))
    run = run_seeds(mdp, jc.learners.UCBVI(), jc.adversaries.Together(parts), 1, (300,))
    spent = np.asarray(run.state.ledger.total[0, 1:, :2])
    assert (spent.max(1) > 0).tolist() == [
        name != "none" for name in ADVERSARIES if name not in NEEDS_MORE
    ]
    assert (spent <= np.array([3, 4]) + 1e-5).all()


@pytest.mark.parametrize("name", sorted(set(TABULAR) - {"uniform", *BANDIT_ONLY}))
@pytest.mark.slow
def test_every_learner_learns_a_best_action_that_alternates_by_step(name):
    """A learner that pooled its steps would lose 0.8 an episode. It runs with x64 switched."""
    rewards = np.array([[[0.9, 0.1]] * 2, [[0.1, 0.9]] * 2])
    mdp = jc.MDP.from_steps(np.full((2, 2, 2, 2), 0.5), rewards, bernoulli=True)
    with jax.enable_x64(not jax.enable_x64.value):
        run = run_seeds(mdp, make("learner", name), None, 2, (10_000, 20_000))
        _require_numbers(run, "with x64 switched")
    assert (np.diff(run.regret) < 0.4 * 10_000).all()


@pytest.mark.parametrize("engine", ["scan", pytest.param("leap", marks=pytest.mark.slow)])
def test_noise_and_outcomes_have_their_law_on_the_learners_scale(engine):
    """A step pays 0 or 10, with chances 3/4 and 1/4, and noise of 5. That is 1/2 on [0, 1]."""
    moves, paid = np.tile([0.75, 0.25], (2, 1, 1)), np.tile([0.0, 10.0], (2, 1, 1))
    mdp = jc.MDP.from_arrays(moves, paid, 1, noise=5)
    assert jc.Spec.of(mdp, 1).noise == 0.5
    learner = Mixer(np.zeros((1, 1, 2), int), np.ones(1), 16)
    counts = run_seeds(mdp, learner, None, 4000, (17,), engine).state.learner
    wins, total = (
        np.asarray(counts.transitions)[:, 0, 0, 0, 1],
        np.asarray(counts.rewards)[:, 0, 0, 0],
    )
    generator = np.random.default_rng(0)
    assert same_law(wins, generator.binomial(16, 0.25, 4000)) > 1e-3
    assert same_law(total - wins, generator.normal(0, 0.5 * 4, 4000)) > 1e-3


@pytest.mark.optimised
@pytest.mark.parametrize("name", ["ucbvi-phased", "barbar-rl", "barbar-rl-cover"])
@pytest.mark.slow
def test_with_noise_regret_is_sublinear_in_the_mean_and_the_worst_seed(name):
    """A hundred times the episodes cost less than sqrt T would."""
    mdp, learner = river().replace(noise=1.0), make("learner", name)
    regret = np.asarray(run_seeds(mdp, learner, None, 32, (10**8, 10**10), "leap").regret)
    assert regret[:, 1].mean() < 10 * regret[:, 0].mean()
    assert regret[:, 1].max() < 10 * regret[:, 0].max()


@pytest.mark.slow
def test_with_noise_the_engines_agree():
    mdp, learner = river().replace(noise=0.5), jc.learners.UCBVIPhased()
    scanned, leapt = (
        run_seeds(mdp, learner, jc.adversaries.Flip(stop=50), 256, (100, 400), engine, root)
        for root, engine in enumerate(("scan", "leap"))
    )
    assert same_law(scanned.regret, leapt.regret) > 1e-3


@pytest.mark.slow
def test_a_small_gap_beside_a_large_value_is_no_tie():
    mdp = jc.MDP.from_arrays(np.ones((1, 2, 1)), [[0.9, 0.8999]], horizon=1000)
    run = jc.simulate(KEY, mdp, Fixed(jnp.ones((1000, 1), int)), episodes=50, records=1)
    assert run.regret[0] == pytest.approx(5.0, rel=1e-3)


def test_a_tie_that_rounding_would_break_costs_nothing():
    """Both ways round pay 0.1 + 0.2 + 0.3, in another order."""
    moves = np.zeros((6, 2, 6))
    moves[0, [0, 1], [1, 3]] = moves[1, :, 2] = moves[3, :, 4] = moves[[2, 4, 5], :, 5] = 1
    rewards = np.array([[0.1, 0.3], [0.2, 0.2], [0.3, 0.3], [0.2, 0.2], [0.1, 0.1], [0, 0]])
    policies = np.stack([np.zeros((3, 6), int), np.ones((3, 6), int)])
    assert jc.policy_gaps(jc.MDP.from_arrays(moves, rewards, 3), policies).tolist() == [0, 0]
