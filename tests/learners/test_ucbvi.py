import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_mean, river, run_seeds

import jaxcorrl as jc
from jaxcorrl.learners import UCBVI, UCBVIPhased

KEY = jax.random.key(0)
SPEC = jc.Spec.of(jc.mdps.random(3, 2, 5), 7)
LOG = np.log(5 * 3 * 2 * 7 * 5 / 0.05)


def action_values(learner, moves=0, rewards=0.0):
    """Q after one plan, from counts [S, A, S] and reward sums [S, A]."""
    state = learner.init(KEY, SPEC)
    moves, rewards = np.broadcast_to(moves, (3, 2, 3)), np.broadcast_to(rewards, (3, 2))
    tally = jc.Tally(jnp.uint32(moves), state.tally.rewards.add(rewards))
    return np.asarray(learner.act(state.replace(tally=tally), KEY)[0].action_values)


@pytest.mark.parametrize("bonus", ["practical", "hoeffding", "bernstein"])
@pytest.mark.parametrize("scale", [0, 1])
def test_without_data_the_values_are_the_steps_left(bonus, scale):
    found = action_values(UCBVI(bonus=bonus, scale=scale, monotone=True))
    np.testing.assert_array_equal(
        found, np.broadcast_to([[[5]], [[4]], [[3]], [[2]], [[1]]], found.shape)
    )


@pytest.mark.parametrize(
    ("bonus", "last", "before"),
    [
        ("practical", 1e-3 + 1e-6, 1e-3 + 2e-6),
        ("hoeffding", 7 * 5 * LOG / 1e3, 7 * 5 * LOG / 1e3),
        (
            "bernstein",
            14 * 5 * LOG / 3e6 + np.sqrt(8 * 25 / 1e6) + np.sqrt(2 * LOG / 1e6),
            14 * 5 * LOG / 3e6
            + np.sqrt(8 * 25 / 1e6)
            + np.sqrt(2 * LOG / 1e6)
            + np.sqrt(8 * LOG * 0.04 / 1e6),
        ),
    ],
)
def test_bonuses_match_hand_worked_numbers(bonus, last, before):
    """Each pair has 10^6 visits, and leads evenly to states 0 and 1, which pay 0.1 and 0.5."""
    means = np.array([[0.1], [0.5], [0.2]])
    found = action_values(
        UCBVI(bonus=bonus, scale=1, spread=0, monotone=True),
        np.array([500_000, 500_000, 0]),
        means * 1e6,
    )
    np.testing.assert_allclose(found[4] - means, last, rtol=1e-3)
    np.testing.assert_allclose(found[3] - means - (0.3 + last), before, rtol=1e-3)


def test_monotone_values_never_rise():
    learner = UCBVI(monotone=True)
    state = learner.init(KEY, SPEC)
    lowered = state.replace(action_values=state.action_values / 2)
    np.testing.assert_array_equal(learner.act(lowered, KEY)[0].action_values, lowered.action_values)


@pytest.mark.slow
@pytest.mark.optimised
def test_regret_on_riverswim_matches_rlberry():
    """rlberry 0.7.3 gives 87 +- 3 after 2,000 episodes when its bonus is refreshed at all steps."""
    mdp = jc.mdps.riverswim()
    regret = np.asarray(run_seeds(mdp, UCBVI(scale=1, spread=0), None, 300, (2000,)).regret)
    assert abs(regret.mean() - 87) < 3 * 3


def test_a_phase_lasts_until_some_count_has_grown_by_its_share():
    learner = UCBVIPhased(growth=0.5)
    state = learner.init(KEY, jc.Spec.of(jc.mdps.bandit(), 10**6))
    counts = jc.Counts(jnp.array([[[1000.0], [40.0]]]), jnp.array([[500.0, 19.0]]))
    phase = learner.plan(state, counts, KEY)[1]
    assert phase.policies.tolist() == [[[1]]]
    assert phase.length == pytest.approx(20)


def test_uniform_has_the_uniform_policys_regret():
    run = run_seeds(river(), jc.learners.Uniform(), None, 500, (20,))
    gap = jc.optimal_value(river()) - jc.evaluate(river(), np.full((4, 3, 2), 0.5))
    assert_mean(run.regret, 20 * float(gap))
