"""What every learner must do."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import BANDIT_ONLY, TABULAR, Fixed, make, river, run_as_users_do

import jaxcorrl as jc
from jaxcorrl.sweeps.names import LEARNERS


@pytest.mark.slow
@pytest.mark.parametrize("name", [*BANDIT_ONLY, "uniform", "ucbvi:bonus=bernstein,monotone=true"])
def test_the_contract_holds(name):
    """For the others, `test_layouts.py` makes these checks in programs that it needs anyway."""
    jc.testing.check_learner(make("learner", name))


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize("name", sorted(set(TABULAR) - {"uniform", "ucbvi-median"}))
def test_the_practical_preset_does_far_better_than_chance(name):
    arms = jc.mdps.bandit((0.9, 0.7, 0.5, 0.3, 0.1))
    mdp = arms if name in BANDIT_ONLY else jc.mdps.riverswim(2, 3)
    uniform = np.full((mdp.horizon, *mdp.rewards.shape), 1 / mdp.num_actions)
    chance = 200_000 * (jc.optimal_value(mdp) - jc.evaluate(mdp, uniform))
    run = run_as_users_do(mdp, make("learner", name), None, 1, (200_000,))
    assert run.regret[0, 0] < 0.3 * chance
    assert not np.any(run.diagnostics.get("unconverged", 0))


@pytest.mark.parametrize("name", LEARNERS)
def test_the_theory_preset_can_be_traced(name):
    learner = make("learner", name if name == "uniform" else f"{name}:preset=theory")
    mdp = jc.mdps.linear_bandit() if learner.reads_features else jc.mdps.bandit()
    run = jax.eval_shape(lambda: jc.simulate(jax.random.key(0), mdp, learner, episodes=9))
    assert run.regret.shape == (9,)


class ChangesType(Fixed):
    def update(self, state, trajectory, key):
        return jax.tree.map(lambda leaf: leaf.astype(jnp.int8), state)


class DividesByZero(Fixed):
    def diagnostics(self, state):
        return {"share": state.counts.rewards[0, 1] / state.counts.visits[0, 1]}


class Needs32Bits(Fixed):
    def init(self, key, spec):
        return jnp.float32(0)

    def update(self, state, trajectory, key):
        return state + trajectory.rewards[0]


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (ChangesType(np.zeros((2, 3), int)), "must keep the structure, shapes and dtypes"),
        (Needs32Bits(np.zeros((2, 3), int)), "must keep the structure, shapes and dtypes"),
        (DividesByZero(np.zeros((2, 3), int)), "is NaN"),
        (Fixed(np.full((2, 3), 2)), "cannot be played"),
    ],
)
def test_the_suite_catches_a_broken_learner(learner, message):
    with pytest.raises((AssertionError, ValueError), match=message):
        jc.testing.check_learner(learner, jc.mdps.random(3, 2, 2))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ucbvi:bonus=hoefding", "did you mean 'hoeffding'"),
        ("ucbvi:scale=-1", "scale must be in"),
        ("ucbvi:delta=nan", "delta must be in"),
        ("ucbvi-phased:growth=0", "growth must be in"),
        ("barbar-rl:preset=paper", "choose from practical, theory"),
        ("barbar-rl:policies=[[[0]]]", r"policies must have shape \[N, H, S\] = \(N, 4, 3\)"),
        ("barbar-rl-cover:room=0", "room must be in"),
        ("ucb", "needs S = H = 1"),
        ("tsallis-inf", "needs S = H = 1"),
        ("thompson", "needs S = H = 1"),
        ("tsallis-inf:estimator=importance", "importance-weighted"),
        ("epsilon-greedy:floor=1.5", "floor must be in"),
        ("policy-elimination:tolerance=-1", "tolerance must be in"),
        ("ucbvi-robust:budget=unknown", "did you mean 'known'"),
        ("ftrl-known:transitions=[[[1]]]", "transitions must have shape"),
        ("cobe:betas=[1,2]", "three numbers"),
    ],
)
def test_bad_parameters_are_refused(name, message):
    with pytest.raises(ValueError, match=message):
        jc.simulate(jax.random.key(0), river(), make("learner", name), episodes=10)


def test_too_many_arms_are_refused():
    with pytest.raises(ValueError, match="policies an arm, over its limit"):
        jc.simulate(jax.random.key(0), jc.mdps.riverswim(3, 7), jc.learners.Barbar(), episodes=9)
