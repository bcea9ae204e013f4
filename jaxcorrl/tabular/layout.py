"""How a batch of seeds is laid out for a transition table. This is the only place that decides."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.jax_settings import always_compiled, is_eager
from jaxcorrl.numerics import cells
from jaxcorrl.numerics.batching import computed_once, plain_vmap_is_on, seeds_last
from jaxcorrl.numerics.short_axes import contract
from jaxcorrl.numerics.vmap_last import vmap_last
from jaxcorrl.tabular.successors import Successors
from jaxcorrl.tabular.transitions import Transitions, table_of, weights_of

_MAX_UNROLLED_STATES = 12
_MAX_UNROLLED_PAIRS = 40
_MAX_UNROLLED_SLOTS = 64  # of a state, over all its actions; each is a term to compile
_LEAST_SAVING = 4


def suits_lists(states: int, width: int) -> bool:
    """Whether a model with at most `width` successors a pair is better kept in lists."""
    return states > _MAX_UNROLLED_STATES and _LEAST_SAVING * width <= states


@dataclasses.dataclass(frozen=True)
class Layout:
    """With `unrolled`, seeds lie on the last axis and each action and slot is a term of its own.

    That suits small dense tables and short lists. Otherwise plain `vmap` puts seeds first, and a
    dense table is multiplied as a matrix.
    """

    unrolled: bool

    @classmethod
    def of(cls, table: Transitions) -> "Layout":
        states, actions, width = weights_of(table).shape[-3:]
        if isinstance(table, Successors):
            return cls(actions * width <= _MAX_UNROLLED_SLOTS and not plain_vmap_is_on())
        return cls.dense(states, actions)

    @classmethod
    def dense(cls, states: int, actions: int) -> "Layout":
        short = states <= _MAX_UNROLLED_STATES and states * actions <= _MAX_UNROLLED_PAIRS
        return cls(short and not plain_vmap_is_on())

    @property
    def seed_axis(self) -> int:
        return -1 if self.unrolled else 0

    def vmap(self, function: Callable, in_axes: tuple) -> Callable:
        """Map over `seed_axis`, which is each of `in_axes` that is not None."""
        return (vmap_last if self.unrolled else jax.vmap)(function, in_axes)

    def kernel(self, plain: Callable, unrolled: Callable) -> Callable:
        """A one-seed kernel that runs in this layout under `vmap`; see `seeds_last`."""
        if is_eager():
            return always_compiled(plain)
        return seeds_last(plain, unrolled) if self.unrolled else plain

    def once(self, table: Array) -> Array:
        """The same table, which a batch computes once, and not in each kernel that reads it."""
        return self.kernel(_unchanged, computed_once)(table)

    def take(self, table: Array, flat_cells: Array) -> Array:
        """The entries at row-major cells, which must all exist."""
        return self.kernel(cells.take, cells.take_by_seed)(table, flat_cells)

    def add(self, table: Array, flat_cells: Array, amounts: Array) -> Array:
        """Add amounts to row-major cells of the same shape, which may repeat."""
        return self.kernel(cells.add, cells.add_by_seed)(table, flat_cells, amounts)

    def row_sums(self, table: Transitions) -> Array:
        """The sum of each pair's weights, [..., S, A]."""
        weights = weights_of(table)
        if not self.unrolled:
            return weights.sum(-1)
        return functools.reduce(jnp.add, (weights[..., w] for w in range(weights.shape[-1])))

    def expectation(self, table: Transitions, values: Array) -> Array:
        """P V, [S, A], for one seed of a program that this layout maps."""
        kept = table_of(table)
        if not self.unrolled:
            return kept.expectation(values)
        return contract(kept.weights, kept.by_slot(values), -1)


def _unchanged(table: Array) -> Array:
    return table
