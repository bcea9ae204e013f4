"""The measure of the poisoning literature: a step costs what was changed at the visited pair.

Before an episode, `step_budget` sets the attack up. In each step, `cap_model` then gives the model
that the outcome is drawn from, and `cap_step` the outcome that is shown. Both add to what has been
paid in the episode.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.attacks.budget.ledger import (
    budgets_of,
    is_used_up,
    left_of,
    payable,
    samples_left,
    take_turns,
    unless_waiting,
)
from jaxcorrl.attacks.budget.worst import (
    are_distributions,
    are_means,
    cap,
    is_strength,
    reward_change,
    until_change,
)
from jaxcorrl.attacks.contract import (
    Adversary,
    AttackState,
    Composite,
    PolicyView,
    Step,
    StepAdversary,
)
from jaxcorrl.attacks.stand_ins import as_played
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.stepping import Visit

_MOVE_COST = 2  # the L1 distance between two certain outcomes

Change = tuple[Array | None, Array | None]  # of a pair's mean reward [], and of its row [W]


class Paid(NamedTuple):
    """What an attack has paid in this episode so far."""

    total: Array  # [2], C^r and C^p
    samples: Array  # [], the steps that it has changed
    latest: Array  # int32 [], the last of those, or -1
    parts: tuple["Paid", ...]

    def plus(self, pays: Array, index: Array) -> "Paid":
        """With pays [2] for the step `index`, which counts once however often it is changed."""
        is_changed = (pays[0] > 0) | (pays[1] > 0)
        samples = self.samples + (is_changed & (index != self.latest))
        latest = jnp.where(is_changed, index, self.latest)
        return Paid(self.total + pays, samples, latest, self.parts)


class StepBudget(Pytree):
    """An attack during one episode. Subclasses say what it asks for, and this class caps that."""

    acts: Array  # bool [], whether its turn has come
    is_over: Array  # bool [], whether it will never corrupt anything again
    budgets: Array  # [2]
    left: Array  # [2], of the budgets when the episode began
    samples_left: Array | None  # [], likewise; None if the run's ledger does not count samples

    def asked_change(self, paid: Paid, visit: Visit) -> tuple[Change, Paid]:
        return (None, None), paid

    def asked_step(
        self, paid: Paid, state: AttackState, step: Step, visit: Visit
    ) -> tuple[AttackState, Step, Paid]:
        return state, step, paid

    def nothing_paid(self) -> Paid:
        return Paid(jnp.zeros_like(self.left), jnp.zeros((), self.left.dtype), jnp.int32(-1), ())

    def ledger_rows(self, paid: Paid) -> Array:
        return jnp.append(jnp.pad(paid.total, (0, 1)), paid.samples)[None]

    def may_change(self, paid: Paid, visit: Visit) -> Array:
        """Whether its turn has come, and its budget of samples has room for this step."""
        assert self.samples_left is not None
        return self.acts & ((self.samples_left - paid.samples >= 1) | (paid.latest == visit.index))

    def costs(self, paid: Paid) -> Array:
        """What the episode adds to the ledger."""
        return unless_waiting(self.ledger_rows(paid), ~self.acts)

    def cap_model(self, paid: Paid, visit: Visit) -> tuple[Change, Paid]:
        """How the visited pair's clean mean reward and row are changed, within the budgets."""
        asked, paid = self.asked_change(paid, visit)
        if all(each is None for each in asked):
            return asked, paid
        change = _if_acting(self.may_change(paid, visit), asked)
        zero = jnp.zeros((), self.left.dtype)
        costs = jnp.stack([zero if each is None else jnp.abs(each).sum() for each in change])
        pays = payable(costs, self.left - paid.total, self.budgets)
        shares = jnp.where(pays == costs, 1, pays / costs)
        mean_change, row_change = (
            None if each is None else jnp.where(pays[which] > 0, shares[which] * each, 0)
            for which, each in enumerate(change)
        )
        return (mean_change, row_change), paid.plus(pays, visit.index)

    def cap_step(
        self, paid: Paid, state: AttackState, step: Step, visit: Visit
    ) -> tuple[AttackState, Step, Paid]:
        """The attack's state and the step that is shown, within the budgets.

        A change that cannot be played is left out, and costs NaN, since traced code cannot raise.
        """
        after, asked, paid = self.asked_step(paid, state, step, visit)
        if asked is step:
            return state, step, paid
        after = jax.tree.map(
            lambda new, old: old if new is old else jnp.where(self.acts, new, old), after, state
        )
        left, may_change = self.left - paid.total, self.may_change(paid, visit)
        change = jnp.where(may_change, asked.reward - step.reward, 0)
        cost = jnp.where(jnp.isinf(change), jnp.nan, jnp.abs(change))
        pays = payable(cost, left[0], self.budgets[0])
        reward = jnp.where(pays == cost, asked.reward, step.reward + jnp.sign(change) * pays)
        shown = step.replace(reward=jnp.where(pays > 0, reward, step.reward))
        move_pays = jnp.zeros_like(pays)
        if asked.next_state is not step.next_state:
            wanted = may_change & (asked.next_state != step.next_state)
            move_pays = jnp.where(wanted & (left[1] >= _MOVE_COST), _MOVE_COST, move_pays)
            move_pays = jnp.where(wanted & ~visit.has_room(asked.next_state), jnp.nan, move_pays)
            shown = shown.replace(
                next_state=jnp.where(move_pays > 0, asked.next_state, step.next_state)
            )
        return after, shown, paid.plus(jnp.stack([pays, move_pays]), visit.index)


