"""The measure of the poisoning literature: a step costs what was changed at the visited pair.

An attack is armed before the episode. In each step `cap_model` gives the model that the outcome is
drawn from, and `cap_step` the outcome that is shown. Both add to what has been paid.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks.budget import worst
from jaxcorrl.attacks.budget.ledger import (
    accounts,
    budgets_of,
    is_used_up,
    left_of,
    own_clock,
    payable,
    unless_waiting,
)
from jaxcorrl.attacks.contract import (
    Adversary,
    Composite,
    Sighting,
    Step,
    StepAdversary,
    asked_by,
    kind_of,
    parts_of,
    touches,
)
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular.corruption import Corruption, check_shapes
from jaxcorrl.tabular.mdp import MDP

_MOVE_COST = 2  # the L1 distance between two certain outcomes

Look = Callable[[Array, int], Array]  # reads the visited pair of a table of this rank
Change = tuple[Array | None, Array | None]  # of a pair's mean reward [], and of its row [W]


class Armed(Pytree):
    """An attack during one episode."""

    corruption: Corruption  # as asked for; already capped if the attack is measured at its worst
    parts: tuple["Armed", ...]
    episode: Array  # [], by its own clock
    acts: Array  # bool [], whether its turn has come
    is_over: Array  # bool []
    budgets: Array  # [2]
    left: Array  # [2], of the budgets when the episode began
    booked: Array  # [N, 3] before the episode, for itself and whatever is not among `parts`


Paid = tuple[Array, tuple[Any, ...]]  # C^r and C^p [2] of this episode so far, and each part's


def arm(
    mdp: MDP,
    adversary: Adversary,
    state: Any,
    episode: Array,
    ledger: Sum,
    sighting: Sighting,
    clock: Array | None = None,
) -> Armed:
    """The attack as it stands before an episode. The arguments are those of `cap`."""
    dtype, clock = ledger.total.dtype, episode if clock is None else clock
    budgets = budgets_of(adversary, dtype)
    left, yes = left_of(budgets, ledger), jnp.array(True)
    armed = Armed(Corruption(), (), episode, yes, ~yes, budgets, left, jnp.zeros((1, 3), dtype))
    if adversary.measure == "worst":
        now = worst.cap(mdp, adversary, state, episode, ledger, clock, sighting)
        return armed.replace(corruption=now.corruption, is_over=now.is_over, booked=now.costs)
    if isinstance(adversary, Composite):
        parts, due = [], yes
        for part, own, account in zip(
            adversary.attacks, state[1], accounts(adversary, ledger), strict=True
        ):
            time = own_clock(episode, account) if adversary.in_turn else episode
            parts.append(arm(mdp, part, own, time, account, sighting, clock))
            parts[-1] = parts[-1].replace(acts=due if adversary.in_turn else yes)
            due &= parts[-1].is_over
        armed = armed.replace(parts=tuple(parts), is_over=due)
    elif not isinstance(adversary, StepAdversary):
        target = check_shapes(mdp, asked_by(mdp, adversary, state, episode, sighting))
        idle = (target.rewards is None or target.reward_strength == 0) & (
            target.transitions is None or target.transition_strength == 0
        )
        for_ever = jnp.isinf(worst.until_change(adversary, episode, clock, dtype))
        armed = armed.replace(corruption=target, is_over=idle & for_ever)
    broke = is_used_up(left, budgets)
    if isinstance(adversary, StepAdversary):
        broke |= jnp.stack([~yes, left[1] < _MOVE_COST])
    broke |= ~jnp.array(touches(mdp, adversary, state))
    return armed.replace(is_over=armed.is_over | broke.all())


def nothing_paid(armed: Armed) -> Paid:
    return jnp.zeros_like(armed.left), tuple(nothing_paid(part) for part in armed.parts)


def costs_of(armed: Armed, paid: Paid) -> Array:
    """What the episode adds to the ledger, [N, 3]."""
    own = armed.booked + jnp.pad(paid[0][None], ((0, len(armed.booked) - 1), (0, 1)))
    costs = jnp.concatenate([own, *map(costs_of, armed.parts, paid[1])])
    return unless_waiting(costs, ~armed.acts)


def cap_model(
    adversary: Adversary, armed: Armed, paid: Paid, look: Look, mean: Array, row: Array
) -> tuple[Change, Paid]:
    """How the visited pair's clean mean reward [] and row [W] are changed, within the budgets."""
    if armed.parts:
        asked = [
            cap_model(*each, look, mean, row)
            for each in zip(parts_of(adversary), armed.parts, paid[1], strict=True)
        ]
        paid = paid[0], tuple(own for _, own in asked)
        change = [_mean_change([each[which] for each, _ in asked]) for which in (0, 1)]
    else:
        change = list(_asked_change(armed.corruption, look, mean, row))
    change = [x if x is None else jnp.where(armed.acts, x, 0) for x in change]
    if adversary.measure == "worst" or all(x is None for x in change):
        return (change[0], change[1]), paid
    costs = jnp.stack([jnp.zeros_like(mean) if x is None else jnp.abs(x).sum() for x in change])
    pays = payable(costs, armed.left - paid[0], armed.budgets)
    shares = jnp.where(pays == costs, 1, pays / costs)
    mean_change, row_change = (
        x if x is None else jnp.where(pays[which] > 0, shares[which] * x, 0)
        for which, x in enumerate(change)
    )
    return (mean_change, row_change), (paid[0] + pays, paid[1])


