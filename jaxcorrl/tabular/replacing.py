"""A model's tables after `MDP.replace` has changed some of them, and kept the rest."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.numerics import cells
from jaxcorrl.tabular import forbidden, forms
from jaxcorrl.tabular.outcomes import Outcomes
from jaxcorrl.tabular.storage import ModelTables, Numbers, array_module
from jaxcorrl.tabular.transitions import next_states_of, table_of, weights_of


def replaced(old: ModelTables, changes: dict[str, Any], random_rewards: bool | None) -> ModelTables:
    """The tables, with any of `transitions`, `order`, `rewards` and `allowed` in `changes`."""
    table, rewards = changes.get("transitions"), changes.get("rewards")
    allowed, order = changes.get("allowed", old.allowed), changes.get("order", "sas")
    keeps_mask = allowed is old.allowed or allowed is None
    if table is None:
        checks.one_of("order without new transitions", order, ["sas"])
    if table is None and keeps_mask:
        if rewards is None:
            return old._replace(allowed=allowed)
        if (tables := forms.with_rewards(old.table, rewards, allowed)) is not None:
            return tables

    moves = old.table if table is None else table
    by_step = np.ndim(moves) == 4 or (rewards is None and old.rewards.ndim == 3)
    paid = old.rewards if rewards is None else rewards
    if rewards is None and by_step and paid.ndim == 2:
        paid = array_module(paid).stack([paid] * np.shape(moves)[0])
    new = forms.read_arrays(
        moves, paid, order, allowed, by_step=by_step, random_rewards=random_rewards
    )
    if not keeps_mask and old.allowed is not None and (table is None or rewards is None):
        new = _without_lost_actions(new, old.allowed)
    if rewards is None and old.outcomes is not None and random_rewards is not False:
        new = _with_old_outcomes(new, old, random_rewards, has_new_table=table is not None)
    return new


def _without_lost_actions(new: ModelTables, was_allowed: Numbers) -> ModelTables:
    """A model keeps no row of a forbidden action's own, so a new mask cannot bring it back."""
    module, shape = array_module((new.allowed, was_allowed)), new.rewards.shape
    is_allowed = module.broadcast_to(True if new.allowed is None else new.allowed, shape)
    reason = "was forbidden, so the model lacks its row; give transitions and rewards with allowed"
    return _marked(new, is_allowed & ~module.broadcast_to(was_allowed, shape), reason)


def _with_old_outcomes(
    new: ModelTables, old: ModelTables, random_rewards: bool | None, *, has_new_table: bool
) -> ModelTables:
    """The new tables, in which each move pays what it paid in the old ones."""
    assert old.outcomes is not None
    weights = weights_of(new.table)
    *steps, states, own, _ = np.indices(weights.shape, sparse=True)
    actions = own if new.allowed is None else forbidden.stand_ins(new.allowed)[..., None]
    *pairs, slots = jnp.broadcast_arrays(*steps, states, actions, next_states_of(new.table))
    stationary_pairs = pairs[-2] * weights.shape[-2] + pairs[-1]
    slots = table_of(old.table).slots_of(cells.take, stationary_pairs, slots)
    is_listed = (weights > 0) & (slots < weights_of(old.table).shape[-1])
    pairs = pairs[-old.rewards.ndim :]
    chances, deviations = (
        jnp.where(is_listed[None], table[:, *pairs, slots], 0)
        for table in (old.outcomes.chances, old.outcomes.deviations)
    )
    if has_new_table:
        varies = old.outcomes.deviations.any((0, -1))[*pairs]
        reason = "has a new next state, whose reward the model lacks; give rewards with transitions"
        new = _marked(new, ((weights > 0) & varies & ~chances.any(0)).any(-1), reason)
        shift = jnp.sum(weights * jnp.sum(chances * deviations, 0), -1)
        deviations = jnp.where(chances > 0, deviations - shift[None, ..., None], 0)
        new = new._replace(rewards=new.rewards + shift)
    if random_rewards is None and not checks.is_traced(deviations) and not deviations.any():
        return new
    return new._replace(outcomes=Outcomes(chances, deviations))


def _marked(tables: ModelTables, unknown: Numbers, reason: str) -> ModelTables:
    """Refuse pairs [..., S, A] that cannot be worked out. If they are traced, they pay NaN."""
    if checks.is_traced(unknown):
        return tables._replace(rewards=jnp.where(unknown, jnp.nan, tables.rewards))
    if unknown.any():
        *_, state, action = np.argwhere(unknown)[0]
        raise InputError(f"action {action} of state {state} {reason}")
    return tables
