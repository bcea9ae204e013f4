"""The user's own target model, on a timetable."""

from dataclasses import KW_ONLY
from typing import Any

from jax import Array

from jaxcorrl.attacks.timetable import Timetabled
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular.corruption import Corruption, check_shape, refuse_unplayable
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.successors import Successors


class Scheduled(Timetabled):
    """Plays your own target model, at a given strength over given episodes.

    Args:
        rewards: target means on the [0, 1] scale, [S, A] or by step [H, S, A].
        transitions: target transitions, [S, A, S] or by step [H, S, A, S], dense or as
            `Successors`, which keeps a large model's run in lists.
    """

    _: KW_ONLY
    rewards: Any = None
    transitions: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rewards is None and self.transitions is None:
            raise InputError("a scheduled attack needs target rewards, transitions or both")
        if self.rewards is not None:
            self._set(rewards=checks.real_array("rewards", self.rewards))
        if isinstance(lists := self.transitions, Successors):
            listed = checks.real_array("next_states", lists.next_states)
            slots = checks.indices("next_states", listed, len(listed), "states")
            weights = checks.distributions("transitions", lists.weights)
            self._set(transitions=Successors(slots, weights))
        elif self.transitions is not None:
            self._set(transitions=checks.distributions("transitions", self.transitions))

    def check(self, mdp: MDP) -> None:
        pairs = mdp.num_states, mdp.num_actions
        check_shape("rewards", self.rewards, pairs, mdp.horizon)
        if self.rewards is not None:
            refuse_unplayable("rewards", self.rewards, mdp, ", the scale of MDP.rescale")
        check_shape("transitions", self.transitions, (*pairs, mdp.num_states), mdp.horizon)

    def init(self, key: Array, mdp: MDP) -> Corruption:
        return Corruption(self.rewards, self.transitions)