class _ChangedModel(StepBudget):
    """An attack that chooses the episode's model, and pays where the learner goes."""

    corruption: Corruption

    def asked_change(self, paid: Paid, visit: Visit) -> tuple[Change, Paid]:
        return _change_at(visit, self.corruption), paid


class _PaidInAdvance(StepBudget):
    """An attack with the measure "worst", which is capped before the episode begins."""

    corruption: Corruption
    prepaid: Array  # [N, 3]

    def ledger_rows(self, paid: Paid) -> Array:
        return (
            self.prepaid if self.samples_left is None else jnp.pad(self.prepaid, [(0, 0), (0, 1)])
        )

    def cap_model(self, paid: Paid, visit: Visit) -> tuple[Change, Paid]:
        return _if_acting(self.acts, _change_at(visit, self.corruption)), paid


class _ChangedSteps(StepBudget):
    adversary: StepAdversary
    episode: Array  # int32 [], by its own clock

    def asked_step(
        self, paid: Paid, state: AttackState, step: Step, visit: Visit
    ) -> tuple[AttackState, Step, Paid]:
        return *self.adversary.after_step(state, step.replace(episode=self.episode)), paid


class _Parts(StepBudget):
    """A composite, which asks for what its parts can pay for."""

    parts: tuple[StepBudget, ...]

    def asked_change(self, paid: Paid, visit: Visit) -> tuple[Change, Paid]:
        pairs = zip(self.parts, paid.parts, strict=True)
        changes, paid_by_parts = zip(
            *(part.cap_model(own, visit) for part, own in pairs), strict=True
        )
        means, rows = zip(*changes, strict=True)
        return (_mean_change(means), _mean_change(rows)), paid._replace(parts=paid_by_parts)

    def asked_step(
        self, paid: Paid, state: AttackState, step: Step, visit: Visit
    ) -> tuple[AttackState, Step, Paid]:
        states, paid_by_parts = [], []
        for part, own_paid, own_state in zip(self.parts, paid.parts, state[1], strict=True):
            after, step, paid_after = part.cap_step(own_paid, own_state, step, visit)
            states.append(after)
            paid_by_parts.append(paid_after)
        return (state[0], tuple(states)), step, paid._replace(parts=tuple(paid_by_parts))

    def nothing_paid(self) -> Paid:
        parts = tuple(part.nothing_paid() for part in self.parts)
        return super().nothing_paid()._replace(parts=parts)

    def ledger_rows(self, paid: Paid) -> Array:
        """A part that cannot be played marks the whole."""
        pairs = zip(self.parts, paid.parts, strict=True)
        rows = jnp.concatenate([part.costs(own) for part, own in pairs])
        whole = jnp.where(jnp.isnan(rows).any(0, keepdims=True), jnp.nan, super().ledger_rows(paid))
        return jnp.concatenate([whole, rows])


