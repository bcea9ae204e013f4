"""The gaps, in float64 and in the pairs of float32 that a device without it uses."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import spread_start

import jaxcorrl as jc
from jaxcorrl.tabular.gaps import true_gaps


def fair_bet(fee):
    """Wait for nothing; bet on +3 against -7 at odds that float32 rounds; or pay to wait."""
    transitions = np.tile(np.eye(4)[3], (4, 3, 1))
    transitions[0, 1] = [0, 0.7, 0.3, 0]
    rewards = [[0, 0, -fee], [3] * 3, [-7] * 3, [0] * 3]
    return jc.MDP.from_arrays(transitions, rewards, 2)


@pytest.mark.parametrize("platform", ["cpu", pytest.param("tpu", marks=pytest.mark.slow)])
def test_a_fair_bet_ties_with_waiting_and_a_far_smaller_fee_does_not(platform):
    with jc.testing.paths_for(platform):
        np.testing.assert_array_equal(true_gaps(fair_bet(1e-9))[0, 0], np.float32([0, 0, 1e-9]))


@pytest.mark.slow
def test_a_batch_of_models_has_the_gaps_of_each():
    models = jax.tree.map(lambda *leaves: jnp.stack(leaves), fair_bet(1e-9), fair_bet(0.5))
    gaps = jax.jit(jax.vmap(true_gaps))(models)
    np.testing.assert_array_equal(gaps[:, 0, 0], np.float32([[0, 0, 1e-9], [0, 0, 0.5]]))


@pytest.mark.slow
def test_the_optimal_values_gradient_in_rewards_is_the_best_policys_occupancy():
    mdp = spread_start()
    gradient = jax.grad(lambda rewards: jc.optimal_value(mdp.replace(rewards=rewards)))(mdp.rewards)
    best = jc.plan(mdp.transitions, mdp.rewards, mdp.horizon).policy
    np.testing.assert_allclose(gradient, jc.occupancy(mdp, best).sum(0), atol=1e-5)
