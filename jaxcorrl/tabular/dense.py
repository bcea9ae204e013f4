"""Transition tables stored as one array. `Successors` has the same methods."""

import dataclasses
import math
from collections.abc import Callable
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.errors import InputError

MAX_DENSE_ENTRIES = 2**27

Take = Callable[[Array, Array], Array]  # looks up row-major cells, as `Layout.take` does


def check_dense_size(shape: tuple[int, ...], what: str, advice: str) -> None:
    """Refuse a dense table [..., S, A, S] that is too large, before anyone builds it."""
    if (entries := math.prod(shape)) > MAX_DENSE_ENTRIES:
        raise InputError(
            f"{what}: {shape[-1]:,} states and {shape[-2]:,} actions need {entries:,} transition "
            f"entries, over the limit of {MAX_DENSE_ENTRIES:,}; {advice}"
        )


@dataclasses.dataclass(frozen=True)
class Dense:
    """A table in which every pair has a slot for every state.

    States and users hold the bare array, so that is what a method returns for a new table.
    """

    weights: Array  # [..., S, A, S]
    layout: ClassVar[str] = "dense"

    @property
    def next_states(self) -> Array:
        """The state of each slot, [1, 1, S]."""
        return jnp.arange(self.weights.shape[-1], dtype=jnp.int32)[None, None]

    def dense(self) -> Array:
        return self.weights

    def with_weights(self, weights: Array) -> Array:
        """Other weights [..., S, A, W] in the same slots."""
        return weights

    def as_leaves(self) -> Array:
        """The table with all its arrays as leaves, which a batching rule needs."""
        return self.weights

    def with_room_for(self, next_states: Array) -> Array:
        """The same table, with slots for more next states [S, A, N]."""
        return self.weights

    def with_slots_by_state(self) -> Array:
        """The same table with one list for all actions of a state, so that rows can be mixed."""
        return self.weights

    def take_actions(self, actions: Array) -> Array:
        """The table in which action a of state s moves as actions[s, a] does."""
        return self.weights[..., jnp.arange(len(actions))[:, None], actions, :]

    def slots_of(self, take: Take, pairs: Array, states: Array) -> Array:
        """The first slot of each row-major pair that holds a state, or else W or more."""
        return states

    def states_in(self, take: Take, pairs: Array, slots: Array) -> Array:
        """The state in a slot of each row-major pair."""
        return slots

    def by_slot(self, values: Array) -> Array:
        """Values [S] at the state of each slot, in a shape that broadcasts to [S, A, W]."""
        return values[None, None]

    def expectation(self, values: Array) -> Array:
        """P V, [..., S, A], at full precision, which accelerators do not use unless told."""
        flat = self.weights.reshape(-1, self.weights.shape[-1])
        return jnp.matmul(flat, values, precision="highest").reshape(self.weights.shape[:-1])

    def in_slot(self, values: Array, actions: int | slice, slot: int) -> Array:
        """Values [S, seeds] at the states of slots [:, actions, slot]. The table has seeds last."""
        pairs = self.weights[:, actions, slot].shape[:-1]
        return jnp.broadcast_to(values[slot], (*pairs, values.shape[-1]))

    def arrivals(self, pairs: Array) -> Array:
        """The mass [S] that a mass on pairs [S, A] sends to each state."""
        return jnp.tensordot(pairs, self.weights, precision="highest")

    def arrivals_by_column(self, pairs: Array) -> Array:
        """`arrivals` [S, N] for N masses at once, which are given action first, [A, S, N]."""
        into = self.weights.transpose(2, 1, 0).reshape(len(self.weights), -1)
        return jnp.matmul(into, pairs.reshape(into.shape[1], -1), precision="highest")

    def arrivals_of(self, actions: Array, moves: Array) -> Array:
        """Where moves [N, S, W] in these slots arrive, [N, S], for the actions [N, S] taken."""
        return moves.sum(1)
