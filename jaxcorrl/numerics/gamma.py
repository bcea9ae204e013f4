"""Gamma draws for a whole table at once. `jax.random.gamma` runs a loop for each entry."""

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtri

from jaxcorrl.numerics.sampling import uniforms


def log_gamma(key: Array, shape: Array) -> Array:
    """The logarithms of gamma draws with these positive shapes, by Marsaglia and Tsang (2000)."""
    # A shape a below 1 is drawn as a + 1, and multiplied by a uniform draw to the power 1 / a.
    d = jnp.where(shape < 1, shape + 1, shape) - 1 / 3

    def uniform(counter: Array | int) -> Array:
        return jnp.maximum(uniforms(key, shape.shape, counter), 2.0**-32).astype(shape.dtype)

    def attempt(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        counter, drawn = carry
        normal = ndtri(uniform(counter))
        w = normal / (3 * jnp.sqrt(d))
        # Their test, in w = v^(1/3) - 1 so that it does not cancel at a large shape
        bound = normal**2 / 2 + d * (3 * (jnp.log1p(w) - w) - (3 + w) * w**2)
        accepted = jnp.isinf(drawn) & (w > -1) & ~(jnp.log(uniform(counter + 1)) >= bound)
        return counter + 2, jnp.where(accepted, w, drawn)

    def waiting(carry: tuple[Array, Array]) -> Array:
        return jnp.any(jnp.isinf(carry[1]) & (d > 0))

    _, w = lax.while_loop(waiting, attempt, (jnp.int32(1), jnp.full_like(d, jnp.inf)))
    return jnp.log(d * (1 + w) ** 3) + jnp.where(shape < 1, jnp.log(uniform(0)) / shape, 0)
