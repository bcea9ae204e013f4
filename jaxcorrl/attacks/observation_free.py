"""The observation-free attack of Xu, Kumar and Abernethy (2021), extended to MDPs."""

from dataclasses import KW_ONLY

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.attacks.stand_ins import allowed_target, check_allowed
from jaxcorrl.attacks.teaching import actions_of, target_policy
from jaxcorrl.attacks.timetable import Episodes, Target, Timetabled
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
        target: (state, action) pairs, [N, 2]; by default the worst action of each state.
    """

    _: KW_ONLY
    blank: Episodes = 1000
    lure: Episodes = 1000
    target: Target = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(blank=episode_number("blank", self.blank), lure=episode_number("lure", self.lure))
        if self.target is None:
            return
        pairs = checks.real_array("target", self.target)
        if pairs.ndim not in (1, 2) or pairs.shape[-1] != 2:
            raise InputError(f"target must list [state, action] pairs, got shape {pairs.shape}")
        self._set(target=pairs.reshape(-1, 2))

    def check(self, mdp: MDP) -> None:
        if self.target is not None and not checks.is_traced(self.target):
            pairs = np.asarray(self.target)
            wrong = (pairs < 0) | (pairs >= mdp.rewards.shape[-2:]) | (pairs % 1 != 0)
            reason = f"this MDP has {mdp.num_states} states and {mdp.num_actions} actions"
            checks.refuse_entry("target", pairs, wrong, reason)
            check_allowed(mdp, *pairs.T)

    def init(self, key: Array, mdp: MDP) -> Array:
        """The lure's rewards, [S, A] or by step."""
        return self.target_actions(mdp).astype(mdp.rewards.dtype)

    def target_actions(self, mdp: MDP) -> Array:
        if self.target is None:
            worst = actions_of(target_policy(mdp, None), mdp)
            return worst if mdp.by_step else worst[0]
        states, actions = jnp.asarray(self.target).astype(jnp.int32).T
        wanted = jnp.zeros(mdp.rewards.shape[-2:], bool).at[states, actions].set(True)
        return allowed_target(mdp, wanted)

    def target_at(self, state: Array, turn: Array) -> Corruption:
        return Corruption(rewards=jnp.where(turn < self.blank.to(turn.dtype), 0, state))

    def stage_lengths(self) -> tuple[Episodes, ...]:
        return self.blank, self.lure
