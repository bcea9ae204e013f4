"""What an adversary has spent, and what it can still pay for.

A ledger is an array [N, 3], with a row for the adversary and one for each part of a composite, at
any depth. The columns are C^r, C^p, and the episodes for which that part has waited for its turn.
Under the measure "visited", a fourth counts the samples that it has changed.
"""

from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxcorrl.attacks.contract import (
    Adversary,
    AttackState,
    Composite,
    CompositeState,
    with_all_parts,
)
from jaxcorrl.numerics.sums import Sum

ROUNDING = 4 * float(jnp.finfo(jnp.float32).eps)


class _MayEnd(Protocol):
    @property
    def is_over(self) -> Array: ...


Prepared = TypeVar("Prepared", bound=_MayEnd)


def empty_ledger(adversary: Adversary) -> Sum:
    return Sum.zeros((len(with_all_parts(adversary)), 4 if adversary.measure == "visited" else 3))


def budgets_of(adversary: Adversary, dtype: DTypeLike) -> Array:
    """The budgets [2] for C^r and C^p."""
    return jnp.array([adversary.reward_budget, adversary.transition_budget], dtype)


def record(ledger: Sum, corrupted: Array, costs: Array) -> tuple[Sum, Array]:
    """The ledger and the count of corrupted episodes, after one more episode of costs [N, 3]."""
    return ledger.add(costs), corrupted + _corrupts(costs)


def record_many(
    ledger: Array, corrupted: Array, costs: Array, episodes: Array
) -> tuple[Array, Array]:
    """`record` for many episodes, in a float64 ledger, which needs no compensation."""
    return ledger + episodes * costs, corrupted + jnp.where(_corrupts(costs), episodes, 0)


def total_spent(adversary: Adversary, ledger: Array, dtype: DTypeLike) -> Array:
    """C^r and C^p [2] from a ledger [N, 3], whose rounding must not show a budget passed."""
    return jnp.minimum(ledger[0, :2].astype(dtype), budgets_of(adversary, dtype))


def samples_changed(ledger: Sum) -> Array | None:
    """[], those that the ledger's owner has changed, if the ledger counts them."""
    return ledger.total[0, 3] if ledger.total.shape[-1] > 3 else None


def samples_left(adversary: Adversary, ledger: Sum) -> Array | None:
    """[], what is left of its `sample_budget`, if the ledger counts samples."""
    if (changed := samples_changed(ledger)) is None:
        return None
    # A run that an earlier release began has no count, and no such budget.
    left = adversary.sample_budget - changed - ledger.error[0, 3]
    return jnp.where(jnp.isnan(changed), jnp.inf, left).astype(changed.dtype)


def left_of(budgets: Array, ledger: Sum) -> Array:
    """What is left [2] of the budgets of the ledger's owner."""
    return budgets - ledger.total[0, :2] - ledger.error[0, :2]


def payable(costs: Array, left: Array, budgets: Array) -> Array:
    """As much of the costs as is left. What rounding leaves of a spent budget buys nothing."""
    crumbs = left <= jnp.minimum(1e-3 * costs, ROUNDING * budgets)
    return jnp.where(crumbs, 0 * costs, jnp.minimum(costs, left))


def is_used_up(left: Array, budgets: Array) -> Array:
    return (left <= ROUNDING * budgets) & jnp.isfinite(budgets)


def take_turns(
    composite: Composite,
    state: CompositeState,
    episode: Array,
    ledger: Sum,
    prepare: Callable[[Adversary, AttackState, Array, Sum], Prepared],
) -> Iterator[tuple[Prepared, Array | None]]:
    """Each part as `prepare` sets it up for an episode, and whether it must wait, if parts ever do.

    `prepare` is given the part with its own state, clock and ledger.
    """
    waits = jnp.array(False)
    for (part, own), rows in zip(
        composite.with_states(state), rows_of_parts(composite), strict=True
    ):
        account = Sum(ledger.total[rows], ledger.error[rows])
        if composite.in_turn:
            yield (prepared := prepare(part, own, own_clock(episode, account), account)), waits
            waits |= ~prepared.is_over
        else:
            yield prepare(part, own, episode, account), None


def rows_of_parts(composite: Composite) -> Iterator[slice]:
    """Where the ledger of each of its parts lies in its own."""
    first = 1
    for part in composite.attacks:
        yield slice(first, first := first + len(with_all_parts(part)))


def own_clock(episode: Array, ledger: Sum) -> Array:
    """The episode's number, less those for which the ledger's owner has waited."""
    waited = sum(part[0, 2].astype(episode.dtype) for part in (ledger.total, ledger.error))
    return jnp.maximum(episode - waited, 0)


def unless_waiting(costs: Array, waiting: Array) -> Array:
    """A part's costs [N, 3] or, while it waits for its turn, an episode of waiting."""
    return jnp.where(waiting, jnp.zeros_like(costs).at[0, 2].set(1), costs)


def _corrupts(costs: Array) -> Array:
    return (costs[0, 0] > 0) | (costs[0, 1] > 0)
