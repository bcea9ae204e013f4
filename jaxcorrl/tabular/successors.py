"""Transition tables stored as lists of successors."""

import operator
from collections.abc import Callable
from typing import ClassVar, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.numerics.cells import take_lanes, take_rows, take_unsigned
from jaxcorrl.tabular.dense import Take, check_dense_size

State = TypeVar("State")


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


def lend(state: State, slots: Shared | Returned) -> State:
    """A learner's state with these slots wherever it has a run's."""

    def is_lent(node: object) -> bool:
        return isinstance(node, Shared | Returned)

    return jax.tree.map(lambda node: slots if is_lent(node) else node, state, is_leaf=is_lent)


class Successors(Pytree):
    """A table [..., S, A, S] that is 0 outside K listed next states of each pair.

    `jaxcorrl.plan`, `table @ values`, `sum(-1)`, adding another, scaling rows and indexing a
    leading axis all work on the lists. For anything else, `jnp.asarray(table)` builds the array.
    """

    # The next states, int [S, A, K]. One that is listed twice gets both weights.
    slots: Array | Shared | Returned
    weights: Array  # [..., S, A, K], probabilities or counts, 0 in a slot that is not in use

    layout: ClassVar[str] = "lists"
    __array_priority__ = 200  # NumPy then leaves `factors * table` to this class.

    @property
    def next_states(self) -> Array:
        if isinstance(self.slots, Shared | Returned):
            return cast(Array, self.slots.next_states)  # It is None only between a run's calls.
        return self.slots

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.weights.shape[:-1], self.weights.shape[-3])

    @property
    def ndim(self) -> int:
        return self.weights.ndim

    @property
    def dtype(self) -> np.dtype:
        return self.weights.dtype

    def dense(self) -> Array:
        """The array [..., S, A, S]."""
        if self.next_states.ndim > 3:  # This is a stack, as `vmap` returns.
            return jax.vmap(Successors.dense)(self)
        check_dense_size(self.shape[-3:], "a dense table", "keep to the lists of successors")
        states, actions, _ = np.ogrid[: self.shape[-1], : self.shape[-2], :1]
        table = jnp.zeros(self.shape, self.dtype)
        return table.at[..., states, actions, self.next_states].add(self.weights)

    def astype(self, dtype: DTypeLike) -> "Successors":
        return self.with_weights(self.weights.astype(dtype))

    def sum(self, axis: int | None = None, *, keepdims: bool = False) -> Array:
        """The sum of each row, or with no axis of the whole table."""
        if axis not in (None, -1, self.ndim - 1):
            raise _unsupported("a sum along another axis than the last")
        return self.weights.sum(axis, keepdims=keepdims)

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, index: Array | int) -> "Successors":
        is_leading = self.ndim > self.next_states.ndim
        is_number = isinstance(index, int) or getattr(index, "shape", None) == ()
        if not (is_leading and is_number):
            raise _unsupported("an index other than one number on a leading axis")
        return self.with_weights(self.weights[index])

    def __matmul__(self, values: ArrayLike) -> Array:
        if np.shape(values) != self.shape[-1:] or self.next_states.ndim > 3:
            raise _unsupported("a product other than one table's with values [S]")
        return self.expectation(jnp.asarray(values))

    def __add__(self, other: "Successors") -> "Successors":
        if not isinstance(other, Successors):
            raise _unsupported("adding an array")
        if other.slots is self.slots:
            return self.with_weights(self.weights + other.weights)
        next_states = jnp.concatenate([self.next_states, other.next_states], -1)
        return Successors(next_states, jnp.concatenate([self.weights, other.weights], -1))

    def __mul__(self, factor: ArrayLike) -> "Successors":
        return self._scaled(operator.mul, factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: ArrayLike) -> "Successors":
        return self._scaled(operator.truediv, divisor)

    def __eq__(self, other: object) -> bool:
        """Python's own answer to `table == 0` would be False, and a `jnp.where` would accept it."""
        raise _unsupported("comparison")

    def __jax_array__(self) -> Array:
        return self.dense()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.dense(), dtype)

    def _scaled(self, scale: Callable[[Array, ArrayLike], Array], by: ArrayLike) -> "Successors":
        if np.shape(by)[-1:] not in ((), (1,)):
            raise _unsupported("a factor that differs within a row")
        # An unused slot stays 0 even in 0 / 0, or a NaN would show which slots there are.
        return self.with_weights(jnp.where(self.weights == 0, 0, scale(self.weights, by)))

    # The methods below are for the package's kernels. Those of `Dense` say what each one gives.

    def with_weights(self, weights: Array) -> "Successors":
        return Successors(self.slots, weights)

    def as_leaves(self) -> "Successors":
        return Successors(self.next_states, self.weights)

    def with_room_for(self, next_states: Array) -> "Successors":
        padding = [(0, 0)] * (self.ndim - 1) + [(0, next_states.shape[-1])]
        slots = jnp.concatenate([self.next_states, next_states.astype(jnp.int32)], -1)
        return Successors(slots, jnp.pad(self.weights, padding))

    def with_slots_by_state(self) -> "Successors":
        states, actions, width = self.next_states.shape
        slots = jnp.repeat(self.next_states.reshape(states, 1, -1), actions, 1)
        own = np.eye(actions, dtype=bool).repeat(width, 1)
        spread = jnp.tile(self.weights, actions)
        return Successors(slots, jnp.where(np.broadcast_to(own, spread.shape), spread, 0))

    def take_actions(self, actions: Array) -> "Successors":
        states = jnp.arange(len(actions))[:, None]
        return Successors(self.next_states[states, actions], self.weights[..., states, actions, :])

    def slots_of(self, take: Take, pairs: Array, states: Array) -> Array:
        width = self.next_states.shape[-1]
        slots = jnp.arange(width, dtype=jnp.int32).reshape(width, *[1] * pairs.ndim)
        listed = self.states_in(take, pairs[None], slots)
        return jnp.where(listed == states[None], slots, width).min(0)

    def states_in(self, take: Take, pairs: Array, slots: Array) -> Array:
        return take(self.next_states, pairs * self.next_states.shape[-1] + slots)

    def by_slot(self, values: Array) -> Array:
        return take_rows(values, self.next_states)

    def expectation(self, values: Array) -> Array:
        ahead = jnp.broadcast_to(values[self.next_states], self.weights.shape)
        return jnp.sum(self.weights * ahead, -1)

    def in_slot(self, values: Array, actions: int | slice, slot: int) -> Array:
        listed = self.next_states[:, actions, slot]
        if listed.shape[-1] > 1:
            return take_lanes(values, listed)
        return take_unsigned(values, listed[..., 0].astype(jnp.uint32))

    def arrivals(self, pairs: Array) -> Array:
        moving = pairs[..., None] * self.weights
        return jnp.zeros(len(pairs), moving.dtype).at[self.next_states].add(moving)

    def arrivals_by_column(self, pairs: Array) -> Array:
        return jax.vmap(lambda column: self.arrivals(column.T), -1, -1)(pairs)

    def arrivals_of(self, actions: Array, moves: Array) -> Array:
        rows, states, _ = np.ogrid[: len(actions), : actions.shape[1], :1]
        reached = self.next_states[states[..., 0], actions]
        return jnp.zeros(actions.shape, moves.dtype).at[rows, reached].add(moves)


def _unsupported(operation: str) -> InputError:
    return InputError(
        f"lists of successors do not support {operation}; jnp.asarray(table) builds the dense "
        "array, and Tally.of(spec, dense=True) keeps counts in one"
    )
