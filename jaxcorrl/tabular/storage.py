"""Putting checked tables into the layout in which a model keeps them."""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular.layout import suits_lists
from jaxcorrl.tabular.outcomes import Outcomes
from jaxcorrl.tabular.successors import MAX_DENSE_ENTRIES, Successors
from jaxcorrl.tabular.transitions import Transitions, as_dense, relisted, with_room_for

MAX_STATES = 2**22
MAX_SLOTS = 2**27
# Variants of a small model, such as a lake with and without slip, get one shape and so stack.
_STACKED_STATES, _LEAST_WIDTH = 64, 3


class Stored(NamedTuple):
    table: Transitions  # [S, A, S] or [H, S, A, S]
    rewards: Any  # [S, A] or [H, S, A], the means
    outcomes: Outcomes | None = None


def check_slots(*shape: int) -> None:
    """Refuse lists [..., S, A, K] that are too large, before anyone builds them."""
    if shape[-3] > MAX_STATES:
        raise InputError(
            f"{shape[-3]:,} states are over the limit of {MAX_STATES:,}; use fewer states"
        )
    if (slots := int(np.prod(shape, dtype=object))) > MAX_SLOTS:
        steps = f"{shape[0]:,} steps, " * (len(shape) > 3)
        raise InputError(
            f"{steps}{shape[-3]:,} states, {shape[-2]:,} actions and {shape[-1]:,} successors a "
            f"pair need {slots:,} transition entries, over the limit of {MAX_SLOTS:,}; "
            "use fewer states"
        )


def store_dense(table: Any, rewards: Any, *, random_rewards: bool = False) -> Stored:
    """From a table [..., S, A, S], and rewards [..., S, A] or by outcome, shaped as the table."""
    by_outcome = rewards.ndim == table.ndim
    if not checks.is_traced(table) and is_mostly_zeros(table):
        lists = lists_of(table)
        if by_outcome:
            listed = np.broadcast_to(lists.next_states, lists.weights.shape)
            rewards = array_module(rewards).take_along_axis(rewards, listed, -1)
        return store_lists(lists.next_states, lists.weights, rewards, random_rewards=random_rewards)
    if not by_outcome:
        return Stored(jnp.asarray(table, float), rewards)
    means = (table * rewards).sum(-1)
    deviations = jnp.where(table > 0, rewards - means[..., None], 0).astype(float)[None]
    outcomes = Outcomes(jnp.asarray(table > 0, float)[None], deviations)
    return Stored(jnp.asarray(table, float), means, outcomes if random_rewards else None)


def store_lists(
    next_states: Any, chances: Any, rewards: Any, *, random_rewards: bool = False
) -> Stored:
    """From next states and their chances, [..., S, A, K], and rewards by pair or by slot."""
    if next_states.ndim == 4:
        next_states, chances, rewards = _shared_by_steps(next_states, chances, rewards)
    by_outcome = rewards.ndim == chances.ndim
    means = (chances * rewards).sum(-1) if by_outcome else rewards
    deviations = rewards - means[..., None] if by_outcome and random_rewards else None
    merge = _merge_traced if checks.is_traced((next_states, chances, deviations)) else _merge
    table, outcomes = merge(next_states, chances, deviations)
    states, actions, width = table.weights.shape[-3:]
    missing = max(_LEAST_WIDTH - width, 0) if states <= _STACKED_STATES else 0
    spare: Any = np.zeros((states, actions, missing))
    stays = suits_lists(states, width) or table.size > MAX_DENSE_ENTRIES
    change = partial(with_room_for, next_states=spare) if stays else as_dense
    return Stored(change(table), means, outcomes and outcomes.moved(table, change))


def ever_used(weights: np.ndarray) -> np.ndarray:
    """Whether each slot [S, A, W] of weights [..., S, A, W] is in use at some step."""
    return (weights != 0).reshape(-1, *weights.shape[-3:]).any(0)


def is_mostly_zeros(table: np.ndarray) -> bool:
    """Whether a dense table [..., S, A, S] is better kept as lists."""
    return suits_lists(table.shape[-1], ever_used(table).sum(-1).max())


def lists_of(table: np.ndarray) -> Successors:
    """A dense table [..., S, A, S] as NumPy lists."""
    states, actions, targets = np.nonzero(ever_used(table))
    next_states, slots = slots_for(table.shape[:-1], states, actions, targets)
    weights = np.zeros((*table.shape[:-1], next_states.shape[-1]), table.dtype)
    weights[..., states, actions, slots] = table[..., states, actions, targets]
    return Successors(next_states, weights)  # type: ignore[arg-type]


