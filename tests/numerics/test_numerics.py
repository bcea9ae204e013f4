import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax
from jax.extend.random import threefry_2x32

import jaxcorrl as jc
from jaxcorrl.numerics.sampling import pick, threefry, to_uniform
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


def test_counts_still_move_past_two_to_the_24():
    tally = jc.Tally.zeros(1, 1)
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
