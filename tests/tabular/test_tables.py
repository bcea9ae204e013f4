"""Dense tables and lists of successors, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tables import random_tables

import jaxcorrl as jc
from jaxcorrl.numerics.cells import take
from jaxcorrl.tabular.transitions import as_dense, table_of

TABLE = random_tables(5, 3)[0].astype(np.float32)
SLOTS = np.argsort(-TABLE, -1)[..., :2].astype(np.int32)
LISTS = jc.Successors(SLOTS, np.take_along_axis(TABLE, SLOTS, -1))
VALUES, PAIRS = np.arange(5.0), np.arange(15.0).reshape(5, 3)
ACTIONS = np.array([[2, 0, 0], [1, 1, 2], [0, 1, 2], [2, 2, 2], [1, 0, 1]])


def assert_close(found, expected):
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("transitions", [TABLE, LISTS], ids=["dense", "lists"])
def test_both_layouts_have_the_same_methods(transitions):
    @jax.jit
    def results(transitions, values, pairs):
        table, policy = table_of(transitions), ACTIONS[:, 0]
        cells, likeliest = jnp.arange(15), TABLE.argmax(-1).ravel()
        moves = table.weights[np.arange(5), policy]
        return {
            "expectation": table.expectation(values),
            "by_slot": (table.weights * table.by_slot(values)).sum(-1),
            "arrivals": table.arrivals(pairs),
            "arrivals_by_column": table.arrivals_by_column(pairs.T[..., None])[:, 0],
            "arrivals_of": table.arrivals_of(policy[None], moves[None])[0],
            "take_actions": as_dense(table.take_actions(ACTIONS)),
            "with_room_for": as_dense(table.with_room_for(SLOTS)),
            "with_slots_by_state": as_dense(table.with_slots_by_state()),
            "slots": table.states_in(take, cells, table.slots_of(take, cells, likeliest)),
        }

    arrivals = np.einsum("sa,sat->t", PAIRS, TABLE)
    expected = {
        "arrivals_of": TABLE[np.arange(5), ACTIONS[:, 0]].sum(0),
        "take_actions": np.take_along_axis(TABLE, ACTIONS[..., None], 1),
        "slots": TABLE.argmax(-1).ravel(),
    }
    expected |= dict.fromkeys(("expectation", "by_slot"), TABLE @ VALUES)
    expected |= dict.fromkeys(("arrivals", "arrivals_by_column"), arrivals)
    expected |= dict.fromkeys(("with_room_for", "with_slots_by_state"), TABLE)
    assert_close(results(transitions, VALUES, PAIRS), expected)


def test_what_stays_on_the_lists_gives_the_dense_array_s_numbers():
    def results(table, other):
        return {
            "scaled": PAIRS[..., None] * table / 2,
            "doubled": table + table,
            "added": table + other,
            "sums": table.sum(-1),
            "product": table @ VALUES,
            "array": jnp.square(jnp.asarray(table)),
        }

    other = jc.Successors((SLOTS + 1) % 5, LISTS.weights)
    found = jax.jit(results)(LISTS, other)
    assert all(isinstance(found[name], jc.Successors) for name in ("scaled", "doubled", "added"))
    assert_close(found, results(TABLE, np.roll(TABLE, 1, -1)))


@pytest.mark.parametrize(
    "operation",
    [
        lambda x: x + 1,
        lambda x: x[0, 1],
        lambda x: x.sum(0),
        lambda x: x * TABLE,
        lambda x: x != 0,
        lambda x: x @ PAIRS,
    ],
)
def test_anything_else_says_how_to_get_the_dense_array(operation):
    with pytest.raises(ValueError, match=r"jnp.asarray\(table\) builds the dense array"):
        operation(LISTS)
    assert np.isfinite(operation(jnp.asarray(LISTS))).all()
