"""The scale on which learners see rewards."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import run_seeds
from tables import T

import jaxcorrl as jc


def arms(rewards, **options):
    return jc.MDP.from_arrays(np.ones((1, len(rewards), 1)), [rewards], 1, **options)


def range_of(mdp):
    return float(mdp.reward_low), float(mdp.reward_high)


@pytest.mark.parametrize(
    ("rewards", "options", "expected"),
    [
        ([0.2, 0.6], {}, (0, 1)),
        ([0.9, 0.8999], {}, (0, 1)),
        ([0.2, 0.1], {}, (0, 1)),
        ([0.002, 0.006], {}, (0.002, 0.006)),
        ([0, 0.1], {}, (0, 0.1)),
        ([1e-30, 3e-30], {}, (1e-30, 3e-30)),
        ([0.002, 0.006], {"bernoulli": True}, (0, 1)),
        ([0, 0.1], {"noise": 1}, (0, 1)),
        ([0.002, 0.006], {"noise": 0.001}, (0.002, 0.006)),
        ([100.2, 100.6], {}, (100.2, 100.6)),
        ([100.2, 100.6], {"bernoulli": True}, (100.2, 100.6)),
        ([-100.6, -100.2], {}, (-100.6, -100.2)),
        ([-1, 3], {}, (-1, 3)),
        ([0, 0], {}, (0, 1)),
        ([0.001, 0.001], {}, (0, 1)),
        ([7, 7], {}, (0, 7)),
        ([-7, -7], {}, (-7, 0)),
        ([0.002, 0.006], {"reward_range": (0, 1)}, (0, 1)),
    ],
)
def test_the_range_is_the_rewards_own_unless_0_to_1_suits_them(rewards, options, expected):
    assert range_of(arms(rewards, **options)) == pytest.approx(expected, rel=1e-6, abs=0)


def test_traced_rewards_get_the_same_range():
    rewards = jnp.array([[0.2, 0.6], [0.002, 0.006], [100.25, 100.5], [-7, -7]])
    stack = jax.jit(jax.vmap(arms))(rewards)
    found = np.transpose([stack.reward_low, stack.reward_high])
    np.testing.assert_array_equal(found, [range_of(arms(each)) for each in rewards])


def test_the_range_holds_every_outcome_that_can_happen():
    paid = np.array([[[100.5, -99], [100, 101]], [[100.5, 999], [-99, 100.5]]])
    assert range_of(jc.MDP.from_arrays(T, paid, 3)) == (100, 101)
    rare = jc.MDP.from_arrays([[[0.999, 0.001]]] * 2, [[[0, 1]]] * 2, 3)
    assert range_of(rare) == (0, 1)


def test_the_range_holds_the_0_that_is_paid_after_an_end(tmp_path):
    rows = "s,go,s,1,100,no\ns,stop,s,1,101,yes"
    (tmp_path / "m.csv").write_text(f"state,action,next_state,probability,reward,done\n{rows}")
    assert range_of(jc.mdps.from_file(tmp_path / "m.csv", 3)) == (0, 101)


@pytest.mark.parametrize("penalty", [-1e9, -9999, -1e30])
def test_a_huge_penalty_is_refused_until_it_is_said_to_be_meant(penalty):
    with pytest.raises(ValueError, match=r"no learner could tell apart.*`allowed`.*reward_range"):
        jc.MDP.from_arrays(T, [[penalty, 0], [0, 1]], 3)
    mdp = jc.MDP.from_arrays(T, [[penalty, 0], [0, 1]], 3, reward_range=(penalty, 1))
    assert jc.optimal_value(mdp) == pytest.approx(1.25)


@pytest.mark.parametrize("rewards", [[-100, -1, 0], [-1e4, -1, -1], [-1000, -999.1, -999.0999]])
def test_a_large_cost_is_no_such_penalty(rewards):
    assert range_of(arms(rewards)) == pytest.approx((min(rewards), max(rewards)))


@pytest.mark.parametrize(
    ("learner", "records", "engine"),
    [
        (jc.learners.UCBVI(), (4000, 5000), "scan"),
        pytest.param(jc.learners.Scout(), (8 * 10**6, 10**7), "leap", marks=pytest.mark.slow),
        pytest.param(
            jc.learners.BarbarRLCover(), (8 * 10**8, 10**9), "leap", marks=pytest.mark.slow
        ),
    ],
    ids=["ucbvi", "scout", "barbar-rl-cover"],
)
def test_units_do_not_decide_whether_a_model_is_learned(learner, records, engine):
    """Late in the run, each seed loses under a tenth of what playing at random loses."""
    generator = np.random.default_rng(0)
    scales = [*10.0 ** np.arange(-4, 5), *10 ** generator.uniform(-4, 4, 4), 0.25]
    shifts = [1, 100, 10_000, -0.5, -100, -10_000]
    for scale, shift in [*((x, 0) for x in scales), *((1, x) for x in shifts), (1e-3, -1)]:
        model = jc.mdps.random(3, 2, 4, seed=int(generator.integers(1000)), bernoulli=False)
        at_random = jc.optimal_value(model) - jc.evaluate(model, np.full((4, 3, 2), 0.5))
        mdp = model.replace(rewards=scale * np.asarray(model.rewards, float) + shift)
        late = np.diff(run_seeds(mdp, learner, None, 4, records, engine).regret) / np.diff(records)
        assert late.max() < 0.1 * scale * at_random, (scale, shift)
