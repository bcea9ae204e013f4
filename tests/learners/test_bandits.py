"""UCB, Tsallis-INF, BARBAR and BARBAT."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize
from support import run_seeds, step_of

import jaxcorrl as jc
from jaxcorrl.learners import UCB, Barbar, Barbat, TsallisINF

KEY = jax.random.key(0)


def spec_of(arms, episodes):
    return jc.Spec.of(jc.mdps.bandit([0.5] * arms), episodes)


def sums_by_arm(sums):
    """The counts of a phase in which each arm earned so much."""
    return jc.Counts(jnp.zeros((len(sums), 1, len(sums), 1)), jnp.diag(jnp.array(sums))[:, None])


@pytest.mark.parametrize(("reward", "arm"), [(0.67, 0), (0.72, 1)])
def test_ucb_follows_the_hand_worked_index(reward, arm):
    """With T = 7, arm 1 has 4 pulls and arm 0 one, which paid 0: sqrt(ln 7) / 2 = 0.6975."""
    learner = UCB(preset="theory")
    state = learner.init(KEY, spec_of(2, 7))
    for step in [step_of(0, 0.0)] + [step_of(1, reward)] * 4:
        state = learner.update(state, step, KEY)
    assert learner.act(state, KEY)[1].item() == arm


@pytest.mark.parametrize(("reward", "arm"), [(0.66, 0), (0.68, 1)])
def test_anytime_ucb_uses_the_round(reward, arm):
    """The same pulls, in round 6 of 1,000: sqrt(ln 6) / 2 = 0.6693."""
    learner = UCB(preset="theory", anytime=True)
    state = learner.init(KEY, spec_of(2, 1000))
    for step in [step_of(0, 0.0)] + [step_of(1, reward)] * 4:
        state = learner.update(state, step, KEY)
    assert learner.act(state, KEY)[1].item() == arm


@pytest.mark.slow
@pytest.mark.optimised
def test_a_hundred_rounds_of_attack_ruin_ucb_as_in_xu_kumar_and_abernethy():
    def best_arm_pulls(blank, lure):
        attack = jc.adversaries.ObservationFree(blank=blank, lure=lure, target=[0, 1])
        run = run_seeds(jc.mdps.bandit((0.9, 0.8)), UCB(preset="theory"), attack, 32, (50_000,))
        return 50_000 - np.asarray(run.regret[:, 0]) / 0.1

    assert np.median(best_arm_pulls(34, 66)) == pytest.approx(18, abs=3)
    assert best_arm_pulls(0, 0).mean() == pytest.approx(49_200, abs=200)


@pytest.mark.parametrize("arms", [2, 10, 1000])
def test_tsallis_weights_solve_their_equation(arms):
    learner, losses = TsallisINF(preset="theory"), np.random.default_rng(0).random(arms) * 90
    state = learner.init(KEY, spec_of(arms, 7))
    state = state.replace(round=jnp.int32(100), losses=state.losses.add(losses))
    found = jax.jit(learner.act)(state, KEY)[0]

    def weights(x):
        return 4 / (0.4 * (losses - x)) ** 2

    root = optimize.brentq(lambda x: weights(x).sum() - 1, -1e4, losses.min() - 1e-6)
    np.testing.assert_allclose(found.weights, weights(root), rtol=1e-4)
    assert found.unconverged == 0


def test_tsallis_losses_match_a_hand_worked_update():
    """At t = 100 only a weight of 0.16 or more has the baseline 1/2."""
    learner = TsallisINF(preset="theory")
    state = learner.init(KEY, spec_of(3, 7))
    state = state.replace(round=jnp.int32(100), weights=jnp.array([0.1, 0.2, 0.7]))
    for arm, expected in ((0, [8, 0.5, 0.5]), (1, [0, 2, 0.5])):
        found = learner.update(state, step_of(arm, 0.2), KEY).losses.total
        np.testing.assert_allclose(found, expected, rtol=1e-6)
    lowered = learner.replace(threshold=0.5).update(state, step_of(0, 0.2), KEY)
    np.testing.assert_allclose(lowered.losses.total, [3.5, 0.5, 0.5], rtol=1e-6)


def test_the_importance_weighted_estimator_has_no_baseline_and_its_own_rate():
    learner = TsallisINF().replace(estimator="importance-weighted")
    assert learner.learning_rate == 2
    assert TsallisINF(learning_rate=3).replace(estimator=learner.estimator).learning_rate == 3
    state = learner.init(KEY, spec_of(3, 7))
    state = state.replace(round=jnp.int32(100), weights=jnp.array([0.1, 0.2, 0.7]))
    found = learner.update(state, step_of(1, 0.2), KEY).losses.total
    np.testing.assert_allclose(found, [0, 4, 0], rtol=1e-6)


def test_barbar_matches_a_hand_worked_epoch():
    """lambda = 1024 ln((8 * 10 / 0.05) log2 10^6) = 10,619."""
    learner = Barbar(preset="theory")
    state, first = learner.plan(learner.init(KEY, spec_of(10, 1e6)), sums_by_arm([0.0] * 10), KEY)
    assert first.length == pytest.approx(106_190, abs=5)
    means = np.array([0.9, 0.8, 0.1] + [0.0] * 7)
    state, second = learner.plan(state, sums_by_arm(means * first.length / 10), KEY)
    gaps = np.array([0.5, 0.5, 0.7375] + [0.8375] * 7)
    np.testing.assert_allclose(state.gaps, gaps, rtol=1e-5)
    np.testing.assert_allclose(second.weights, 10_619 / gaps**2, rtol=1e-4)


def test_barbat_matches_a_hand_worked_epoch():
    """With K = 2, ln(4 K / delta_m) is 10.947 in epoch 1 and 12.516 in epoch 2."""
    learner = Barbat(preset="theory")
    state, first = learner.plan(learner.init(KEY, spec_of(2, 1e6)), sums_by_arm([0.0, 0]), KEY)
    assert first.length == np.ceil(2 * 256 * 10.94697)
    state, second = learner.plan(state, sums_by_arm(np.array([0.1, 1.3]) * state.pulls), KEY)
    np.testing.assert_allclose(state.gaps, [1 - 0.125 - 0.1, 0.5], rtol=1e-4)
    assert second.length == np.ceil(8 * 256 * 12.51559)
    assert second.weights[0] == pytest.approx(256 * 12.51559 / 0.775**2, rel=1e-3)


@pytest.mark.parametrize("kind", [Barbar, Barbat])
def test_epoch_lengths_keep_their_invariants_whatever_the_rewards(kind):
    learner, generator = kind(preset="theory"), np.random.default_rng(0)
    state, plan = learner.init(KEY, spec_of(5, 1e12)), jax.jit(learner.plan)
    for epoch in range(1, 13):
        means = generator.random(5) ** generator.integers(1, 9)
        state, phase = plan(state, sums_by_arm(means * state.pulls), KEY)
        shares = np.asarray(phase.weights / phase.weights.sum())
        if kind is Barbar:
            least = 1024 * np.log(800 * np.log2(1e12)) * 4 ** (epoch - 1)
            assert least <= phase.length <= 5 * least * (1 + 1e-6) + 1
        else:
            zeta = (epoch + 4) * 4 ** (epoch + 4) * np.log(5)
            expected = 5 * 256 * np.log(4 * 25 * zeta) * 4 ** (epoch - 1)
            assert phase.length == pytest.approx(expected, rel=1e-4)
            assert np.sort(shares)[-2] <= 0.2 + 1e-6 <= shares.max() + 2e-6


def test_barbar_judges_policies_by_their_return_over_the_horizon():
    learner = Barbar(policies="stationary")
    spec = jc.Spec.of(jc.mdps.riverswim(2, 4), 100)
    state, phase = learner.plan(learner.init(KEY, spec), jc.Counts.of(spec, (4,)), KEY)
    returns = np.array([4, 1, 0, 3]) * np.asarray(state.pulls)
    counts = jc.Counts(
        jnp.zeros((4, 2, 2, 2)), np.broadcast_to(returns[:, None, None] / 4, (4, 2, 2))
    )
    assert phase.policies.shape == (4, 4, 2)
    np.testing.assert_allclose(learner.plan(state, counts, KEY)[0].gaps, [0.5, 0.6875, 0.9375, 0.5])
