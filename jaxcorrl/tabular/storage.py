"""Putting checked tables into the layout in which a model keeps them."""

import functools
import math
from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular.dense import MAX_DENSE_ENTRIES
from jaxcorrl.tabular.layout import suits_lists
from jaxcorrl.tabular.outcomes import Outcomes
from jaxcorrl.tabular.successors import Successors
from jaxcorrl.tabular.transitions import Transitions, relisted

Numbers = Array | np.ndarray  # What is not traced is checked and rearranged in NumPy.

MAX_STATES = 2**22
MAX_SLOTS = 2**27
# Variants of a small model, such as a lake with and without slip, get one shape and so stack.
_STACKED_STATES, _LEAST_WIDTH = 64, 3


class ModelTables(NamedTuple):
    """A model's checked tables, in the layout in which it keeps them."""

    table: Transitions  # [S, A, S] or [H, S, A, S]
    rewards: Numbers  # [S, A] or [H, S, A], the means
    outcomes: Outcomes | None = None
    allowed: Numbers | None = None  # bool [S, A] or [H, S, A]


def check_slots(*shape: int) -> None:
    """Refuse lists [..., S, A, K] that are too large, before anyone builds them."""
    if shape[-3] > MAX_STATES:
        raise InputError(
            f"{shape[-3]:,} states are over the limit of {MAX_STATES:,}; use fewer states"
        )
    if (slots := math.prod(shape)) > MAX_SLOTS:
        steps = f"{shape[0]:,} steps, " if len(shape) > 3 else ""
        raise InputError(
            f"{steps}{shape[-3]:,} states, {shape[-2]:,} actions and {shape[-1]:,} successors a "
            f"pair need {slots:,} transition entries, over the limit of {MAX_SLOTS:,}; "
            "use fewer states"
        )


def store_dense(table: Numbers, rewards: Numbers, *, random_rewards: bool = False) -> ModelTables:
    """Store a table [..., S, A, S], with rewards [..., S, A] or by outcome in its own shape."""
    by_outcome = rewards.ndim == table.ndim
    if not checks.is_traced(table) and is_mostly_zeros(table):
        lists = lists_of(table)
        if by_outcome:
            listed = np.broadcast_to(lists.next_states, lists.weights.shape)
            rewards = array_module(rewards).take_along_axis(rewards, listed, -1)
        return store_lists(lists.next_states, lists.weights, rewards, random_rewards=random_rewards)
    if not by_outcome:
        return ModelTables(checks.as_jax(table), rewards)
    means = _mean_rewards(table, rewards)
    if not random_rewards:
        return ModelTables(checks.as_jax(table), means)
    deviations = array_module(means).where(table > 0, rewards - means[..., None], 0)
    outcomes = Outcomes(*(checks.as_jax(each[None]) for each in (table > 0, deviations)))
    return ModelTables(checks.as_jax(table), means, outcomes)


def store_lists(
    next_states: Numbers, chances: Numbers, rewards: Numbers, *, random_rewards: bool = False
) -> ModelTables:
    """Store next states and their chances, [..., S, A, K], with rewards by pair or by slot."""
    if next_states.ndim == 4:
        next_states, chances, rewards = _shared_by_steps(next_states, chances, rewards)
    by_outcome = rewards.ndim == chances.ndim
    means = _mean_rewards(chances, rewards) if by_outcome else rewards
    deviations = rewards - means[..., None] if by_outcome and random_rewards else None
    merge = _merge_traced if checks.is_traced((next_states, chances, deviations)) else _merge
    table, outcomes = merge(next_states, chances, deviations)
    states, _, width = table.weights.shape[-3:]
    spare = max(_LEAST_WIDTH - width, 0) if states <= _STACKED_STATES else 0
    stays = suits_lists(states, width) or math.prod(table.shape) > MAX_DENSE_ENTRIES
    if stays and not spare:
        return ModelTables(table, means, outcomes)
    change = functools.partial(_widened, spare=spare) if stays else _as_dense
    return ModelTables(change(table), means, outcomes and outcomes.moved(table, change))


def _widened(lists: Successors, spare: int) -> Successors:
    """The same lists, with so many more slots that are not in use."""

    def padded(values: Array) -> Array:
        padding = [(0, 0)] * (values.ndim - 1) + [(0, spare)]
        return checks.as_jax(array_module(values).pad(values, padding), values.dtype)

    return Successors(padded(lists.next_states), padded(lists.weights))


def _as_dense(lists: Successors) -> Array:
    """`lists.dense()` for a small model, which compiles nothing unless the lists are traced."""
    if checks.is_traced(lists):
        return lists.dense()
    table, weights = np.zeros(lists.shape, lists.dtype), np.asarray(lists.weights)
    states, actions, _ = np.ogrid[: lists.shape[-1], : lists.shape[-2], :1]
    # XLA adds a subnormal number as 0, and a model must be the same whether or not it was traced.
    weights = np.where(abs(weights) < np.finfo(weights.dtype).tiny, 0, weights)
    cells: tuple = (..., states, actions, np.asarray(lists.next_states))
    np.add.at(table, cells, weights)
    return checks.as_jax(table)


def ever_used(weights: Numbers) -> np.ndarray:
    """Whether each slot [S, A, W] of weights [..., S, A, W] is in use at some step."""
    return (np.asarray(weights) != 0).reshape(-1, *weights.shape[-3:]).any(0)


def is_mostly_zeros(table: Numbers) -> bool:
    """Whether a dense table [..., S, A, S] is better kept as lists."""
    return suits_lists(table.shape[-1], ever_used(table).sum(-1).max())


