"""Putting checked tables into the layout in which a model keeps them."""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular.layout import suits_lists
from jaxcorrl.tabular.outcomes import Outcomes
from jaxcorrl.tabular.successors import Successors
from jaxcorrl.tabular.transitions import Transitions, as_dense, relisted, with_room_for

MAX_SLOTS = 2**27
# Variants of a small model, such as a lake with and without slip, get one shape and so stack.
_STACKED_STATES, _LEAST_WIDTH = 64, 3


class Stored(NamedTuple):
    table: Transitions  # [S, A, S] or [H, S, A, S]
    rewards: Any  # [S, A] or [H, S, A], the means
    outcomes: Outcomes | None = None


def check_slots(*shape: int) -> None:
    """Refuse lists [..., S, A, K] that are too large, before anyone builds them."""
    if (slots := int(np.prod(shape, dtype=object))) > MAX_SLOTS:
        raise InputError(
            f"{shape[-3]:,} states, {shape[-2]:,} actions and {shape[-1]:,} successors a pair need "
            f"{slots:,} transition entries, over the limit of {MAX_SLOTS:,}; use fewer states"
        )


def store_dense(table: Any, rewards: Any, *, random_rewards: bool = False) -> Stored:
    """From a table [..., S, A, S], and rewards [..., S, A] or by outcome, shaped as the table."""
    by_outcome = rewards.ndim == table.ndim
    if not checks.is_traced(table):
        reached = (table > 0).reshape(-1, *table.shape[-3:]).any(0)
        if suits_lists(table.shape[-1], reached.sum(-1).max()):
            lists = lists_of(table)
            if by_outcome:
                listed = np.broadcast_to(lists.next_states, lists.weights.shape)
                rewards = _module(rewards).take_along_axis(rewards, listed, -1)
            return store_lists(
                lists.next_states, lists.weights, rewards, random_rewards=random_rewards
            )
    if not by_outcome:
        return Stored(jnp.asarray(table, float), rewards)
    means = (table * rewards).sum(-1)
    deviations = jnp.where(table > 0, rewards - means[..., None], 0).astype(float)[None]
    outcomes = Outcomes(jnp.asarray(table > 0, float)[None], deviations)
    return Stored(jnp.asarray(table, float), means, outcomes if random_rewards else None)


def store_lists(
    next_states: Any, chances: Any, rewards: Any, *, random_rewards: bool = False
) -> Stored:
    """From next states [S, A, K], their chances [..., S, A, K], and rewards by pair or by slot."""
    by_outcome = rewards.ndim == chances.ndim
    means = (chances * rewards).sum(-1) if by_outcome else rewards
    deviations = rewards - means[..., None] if by_outcome and random_rewards else None
    merge = _merge_traced if checks.is_traced((next_states, chances, deviations)) else _merge
    table, outcomes = merge(next_states, chances, deviations)
    states, actions, width = table.weights.shape[-3:]
    spare = np.zeros((states, actions, max(_LEAST_WIDTH - width, 0) * (states <= _STACKED_STATES)))
    change = partial(with_room_for, next_states=spare) if suits_lists(states, width) else as_dense
    return Stored(change(table), means, outcomes and outcomes.moved(table, change))


def lists_of(table: np.ndarray) -> Successors:
    """A dense table [..., S, A, S] as NumPy lists."""
    reached = (table != 0).reshape(-1, *table.shape[-3:]).any(0)
    states, actions, targets = np.nonzero(reached)
    slots = _ranks(states * reached.shape[1] + actions)
    next_states = np.zeros((*reached.shape[:2], slots.max() + 1), np.int32)
    next_states[states, actions, slots] = targets
    weights = np.zeros((*table.shape[:-1], next_states.shape[-1]), table.dtype)
    weights[..., states, actions, slots] = table[..., states, actions, targets]
    return Successors(next_states, weights)  # type: ignore[arg-type]


def _module(array: Any) -> Any:
    return jnp if checks.is_traced(array) else np


def _ranks(groups: np.ndarray) -> np.ndarray:
    """Each entry's place within its run of equal, rising numbers."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def _merge(next_states: Any, chances: Any, deviations: Any) -> tuple[Successors, Outcomes | None]:
    """The shortest lists: each state once and in order, and then unused slots that hold state 0."""
    next_states = np.asarray(next_states, np.int64)
    shape, count = next_states.shape, len(next_states)
    used = np.nonzero((chances > 0).reshape(-1, *shape).any(0))
    moves = (used[0] * shape[1] + used[1]) * count + next_states[used]
    distinct, place = np.unique(moves, return_inverse=True)
    slots = _ranks(distinct // count)
    listed = np.zeros((*shape[:2], slots.max() + 1), np.int32)
    listed[*divmod(distinct // count, shape[1]), slots] = distinct % count
    cells = (..., used[0], used[1], slots[place])
    weights = np.zeros((*chances.shape[:-1], listed.shape[-1]))
    np.add.at(weights, cells, chances[..., *used])
    table = Successors(jnp.asarray(listed), jnp.asarray(weights, float))
    if deviations is None:
        return table, None
    order = np.argsort(moves, kind="stable")
    repeat = np.empty_like(order)
    repeat[order] = _ranks(moves[order])
    shares, paid = np.zeros((2, *weights.shape, repeat.max() + 1))
    shares[*cells, repeat] = chances[..., *used] / np.where(weights > 0, weights, 1)[cells]
    paid[*cells, repeat] = np.where(chances > 0, deviations, 0)[..., *used]
    return table, Outcomes(*(jnp.asarray(np.moveaxis(x, -1, 0), float) for x in (shares, paid)))


def _merge_traced(
    next_states: Any, chances: Any, deviations: Any
) -> tuple[Successors, Outcomes | None]:
    """Lists of the given length, in which only the first slot of a state has weight."""
    given = Successors(jnp.asarray(next_states, jnp.int32), jnp.asarray(chances, float))

    def merged(weights: Any) -> Any:
        return relisted(given.next_states, Successors(given.slots, weights))

    exists = ((given.next_states >= 0) & (given.next_states < given.shape[-1])).all()
    table = Successors(given.slots, jnp.where(exists, merged(given.weights), jnp.nan))
    if deviations is None:
        return table, None
    width = chances.shape[-1]
    own = np.eye(width, dtype=bool).reshape(width, *[1] * (chances.ndim - 1), width)

    def by_repeat(values: Any) -> Any:
        apart = jnp.where(own, jnp.where(chances > 0, values, 0)[None], 0).astype(float)
        return merged(apart)

    shares = by_repeat(chances) / jnp.where(table.weights > 0, table.weights, 1)[None]
    return table, Outcomes(shares, by_repeat(deviations))