def cap_step(
    adversary: Adversary,
    armed: Armed,
    paid: Paid,
    state: Any,
    step: Step,
    has_room: Callable[[Array], Array],
) -> tuple[Any, Step, Paid]:
    """The attack's state and the step that is shown, within the budgets.

    A change that cannot be played is left out, and costs NaN, since traced code cannot raise.
    `has_room` tells whether the run's tables have a place for a next state.
    """
    if kind_of(adversary) != "step":
        return state, step, paid
    if isinstance(adversary, StepAdversary):
        after, asked = adversary.checked_tamper(state, step.replace(episode=armed.episode))
    else:
        asked, parts = step, []
        for each in zip(parts_of(adversary), armed.parts, paid[1], state[1], strict=True):
            own_state, asked, own_paid = cap_step(*each, asked, has_room)
            parts.append((own_state, own_paid))
        after, paid = (state[0], tuple(x for x, _ in parts)), (paid[0], tuple(x for _, x in parts))
    after = jax.tree.map(functools.partial(jnp.where, armed.acts), after, state)

    left = armed.left - paid[0]
    change = jnp.where(armed.acts, asked.reward - step.reward, 0)
    cost = jnp.where(jnp.isinf(change), jnp.nan, jnp.abs(change))
    pays = payable(cost, left[0], armed.budgets[0])
    reward = jnp.where(pays == cost, asked.reward, step.reward + jnp.sign(change) * pays)
    shown = step.replace(reward=jnp.where(pays > 0, reward, step.reward))
    if asked.next_state is step.next_state:
        move_pays = jnp.zeros_like(pays)
    else:
        wanted = armed.acts & (asked.next_state != step.next_state)
        move_pays = jnp.where(wanted & (left[1] >= _MOVE_COST), _MOVE_COST, 0).astype(pays.dtype)
        move_pays = jnp.where(wanted & ~has_room(asked.next_state), jnp.nan, move_pays)
        shown = shown.replace(
            next_state=jnp.where(move_pays > 0, asked.next_state, step.next_state)
        )
    return after, shown, (paid[0] + jnp.stack([pays, move_pays]), paid[1])


def _asked_change(corruption: Corruption, look: Look, mean: Array, row: Array) -> Change:
    """NaN where the corrupted model would not be an MDP."""

    def scaled(change: Array, valid: Array, strength: Any) -> Array:
        change = jnp.where(valid & worst.is_strength(strength), strength * change, jnp.nan)
        return jnp.where(strength == 0, 0, change)

    mean_change = row_change = None
    if corruption.rewards is not None:
        target = look(corruption.rewards, 2)
        change = worst.reward_change(mean, target)
        mean_change = scaled(change, worst.are_means(target), corruption.reward_strength)
    if corruption.transitions is not None:
        target = look(corruption.transitions, 3)
        row_change = scaled(
            target - row, worst.are_distributions(target), corruption.transition_strength
        )
    return mean_change, row_change


def _mean_change(changes: list[Array | None]) -> Array | None:
    """The mean of those that change something."""
    if not (given := [change for change in changes if change is not None]):
        return None
    count = sum((change != 0).any().astype(change.dtype) for change in given)
    return sum(given) / jnp.maximum(count, 1)
