"""Forbidden actions. Each acts as its state's first allowed one, so every policy is valid."""

from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular.storage import ModelTables, Numbers, array_module
from jaxcorrl.tabular.successors import Successors
from jaxcorrl.tabular.transitions import Transitions, as_dense, table_of

ADVICE = "to forbid an action, mark it false in `allowed`, or give it the reward -inf"

Rows = TypeVar("Rows", bound=Numbers)


def read_allowed(allowed: ArrayLike | None, shape: tuple[int, ...]) -> Numbers:
    """Return the user's mask as booleans [S, A], or [H, S, A] if that is the pairs' shape."""
    if allowed is None:
        return np.ones(shape[-2:], bool)
    mask = checks.real_array("allowed", allowed)
    if mask.shape not in (shape, shape[-2:]):
        by_step = f" or [H, S, A] = {shape}" if len(shape) == 3 else ""
        raise InputError(
            f"allowed must have shape [S, A] = {shape[-2:]}{by_step}, got {mask.shape}"
        )
    if not checks.is_traced(mask):
        checks.refuse_entry("allowed", mask, (mask != 0) & (mask != 1), "it must be true or false")
    return mask != 0


def forbidden_by_rewards(chances: Numbers, rewards: Numbers) -> Numbers:
    """The pairs [..., S, A] that rewards by pair, or by outcome, forbid with -inf."""
    worst = rewards == -np.inf
    if rewards.ndim < chances.ndim:
        return worst
    possible = chances > checks.ROUNDING
    return (worst & (possible | ~possible.any(-1, keepdims=True))).any(-1)


def stand_ins(mask: object) -> Numbers:
    """The action [..., S, A] that each acts as: itself, or else its state's first allowed one."""
    allowed = array_module(mask).asarray(mask)
    if not checks.is_traced(allowed) and not (has_one := allowed.any(-1)).all():
        *step, state = np.unravel_index(has_one.argmin(), has_one.shape)
        raise InputError(
            f"state {state} has no allowed action{f' at step {step[0]}' if step else ''}; every "
            "state needs one. If it is an end state, make all its transitions 0"
        )
    own = np.broadcast_to(np.arange(allowed.shape[-1]), allowed.shape)
    return array_module(allowed).where(allowed, own, allowed.argmax(-1, keepdims=True))


def acting_as(actions: Numbers, rows: Rows) -> Rows:
    """Rows [..., S, A, W] with those of `actions`, [S, A] or [H, S, A], in their place."""
    module, rank = array_module((actions, rows)), max(rows.ndim, actions.ndim + 1)
    table, index = (x[(None,) * (rank - x.ndim)] for x in (rows, actions[..., None]))
    return module.take_along_axis(module.asarray(table), index, -2)


def forbid_at_run_time(tables: ModelTables, allowed: Numbers) -> ModelTables:
    """Forbid pairs [..., S, A] that are known only at run time, in a table that keeps its shape.

    What cannot be refused then pays NaN.
    """
    table, outcomes = tables.table, tables.outcomes
    # All steps share the lists, so there only an action that is forbidden throughout is replaced.
    shares_slots = isinstance(table, Successors) and allowed.ndim == 3
    actions = stand_ins(allowed.any(0) if shares_slots else allowed)

    def change(table: Transitions) -> Transitions:
        if actions.ndim == 3:
            return acting_as(actions, as_dense(table))
        return table_of(table).take_actions(jnp.asarray(actions))

    is_playable = allowed & (table.sum(-1) != 0)
    rewards = acting_as(actions, jnp.where(is_playable, tables.rewards, jnp.nan)[..., None])[..., 0]
    return ModelTables(change(table), rewards, outcomes and outcomes.moved(table, change))


def refuse_overflow(rewards: Numbers) -> None:
    if not checks.is_traced(rewards):
        largest = jnp.finfo(jnp.result_type(float)).max
        reason = f"that is too large to compute with; {ADVICE}"
        checks.refuse_entry("rewards", np.asarray(rewards), np.abs(rewards) > largest, reason)
