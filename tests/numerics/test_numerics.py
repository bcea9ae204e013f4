import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax
from jax.extend.random import threefry_2x32

import jaxcorrl as jc
from jaxcorrl.numerics import vmap_last as interpreter
from jaxcorrl.numerics.gamma import log_gamma
from jaxcorrl.numerics.sampling import pick, random_argmax, threefry, to_uniform
from jaxcorrl.numerics.vmap_last import vmap_last
from jaxcorrl.numerics.wide import Wide


def test_threefry_is_jaxs_own():
    stream, counters = jnp.array([0xDEADBEEF, 12345], jnp.uint32), jnp.arange(20, dtype=jnp.uint32)
    ours = jnp.concatenate(threefry(stream, counters[:10], counters[10:]))
    np.testing.assert_array_equal(ours, threefry_2x32(stream, counters))


@pytest.mark.parametrize(
    ("row", "lowest", "highest"),
    [
        ([0, 0.5, 0.5, 0], 1, 2),
        ([1 / 12] * 12 + [0], 0, 11),
        ([0] * 3 + [1 / 41] * 41 + [0] * 20, 3, 43),
    ],
)
def test_extreme_draws_never_select_an_impossible_outcome(row, lowest, highest):
    extremes = jnp.append(to_uniform(jnp.array([0, 2**32 - 1], jnp.uint32)), 1 - 2.0**-23)
    assert extremes[0] == 0
    assert pick(jnp.array(row, jnp.float32), extremes).tolist() == [lowest, highest, highest]


@pytest.mark.parametrize("width", [3, 300])
def test_the_largest_entry_may_be_infinite_and_a_nan_has_none(width):
    rows = np.zeros((4, width), np.float32)
    rows[:, :3] = [[0, np.inf, 1], [np.inf, 5, np.inf], [2, np.nan, 1], [-np.inf, -np.inf, 1]]
    salts = jnp.arange(32, dtype=jnp.uint32)
    chosen = jax.jit(jax.vmap(random_argmax, (0, None)))(salts, rows)
    assert [set(column) for column in chosen.T.tolist()] == [{1}, {0, 2}, {-1}, {2}]


def test_a_gamma_draw_of_a_shape_that_is_nan_is_nan():
    drawn = jax.jit(log_gamma)(jax.random.key(0), np.array([2, np.nan, 0.5], np.float32))
    assert np.isnan(drawn).tolist() == [False, True, False]


def test_counts_still_move_past_two_to_the_24():
    tally = jc.Tally.of(jc.Spec.of(jc.mdps.bandit([0.5]), 1))
    tally = tally.replace(transitions=tally.transitions + 2**24, rewards=tally.rewards.add(2.0**24))
    zero = jnp.zeros(1, jnp.int32)
    step = jc.Trajectory(zero, zero, jnp.array([0.1]), zero)
    counts = lax.fori_loop(0, 1000, lambda _, tally: tally.add(step), tally).counts
    assert counts.visits[0, 0] == 2**24 + 1000
    assert counts.rewards[0, 0] == 2**24 + 100


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(st.one_of(st.integers(0, 2**53).map(float), st.floats(1e-6, 1e30), st.just(np.inf)))
def test_wide_numbers_survive_a_jit_without_x64(number):
    passed = jax.jit(lambda wide: wide)(Wide.of(number))
    assert float(passed) == number
    if number % 1 == 0 or number == np.inf:
        assert passed.to(jnp.int32) == min(number, 2**31 - 1)
    with jax.enable_x64(True):
        assert float(jax.jit(lambda wide: Wide.of(wide.to(jnp.float64)))(passed)) == number


def test_vmap_last_agrees_with_vmap():
    def function(table, shared, scalar, key):
        mixed = jnp.where(table > shared[None], table * scalar, jnp.clip(shared, 0.2, 0.7))
        joined = jnp.concatenate([mixed.reshape(-1), shared, scalar[None]])
        looped = lax.scan(lambda total, x: (total + x, total), scalar, joined)[1]
        chosen = lax.cond(scalar > 0.5, lambda: table.T @ table, lambda: jnp.eye(3))
        noise = jax.random.normal(jax.random.split(key)[1], (2,))
        return {"a": looped[table.argmax()], "b": jax.nn.relu(chosen), "c": shared * 2, "d": noise}

    generator = np.random.default_rng(0)
    arrays = [jnp.asarray(generator.random(shape), float) for shape in ((2, 3, 7), (3,), (7,))]
    arguments, axes = (*arrays, jax.random.split(jax.random.key(0), 7)), (-1, None, -1, -1)
    found, expected = (
        vmap_last(function, axes)(*arguments),
        jax.vmap(function, axes, -1)(*arguments),
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-6), found, expected)


def running_sums(row):
    return lax.scan(lambda total, x: (total + x,) * 2, 0.0, row)[1]


def running_sums_in_place(row):
    sums = jax.new_ref(row)
    for index in range(1, len(row)):
        sums[index] += sums[index - 1]
    return sums[...]


@pytest.mark.parametrize(
    ("function", "reason"),
    [(running_sums, "the form of `scan`"), (running_sums_in_place, "mutable arrays")],
)
def test_a_program_that_vmap_last_cannot_follow_is_left_to_vmap(monkeypatch, function, reason):
    monkeypatch.setitem(interpreter._PARAMETERS_READ, "scan", {"a parameter that JAX has dropped"})
    table = np.arange(12, dtype=np.float32).reshape(4, 3)
    with pytest.warns(UserWarning, match=f"{reason}.*plain vmap is used"):
        found = jax.jit(vmap_last(function, (-1,)))(table)
    np.testing.assert_array_equal(found, np.cumsum(table, 0))


@pytest.mark.filterwarnings("ignore")
def test_a_bug_in_vmap_last_is_not_hidden(monkeypatch):
    monkeypatch.setattr(interpreter, "_scan", lambda *_: {}["a bug"])
    with pytest.raises(KeyError, match="a bug"):
        jax.eval_shape(vmap_last(running_sums, (-1,)), np.zeros((4, 3), np.float32))
