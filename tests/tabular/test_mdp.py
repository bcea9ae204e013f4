import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tables import random_tables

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


def test_models_can_be_built_from_traced_arrays():
    def best(reward, start):
        stay = jnp.eye(2)[:, None]
        return jc.optimal_value(jc.MDP.from_arrays(stay, jnp.array([[1.0], [reward]]), 3, start))

    found = jax.jit(jax.vmap(best))(jnp.array([5.0, 5.0, -2.0]), jnp.array([0, 1, 1]))
    np.testing.assert_allclose(found, [3, 15, -6])


def assert_same_model(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for first, second in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(first, second, atol=1e-6)


@pytest.mark.parametrize("states", [3, 24])
def test_replace_gives_the_model_that_from_arrays_gives(states):
    table, paid, allowed = random_tables(states, 3)
    given = {"transitions": table, "rewards": abs(paid[..., 0]) / 3, "horizon": 4}
    mdp = jc.MDP.from_arrays(**given)
    for change in (
        {"rewards": 10 * mdp.rewards},
        {"rewards": paid},
        {"rewards": np.where(allowed, paid[..., 0], -np.inf)},
        {"start": 2},
        {"start": np.full(states, 1 / states)},
        {"transitions": table[::-1]},
        {"transitions": np.full(table.shape, 1 / states)},
        {"reward_range": (-1, 5), "noise": 0.5, "horizon": 7, "bernoulli": True},
    ):
        assert_same_model(mdp.replace(**change), jc.MDP.from_arrays(**given | change))
    scaled = mdp.replace(rewards=10 * mdp.rewards)
    assert scaled.rescale(scaled.rewards).max() == pytest.approx(1)
    assert_same_model(scaled.replace(rewards=mdp.rewards), mdp)


@pytest.mark.parametrize("steps", [(), pytest.param((4,), marks=pytest.mark.slow)])
@pytest.mark.parametrize("states", [3, 24])
def test_replace_keeps_the_forbidden_actions(states, steps):
    table, paid, allowed = random_tables(states, 3, steps)
    means, other = (table * paid).sum(-1), np.roll(table, 1, -1)
    build = jc.MDP.from_steps if steps else functools.partial(jc.MDP.from_arrays, horizon=4)
    given = {"transitions": table, "rewards": means, "allowed": allowed}
    tempting = np.where(allowed, means, 99)
    fewer = allowed & (np.cumsum(allowed, -1) == allowed.sum(-1, keepdims=True))
    for mdp in (build(**given), build(table, np.where(allowed, means, -np.inf))):
        np.testing.assert_array_equal(mdp.allowed, allowed)
        for change in (
            {"rewards": tempting},
            {"rewards": paid},
            {"rewards": np.where(fewer, means, -np.inf)},
            {"transitions": other},
            {"transitions": other.swapaxes(-2, -3), "order": "ass"},
            {"allowed": fewer},
            {"transitions": table, "rewards": means, "allowed": np.ones_like(allowed)},
            {"start": 1},
        ):
            assert_same_model(mdp.replace(**change), build(**given | change))
    traced = jax.jit(lambda mdp, rewards: mdp.replace(rewards=rewards))(mdp, tempting)
    np.testing.assert_array_equal(traced.allowed, allowed)
    np.testing.assert_array_equal(traced.rewards, mdp.rewards)
    np.testing.assert_array_equal(traced.transitions, mdp.transitions)


def test_without_its_mask_a_model_has_copies_as_ordinary_actions():
    mdp = jc.MDP.from_arrays(np.ones((1, 3, 1)), [[9, 0.5, 1]], 1, allowed=[[0, 1, 1]])
    assert_same_model(mdp.replace(allowed=None), jc.mdps.bandit([0.5, 0.5, 1], bernoulli=False))
    with pytest.raises(ValueError, match="action 0 of state 0 was forbidden, so the model lacks"):
        mdp.replace(allowed=[[1, 1, 0]])
    traced = jax.jit(lambda mask: mdp.replace(allowed=mask))
    assert traced(np.array([[0, 0, 1]])).rewards.tolist() == [[1, 1, 1]]
    assert np.isnan(traced(np.array([[1, 1, 1]])).rewards[0, 0])


@pytest.mark.parametrize("steps", [(), pytest.param((4,), marks=pytest.mark.slow)])
@pytest.mark.parametrize("states", [3, 24])
def test_replace_keeps_rewards_by_outcome_and_how_they_are_paid(states, steps):
    table, paid, allowed = random_tables(states, 3, steps)
    build = jc.MDP.from_steps if steps else functools.partial(jc.MDP.from_arrays, horizon=4)
    given = {"transitions": table, "rewards": paid}
    for options in ({}, {"random_rewards": False}):
        mdp = build(**given | options)
        for change in (
            {"rewards": 2 * paid},
            {"rewards": (table * paid).sum(-1)},
            {"allowed": allowed},
            {"random_rewards": False},
            {"bernoulli": True},
        ):
            assert_same_model(mdp.replace(**change), build(**given | options | change))
    even = (table > 0) / (table > 0).sum(-1, keepdims=True)
    assert_same_model(build(**given).replace(transitions=even), build(even, paid))
    with pytest.raises(ValueError, match="has a new next state, whose reward the model lacks"):
        build(**given).replace(transitions=np.roll(table, 1, -1))
    with pytest.raises(ValueError, match="has kept only its means"):
        mdp.replace(random_rewards=True)


def test_replace_keeps_the_fields_of_a_subclass():
    class Named(jc.MDP):
        name: str = jc.static(default="")

    mdp = Named.from_arrays(ROWS, MEANS, 2).replace(name="mine")
    assert mdp.replace(rewards=MEANS + 1).name == "mine"


@pytest.mark.slow
def test_replace_works_when_traced_and_on_a_stack():
    mdp, scales = jc.mdps.riverswim(20, 5), jnp.array([10.0, -2.0])
    stack = jax.jit(jax.vmap(lambda scale: mdp.replace(rewards=scale * mdp.rewards)))(scales)
    assert (stack.reward_low.tolist(), stack.reward_high.tolist()) == ([0, -2], [10, 0])
    np.testing.assert_array_equal(stack.transitions[1], mdp.transitions)
    halved = jax.jit(lambda stack: stack.replace(rewards=stack.rewards / 2, start=3))(stack)
    assert (halved.reward_low.tolist(), halved.reward_high.tolist()) == ([0, -1], [5, 0])
    assert halved.start.argmax(-1).tolist() == [3, 3]


def test_replace_keeps_a_stated_range_and_checks_what_it_is_given():
    mdp = jc.mdps.bandit([3, 5], reward_range=(0, 10))
    assert mdp.replace(rewards=mdp.rewards / 2).reward_high == 10
    for change, message in (
        ({"rewards": 10 * mdp.rewards}, "must be in reward_range"),
        ({"start": 1}, "start must be in"),
        ({"reward": mdp.rewards}, "did you mean 'rewards'"),
    ):
        with pytest.raises(ValueError, match=message):
            mdp.replace(**change)


def test_counts_that_have_faded_below_one_keep_their_means():
    counts = jc.Counts(np.array([[[0.1, 0.3], [0, 0]]] * 2), np.array([[0.2, 0]] * 2))
    np.testing.assert_allclose(counts.mean_transitions[0], [[0.25, 0.75], [0, 0]], rtol=1e-6)
    np.testing.assert_allclose(counts.mean_rewards[0], [0.5, 0], rtol=1e-6)
