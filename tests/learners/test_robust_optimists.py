"""UCBVI with a budget, COBE and the CRANE-style learner."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_mean, keys, river, run_seeds

import jaxcorrl as jc
from jaxcorrl.adversaries import Demote, Flip, Hide, ObservationFree, Together
from jaxcorrl.engines.simulate import start
from jaxcorrl.learners import UCBVI, Cobe, Crane, UCBVIRobust
from jaxcorrl.learners.crane import level_path
from jaxcorrl.learners.optimism import robust_bonus, robust_log_term, robust_plan, steps_left

KEY = jax.random.key(0)
SPEC = jc.Spec.of(jc.mdps.random(3, 2, 5), 7)


def test_the_robust_bonus_matches_hand_worked_numbers():
    """ln(64 * 3 * 2 * 5 * 49 / 0.05) = 14.44749, and 10 sqrt(2 * 14.44749 / 10^4) = 0.537541."""
    found = robust_bonus(jnp.array([0, 1, 1e4]), 5, 1, robust_log_term(SPEC, 0.05), 300)
    np.testing.assert_allclose(found, [5, 5, 0.537541 + 0.03], rtol=1e-5)


def test_the_spread_term_matches_hand_worked_numbers():
    """l = 0.5 ln(5 * 3 * 2 * 2 * 10 / 0.05) = 4.696331 and n = 400, so sqrt(2 l / n) = 0.153237.

    At the last step the sinks are worth their cap, 1, and 0.153237 / 2 + l / n = 0.088359. So the
    even fork's next value has the mean 0.544180 and the deviation 0.455820.
    """
    mdp = jc.mdps.fork(0.5, 0.5, 2)
    spec, counts = jc.Spec.of(mdp, 10), jc.Counts(400 * mdp.transitions, 400 * mdp.rewards)
    robust = robust_plan(spec, counts, 0, 0.5, 0.05, jnp.zeros(()), KEY)
    expected = 0.544180 + 0.153237 * (0.5 + 0.455820) + 2 * 4.696331 / 400
    assert robust.values[0, 0] == pytest.approx(expected, rel=1e-5)
    crane = Crane(scale=0, budget_scale=0, spread=0.5)
    state = crane.init(KEY, spec)
    seen = jc.Tally(jnp.uint32(counts.transitions), state.everything.rewards.add(counts.rewards))
    upper, _ = crane._bounds(state.replace(everything=seen))
    np.testing.assert_allclose(upper[:, 0, 0], expected, rtol=1e-5)
    # UCBVI's own v / n adds 2 / 400 at the fork, and 1 / 400 at the poor sink.
    plain = UCBVI(scale=0, spread=0.5)._optimistic_plan(spec, counts, None, steps_left(2), KEY)
    expected += 2 / 400 + (1 - 0.153237) / 800
    assert plain.values[0, 0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("attack", "theta"),
    [
        (None, 0),
        (Together([Flip(stop=10), Hide(transition_budget=7)]), 10 * 4 + 4 * 7 / 2),
        (Demote(reward_budget=33), 33),
    ],
)
def test_the_default_budget_comes_from_the_attack(attack, theta):
    attack = attack or jc.adversaries.NoAdversary()
    state = start(KEY, river(), UCBVIRobust(), attack, 100.0, "scan")
    assert state.learner.budget == pytest.approx(theta)


@pytest.mark.slow
@pytest.mark.optimised
def test_a_budget_saves_ucbvi_from_the_attack_that_ruins_it():
    attack = ObservationFree(blank=50, lure=50, target=[0, 1])
    untold, told = (
        run_seeds(jc.mdps.bandit((0.9, 0.6)), UCBVIRobust(budget=budget), attack, 32, (20_000,))
        for budget in (0, 100)
    )
    assert told.regret.max() < untold.regret.mean() / 10


def test_cobes_weights_and_budgets_match_hand_worked_numbers():
    """k_max = ceil(log2 70) = 7, and 21 * 10 * ln(7 / 0.05) = 1037.745."""
    learner = Cobe(preset="theory", betas=[7, 1, 1])
    state = learner.init(KEY, SPEC)
    assert state.level == 5  # ceil(log2(7 + 10 + 1))
    weights, budgets = learner._base_learners(state)
    np.testing.assert_allclose(weights, [0, 0, 0, 0, 0, 0.625, 0.25, 0.125])
    np.testing.assert_allclose(budgets[5:], np.array([25, 20, 20]) + 1037.745, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize("margin", [None, 2])
def test_cobes_test_fires_under_an_attack_past_its_budget_and_is_silent_without_one(margin):
    attack = ObservationFree(blank=300, lure=300, target=[0, 1])
    attacked, clean = (
        run_seeds(jc.mdps.bandit((0.9, 0.2)), Cobe(margin=margin), foe, 32, (1, 100_000))
        for foe in (attack, attack.replace(strength=0))
    )
    assert 2 ** clean.diagnostics["level"][:, 0].max() < 600
    assert not clean.diagnostics["fails"].any()
    assert (attacked.diagnostics["fails"][:, 1] > 0).all()


@pytest.mark.parametrize("horizon", [1, 5, 20])
def test_cranes_levels_have_their_probabilities(horizon):
    jumps = np.zeros((8, 8))
    for low in range(8):
        for high in range(low + 1, 8):
            jumps[low, high] = 2.0 ** (low - high) / (2 * np.e * horizon * (high + 1))
    exact = np.linalg.matrix_power(jumps + np.diag(1 - jumps.sum(1)), horizon)[0]
    paths = np.asarray(jax.jit(jax.vmap(lambda key: level_path(key, 8, horizon)))(keys(200_000)))
    assert (np.diff(paths) >= 0).all()
    assert_mean(np.eye(8)[paths[:, -1]], exact)
    assert exact[0] == pytest.approx(0.93, abs=0.005)
    assert (exact[1:] < 0.19 * 0.5 ** np.arange(2, 9)).all()


@pytest.mark.parametrize(("own_visits", "allowed"), [(0, [True, True]), (10**6, [True, False])])
def test_a_cautious_level_eliminates_an_action_for_those_below_it(own_visits, allowed):
    """Only the top level has data, which puts the arms 0.8 apart with a bonus of 0.01."""
    learner = Crane(preset="theory")
    state = learner.init(KEY, jc.Spec.of(jc.mdps.bandit((0.9, 0.1)), 8))
    tally = state.by_level
    sums = tally.rewards.total.at[-1].set(own_visits * np.array([[0.9, 0.1]]))
    tally = tally.replace(
        transitions=tally.transitions.at[-1].set(own_visits), rewards=tally.rewards.add(sums)
    )
    upper, found = learner._bounds(state.replace(by_level=tally))
    assert found[0, 0].tolist() == allowed
    assert (upper[0, 0, 0] > 0).tolist() == allowed
    if own_visits:
        bonus = 2 * np.sqrt(2 * np.log(128 * 8**3 / 0.05) / 1e6) + 8 / 1e6
        np.testing.assert_allclose(upper[-1, 0, 0], [0.9 + bonus, 0.1 + bonus], rtol=1e-5)
