"""Reading and checking a model's arrays, in the forms in which people hold them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular import forbidden
from jaxcorrl.tabular.axes import Axes, differs_by_step, other_order, reward_axes, transition_axes
from jaxcorrl.tabular.dense import check_dense_size
from jaxcorrl.tabular.end_states import absorbing_at_run_time, with_ends_absorbing
from jaxcorrl.tabular.sparse import Entries, entries_of, holds_sparse
from jaxcorrl.tabular.storage import (
    ModelTables,
    Numbers,
    array_module,
    check_slots,
    extremes,
    is_mostly_zeros,
    lists_of,
    store_dense,
    store_lists,
)
from jaxcorrl.tabular.successors import Successors
from jaxcorrl.tabular.transitions import Transitions, as_dense, weights_of


class _Moves(NamedTuple):
    """Transitions whose values have not been checked."""

    axes: Axes
    next_states: Any  # [S, A, W] or [H, S, A, W]; None where the slots are all the states
    chances: Numbers  # [S, A, W] or [H, S, A, W]
    advice: Callable[[np.ndarray], str] = lambda allowed: ""  # for rows that do not sum to 1

    @property
    def reached(self) -> Numbers:
        return np.arange(self.chances.shape[-1]) if self.next_states is None else self.next_states


def read_arrays(
    transitions: Any,
    rewards: Any,
    order: str,
    allowed: ArrayLike | None,
    *,
    by_step: bool,
    random_rewards: bool | None,
) -> ModelTables:
    """The arguments of `MDP.from_arrays` or, with a first axis of steps, of `MDP.from_steps`."""
    moves = _read_table(transitions, order, by_step)
    paid = _read_rewards(rewards)
    own = moves.axes.letters.removeprefix("h")
    sizes = dict(zip("ash", moves.chances.shape[-2::-1], strict=False))
    sizes["t"], forms = sizes["s"], ["sa", own, "s"]
    if "h" in sizes:
        forms = [*(f"h{form}" for form in forms), *forms]
    elif by_step and len(paid.shape) > 2:
        sizes["h"], forms = checks.whole("the number of steps", paid.shape[0]), ["hsa", f"h{own}"]
    elif by_step:
        raise InputError(
            "neither transitions nor rewards has a first axis of steps, as in [H, S, A, S] and "
            "[H, S, A]; MDP.from_arrays takes a model that is the same at every step"
        )
    return _checked(moves, reward_axes(paid.shape, sizes, forms), paid, allowed, random_rewards)


def read_lists(
    next_states: ArrayLike,
    probabilities: ArrayLike,
    rewards: ArrayLike,
    horizon: int,
    allowed: ArrayLike | None,
    *,
    by_step: bool | None,
    random_rewards: bool | None,
) -> ModelTables:
    """The arguments of `MDP.from_successors`."""
    for given in (next_states, probabilities):
        if getattr(given, "ndim", 0) >= 3:
            check_slots(*np.shape(given))
    listed = checks.real_array("next_states", next_states, finite=False)
    if listed.ndim not in (3, 4) or not listed.size:
        raise InputError(f"next_states must have shape [S, A, K], got {listed.shape}")
    chances = checks.real_array("probabilities", probabilities, finite=False)
    if listed.shape not in (chances.shape, chances.shape[1:]) or chances.ndim > 4:
        raise InputError(
            f"probabilities must have the shape of next_states, {listed.shape}, got {chances.shape}"
        )
    paid = _read_rewards(rewards)
    sizes = {"h": horizon} | dict(zip("kash", chances.shape[::-1], strict=False))
    if chances.ndim == 4:
        forms = ["hsa", "hsak", "hs", "sa", "sak", "s"]
    elif differs_by_step(chances.shape, paid.shape, chances.shape[:2], horizon, by_step):
        forms = ["hsa", "hsak"]
    else:
        forms = ["sa", "sak", "s"]
    moves = _Moves(Axes("probabilities", "hsak"[-chances.ndim :]), listed, chances)
    return _checked(moves, reward_axes(paid.shape, sizes, forms), paid, allowed, random_rewards)


def with_rewards(table: Transitions, rewards: Any, allowed: Numbers | None) -> ModelTables | None:
    """A model's own table and mask with other means [..., S, A]; None if they need more reading."""
    paid = _read_rewards(rewards)
    if isinstance(paid, Entries) or paid.shape != weights_of(table).shape[:-1]:
        return None
    if allowed is not None:
        paid = forbidden.acting_as(forbidden.stand_ins(allowed), paid[..., None])[..., 0]
    if checks.is_traced(paid):
        usable = paid != -np.inf
        mask = usable if allowed is None else usable & jnp.broadcast_to(allowed, paid.shape)
        return forbidden.forbid_at_run_time(ModelTables(table, paid), usable)._replace(allowed=mask)
    if not np.isfinite(paid).all():
        return None
    forbidden.refuse_overflow(paid)
    return ModelTables(table, paid, allowed=allowed)