def lists_of(table: Numbers) -> Successors:
    """A dense table [..., S, A, S] as NumPy lists."""
    states, actions, targets = np.nonzero(ever_used(table))
    next_states, slots = slots_for(table.shape[:-1], states, actions, targets)
    weights = np.zeros((*table.shape[:-1], next_states.shape[-1]), table.dtype)
    weights[..., states, actions, slots] = table[..., states, actions, targets]
    return Successors(next_states, weights)  # type: ignore[arg-type]


def slots_for(
    shape: tuple[int, ...],
    states: np.ndarray,
    actions: np.ndarray,
    targets: Numbers,
    variants: np.ndarray | None = None,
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


def array_module(arrays: object) -> ModuleType:
    """NumPy, so that what is known stays known under `jit`, unless an array is traced."""
    return jnp if checks.is_traced(arrays) else np


def extremes(chances: Numbers, rewards: Numbers) -> tuple[Numbers, Numbers]:
    """The least and the most [...] of the rewards [..., W] that have a chance."""
    module = array_module((chances, rewards))
    return (
        module.where(chances > 0, rewards, np.inf).min(-1),
        module.where(chances > 0, rewards, -np.inf).max(-1),
    )


def _mean_rewards(chances: Numbers, rewards: Numbers) -> Numbers:
    """The means [...] of rewards by outcome [..., W]: exactly that reward where all are the same.

    A row may sum to nearly 1, and its mean must not gain or lose by that.
    """
    module, total = array_module((chances, rewards)), chances.sum(-1)
    weighted = (chances * rewards).sum(-1)
    is_off = (total > 0) & (abs(total - 1) > jnp.finfo(jnp.result_type(float)).eps)
    means = module.clip(weighted / module.where(is_off, total, 1), *extremes(chances, rewards))
    means = module.where(total > 0, means, weighted)
    if module is np:
        return means
    # The gradient stays that of the weighted sum, also where the rewards are all the same.
    return lax.stop_gradient(means) + (weighted - lax.stop_gradient(weighted))


def _shared_by_steps(
    next_states: Numbers, chances: Numbers, rewards: Numbers
) -> tuple[Numbers, Numbers, Numbers]:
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

    def moved(values: Numbers) -> Numbers:
        module = array_module(values)
        return module.where(sources < 0, 0, module.take_along_axis(values, sources, -1))

    return listed, moved(chances), moved(rewards) if rewards.ndim == 4 else rewards


def _ranks(groups: np.ndarray) -> np.ndarray:
    """Each entry's place within its run of equal, rising numbers."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def _merge(
    next_states: Numbers, chances: Numbers, deviations: Numbers | None
) -> tuple[Successors, Outcomes | None]:
    """The shortest lists: each state once and in order, and then unused slots that hold state 0."""
    used = np.nonzero(ever_used(chances))
    targets = next_states[used].astype(np.int64)
    listed, slots = slots_for(chances.shape[:-1], used[0], used[1], targets)
    given: tuple = (..., *used)
    cells: tuple = (..., used[0], used[1], slots)
    weights = np.zeros((*chances.shape[:-1], listed.shape[-1]))
    np.add.at(weights, cells, chances[given])
    table = Successors(checks.as_jax(listed, jnp.int32), checks.as_jax(weights))
    if deviations is None:
        return table, None
    moves = np.ravel_multi_index((used[0], used[1], slots), listed.shape)
    order = np.argsort(moves, kind="stable")
    repeat = np.empty_like(order)
    repeat[order] = _ranks(moves[order])
    if weights.size * (int(repeat.max()) + 1) > MAX_SLOTS:
        raise InputError(
            f"one move has {repeat.max() + 1:,} outcomes, and room for as many on every move is "
            f"over the limit of {MAX_SLOTS:,} entries; random_rewards=False pays their means"
        )
    shares, paid = np.zeros((2, *weights.shape, repeat.max() + 1))
    shares[*cells, repeat] = chances[given] / np.where(weights > 0, weights, 1)[cells]
    paid[*cells, repeat] = np.where(chances > 0, deviations, 0)[given]
    return table, Outcomes(*(checks.as_jax(np.moveaxis(x, -1, 0)) for x in (shares, paid)))


def _merge_traced(
    next_states: Numbers, chances: Numbers, deviations: Numbers | None
) -> tuple[Successors, Outcomes | None]:
    """Lists of the given length, in which only the first slot of a state has weight."""
    listed = jnp.asarray(next_states, jnp.int32)
    is_state = (listed >= 0) & (listed < len(listed))
    given = Successors(jnp.where(is_state, listed, 0), jnp.asarray(chances, float))

    def merged(weights: Array) -> Array:
        return relisted(given.next_states, Successors(given.slots, weights))

    exists = (jnp.broadcast_to(is_state, chances.shape) | (chances == 0)).all()
    table = Successors(given.slots, jnp.where(exists, merged(given.weights), jnp.nan))
    if deviations is None:
        return table, None
    width = chances.shape[-1]
    own = np.eye(width, dtype=bool).reshape(width, *[1] * (chances.ndim - 1), width)

    def by_repeat(values: Numbers) -> Array:
        apart = jnp.where(own, jnp.where(chances > 0, values, 0)[None], 0).astype(float)
        return merged(apart)

    shares = by_repeat(chances) / jnp.where(table.weights > 0, table.weights, 1)[None]
    return table, Outcomes(shares, by_repeat(deviations))
