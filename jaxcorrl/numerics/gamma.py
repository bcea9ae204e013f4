"""Gamma draws for a whole table at once. `jax.random.gamma` runs a loop for each entry."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.numerics.batching import materialize_words
from jaxcorrl.numerics.sampling import stream_of, threefry, to_uniform

_GROUP = 8  # few draws are rejected, so a retry takes one from each group of so many
_SINE = [(-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(7))]


class _Retries(NamedTuple):
    """Words and draws wait here for a trip, so that XLA computes each only once."""

    is_unfinished: Array
    counter: Array
    bits: tuple[Array, ...]  # for the next attempt, each [columns]
    drawn: Array  # [_GROUP, columns], infinite where a draw was rejected
    chosen: Array  # [columns], the row that `fresh` is for, or -1
    fresh: Array  # [columns]


def log_gamma(key: Array, shape: Array) -> Array:
    """The logarithms of gamma draws with these positive shapes, by Marsaglia and Tsang (2000)."""
    stream, columns = stream_of(key), -(-shape.size // _GROUP)
    padded = jnp.pad(shape.ravel(), (0, columns * _GROUP - shape.size), constant_values=1e4)
    table = padded.reshape(_GROUP, columns)
    # A shape a below 1 is drawn as a + 1, and multiplied by a uniform draw to the power 1 / a.
    d = jnp.where(table < 1, table + 1, table) - 1 / 3

    def words(counter: Array | int, like: Array) -> tuple[Array, ...]:
        index = jnp.arange(like.size, dtype=jnp.uint32).reshape(like.shape)
        first = 2 * jnp.asarray(counter, jnp.int32)
        return *threefry(stream, first, index), *threefry(stream, first + 1, index)

    def log_uniform(bits: Array) -> Array:
        return jnp.log(jnp.maximum(to_uniform(bits), 2.0**-32).astype(shape.dtype))

    def attempt(bits: tuple[Array, ...], d: Array) -> Array:
        """w = v^(1/3) - 1, in which their test does not cancel at a large shape, or inf."""
        angle = math.pi * (to_uniform(bits[0]).astype(d.dtype) - 0.5)
        w = jnp.sqrt(-2 * log_uniform(bits[1]) / (9 * d)) * _sine(angle)  # Box and Muller
        bound = d * (4.5 * w**2 + 3 * (jnp.log1p(w) - w) - (3 + w) * w**2)
        return jnp.where((w <= -1) | (log_uniform(bits[2]) >= bound), jnp.inf, w)

    def retry(carry: _Retries) -> _Retries:
        _, counter, bits, drawn, chosen, fresh = carry
        here = chosen[None] == jnp.arange(_GROUP, dtype=jnp.int32)[:, None]
        drawn = jnp.where(here, fresh[None], drawn)
        chosen, own = jnp.full(columns, -1, jnp.int32), jnp.ones(columns, d.dtype)
        for row in range(_GROUP):
            chosen = jnp.where(jnp.isinf(drawn[row]), row, chosen)
            own = jnp.where(jnp.isinf(drawn[row]), d[row], own)
        later = words(counter, own)[:3]
        return _Retries((chosen >= 0).any(), counter + 1, later, drawn, chosen, attempt(bits, own))

    bits, nobody = materialize_words(words(0, table)), jnp.full(columns, -1, jnp.int32)
    first = _Retries(
        jnp.array(True), jnp.int32(2), words(1, d[0])[:3], attempt(bits, d), nobody, d[0]
    )
    offsets = lax.while_loop(lambda carry: carry.is_unfinished, retry, first).drawn
    boost = jnp.where(table < 1, log_uniform(bits[3]) / table, 0)
    drawn = jnp.log(d * (1 + offsets) ** 3) + boost
    return drawn.ravel()[: shape.size].reshape(shape.shape)


def _sine(angle: Array) -> Array:
    """To 1e-9 within a quarter turn of 0. XLA's own calls the C library for each entry."""
    total = jnp.zeros_like(angle)
    for coefficient in _SINE:
        total = total * angle**2 + coefficient
    return total * angle
