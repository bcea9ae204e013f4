"""What can be done with a transition table, whether it is dense or in lists of successors.

Either way a table has weights [..., S, A, W] over W slots: every state, or the K listed ones.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.numerics.cells import take_lanes, take_rows
from jaxcorrl.tabular.successors import Successors

Transitions = Any  # an array [..., S, A, S] or Successors


def weights_of(table: Transitions) -> Array:
    """[..., S, A, W]."""
    return table.weights if isinstance(table, Successors) else table


def with_weights(table: Transitions, weights: Array) -> Transitions:
    """Other weights [..., S, A, W] in the table's slots."""
    return Successors(table.slots, weights) if isinstance(table, Successors) else weights


def next_states_of(table: Transitions) -> Array:
    """The state of each slot, [S, A, W], or [1, 1, S] where all pairs have the same."""
    if isinstance(table, Successors):
        return table.next_states
    return jnp.arange(table.shape[-1], dtype=jnp.int32)[None, None]


def as_dense(table: Transitions) -> Array:
    return table.dense() if isinstance(table, Successors) else table


def as_leaves(table: Transitions) -> Transitions:
    """The table with all its arrays as leaves, which a batching rule needs."""
    return Successors(table.next_states, table.weights) if isinstance(table, Successors) else table


def at_step(table: Any, step: Array | int, rank: int) -> Any:
    """A table that has `rank` axes, or one more where it differs by step, at that step."""
    weights = weights_of(table)
    return table if weights.ndim == rank else with_weights(table, take_rows(weights, step))


def each_step(table: Array, horizon: int, rank: int) -> Array:
    """A table that has `rank` axes, or one more where it differs by step, with that first axis."""
    return jnp.broadcast_to(table, (horizon, *table.shape[-rank:]))


def take_pairs(table: Array, rank: int, steps: Array, states: Array, actions: Array) -> Array:
    """Entries of a table [S, A, ...] that has `rank` axes, or one more where it differs by step."""
    return table[tuple(jnp.broadcast_arrays(steps, states, actions))[table.ndim == rank :]]


def expectation(table: Transitions, values: Array) -> Array:
    """P V, [..., S, A], at full precision, which accelerators do not use unless told."""
    if isinstance(table, Successors):
        return table @ values
    flat = table.reshape(-1, table.shape[-1])
    return jnp.matmul(flat, values, precision="highest").reshape(table.shape[:-1])


def arrivals(table: Transitions, pairs: Array) -> Array:
    """The mass [S] that a mass on pairs [S, A] sends to each state."""
    if isinstance(table, Successors):
        moving = pairs[..., None] * table.weights
        return jnp.zeros(len(pairs), moving.dtype).at[table.next_states].add(moving)
    return jnp.tensordot(pairs, table, precision="highest")


def arrivals_by_column(table: Transitions, pairs: Array) -> Array:
    """`arrivals` [S, N] for N masses at once, which are given action first, [A, S, N]."""
    if isinstance(table, Successors):
        return jax.vmap(lambda column: arrivals(table, column.T), -1, -1)(pairs)
    into = table.transpose(2, 1, 0).reshape(len(table), -1)
    return jnp.matmul(into, pairs.reshape(into.shape[1], -1), precision="highest")


def arrivals_of(table: Transitions, actions: Array, moves: Array) -> Array:
    """Where moves [N, S, W] in the table's slots arrive, [N, S], for the actions [N, S] taken."""
    if not isinstance(table, Successors):
        return moves.sum(1)
    rows, states, _ = np.ogrid[: len(actions), : actions.shape[1], :1]
    reached = table.next_states[states[..., 0], actions]
    return jnp.zeros(actions.shape, moves.dtype).at[rows, reached].add(moves)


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


def unrolled_expectation(table: Transitions) -> Callable[[Array, Array], list[Array]]:
    """`expectation` with seeds last, one action at a time, and a term for each slot.

    The table's arrays have one more, last, axis: the seeds, or 1 where they share it. The result
    maps a step and values [S, seeds] to A arrays [S, seeds].
    """
    weights = weights_of(table)
    actions, width = weights.shape[-3:-1]
    if not isinstance(table, Successors):

        def term(step: Array, values: Array, action: int, slot: int) -> Array:
            return at_step(weights, step, 4)[:, action, slot] * values[slot][None]
    else:
        # Sliced here, outside the loop over steps, since XLA vectorises whole arrays only.
        slots = list(np.ndindex(actions, width))
        chances = {(a, k): weights[..., a, k, :] for a, k in slots}
        states = {(a, k): table.next_states[:, a, k].astype(jnp.uint32) for a, k in slots}

        def term(step: Array, values: Array, action: int, slot: int) -> Array:
            listed = states[action, slot]
            shared = listed.shape[-1] == 1
            ahead = take_rows(values, listed[:, 0]) if shared else take_lanes(values, listed)
            return at_step(chances[action, slot], step, 2) * ahead

    return lambda step, values: [
        functools.reduce(jnp.add, (term(step, values, action, slot) for slot in range(width)))
        for action in range(actions)
    ]


def first_slots(next_states: Array, wanted: Array) -> Array:
    """Whether each slot [..., W] is the first of its row to hold the wanted state [...]."""
    holds = next_states == wanted[..., None]
    slot = jnp.broadcast_to(jnp.arange(holds.shape[-1], dtype=jnp.int32), holds.shape)
    return holds & (slot == jnp.where(holds, slot, holds.shape[-1]).min(-1, keepdims=True))


def with_room_for(table: Transitions, next_states: Array) -> Transitions:
    """The same table, with slots for more next states [S, A, N]."""
    if not isinstance(table, Successors):
        return table
    padding = [(0, 0)] * (table.ndim - 1) + [(0, next_states.shape[-1])]
    slots = jnp.concatenate([table.next_states, next_states.astype(jnp.int32)], -1)
    return Successors(slots, jnp.pad(table.weights, padding))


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


def take_actions(table: Transitions, actions: Array) -> Transitions:
    """The table in which action a of state s moves as actions[s, a] does."""
    states = jnp.arange(len(actions))[:, None]
    weights = weights_of(table)[..., states, actions, :]
    if isinstance(table, Successors):
        return Successors(table.next_states[states, actions], weights)
    return weights


def with_slots_by_state(table: Transitions) -> Transitions:
    """The same table with one list for all actions of a state, so that their rows can be mixed."""
    if not isinstance(table, Successors):
        return table
    states, actions, width = table.next_states.shape
    slots = jnp.repeat(table.next_states.reshape(states, 1, -1), actions, 1)
    own = np.eye(actions, dtype=bool).repeat(width, 1)
    spread = jnp.tile(table.weights, actions)
    return Successors(slots, jnp.where(np.broadcast_to(own, spread.shape), spread, 0))
