"""Gamma draws for a whole table at once. `jax.random.gamma` runs a loop for each entry."""

import functools

import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.numerics.sampling import stream_of, threefry, to_normal, to_uniform

_GROUP = 8  # few draws are rejected, so a retry takes one from each group of so many


def log_gamma(key: Array, shape: Array) -> Array:
    """The logarithms of gamma draws with these positive shapes, by Marsaglia and Tsang (2000)."""
    stream, columns = stream_of(key), -(-shape.size // _GROUP)
    padded = jnp.pad(shape.ravel(), (0, columns * _GROUP - shape.size), constant_values=1e4)
    table = padded.reshape(_GROUP, columns)
    # A shape a below 1 is drawn as a + 1, and multiplied by a uniform draw to the power 1 / a.
    d = jnp.where(table < 1, table + 1, table) - 1 / 3

    def words(counter: Array | int, like: Array) -> tuple[Array, Array]:
        index = jnp.arange(like.size, dtype=jnp.uint32).reshape(like.shape)
        return threefry(stream, jnp.asarray(counter, jnp.int32), index)

    def log_uniform(bits: Array) -> Array:
        return jnp.log(jnp.maximum(to_uniform(bits), 2.0**-32).astype(shape.dtype))

    def attempt(counter: Array | int, d: Array) -> Array:
        """w = v^(1/3) - 1, in which their test does not cancel at a large shape, or inf."""
        first, second = words(counter, d)
        normal = to_normal(first).astype(d.dtype)
        w = normal / (3 * jnp.sqrt(d))
        bound = normal**2 / 2 + d * (3 * (jnp.log1p(w) - w) - (3 + w) * w**2)
        return jnp.where((w <= -1) | (log_uniform(second) >= bound), jnp.inf, w)

    def retry(carry: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        counter, rows = carry
        chosen, own = jnp.full(columns, -1, jnp.int32), jnp.ones(columns, d.dtype)
        for index, row in enumerate(rows):
            chosen = jnp.where(jnp.isinf(row), index, chosen)
            own = jnp.where(jnp.isinf(row), d[index], own)
        drawn = attempt(counter, own)
        return counter + 1, [jnp.where(chosen == i, drawn, row) for i, row in enumerate(rows)]

    def waiting(carry: tuple[Array, list[Array]]) -> Array:
        return functools.reduce(jnp.logical_or, map(jnp.isinf, carry[1])).any()

    _, rows = lax.while_loop(waiting, retry, (jnp.int32(2), list(attempt(1, d))))
    halves = words(0, table[: _GROUP // 2])
    boost = jnp.where(table < 1, log_uniform(jnp.concatenate(halves)) / table, 0)
    drawn = jnp.log(d * (1 + jnp.stack(rows)) ** 3) + boost
    return drawn.ravel()[: shape.size].reshape(shape.shape)