def slots_for(
    shape: tuple[int, ...], states: Any, actions: Any, targets: Any, variants: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """The shortest lists [S, A, K] that hold N moves, and each move's slot [N] in them.

    Each list is in order, and then has unused slots that hold state 0. Equal moves share a slot,
    unless their `variants` [N] differ. `shape` is the pairs', [..., S, A].
    """
    check_slots(*shape, 1)
    count, width = shape[-2:]
    moves, place = np.unique((states * width + actions) * count + targets, return_inverse=True)
    if variants is not None:
        kinds, kind = np.unique(variants, return_inverse=True)
        distinct, place = np.unique(place * len(kinds) + kind, return_inverse=True)
        moves = moves[distinct // len(kinds)]
    slots = _ranks(moves // count)
    check_slots(*shape, length := int(slots.max(initial=0)) + 1)
    next_states = np.zeros((count * width, length), np.int32)
    next_states[moves // count, slots] = moves % count
    return next_states.reshape(count, width, length), slots[place]


def array_module(arrays: Any) -> Any:
    """NumPy, so that what is known stays known under `jit`, unless an array is traced."""
    return jnp if checks.is_traced(arrays) else np


def _shared_by_steps(next_states: Any, chances: Any, rewards: Any) -> tuple[Any, Any, Any]:
    """Lists [H, S, A, K] as lists [S, A, W] that serve every step, with what is in their slots."""
    if checks.is_traced((next_states, chances)):
        raise InputError(
            "next states or forbidden actions that differ by step cannot be traced in lists of "
            "successors, nor can their probabilities; give dense tables to MDP.from_steps"
        )
    used = np.nonzero(chances)
    listed, slots = slots_for(chances.shape[:-1], used[1], used[2], next_states[used], used[3])
    sources = np.full((*chances.shape[:-1], listed.shape[-1]), -1)
    sources[*used[:3], slots] = used[3]

    def moved(values: Any) -> Any:
        module = array_module(values)
        return module.where(sources < 0, 0, module.take_along_axis(values, sources, -1))

    return listed, moved(chances), moved(rewards) if rewards.ndim == 4 else rewards


def _ranks(groups: np.ndarray) -> np.ndarray:
    """Each entry's place within its run of equal, rising numbers."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def _merge(next_states: Any, chances: Any, deviations: Any) -> tuple[Successors, Outcomes | None]:
    """The shortest lists: each state once and in order, and then unused slots that hold state 0."""
    used = np.nonzero(ever_used(chances))
    targets = next_states[used].astype(np.int64)
    listed, slots = slots_for(chances.shape[:-1], used[0], used[1], targets)
    given: Any = (..., *used)
    cells: Any = (..., used[0], used[1], slots)
    weights = np.zeros((*chances.shape[:-1], listed.shape[-1]))
    np.add.at(weights, cells, chances[given])
    table = Successors(jnp.asarray(listed), jnp.asarray(weights, float))
    if deviations is None:
        return table, None
    moves = np.ravel_multi_index((used[0], used[1], slots), listed.shape)
    order = np.argsort(moves, kind="stable")
    repeat = np.empty_like(order)
    repeat[order] = _ranks(moves[order])
    check_slots(*weights.shape[:-1], weights.shape[-1] * (int(repeat.max()) + 1))
    shares, paid = np.zeros((2, *weights.shape, repeat.max() + 1))
    shares[*cells, repeat] = chances[given] / np.where(weights > 0, weights, 1)[cells]
    paid[*cells, repeat] = np.where(chances > 0, deviations, 0)[given]
    return table, Outcomes(*(jnp.asarray(np.moveaxis(x, -1, 0), float) for x in (shares, paid)))


def _merge_traced(
    next_states: Any, chances: Any, deviations: Any
) -> tuple[Successors, Outcomes | None]:
    """Lists of the given length, in which only the first slot of a state has weight."""
    listed = jnp.asarray(next_states, jnp.int32)
    is_state = (listed >= 0) & (listed < len(listed))
    given = Successors(jnp.where(is_state, listed, 0), jnp.asarray(chances, float))

    def merged(weights: Any) -> Any:
        return relisted(given.next_states, Successors(given.slots, weights))

    exists = (jnp.broadcast_to(is_state, chances.shape) | (chances == 0)).all()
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