def read_start(start: ArrayLike, states: int) -> tuple[Numbers, int]:
    """The distribution [S] of the first state, and a bound on the size of its support."""
    if not isinstance(start, list | tuple) and np.ndim(start) == 0:
        if checks.is_traced(start):
            return jax.nn.one_hot(start, states), 1
        return np.arange(states) == checks.whole("start", start, low=0, high=states - 1), 1
    first = checks.distributions("start", start)
    if first.shape != (states,):
        raise InputError(f"start must be a state or have shape ({states},), got {first.shape}")
    return first, states if checks.is_traced(first) else int(np.count_nonzero(first))


def _read_table(given: Any, order: str, by_step: bool) -> _Moves:
    if isinstance(given, Successors):
        checks.one_of("order for lists of successors", order, ["sas"])
        axes = transition_axes(given.shape, order, by_step=by_step)
        lists = given.next_states, given.weights
        return _Moves(axes, *(checks.real_array("transitions", x, finite=False) for x in lists))
    if holds_sparse(given):
        entries = entries_of("transitions", given)
        axes = transition_axes(entries.shape, order, by_step=by_step)
        if order == "sas" and len(set(entries.shape[-3:])) == 1 and not hasattr(given, "tocoo"):
            raise InputError("sparse transitions are a matrix for each action, with order='ass'")
        next_states, chances = axes.arranged(entries).lists()
        return _Moves(axes, next_states, chances, lambda mask: other_order(entries, order, mask))
    table = given if hasattr(given, "shape") and given.ndim > 2 else None
    table = checks.real_array("transitions", given, finite=False) if table is None else table
    axes = transition_axes(table.shape, order, by_step=by_step)
    sizes = tuple(table.shape[axes.letters.index(x)] for x in "hsat" if x in axes.letters)
    check_dense_size(sizes, "transitions", "give them to MDP.from_successors, or as scipy.sparse")
    table = checks.real_array("transitions", table, finite=False)
    moves = _Moves(axes, None, axes.arranged(table), lambda mask: other_order(table, order, mask))
    if checks.is_traced(table) or not is_mostly_zeros(moves.chances):
        return moves
    found = lists_of(moves.chances)
    return moves._replace(next_states=found.next_states, chances=found.weights)


def _read_rewards(rewards: Any) -> Any:
    if not holds_sparse(rewards):
        return checks.real_array("rewards", rewards, finite=False)
    return entries_of("rewards", rewards)


def _in_slots(moves: _Moves, axes: Axes, paid: Any) -> Any:
    """Rewards as [..., S, A], or as [..., S, A, W] in the slots of the moves."""
    paid = axes.arranged(paid)
    if isinstance(paid, Entries):
        if "t" in axes.letters and not checks.is_traced(moves.reached):
            return paid.at(np.asarray(moves.reached, int))
        paid = paid.dense()
    if "a" not in axes.letters:
        return paid[..., None]
    if "t" not in axes.letters or moves.next_states is None:
        return paid
    listed = moves.next_states.astype(int)[(None,) * (paid.ndim - 3)]
    module = array_module((paid, listed))
    return module.take_along_axis(module.asarray(paid), listed, -1)


