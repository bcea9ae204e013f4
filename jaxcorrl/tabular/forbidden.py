"""Forbidden actions. Each acts as its state's first allowed one, so every policy is valid."""

import warnings
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular.storage import Stored, array_module
from jaxcorrl.tabular.successors import Successors
from jaxcorrl.tabular.transitions import Transitions, take_actions

ADVICE = "to forbid an action, mark it false in `allowed`, or give it the reward -inf"
# A penalty is at least this large, and this many times the spread of the other rewards.
_LEAST_PENALTY, _LEAST_RATIO = 100, 900


def read_allowed(allowed: Any, shape: tuple[int, ...]) -> Any:
    """Booleans [S, A], or of the pairs' whole shape [H, S, A]."""
    if allowed is None:
        return np.ones(shape[-2:], bool)
    mask = checks.real_array("allowed", allowed)
    if mask.shape not in (shape, shape[-2:]):
        by_step = f" or [H, S, A] = {shape}" * (len(shape) == 3)
        raise InputError(
            f"allowed must have shape [S, A] = {shape[-2:]}{by_step}, got {mask.shape}"
        )
    if not checks.is_traced(mask):
        checks.refuse_entry("allowed", mask, (mask != 0) & (mask != 1), "it must be true or false")
    return mask != 0


def infinitely_bad(chances: Any, rewards: Any) -> Any:
    """The pairs [..., S, A] that rewards by pair, or by outcome, forbid with -inf."""
    worst = rewards == -np.inf
    if rewards.ndim < chances.ndim:
        return worst
    possible = chances > checks.ROUNDING
    return (worst & (possible | ~possible.any(-1, keepdims=True))).any(-1)


def stand_ins(allowed: Any) -> Any:
    """The action [..., S, A] that each action acts as."""
    if not checks.is_traced(allowed) and not (has_one := allowed.any(-1)).all():
        *step, state = np.unravel_index(has_one.argmin(), has_one.shape)
        raise InputError(
            f"state {state} has no allowed action{f' at step {step[0]}' if step else ''}; every "
            "state needs one, so let an end state stay where it is and pay 0"
        )
    own = np.broadcast_to(np.arange(allowed.shape[-1]), allowed.shape)
    return array_module(allowed).where(allowed, own, allowed.argmax(-1, keepdims=True))


def acting_as(actions: Any, rows: Any) -> Any:
    """Rows [..., S, A, W] with those of `actions`, [S, A] or [H, S, A], in their place."""
    module, rank = array_module((actions, rows)), max(rows.ndim, actions.ndim + 1)
    rows, actions = (x[(None,) * (rank - x.ndim)] for x in (rows, actions[..., None]))
    return module.take_along_axis(module.asarray(rows), actions, -2)


def without_traced(stored: Stored, allowed: Any) -> Stored:
    """Forbid pairs [..., S, A] that are known only at run time, in a table that keeps its shape.

    What cannot be refused then pays NaN.
    """
    table, outcomes = stored.table, stored.outcomes
    if isinstance(table, Successors) and allowed.ndim == 3:
        # All steps share the lists, so only an action that is forbidden throughout can be replaced.
        actions = stand_ins(allowed.any(0))
    else:
        actions = stand_ins(allowed)

    def change(table: Transitions) -> Transitions:
        lists = isinstance(table, Successors)
        return take_actions(table, actions) if lists else acting_as(actions, table)

    sound = allowed & (table.sum(-1) != 0)
    rewards = acting_as(actions, jnp.where(sound, stored.rewards, jnp.nan)[..., None])[..., 0]
    return Stored(change(table), rewards, outcomes and outcomes.moved(table, change))


def check_penalties(means: Any) -> None:
    """Warn of mean rewards so low that they stand for "forbidden", and refuse any that overflow."""
    if checks.is_traced(means):
        return
    largest = jnp.finfo(jnp.result_type(float)).max
    reason = f"that is too large to compute with; {ADVICE}"
    checks.refuse_entry("rewards", means, abs(means) > largest, reason)
    if means.min() > -_LEAST_PENALTY:
        return
    levels = np.unique(np.append(means, 0))
    spreads = levels[-1] - levels[1:]
    apart = (np.diff(levels) / _LEAST_RATIO > spreads) & (spreads > 0)
    if (apart := apart & (levels[:-1] <= -_LEAST_PENALTY)).any():
        warnings.warn(
            f"a reward of {levels[0]:g} stretches the reward range, so that learners can hardly "
            f"tell apart the others, which lie within {spreads[apart][-1]:g}; {ADVICE}",
            stacklevel=2,
        )
