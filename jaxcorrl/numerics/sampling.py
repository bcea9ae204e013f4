"""Random draws for the inner loops.

A stream is two uint32 words, as inside a JAX key. On a CPU `jax.random` runs Threefry as a loop
that does not fuse with its neighbours, and would take a quarter of an episode's time.
"""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

from jaxcorrl.base.jax_settings import always_compiled
from jaxcorrl.numerics.batching import materialize_words

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = np.uint32(0x1BD11BDA)
_MAX_UNROLLED_OUTCOMES = 32


@always_compiled
@jax.jit
def threefry(stream: Array, left: Array, right: Array) -> tuple[Array, Array]:
    """Threefry-2x32 with 20 rounds (Salmon et al. 2011) of the counters, under stream [2]."""
    words = (stream[0], stream[1], stream[0] ^ stream[1] ^ _KEY_PARITY)
    left, right = left.astype(jnp.uint32) + words[0], right.astype(jnp.uint32) + words[1]
    for group in range(1, 6):
        for shift in _ROTATIONS[(group - 1) % 2]:
            left = left + right
            right = ((right << shift) | (right >> (32 - shift))) ^ left
        left, right = left + words[group % 3], right + words[(group + 1) % 3] + group
    return left, right


def random_bits(stream: Array, counter: Array | int, count: int) -> Array:
    """Words [count] that depend on the stream and the counter alone. Any two make a new stream."""
    left, right = threefry(stream, jnp.asarray(counter), jnp.arange(count, dtype=jnp.uint32))
    return left ^ right


def many_words(stream: Array, shape: tuple[int, ...]) -> Array:
    """Words from a stream [2] that Threefry has just made, at a sixth of Threefry's own cost."""
    index = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    return _scramble(_scramble(stream[0] + index * np.uint32(0x9E3779B9)) ^ stream[1])


def as_key(stream: Array) -> Array:
    return jax.random.wrap_key_data(stream, impl="threefry2x32")


def stream_of(key: Array) -> Array:
    """The stream [2] of a key of any kind. It uses the key up, as JAX's own samplers do."""
    data = jax.random.key_data(key)
    if jax.debug_key_reuse.value:
        jax.random.bits(key)
    return data if len(data) == 2 else jnp.stack(threefry(data[:2], data[2], data[3]))


def split(key: Array) -> tuple[Array, Array]:
    """Two new keys, at a fraction of the cost of `jax.random.split`."""
    words = materialize_words(random_bits(stream_of(key), 0, 4))
    return as_key(words[:2]), as_key(words[2:])


def to_uniform(bits: Array) -> Array:
    """Map uint32 words to float32 in [0, 1). Values near 0 keep 31 bits, for rare outcomes."""
    scaled = (bits >> 1).astype(jnp.int32).astype(jnp.float32) * np.float32(2.0**-31)
    return jnp.minimum(scaled, np.float32(1 - 2.0**-24))


def to_normal(bits: Array) -> Array:
    """Map uint32 words to standard normal float32 draws, which reach 6.3 in size."""
    tail = ndtri(to_uniform(bits) / 2 + np.float32(2.0**-33))
    return jnp.where(bits & 1, tail, -tail)


def to_student(bits: Array, degrees: Array) -> Array:
    """Map uint32 words to float32 draws of Student's t, by the polar form of Bailey (1994)."""
    chance = to_uniform(bits) + np.float32(2.0**-32)
    degrees = degrees.astype(jnp.float32)
    radius = jnp.sqrt(degrees * jnp.expm1(-2 * jnp.log(chance) / degrees))
    return radius * jnp.cos(np.float32(2 * np.pi) * to_uniform(_scramble(bits)))


def uniforms(key: Array, shape: tuple[int, ...]) -> Array:
    """Float32 draws in [0, 1)."""
    return to_uniform(random_bits(stream_of(key), 0, math.prod(shape))).reshape(shape)


def draw(key: Array, weights: Array) -> Array:
    """Outcomes [...] in proportion to weights [..., N]."""
    return pick(weights, uniforms(key, weights.shape[:-1]))


def pick(probabilities: Array, uniform: Array) -> Array:
    """The outcomes [...] that uniform draws in [0, 1) select from probabilities [..., N].

    An outcome of probability 0 is never selected, whatever the rounding of the sums.
    """
    outcomes = probabilities.shape[-1]
    if outcomes <= _MAX_UNROLLED_OUTCOMES:
        *sums, total = itertools.accumulate(probabilities[..., i] for i in range(outcomes))
        point = uniform * total
        return sum((partial <= point for partial in sums), jnp.zeros(point.shape, jnp.int32))
    # A parallel prefix sum can rise across a zero, so only possible outcomes may compete.
    cumulative = jnp.where(probabilities > 0, jnp.cumsum(probabilities, -1), 0)
    passed = jnp.greater(
        *jnp.broadcast_arrays(cumulative, (uniform * cumulative.max(-1))[..., None])
    )
    return jax.lax.argmax(passed, passed.ndim - 1, jnp.int32)


def salt_of(key: Array) -> Array:
    """One word from a key, to seed `priority`."""
    stream = stream_of(key)
    return _scramble(_scramble(stream[0] ^ 1) ^ stream[1])


def priority(salt: Array, index: Array) -> Array:
    """A pseudo-random non-negative int32 for each index, cheap enough to break every tie."""
    spread = index.astype(jnp.uint32) * np.uint32(0x9E3779B9)
    return (_scramble(salt + spread) >> 1).astype(jnp.int32)


def ties_with(best: Array, values: Array) -> Array:
    """Whether values equal the largest, up to the rounding that differs between batch sizes."""
    kind = jnp.finfo(best.dtype)
    # The allowance stays finite, so that infinity ties with itself.
    return values >= best - 4 * kind.eps * jnp.minimum(jnp.abs(best), kind.max)


def random_argmax(salt: Array, values: Array, first: Array | int = 0) -> Array:
    """The index of a largest entry along the last axis of values [..., N], ties at random.

    A row that holds a NaN has no largest entry, and gives -1. Calls with one salt are independent
    if each numbers its entries from its own `first`.
    """
    best = values.max(-1)
    tied = ties_with(best[..., None], values)
    index = jnp.arange(values.size, dtype=jnp.uint32).reshape(values.shape) + jnp.uint32(first)
    chosen = jax.lax.argmax(jnp.where(tied, priority(salt, index), -1), values.ndim - 1, jnp.int32)
    return jnp.where(jnp.isnan(best), -1, chosen)


def _scramble(word: Array) -> Array:
    """The finaliser of MurmurHash3, a bijection in which each bit flips about half the others."""
    word = (word ^ (word >> 16)) * np.uint32(0x85EBCA6B)
    word = (word ^ (word >> 13)) * np.uint32(0xC2B2AE35)
    return word ^ (word >> 16)
