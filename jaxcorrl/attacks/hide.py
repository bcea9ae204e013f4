"""Closing the way to the rewards."""

import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.attacks.timetable import Targeted
from jaxcorrl.base import checks
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.successors import Successors
from jaxcorrl.tabular.transitions import (
    first_slots,
    next_states_of,
    table_of,
    weights_of,
    with_weights,
)


class Hide(Targeted):
    """Closes the way to the rewarding states: a move into one stays where it was.

    Args:
        target: the states to hide. By default they are those whose best reward is nearer to the
            richest state's than to the poorest's.
    """

    def check(self, mdp: MDP) -> None:
        if self.target is not None:
            checks.indices("target", self.target, mdp.num_states, "states")

    def init(self, key: Array, mdp: MDP) -> Corruption:
        if self.target is None:
            best = mdp.rewards.max(-1).reshape(-1, mdp.num_states).max(0)
            hidden = best > (best.max() + best.min()) / 2
        else:
            hidden = jnp.isin(jnp.arange(mdp.num_states), jnp.asarray(self.target))
        table = table_of(mdp.table).with_room_for(_own_states(mdp.num_states, mdp.num_actions))
        rows, next_states = weights_of(table), next_states_of(table)
        entering = ~hidden[:, None, None] & hidden[next_states]
        closed = jnp.where(jnp.broadcast_to(entering, rows.shape), rows, 0)
        home = first_slots(next_states, jnp.arange(mdp.num_states)[:, None])
        staying = jnp.where(jnp.broadcast_to(home, rows.shape), closed.sum(-1, keepdims=True), 0)
        return Corruption(transitions=with_weights(table, rows - closed + staying))

    def reach(self, state: Corruption, mdp: MDP) -> Array | None:
        if not isinstance(state.transitions, Successors):
            return super().reach(state, mdp)
        return _own_states(mdp.num_states, mdp.num_actions)


def _own_states(states: int, actions: int) -> Array:
    """[S, A, 1]."""
    return lax.broadcasted_iota(jnp.int32, (states, actions, 1), 0)
