import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcorrl as jc
from jaxcorrl.learners import PolicyElimination

KEY = jax.random.key(0)
plan = jax.jit(PolicyElimination.plan)
ARMS = jc.Spec.of(jc.mdps.bandit([0.5] * 4), 10_000)


def counts_of(means, visits):
    seen = jnp.array([visits], float)
    return jc.Counts(seen[..., None], seen * jnp.array([means]))


def in_epoch_3(means, visits, *, rounds_done=8.0, live=(True,) * 4, tolerance=0.32):
    """F = 4 4^3 = 256, so the margin is 1/8 + 0.32 sqrt(10,000) / 256 = 1/4. Arm 3 leads."""
    learner = PolicyElimination(tolerance=tolerance)
    state = learner.init(KEY, ARMS).replace(
        epoch=jnp.int32(3),
        leader=jnp.int32(3),
        live=jnp.array(live),
        rounds_done=jnp.array(rounds_done),
    )
    return plan(learner, state, counts_of(means, visits), KEY)


def test_policies_beyond_the_hand_worked_margin_are_dropped():
    state, phase = in_epoch_3([0.66, 0.9, 0.64, 0.1], [512] * 4)
    assert state.live.tolist() == [True, True, False, False]
    assert (state.epoch, state.leader, state.fails, phase.length) == (4, 1, 0, 2 * 1024)
    assert phase.policies.item() in (0, 1)
    assert not state.counts.transitions.any()


def test_a_dropped_policy_neither_returns_nor_sets_the_bar():
    state, _ = in_epoch_3([1, 0.5, 0.3, 0.2], [512] * 4, live=(False, True, True, True))
    assert (state.live.tolist(), state.leader) == ([False, True, True, False], 1)


def test_a_fail_drops_nothing_and_repeats_the_epoch():
    state, phase = in_epoch_3([0.66, 0.9, 0.64, 0.1], [512, 512, 512, 240])
    assert state.live.all()
    assert (state.epoch, state.leader, state.fails, phase.length) == (3, 3, 1, 512)


@pytest.mark.parametrize(("visits", "arm", "rounds"), [(100, 1, 1), (512, 3, 5)])
def test_it_rolls_out_the_neediest_live_policy_and_then_plays_the_leader(visits, arm, rounds):
    live = (False, True, True, True)
    _, phase = in_epoch_3([0.5] * 4, [0, visits, 512, 512], rounds_done=3.0, live=live)
    assert (phase.policies.item(), phase.length) == (arm, rounds * 512)


def test_the_last_policy_is_played_for_ever():
    _, phase = in_epoch_3([0.66, 0.9, 0.64, 0.1], [512] * 4, tolerance=0)
    assert (phase.policies.item(), phase.length) == (1, np.inf)


def test_theory_sizes_and_margin_match_hand_worked_numbers():
    """F = 8 4^2 ln(8 / 0.05) 28^2 = 509,304, and kappa = 100 adds 0.0724 to a margin of 1/2."""
    learner = PolicyElimination(preset="theory", tolerance=100)
    state = learner.init(KEY, ARMS)
    state, phase = plan(learner, state, state.counts, KEY)
    assert phase.length == pytest.approx(6 * 509_304, rel=1e-5)
    counts = counts_of([1, 0.43, 0.425, 0], [1e6] * 4)
    state, _ = plan(learner, state.replace(rounds_done=jnp.array(19.0)), counts, KEY)
    assert state.live.tolist() == [True, True, False, False]


def test_noise_multiplies_the_samples():
    learner = PolicyElimination()
    state = learner.init(KEY, ARMS.replace(noise=jnp.array(1.0)))
    assert learner.plan(state, state.counts, KEY)[1].length == 2 * 16 * 5
