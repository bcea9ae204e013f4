"""Long floating-point sums that do not drift."""

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.pytree import Pytree


class Sum(Pytree):
    """A running total and the rounding error that it has yet to take in (Kahan's method)."""

    total: Array
    error: Array

    @classmethod
    def zeros(cls, shape: tuple[int, ...] = ()) -> "Sum":
        return cls(jnp.zeros(shape, float), jnp.zeros(shape, float))

    def add(self, term: Array) -> "Sum":
        owed = term + self.error
        total = self.total + owed
        # After an overflow the error would be inf - inf, and turn the total into NaN.
        return Sum(total, jnp.where(jnp.isinf(total), 0, owed - (total - self.total)))
