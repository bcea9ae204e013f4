"""The observation-free attack of Xu, Kumar and Abernethy (2021), extended to MDPs."""

from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.attacks.timetable import Timetabled
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.numerics.wide import episode_number
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.mdp import MDP


class ObservationFree(Timetabled):
    """Zeroes all rewards, then pays only for its target, then stops.

    A learner that trusts its first impressions never returns to the good actions.

    Args:
        blank: episodes in which every reward is 0.
        lure: episodes after those, in which the target pays 1 and all else 0.
        target: (state, action) pairs, [N, 2].
    """

    _: KW_ONLY
    blank: Any = 1000
    lure: Any = 1000
    target: Any = ((0, 0),)

    def __post_init__(self) -> None:
        super().__post_init__()
        pairs = checks.real_array("target", self.target)
        if pairs.ndim not in (1, 2) or pairs.shape[-1] != 2:
            raise InputError(f"target must list [state, action] pairs, got shape {pairs.shape}")
        self._set(
            blank=episode_number("blank", self.blank),
            lure=episode_number("lure", self.lure),
            target=pairs.reshape(-1, 2),
        )

    def check(self, mdp: MDP) -> None:
        if not checks.is_traced(self.target):
            pairs = np.asarray(self.target)
            wrong = (pairs < 0) | (pairs >= mdp.rewards.shape[-2:]) | (pairs % 1 != 0)
            reason = f"this MDP has {mdp.num_states} states and {mdp.num_actions} actions"
            checks.refuse_entry("target", pairs, wrong, reason)

    def init(self, key: Array, mdp: MDP) -> Array:
        """The lure's rewards [S, A]."""
        return self.target_actions(mdp).astype(mdp.rewards.dtype)

    def target_actions(self, mdp: MDP) -> Array:
        states, actions = jnp.asarray(self.target).astype(jnp.int32).T
        return jnp.zeros(mdp.rewards.shape[-2:], bool).at[states, actions].set(True)

    def target_at(self, state: Array, turn: Array) -> Corruption:
        return Corruption(rewards=jnp.where(turn < self.blank.to(turn.dtype), 0, state))

    def stage_lengths(self) -> tuple[Any, ...]:
        return self.blank, self.lure