def _checked(
    moves: _Moves, axes: Axes, paid: Any, allowed: ArrayLike | None, random_rewards: bool | None
) -> ModelTables:
    """Check what is allowed, put stand-ins in the place of the rest, and store the result."""
    paid = _in_slots(moves, axes, paid)
    shape = moves.chances.shape
    if "h" in axes.letters:
        shape = (len(paid), *shape[-3:])
    check_slots(*shape)
    by_outcome = bool(set("tk") & set(axes.letters))
    paid = array_module(paid).broadcast_to(paid, shape if by_outcome else shape[:-1])
    chances = array_module(moves.chances).broadcast_to(moves.chances, shape)
    given = forbidden.read_allowed(allowed, shape[:-1])
    listed, chances, paid, given = with_ends_absorbing(moves.next_states, chances, paid, given)
    moves = moves._replace(next_states=listed, chances=chances)

    bad = forbidden.forbidden_by_rewards(moves.chances, paid)
    known = np.ones(shape[:-1], bool)
    for mask in (given, ~bad):
        known = known if checks.is_traced(mask) else known & mask
    is_undecided = checks.is_traced((given, bad))  # More may be forbidden at run time.
    listed, chances = _checked_moves(moves, known, is_undecided)
    paid = _checked_rewards(axes, paid, moves.reached, chances, known)
    forbidden.refuse_overflow(paid)

    known = known[0] if known.ndim == 3 and (known == known[0]).all() else known
    usable = jnp.broadcast_to(given, shape[:-1]) & ~bad if is_undecided else known
    mask = usable
    if not known.all():
        actions = forbidden.stand_ins(known)
        usable = forbidden.acting_as(actions, usable[..., None])[..., 0]
        chances = forbidden.acting_as(actions, chances)
        listed = None if listed is None else forbidden.acting_as(actions, listed)
        rows = forbidden.acting_as(actions, paid if by_outcome else paid[..., None])
        paid = rows if by_outcome else rows[..., 0]
    if random_rewards is None:
        random_rewards = by_outcome and _outcomes_may_differ(chances, paid)
    if listed is None:
        tables = store_dense(chances, paid, random_rewards=random_rewards)
    else:
        tables = store_lists(listed, chances, paid, random_rewards=random_rewards)
    if checks.is_traced(chances):
        tables = tables._replace(table=absorbing_at_run_time(tables.table))
    if is_undecided:
        if checks.is_traced(given) and given.ndim == 3:  # Each step may need other lists.
            outcomes = tables.outcomes and tables.outcomes.moved(tables.table, as_dense)
            tables = ModelTables(as_dense(tables.table), tables.rewards, outcomes)
        return forbidden.forbid_at_run_time(tables, usable)._replace(allowed=mask)
    return tables._replace(allowed=None if known.all() else known)


def _outcomes_may_differ(chances: Numbers, paid: Numbers) -> bool:
    if checks.is_traced(paid):
        return paid.shape[-1] > 1
    least, most = extremes(np.ones(paid.shape) if checks.is_traced(chances) else chances, paid)
    return bool((least < most).any())


def _checked_moves(moves: _Moves, allowed: np.ndarray, is_undecided: bool) -> tuple[Any, Any]:
    """Next states as integers, and chances whose allowed rows are distributions."""
    axes, listed, chances = moves.axes, moves.next_states, checks.without_rounding(moves.chances)
    if not checks.is_traced(chances):
        chances = chances if allowed.all() else np.where(allowed[..., None], chances, 0)
        axes.refuse(chances, ~np.isfinite(chances), "it must be finite", moves.reached)
        axes.refuse(chances, chances < 0, "a probability cannot be negative", moves.reached)
        sums = chances.sum(-1)
        wrong = (
            allowed & (abs(sums - 1) > checks.ROW_SUM_TOLERANCE) & ((sums > 0) | (not is_undecided))
        )
        if wrong.any():
            advice = f"; {forbidden.ADVICE}" if sums[wrong][0] == 0 else ""
            reason = f"it must sum to 1{moves.advice(allowed) or advice}"
            axes.refuse(sums, wrong, reason, verb="sums to")
        chances = checks.normalised(chances)
    if listed is None or checks.is_traced(listed):
        return listed, chances
    states = chances.shape[-3]
    wrong = ~((listed >= 0) & (listed < states) & (np.floor(listed) == listed))
    if not checks.is_traced(chances):
        used = (chances > 0).reshape(-1, *listed.shape).any(0)
        reason = f"states are integers from 0 to {states - 1}"
        checks.refuse_entry("next_states", listed, wrong & used, reason)
    # Padding may hold anything, such as -1.
    return np.where(wrong, -1, listed).astype(np.int64), chances


def _checked_rewards(
    axes: Axes, paid: Numbers, reached: Numbers, chances: Numbers, allowed: np.ndarray
) -> Numbers:
    """Rewards, with 0 for those that are never paid."""
    by_outcome = paid.ndim == chances.ndim
    matters = allowed[..., None] if by_outcome else allowed
    if not checks.is_traced(paid):
        wrong = matters & ~np.isfinite(paid) & (paid != -np.inf)
        wrong &= chances > 0 if by_outcome and not checks.is_traced(chances) else True
        reason = "it must be finite, or -inf to forbid the action"
        axes.refuse(paid, wrong, reason, reached if by_outcome else None)
    module = array_module((paid, chances) if by_outcome else paid)
    unpaid = (paid == -np.inf) | (~module.isfinite(paid) & (chances <= 0) if by_outcome else False)
    return module.where(matters & ~unpaid, paid, 0)