def step_budget(
    mdp: MDP,
    adversary: Adversary,
    state: AttackState,
    episode: Array,
    ledger: Sum,
    clock: Array | None = None,
    view: PolicyView | None = None,
) -> StepBudget:
    """The attack as it stands before an episode. The arguments are those of `cap`."""
    dtype, clock = ledger.total.dtype, episode if clock is None else clock
    acts, budgets = jnp.array(True), budgets_of(adversary, dtype)
    left, samples = left_of(budgets, ledger), samples_left(adversary, ledger)
    if adversary.measure == "worst":
        now = cap(mdp, adversary, state, episode, ledger, clock, view)
        return _PaidInAdvance(acts, now.is_over, budgets, left, samples, now.corruption, now.costs)

    spent = is_used_up(left, budgets) | ~jnp.array(adversary.may_spend(state, mdp))
    spent |= False if samples is None else samples < 1
    if isinstance(adversary, StepAdversary):
        is_over = spent[0] & (spent[1] | (left[1] < _MOVE_COST))
        return _ChangedSteps(acts, is_over, budgets, left, samples, adversary, episode)
    if isinstance(adversary, Composite):
        prepare = functools.partial(step_budget, mdp, clock=clock, view=view)
        parts = tuple(
            part if waits is None else part.replace(acts=~waits)
            for part, waits in take_turns(adversary, state, episode, ledger, prepare)
        )
        is_over = spent.all() | jnp.stack([part.is_over for part in parts]).all()
        return _Parts(acts, is_over, budgets, left, samples, parts)
    target = as_played(mdp, adversary.corruption_for(state, episode, view or PolicyView.blank(mdp)))
    is_idle = (target.rewards is None or target.reward_strength == 0) & (
        target.transitions is None or target.transition_strength == 0
    )
    has_ended = is_idle & jnp.isinf(until_change(adversary, episode, clock, dtype))
    return _ChangedModel(acts, spent.all() | has_ended, budgets, left, samples, target)


def _if_acting(acts: Array, change: Change) -> Change:
    return jax.tree.map(lambda each: jnp.where(acts, each, 0), change)


def _change_at(visit: Visit, corruption: Corruption) -> Change:
    """The change is NaN where the corrupted model would not be an MDP."""

    def scaled(change: Array, valid: Array, strength: ArrayLike) -> Array:
        change = jnp.where(valid & is_strength(strength), strength * change, jnp.nan)
        return jnp.where(strength == 0, 0, change)

    mean_change = row_change = None
    if corruption.rewards is not None:
        target = visit.look(corruption.rewards, 2)
        change = reward_change(visit.mean(), target)
        mean_change = scaled(change, are_means(visit.mdp, target), corruption.reward_strength)
    if corruption.weights is not None:
        target = visit.look(corruption.weights, 3)
        change = target - visit.row()
        row_change = scaled(change, are_distributions(target), corruption.transition_strength)
    return mean_change, row_change


def _mean_change(changes: tuple[Array | None, ...]) -> Array | None:
    """The mean of those that change something."""
    if not (given := [change for change in changes if change is not None]):
        return None
    count = sum((change != 0).any().astype(change.dtype) for change in given)
    return sum(given) / jnp.maximum(count, 1)
