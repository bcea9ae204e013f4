"""Forbidden actions under attack. Each is its stand-in, the first allowed action of its state.

An attack is shown the stand-in in its place, and whatever it does to the stand-in is done to the
forbidden action too. So a forbidden action is no way round an attack, and costs it nothing.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular.corruption import Corruption, check_shapes
from jaxcorrl.tabular.forbidden import acting_as, stand_ins
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.transitions import (
    each_step,
    relisted,
    table_of,
    take_pairs,
    with_weights,
)


def as_played(mdp: MDP, corruption: Corruption) -> Corruption:
    """`check_shapes`, with each stand-in's targets in the place of the forbidden actions' own."""
    fitted = check_shapes(mdp, corruption)
    if mdp.allowed is None:
        return fitted
    actions, rewards, rows = _stand_ins(mdp), fitted.rewards, fitted.weights

    def moved(rows: Array, actions: Array) -> Array:
        return relisted(
            table_of(mdp.table).next_states,
            table_of(with_weights(mdp.table, rows)).take_actions(actions),
        )

    if rows is not None:
        # A pair whose stand-in differs by step has other slots than the stand-in has.
        has_own_slots = mdp.layout == "lists" and actions.ndim == 3
        rows = jax.vmap(moved)(rows, actions) if has_own_slots else acting_as(actions, rows)
    return fitted.replace(
        rewards=None if rewards is None else with_copies(mdp, rewards), transitions=rows
    )


def with_copies(mdp: MDP, table: Array) -> Array:
    """A table [S, A] or [H, S, A] in which each forbidden action has its stand-in's entry."""
    return table if mdp.allowed is None else acting_as(_stand_ins(mdp), table[..., None])[..., 0]


def reach_of_stand_ins(mdp: MDP, reach: Array) -> Array:
    """An attack's reach [S, A, N], in which each pair has room for the moves of its stand-ins."""
    if mdp.allowed is None:
        return reach
    if mdp.allowed.ndim == 2:
        return acting_as(_stand_ins(mdp), reach)
    by_state = jnp.concatenate([table_of(mdp.table).next_states, reach], -1).reshape(
        mdp.num_states, 1, -1
    )
    return jnp.repeat(by_state, mdp.num_actions, 1)


def shown_actions(mdp: MDP, steps: Array, states: Array, actions: Array) -> Array:
    """The actions that those taken act as. The three arrays broadcast."""
    if mdp.allowed is None:
        return actions
    return take_pairs(_stand_ins(mdp), 2, steps, states, actions)


def shown_policy(mdp: MDP, policy: Array) -> Array:
    """The policy [H, S] that one acts as."""
    steps, states = np.ogrid[: mdp.horizon, : mdp.num_states]
    return shown_actions(mdp, steps, states, policy)  # type: ignore[arg-type]


def allowed_actions(mdp: MDP) -> Array:
    """Booleans [H, S, A]."""
    allowed = jnp.ones(mdp.rewards.shape[-2:], bool) if mdp.allowed is None else mdp.allowed
    return each_step(allowed, mdp.horizon, 2)


def uniform_policy(mdp: MDP) -> Array:
    """The probabilities [H, S, A] of the policy that is uniform over the allowed actions."""
    allowed = allowed_actions(mdp).astype(mdp.start.dtype)
    return allowed / allowed.sum(-1, keepdims=True)


def allowed_target(mdp: MDP, wanted: Array) -> Array:
    """Booleans [S, A] or [H, S, A], with the stand-in wanted in each forbidden action's place."""
    if mdp.allowed is None:
        return wanted
    shape = jnp.broadcast_shapes(wanted.shape, mdp.allowed.shape)
    wanted, allowed = jnp.broadcast_to(wanted, shape), jnp.broadcast_to(mdp.allowed, shape)
    is_stand_in = jax.nn.one_hot(allowed.argmax(-1), mdp.num_actions, dtype=bool)
    return (wanted & allowed) | (is_stand_in & (wanted & ~allowed).any(-1, keepdims=True))


def check_allowed(mdp: MDP, states: np.ndarray, actions: np.ndarray) -> None:
    """Refuse a target that names nothing but forbidden actions. The two arrays broadcast."""
    if mdp.allowed is None or checks.is_traced((mdp.allowed, actions)):
        return
    if not np.asarray(mdp.allowed)[..., np.asarray(states, int), np.asarray(actions, int)].any():
        raise InputError("target names only actions that this MDP forbids")


def _stand_ins(mdp: MDP) -> Array:
    allowed = mdp.allowed if checks.is_traced(mdp.allowed) else np.asarray(mdp.allowed)
    with jax.enable_x64(False):  # An outer `vmap` could not batch the leap engine's int64.
        return jnp.asarray(stand_ins(allowed), jnp.int32)
