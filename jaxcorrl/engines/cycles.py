"""Leaping over many pulses of an attack at once.

Within a phase the order of the episodes changes no count. So if a cycle of corruptions repeats m
times, each of its stretches can be played in one leap, m times as long. One cycle is first played
as it is, to learn what it costs, and so how often the budgets let it repeat.
"""

from collections.abc import Iterator
from typing import TypeGuard

import jax
import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks.budget.ledger import ROUNDING, budgets_of, own_clock, rows_of_parts
from jaxcorrl.attacks.budget.worst import Capped
from jaxcorrl.attacks.contract import Adversary, Composite, with_all_parts
from jaxcorrl.attacks.timetable import Timetabled
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.numerics.sums import Sum

_FEWEST_CYCLES = 8  # before the next record, for them to be worth measuring
_MOST_PULSES = 64  # of the quickest part, in one cycle


class Cycle(Pytree):
    """The cycle that is being played, in float64."""

    start: Array  # [], its first episode
    length: Array  # [], or 0 if there is no cycle
    repeats: Array  # [], how many cycles it stands for
    until: Array  # [], the episode before which the timetables keep to it
    offset: Array  # [], how many of its episodes have been given to leaps
    costs: Array  # [N, 3], of those episodes, once each

    @classmethod
    def none(cls, ledger: Array) -> "Cycle":
        zero = jnp.zeros((), ledger.dtype)
        return cls(zero, zero, zero + 1, zero, zero, jnp.zeros_like(ledger))

    def next_episode(self, clock: Array) -> Array:
        """The episode whose corruption comes next. Repeats make the run's clock run ahead of it."""
        return jnp.where(self.offset < self.length, self.start + self.offset, clock)

    def renewed(
        self,
        adversary: Adversary,
        now: Capped,
        episode: Array,
        ledger: Array,
        record_left: Array,
        phase_left: Array,
    ) -> "Cycle":
        """This cycle or, once it is over, the one that begins at `episode`."""
        periods, repeats_until, changes = map(
            jnp.stack, zip(*_rhythms(adversary, episode, ledger, now.rests), strict=True)
        )
        length = common_cycle(periods)
        until = jnp.where(length % periods == 0, repeats_until, changes).min()
        is_useful = (now.lasts < length) & (_FEWEST_CYCLES * length <= record_left)

        # The budgets must last a cycle more, so that no attack seems over in the middle of one.
        budgets = jnp.stack([budgets_of(each, ledger.dtype) for each in with_all_parts(adversary)])
        left = budgets * (1 - ROUNDING) - ledger[:, :2]
        funded = jnp.where(self.costs[:, :2] > 0, left / self.costs[:, :2] - 1, jnp.inf).min()
        room = jnp.minimum(jnp.minimum(record_left, phase_left), self.until - episode)
        repeats = jnp.floor(jnp.minimum(room / length, funded))
        is_measured = is_useful & (length == self.length) & (repeats > 1)
        following = Cycle.none(ledger).replace(
            start=episode,
            length=jnp.where(is_useful, length, 0),
            repeats=jnp.where(is_measured, repeats, 1),
            until=until,
        )
        goes_on = (self.offset < self.length) & ~jnp.isinf(now.lasts)
        return jax.tree.map(lambda old, new: jnp.where(goes_on, old, new), self, following)

    def taken(self, stretch: Array, costs: Array) -> tuple[Array, "Cycle"]:
        """The length of the leap that plays a stretch with costs [N, 3], and the cycle after it."""
        stretch = jnp.where(
            self.length > 0, jnp.minimum(stretch, self.length - self.offset), stretch
        )
        after = self.replace(offset=self.offset + stretch, costs=self.costs + stretch * costs)
        return self.repeats * stretch, after


def common_cycle(periods: Array) -> Array:
    """The least multiple of the shortest period that holds as many others as a short one can."""
    candidates = periods.min() * jnp.arange(1, _MOST_PULSES + 1, dtype=periods.dtype)
    fitting = jnp.where(candidates[:, None] % periods[None] == 0, 1 / periods[None], 0).sum(1)
    return jnp.where(fitting == fitting.max(), candidates, jnp.inf).min()


def keeps_timetable(attack: Adversary) -> TypeGuard[Timetabled]:
    """Whether its timetable alone says when its corruption changes."""
    kind = type(attack)
    return (
        issubclass(kind, Timetabled)
        and kind.corrupt is Timetabled.corrupt
        and kind.next_change is Timetabled.next_change
    )


def _rhythms(
    attack: Adversary, episode: Array, ledger: Array, rests: Array
) -> Iterator[tuple[Array, Array, Array]]:
    """Each simple part's period, the episode until which it has it, and that of its next change."""
    if not isinstance(attack, Composite):
        change = jnp.asarray(attack.next_change(episode), episode.dtype)
        never = jnp.full_like(episode, jnp.inf)
        period, until = attack.rhythm(episode) if keeps_timetable(attack) else (never, never)
        yield period, until, change
        return
    for part, rows in zip(attack.attacks, rows_of_parts(attack), strict=True):
        own = own_clock(episode, Sum(ledger[rows], jnp.zeros_like(ledger[rows])))
        is_resting, inner = rests[rows.start - 1], rests[rows.start : rows.stop - 1]
        for period, until, change in _rhythms(part, own, ledger[rows], inner):
            shifted = period, until + (episode - own), change + (episode - own)
            yield tuple(jnp.where(is_resting, jnp.inf, each) for each in shifted)  # type: ignore[misc]
