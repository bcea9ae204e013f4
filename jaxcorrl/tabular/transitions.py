"""Transition tables, whether dense or in lists of successors.

Either way a table has weights [..., S, A, W] over W slots: every state, or the K listed ones.
`table_of` gives it the methods of `Dense`, so that a kernel is written once for both.
"""

import functools
from typing import TypeVar, cast

import jax.numpy as jnp
from jax import Array

from jaxcorrl.numerics.cells import take_rows
from jaxcorrl.tabular.dense import Dense
from jaxcorrl.tabular.successors import Successors

Transitions = Array | Successors  # [..., S, A, S], as models, states and users hold it
Table = TypeVar("Table", bound=Transitions)


def table_of(transitions: Transitions) -> Dense | Successors:
    return transitions if isinstance(transitions, Successors) else Dense(transitions)


def weights_of(table: Transitions) -> Array:
    """The probabilities or counts in the table's slots, [..., S, A, W]."""
    return table_of(table).weights


def with_weights(table: Transitions, weights: Array) -> Transitions:
    """Other weights [..., S, A, W] in the table's slots."""
    return table_of(table).with_weights(weights)


def next_states_of(table: Transitions) -> Array:
    """The state of each slot, [S, A, W], or [1, 1, S] where all pairs have the same."""
    return table_of(table).next_states


def as_dense(table: Transitions) -> Array:
    return table_of(table).dense()


def at_step(table: Table, step: Array | int, rank: int) -> Table:
    """A table that has `rank` axes, or one more where it differs by step, at that step."""
    if table.ndim == rank:
        return table
    return cast(Table, with_weights(table, take_rows(weights_of(table), step)))


def each_step(table: Array, horizon: int, rank: int) -> Array:
    """A table that has `rank` axes, or one more where it differs by step, with that first axis."""
    return jnp.broadcast_to(table, (horizon, *table.shape[-rank:]))


def take_pairs(table: Array, rank: int, steps: Array, states: Array, actions: Array) -> Array:
    """Entries of a table [S, A, ...] that has `rank` axes, or one more where it differs by step."""
    steps, states, actions = jnp.broadcast_arrays(steps, states, actions)
    return table[states, actions] if table.ndim == rank else table[steps, states, actions]


def add_moves(
    counts: Transitions, pairs: tuple[Array, ...], table: Transitions, moves: Array
) -> Transitions:
    """Add moves [..., W] in a table's slots to counts that are dense or have the same slots.

    `pairs` indexes the counts' other axes, of which the state and the action come last.
    """
    if isinstance(counts, Successors) or not isinstance(table, Successors):
        return with_weights(counts, weights_of(counts).at[pairs].add(moves))
    reached = table.next_states[pairs[-2:]]
    return counts.at[(*(index[..., None] for index in pairs), reached)].add(moves)


def unrolled_moments(
    rows: Transitions, values: Array, actions: int | slice = slice(None)
) -> tuple[Array, Array]:
    """P V and P V^2 of one step's table and values [S, seeds], with a term for each slot.

    The table's arrays have one more, last, axis: the seeds, or 1 where they share it. The results
    are [S, A, seeds], or [S, seeds] for one action.
    """
    table = table_of(rows)

    def expectation(values: Array) -> Array:
        slots = range(table.weights.shape[2])
        terms = (table.weights[:, actions, k] * table.in_slot(values, actions, k) for k in slots)
        return functools.reduce(jnp.add, terms)

    return expectation(values), expectation(values**2)


def first_slots(next_states: Array, wanted: Array) -> Array:
    """Whether each slot [..., W] is the first of its row to hold the wanted state [...]."""
    holds = next_states == wanted[..., None]
    slot = jnp.broadcast_to(jnp.arange(holds.shape[-1], dtype=jnp.int32), holds.shape)
    return holds & (slot == jnp.where(holds, slot, holds.shape[-1]).min(-1, keepdims=True))


def in_slots_of(like: Transitions, table: Transitions) -> Array:
    """A table's weights in another's slots, [..., S, A, W]. A row that does not fit is NaN."""
    if not isinstance(like, Successors):
        return as_dense(table)
    if isinstance(table, Successors) and table.slots is like.slots:
        return table.weights
    return relisted(like.next_states, table)


def relisted(next_states: Array, table: Transitions) -> Array:
    """`in_slots_of` for lists [S, A, W]. Of the slots that hold a state, the first gets it all."""
    weights = weights_of(table)
    fits = first_slots(next_states[:, :, None], next_states_of(table))  # [S, A, K, W]
    fits = jnp.expand_dims(fits, range(weights.ndim - 3))
    moved = jnp.where(fits, weights[..., None], 0).sum(-2)
    return jnp.where(((weights != 0) & ~fits.any(-1)).any(-1, keepdims=True), jnp.nan, moved)


def take_listed(dense: Array, next_states: Array) -> Array:
    """The weights [..., S, A, W] of a dense table that is 0 outside the lists [S, A, W]."""
    listed = jnp.broadcast_to(next_states, (*dense.shape[:-1], next_states.shape[-1]))
    first = jnp.diagonal(first_slots(listed[..., None, :], listed), axis1=-2, axis2=-1)
    return jnp.where(first, jnp.take_along_axis(dense, listed, -1), 0)
