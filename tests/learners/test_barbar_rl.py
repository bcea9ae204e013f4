import jax
import jax.numpy as jnp
import numpy as np
import pytest
import stress
from support import river, run_seeds

import jaxcorrl as jc
from jaxcorrl.learners import BarbarRL, BarbarRLCover

KEY = jax.random.key(0)
SPEC = jc.Spec.of(jc.mdps.random(3, 2, 5), 7)


def phase_at(learner, epoch, levels):
    state = learner.init(KEY, SPEC).replace(epoch=jnp.int32(epoch), levels=jnp.int8(levels))
    return jax.jit(type(learner).plan)(learner, state, state.counts, KEY)


def test_practical_sizes_match_hand_worked_numbers():
    """F_j = max(4, H) H 4^j (m - j), at H = 5 and m = 3."""
    state, phase = phase_at(BarbarRL(policies="stationary"), 3, jnp.array([0] * 7 + [2]))
    assert phase.weights[:4].tolist() == [75, 0, 400, 0]
    assert phase.length == 2 * 475
    assert state.rolled_out == 2
    assert phase.policies[2].tolist() == [[1, 1, 1]] * 5


def test_theory_sizes_match_hand_worked_numbers():
    learner = BarbarRL(policies="stationary", preset="theory")
    state, phase = phase_at(learner, 2, jnp.array([0] * 7 + [1]))
    coarse = 8 * 9 * 4 * 625 * np.log(10 * 8 * 7 / 0.05) * 128**2
    np.testing.assert_allclose(phase.weights[:3], [coarse, 4 * coarse, 0], rtol=1e-5)
    assert phase.length == pytest.approx(6 * 5 * coarse, rel=1e-5)
    first, second = 36 * np.log(25 * 6 * 256), 12 * np.log(8 * 7 / 0.05)
    assert learner._schedule(state).rounds == np.ceil(2 * first * second / 6)


def end_of_epoch(means, visits):
    """A bandit's state after the last round of epoch 4, with arm 1 at level 3 and the rest at 0."""
    learner = BarbarRL()
    state = learner.init(KEY, jc.Spec.of(jc.mdps.bandit(means), 10**6))
    levels = jnp.int8(jnp.array([0, 3, 0, 0]))
    state = state.replace(
        epoch=jnp.int32(4), levels=levels, leader=jnp.int32(3), rounds_done=jnp.array(8.0)
    )
    seen = jnp.broadcast_to(jnp.array(visits, float), state.counts.rewards.shape)
    counts = jc.Counts(seen[..., None], seen * jnp.array([[means]]))
    return jax.jit(BarbarRL.plan)(learner, state, counts, KEY)[0]


def test_an_epoch_ends_with_hand_worked_levels_and_leader():
    # Arm 0 looks best, but its bound is 0.9 - 1/16, below arm 1's 0.88 - 1/128 = 0.872.
    state = end_of_epoch([0.9, 0.88, 0.7, 0.1], [1e4] * 4)
    assert (state.epoch, state.leader, state.fails) == (5, 1, 0)
    assert state.levels.tolist() == [4, 4, 2, 0]


def test_a_fail_repeats_the_epoch_from_empty_counts():
    state = end_of_epoch([0.9, 0.88, 0.7, 0.1], [1e4, 1e4, 1e4, 2])
    assert (state.epoch, state.leader, state.fails) == (4, 3, 1)
    assert state.levels.tolist() == [0, 3, 0, 0]
    assert not state.counts.transitions.any()


def test_the_covers_design_matches_hand_worked_numbers():
    """At eps = 1/8, an arm with gap G gets f (1 + log2(1 + G / eps)) / (G + eps)^2 episodes."""
    learner = BarbarRLCover(scale=1)
    state = learner.init(KEY, jc.Spec.of(jc.mdps.bandit([0.9, 0.5]), 10**6))
    state = state.replace(epoch=jnp.int32(2), gaps=jnp.array([[[0, 0.375]]]))
    phase = learner.plan(state, state.counts, KEY)[1]
    pulls = np.bincount(phase.policies[1:, 0, 0], phase.weights[1:])
    np.testing.assert_allclose(pulls, [256, 48], rtol=1e-5)
    assert phase.length == pytest.approx(304, abs=1)


@pytest.mark.parametrize(("second_mean", "epoch", "fails"), [(0.5, 3, 0), (1.0, 2, 1)])
def test_the_cover_doubts_a_new_leader_that_has_few_samples(second_mean, epoch, fails):
    learner = BarbarRLCover()
    state = learner.init(KEY, jc.Spec.of(jc.mdps.bandit([0.9, 0.5]), 10**6))
    state = state.replace(epoch=jnp.int32(2), gaps=jnp.array([[[0, 0.375]]]))
    counts = jc.Counts(jnp.array([[[256.0], [16.0]]]), jnp.array([[256 * 0.9, 16 * second_mean]]))
    state = jax.jit(BarbarRLCover.plan)(learner, state, counts, KEY)[0]
    assert (state.epoch, state.fails) == (epoch, fails)


@pytest.mark.slow
@pytest.mark.optimised
def test_barbar_rl_recovers_from_the_attack_that_ruins_ucbvi():
    attack = jc.adversaries.ObservationFree(blank=2000, lure=2000, target=[0, 0])
    records = (10**5, 10**6)
    ruined = run_seeds(river(), jc.learners.UCBVI(), attack, 4, records).regret.mean(0)
    robust = run_seeds(river(), BarbarRL(), attack, 64, records, "leap").regret.mean(0)
    assert ruined[1] / ruined[0] > 9.5
    assert robust[1] < ruined[1] / 5


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["barbar-rl", "barbar-rl-cover"])
@pytest.mark.parametrize("cases", [("bandit", "bandit-small-gap"), ("fork", "fork-small-gap")])
def test_no_seed_has_linear_regret(cases, learner):
    for case in cases:
        assert stress.failures(stress.stress(case, learner, seeds=64)) == []


def test_the_stress_criterion_sees_one_bad_seed():
    healthy = np.tile([100.0, 150.0], (256, 1))
    one_linear = np.vstack([healthy, [100, 10_000]])
    results = {"healthy": healthy, "zero": 0 * healthy, "bad": one_linear, "nan": np.nan * healthy}
    assert stress.failures(results) == ["bad", "nan"]
