"""Arithmetic with twice the working precision, on any device (Dekker 1971)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax


class Double(NamedTuple):
    """Numbers that are the exact sums of two arrays, of which `low` is the rounding error."""

    high: Array
    low: Array

    @classmethod
    def of(cls, number: Array) -> "Double":
        return cls(number, jnp.zeros_like(number))

    def plus(self, other: "Double") -> "Double":
        total, error = _two_sum(self.high, other.high)
        return Double(*_two_sum(total, error + (self.low + other.low)))

    def minus(self, other: "Double") -> Array:
        """The difference, right to the working precision of its own size."""
        return (self.high - other.high) + (self.low - other.low)

    def times(self, factor: Array) -> "Double":
        # Halves multiply exactly, so a fused multiply-add cannot change the result.
        (a, b), (c, d) = _halves(self.high), _halves(factor)
        middle, error = _two_sum(a * d, b * c)
        return Double.of(a * c).plus(Double(middle, error + b * d + self.low * factor))

    def sum(self) -> "Double":
        """Over the last axis, by pairs."""
        terms = self
        while (count := terms.high.shape[-1]) > 1:
            padding = [(0, 0)] * (terms.high.ndim - 1) + [(0, count % 2)]
            high, low = (jnp.split(jnp.pad(part, padding), 2, -1) for part in terms)
            terms = Double(high[0], low[0]).plus(Double(high[1], low[1]))
        return Double(terms.high[..., 0], terms.low[..., 0])


class Single(NamedTuple):
    """Plain numbers with the methods of `Double`, for a type that is wide enough by itself."""

    high: Array

    @classmethod
    def of(cls, number: Array) -> "Single":
        return cls(number)

    def plus(self, other: "Single") -> "Single":
        return Single(self.high + other.high)

    def minus(self, other: "Single") -> Array:
        return self.high - other.high


def _two_sum(left: Array, right: Array) -> tuple[Array, Array]:
    total = left + right
    taken = total - left
    return total, (left - (total - taken)) + (right - taken)


def _halves(number: Array) -> tuple[Array, Array]:
    kind = jnp.finfo(number.dtype)
    head = lax.stop_gradient(lax.reduce_precision(number, kind.nexp, (kind.nmant - 1) // 2))
    return head, number - head
