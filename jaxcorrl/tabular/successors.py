"""Transition tables stored as lists of successors."""

import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree

MAX_DENSE_ENTRIES = 2**27


def check_dense_size(shape: tuple[int, ...], what: str, advice: str) -> None:
    """Refuse a dense table [..., S, A, S] that is too large, before anyone builds it."""
    if (entries := math.prod(shape)) > MAX_DENSE_ENTRIES:
        raise InputError(
            f"{what}: {shape[-1]:,} states and {shape[-2]:,} actions need {entries:,} transition "
            f"entries, over the limit of {MAX_DENSE_ENTRIES:,}; {advice}"
        )


@jax.tree_util.register_static
class Shared:
    """Next states [S, A, K] that a run lends to a learner, for the length of one call.

    They are no leaf of its state, so all seeds read one table, and `jax.tree.map` cannot harm it.
    """

    def __init__(self, next_states: Array | None) -> None:
        self.next_states = next_states


class Returned(Pytree):
    """The same next states as a leaf, in the state that a run hands back."""

    next_states: Array


WITHHELD = Shared(None)  # in their place, between calls


def lend(state: Any, slots: Shared | Returned) -> Any:
    """A learner's state with these slots wherever it has a run's."""

    def is_lent(node: Any) -> bool:
        return isinstance(node, Shared | Returned)

    return jax.tree.map(lambda node: slots if is_lent(node) else node, state, is_leaf=is_lent)


class Successors(Pytree):
    """A table [..., S, A, S] that is 0 outside K listed next states of each pair.

    It stands in for the dense array. `jaxcorrl.plan`, `table @ values`, `sum(-1)`, adding another
    and scaling rows all work on the lists, and anything else builds the dense array first.
    """

    slots: Any  # int [S, A, K], the next states; one that is listed twice gets both weights
    weights: Array  # [..., S, A, K], probabilities or counts, 0 in a slot that is not in use

    __array_priority__ = 200  # so that NumPy leaves arithmetic to this class

    @property
    def next_states(self) -> Array:
        return getattr(self.slots, "next_states", self.slots)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.weights.shape[:-1], self.weights.shape[-3])

    @property
    def ndim(self) -> int:
        return self.weights.ndim

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> Any:
        return self.weights.dtype

    def dense(self) -> Array:
        """The array [..., S, A, S]."""
        if self.next_states.ndim > 3:  # a stack, as `vmap` returns
            return jax.vmap(Successors.dense)(self)
        check_dense_size(self.shape[-3:], "a dense table", "keep to the lists of successors")
        states, actions, _ = np.ogrid[: self.shape[-1], : self.shape[-2], :1]
        table = jnp.zeros(self.shape, self.dtype)
        return table.at[..., states, actions, self.next_states].add(self.weights)

    def astype(self, dtype: Any) -> "Successors":
        return Successors(self.slots, self.weights.astype(dtype))

    def sum(self, axis: Any = None, **options: Any) -> Any:
        if axis in (None, -1, self.ndim - 1):
            return self.weights.sum(axis, **options)
        if isinstance(axis, int) and 0 <= axis < self.ndim - self.next_states.ndim:
            return Successors(self.slots, self.weights.sum(axis, **options))
        return self.dense().sum(axis, **options)

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, index: Any) -> Any:
        single = not isinstance(index, tuple | slice) and index is not None and index is not ...
        if single and self.ndim > self.next_states.ndim and not np.ndim(index):
            return Successors(self.slots, self.weights[index])
        return self.dense()[index]

    def __matmul__(self, values: Any) -> Array:
        if np.shape(values) != self.shape[-1:] or self.next_states.ndim > 3:
            return self.dense() @ values
        ahead = jnp.asarray(values)[self.next_states]
        return jnp.sum(self.weights * jnp.broadcast_to(ahead, self.weights.shape), -1)

    def __add__(self, other: Any) -> Any:
        if isinstance(other, Successors) and other.slots is self.slots:
            return Successors(self.slots, self.weights + other.weights)
        return self.dense() + jnp.asarray(other)

    def __mul__(self, factor: Any) -> Any:
        return self._scaled(operator.mul, factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> Any:
        return self._scaled(operator.truediv, divisor)

    def __jax_array__(self) -> Array:
        return self.dense()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.dense(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Array, name):
            raise AttributeError(name)
        return getattr(self.dense(), name)

    def _scaled(self, scale: Callable, by: Any) -> Any:
        if np.shape(by)[-1:] not in ((), (1,)):
            return scale(self.dense(), jnp.asarray(by))
        # An unused slot stays 0 even in 0 / 0, or a NaN would show which slots there are.
        return Successors(self.slots, jnp.where(self.weights == 0, 0, scale(self.weights, by)))


def _through_dense(name: str) -> Callable:
    def method(self: Successors, *others: Any) -> Array:
        return getattr(self.dense(), name)(*map(jnp.asarray, others))

    return method


for _name in "radd sub rsub rtruediv pow neg abs rmatmul lt le gt ge eq ne".split():  # noqa: SIM905
    setattr(Successors, f"__{_name}__", _through_dense(f"__{_name}__"))
