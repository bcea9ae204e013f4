"""Attacks made of attacks."""

from typing import ClassVar

from jax import Array

from jaxcorrl.attacks.budget.ledger import empty_ledger
from jaxcorrl.attacks.budget.worst import combine
from jaxcorrl.attacks.contract import Composite, CompositeState, as_episode
from jaxcorrl.attacks.reach import with_room
from jaxcorrl.tabular.corruption import Corruption


class _Combined(Composite):
    def corrupt(self, state: CompositeState, episode: Array | float) -> Corruption:
        """What it would play with nothing spent yet. The engines keep the real accounts."""
        with as_episode(episode) as now:
            mdp = with_room(state[0], self, state)
            return combine(mdp, self, state, now, empty_ledger(self), now).corruption


class Together(_Combined):
    """Plays several attacks at once. Where more than one changes a pair, their models are averaged.

    Args:
        attacks: a list of adversaries.
    """


class Sequence(_Combined):
    """Plays attacks one after another, each from when the last has stopped or spent its budgets.

    Each counts its episodes from its own beginning.

    Args:
        attacks: a list of adversaries.
    """

    in_turn: ClassVar[bool] = True
