"""Binomial and multinomial draws for any n that float64 can hold. Trace them with x64 on.

`jax.random.binomial` has the wrong variance past n = 10^15, and draws 64-bit words, which do not
lower inside a `jit` that has x64 off.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcorrl.base.jax_settings import always_compiled
from jaxcorrl.numerics.sampling import random_bits, threefry

# The method is chosen by the mean of the rarer outcome.
INVERSION_UP_TO = 10.0
REJECTION_UP_TO = 1e5
_INVERSION_STEPS = 64  # P(X > 64) is below 1e-30 at a mean of 10
_STEPS_AT_ONCE = 4
_MAX_PASSES = 40
# ln(k!) less Stirling's formula, where the series below is too short
_STIRLING_ERRORS = np.array(
    [
        math.lgamma(k + 1) - (k + 0.5) * math.log(k + 1) + (k + 1) - math.log(2 * math.pi) / 2
        for k in range(16)
    ]
)


@jax.jit
def binomial(stream: Array, trials: Array, weight: Array, rest: Array) -> tuple[Array, Array]:
    """Split trials [...] between two outcomes with odds `weight` to `rest`, of the same shape.

    The rarer outcome is the one drawn, so a count of 5 among 10^24 is still right.
    """
    shape = trials.shape
    trials, weight, rest = (x.reshape(-1) for x in (trials, weight, rest))
    rare = jnp.minimum(weight, rest)
    chance = jnp.where(rare > 0, rare / (weight + rest), 0)
    mean = trials * chance
    first, second = _uniform(stream, 0, len(mean)), _uniform(stream, 1, len(mean))
    few, many = mean <= INVERSION_UP_TO, mean > REJECTION_UP_TO

    drawn = _by_inversion(jnp.where(few, trials, 0), chance, first)
    drawn = lax.cond(
        many.any(),
        lambda: jnp.where(many, normal_quantile(trials, chance, _normal(first, second)), drawn),
        lambda: drawn,
    )
    drawn = _by_rejection(stream, trials, chance, ~few & ~many, drawn)
    hits = jnp.where(weight <= rest, drawn, trials - drawn)
    misses = jnp.where(weight <= rest, trials - drawn, drawn)
    return hits.reshape(shape), misses.reshape(shape)


@jax.jit
def multinomial(stream: Array, trials: Array, weights: Array) -> Array:
    """Split trials [...] among outcomes with weights [..., N], which must not all be 0.

    Each pass settles one possible outcome of every row, so sparse rows are cheap.
    """
    if weights.shape[-1] == 1:
        return trials[..., None]
    outcomes = lax.broadcasted_iota(jnp.int32, weights.shape, weights.ndim - 1)

    def split_first(weights: Array) -> tuple[Array, Array, Array]:
        first = lax.argmax(weights > 0, weights.ndim - 1, jnp.int32)[..., None] == outcomes
        return first, jnp.where(first, weights, 0).sum(-1), jnp.where(first, 0, weights)

    def unsettled(carry: tuple[Array, ...]) -> Array:
        _, left, weights, _ = carry
        return ((left > 0) & ((weights > 0).sum(-1, dtype=jnp.int32) > 1)).any()

    def settle_one(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        turn, left, weights, counts = carry
        first, weight, others = split_first(weights)
        hits, left = binomial(random_bits(stream, turn, 2), left, weight, others.sum(-1))
        return turn + 1, left, others, jnp.where(first, counts + hits[..., None], counts)

    start: tuple[Array, ...] = (jnp.int32(0), trials, weights, jnp.zeros_like(weights))
    _, left, weights, counts = lax.while_loop(unsettled, settle_one, start)
    return jnp.where(split_first(weights)[0], counts + left[..., None], counts)


@always_compiled
def split_episodes(stream: Array, trials: Array, weights: Array) -> Array:
    """`multinomial` for one row of weights [K], which may be long and dense."""
    if len(weights) <= _MAX_PASSES:
        return multinomial(stream, trials, weights)
    # Halve the row again and again. Every depth is padded to one width, so that it compiles once.
    depth = (len(weights) - 1).bit_length()
    padded, width = jnp.pad(weights, (0, 2**depth - len(weights))), 2 ** (depth - 1)
    halves = [padded.reshape(2**level, 2, -1).sum(-1) for level in range(depth)]
    tree = jnp.stack([jnp.pad(pairs, ((0, width - len(pairs)), (0, 0))) for pairs in halves])

    def halve(counts: Array, row: tuple[Array, Array]) -> tuple[Array, None]:
        level, pairs = row
        parts = binomial(random_bits(stream, level, 2), counts[:width], pairs[:, 0], pairs[:, 1])
        return jnp.stack(parts, -1).ravel(), None

    first = jnp.zeros_like(padded).at[0].set(trials)
    return lax.scan(halve, first, (jnp.arange(depth, dtype=jnp.int32), tree))[0][: len(weights)]


def normals(stream: Array, shape: tuple[int, ...]) -> Array:
    """Standard normal float64 draws."""
    count = math.prod(shape)
    return _normal(_uniform(stream, 0, count), _uniform(stream, 1, count)).reshape(shape)


def normal_quantile(trials: Array, chance: Array, normal: Array) -> Array:
    """The binomial's quantile at a standard normal one, by a Cornish-Fisher expansion.

    The terms correct for skewness, kurtosis and rounding, so the error falls as variance^(-3/2).
    """
    spread = chance * (1 - chance)
    deviation = jnp.sqrt(trials * spread)
    skew = (1 - 2 * chance) * (normal**2 - 1) / 6
    tails = ((14 * spread - 2) * normal - (1 + 2 * spread) * normal**3) / (72 * deviation)
    return jnp.clip(
        jnp.floor(trials * chance + (deviation * normal + skew + tails + 0.5)), 0, trials
    )


def _uniform(stream: Array, counter: Array | int, count: int) -> Array:
    """Float64 [count] in (0, 1), with 52 random bits each."""
    high, low = threefry(
        stream, jnp.asarray(counter, jnp.int32), jnp.arange(count, dtype=jnp.uint32)
    )
    high, low = ((word >> 6).astype(jnp.int32).astype(jnp.float64) for word in (high, low))
    return (high * 2.0**26 + low + 0.5) * 2.0**-52


def _normal(first: Array, second: Array) -> Array:
    return jnp.sqrt(-2 * jnp.log(first)) * jnp.cos(2 * math.pi * second)


def _by_inversion(trials: Array, chance: Array, uniform: Array) -> Array:
    """Walk up the distribution from 0 until it passes the uniform draw."""
    odds = chance / (1 - chance)

    def walk(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        count, mass, left, drawn = carry
        for _ in range(_STEPS_AT_ONCE):
            drawn += left > 0
            mass *= odds * (trials - count) / (count + 1)
            left -= jnp.where(left > 0, mass, 0)
            count += 1
        return count, mass, left, drawn

    mass = jnp.exp(trials * jnp.log1p(-chance))
    start: tuple[Array, ...] = (jnp.float64(0), mass, uniform - mass, jnp.zeros_like(mass))
    *_, drawn = lax.while_loop(lambda c: (c[2] > 0).any() & (c[0] < _INVERSION_STEPS), walk, start)
    return jnp.minimum(drawn, trials)


def _stirling_error(count: Array) -> Array:
    inverse = 1 / (count + 1)
    series = (1 / 12 - (1 / 360 - inverse**2 / 1260) * inverse**2) * inverse
    index = jnp.clip(count, 0, len(_STIRLING_ERRORS) - 1).astype(jnp.int32)
    return jnp.where(count < len(_STIRLING_ERRORS), jnp.asarray(_STIRLING_ERRORS)[index], series)


def _by_rejection(stream: Array, n: Array, p: Array, wanted: Array, drawn: Array) -> Array:
    """Fill the wanted entries by Hörmann's BTRS (1993), in his symbols. It needs n p >= 10."""

    def attempt(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        counter, wanted, drawn = carry
        deviation = jnp.sqrt(n * p * (1 - p))
        b = 1.15 + 2.53 * deviation
        a = -0.0873 + 0.0248 * b + 0.01 * p
        u, v = _uniform(stream, counter, len(n)) - 0.5, _uniform(stream, counter + 1, len(n))
        us = 0.5 - jnp.abs(u)
        k = jnp.floor((2 * a / us + b) * u + n * p + 0.5)
        squeezed = (us >= 0.07) & (v <= 0.92 - 4.2 / b)

        def under_density() -> Array:
            m, r = jnp.floor((n + 1) * p), p / (1 - p)
            # ln f(k) / f(m). log1p keeps the middle term right when n dwarfs k.
            log_ratio = (
                (m + 0.5) * jnp.log((m + 1) / (r * (n - m + 1)))
                + (n + 1) * jnp.log1p((k - m) / (n - k + 1))
                + (k + 0.5) * jnp.log(r * (n - k + 1) / (k + 1))
                + _stirling_error(m)
                + _stirling_error(n - m)
                - _stirling_error(k)
                - _stirling_error(n - k)
            )
            hat = v * (2.83 + 5.1 / b) * deviation / (a / us**2 + b)
            return (k >= 0) & (k <= n) & (jnp.log(hat) <= log_ratio)

        accepted = squeezed | lax.cond((wanted & ~squeezed).any(), under_density, lambda: squeezed)
        return counter + 2, wanted & ~accepted, jnp.where(wanted & accepted, k, drawn)

    return lax.while_loop(lambda carry: carry[1].any(), attempt, (jnp.int32(2), wanted, drawn))[2]
