"""Ridge regression, one sample at a time."""

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.numerics.short_axes import contract, product
from jaxcorrl.numerics.sums import Sum


class Regression(Pytree):
    """The fit M^-1 sum(w x y), where M = ridge I + sum(w x x'), in memory that never grows.

    It keeps a square root of M^-1, as in Potter's filter, so no rounding makes a variance negative.
    Late samples change it by less than float32 resolves, so its sums are compensated.
    """

    root: Sum  # [d, d], R with R R' = M^-1
    coefficients: Sum  # [d], or [d, N] for N targets

    @classmethod
    def empty(cls, dimension: int, ridge: Array, targets: tuple[int, ...] = ()) -> "Regression":
        root = jnp.eye(dimension) / jnp.sqrt(ridge)
        return cls(Sum(root, jnp.zeros_like(root)), Sum.zeros((dimension, *targets)))

    def means(self, features: Array) -> Array:
        """The targets that it predicts for features [..., d]."""
        return product(features, self.coefficients.total)

    def widths(self, features: Array) -> Array:
        """sqrt(x' M^-1 x), [...], for features [..., d]."""
        whitened = product(features, self.root.total)
        return jnp.sqrt(contract(whitened, whitened, -1))

    def add(self, features: Array, target: Array, alpha: Array | None = None) -> "Regression":
        """The fit with one more sample [d], whose weight is 1, or else min(1, alpha / width)."""
        whitened = product(features, self.root.total)
        variance = contract(whitened, whitened, -1)
        weight = 1 if alpha is None else jnp.minimum(1, alpha / jnp.sqrt(variance))
        direction, growth = product(self.root.total, whitened), 1 + weight * variance
        step = (weight / growth) * (target - self.means(features))
        shrinkage = weight / (growth + jnp.sqrt(growth)) * whitened
        return Regression(
            self.root.add(-jnp.outer(direction, shrinkage)),
            self.coefficients.add(jnp.outer(direction, step) if target.ndim else direction * step),
        )
