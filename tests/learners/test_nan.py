"""A NaN that reaches a learner shows in its policy or its regret, and never picks an action."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import TABULAR, step_of

import jaxcorrl as jc
from jaxcorrl.sweeps.names import LEARNERS

KEY = jax.random.key(0)
ARMS = jc.mdps.bandit((0.9, 0.6))
QUICK = ("ucbvi", "q-learning", "ucb", "tsallis-inf", "thompson", "policy-elimination")


@pytest.mark.parametrize(
    "name",
    [
        name if name in QUICK else pytest.param(name, marks=pytest.mark.slow)
        for name in TABULAR
        if name not in ("uniform", "ucbvi-median")
    ],
)
def test_after_a_nan_reward_a_learner_gives_no_action(name):
    """A phased learner finds out when its phase ends, which is within 200 episodes here."""
    learner = jc.as_learner(LEARNERS[name]()).fill_known(ARMS.table, 1, lambda: jnp.zeros(2))

    @jax.jit
    def actions(first_reward):
        def episode(state, number):
            act_key, update_key = jax.random.split(jax.random.fold_in(KEY, number))
            state, policy = learner.act(state, act_key)
            step = step_of(jnp.maximum(policy[0, 0], 0), jnp.where(number, 0.5, first_reward))
            return learner.update(state, step, update_key), policy[0, 0]

        return jax.lax.scan(episode, learner.init(KEY, jc.Spec.of(ARMS, 200)), jnp.arange(200))[1]

    assert actions(0.5).min() >= 0
    spoilt = np.asarray(actions(np.nan))
    # Epsilon-greedy's random episodes read no reward, nor do G-COBE's other base learners that one.
    assert (spoilt[-10:] == -1).sum() >= (3 if name in ("epsilon-greedy", "g-cobe") else 10)


def test_a_nan_constant_that_only_feeds_a_comparison_gives_nan_regret():
    def regret(scale):
        return jc.simulate(KEY, ARMS, jc.learners.EpsilonGreedy(scale=scale), episodes=9).regret[-1]

    assert np.isnan(jax.jit(jax.vmap(regret))(jnp.array([1, jnp.nan]))).tolist() == [False, True]
