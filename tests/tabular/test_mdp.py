import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcorrl as jc

ROWS = np.full((2, 3, 2), 0.5)
MEANS = np.zeros((2, 3))


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def test_twelve_float32_twelfths_pass():
    mdp = jc.MDP.from_arrays(np.full((12, 1, 12), 1 / 12, np.float32), np.ones((12, 1)), 3)
    assert jc.optimal_value(mdp) == pytest.approx(3, rel=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": changed(ROWS, (1, 2, 0), 0.49)}, r"transitions\[1, 2\] sums to 0.99"),
        ({"transitions": changed(ROWS, (0, 1), [1.5, -0.5])}, r"transitions\[0, 1, 1\] is -0.5"),
        ({"transitions": changed(ROWS, (1, 0, 1), np.nan)}, r"transitions\[1, 0, 1\] is nan"),
        ({"transitions": ROWS.swapaxes(0, 1)}, "order='ass'"),
        ({"transitions": [[1, 2], [3]]}, "transitions must be a rectangular array"),
        ({"rewards": changed(MEANS, (0, 2), np.inf)}, r"rewards\[0, 2\] is inf"),
        ({"rewards": MEANS.T}, r"rewards must have shape \[S, A\] = \(2, 3\)"),
        ({"horizon": 0}, "horizon must be in"),
        ({"horizon": 2.5}, "horizon must be a whole number"),
        ({"start": 2}, r"start must be in \[0, 1\]"),
        ({"start": [0.5, 0.4]}, "start sums to 0.9"),
        ({"start": [0.5, 0.25, 0.25]}, "start must be a state or have shape"),
        ({"bernoulli": "no"}, "bernoulli must be true or false"),
    ],
)
def test_bad_tables_are_refused_by_name(changes, message):
    with pytest.raises(ValueError, match=message):
        jc.MDP.from_arrays(**{"transitions": ROWS, "rewards": MEANS, "horizon": 2, **changes})


def test_forest_management_in_action_first_order():
    """pymdptoolbox's forest example, whose FiniteHorizon solver gives 26.01."""
    wait = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]]
    cut = [[1, 0, 0]] * 3
    mdp = jc.MDP.from_arrays([wait, cut], [[0, 0], [0, 1], [4, 2]], horizon=10, order="ass")
    assert jc.optimal_value(mdp) == pytest.approx(26.01, rel=1e-5)


@pytest.mark.parametrize(
    ("rewards", "rescaled"),
    [([0.2, 0.6], [0.2, 0.6]), ([2, 4], [0.5, 1]), ([-4, -1], [0, 0.75]), ([-1, 3], [0, 1])],
)
def test_rescaling_spans_zero_and_leaves_unit_rewards_alone(rewards, rescaled):
    np.testing.assert_allclose(jc.mdps.bandit(rewards).rescale(jnp.array(rewards)), rescaled)


def test_models_can_be_built_from_traced_arrays():
    def best(reward, start):
        stay = jnp.eye(2)[:, None]
        return jc.optimal_value(jc.MDP.from_arrays(stay, jnp.array([[1.0], [reward]]), 3, start))

    found = jax.jit(jax.vmap(best))(jnp.array([5.0, 5.0, -2.0]), jnp.array([0, 1, 1]))
    np.testing.assert_allclose(found, [3, 15, -6])
