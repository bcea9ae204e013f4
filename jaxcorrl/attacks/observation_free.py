"""The observation-free attack of Xu, Kumar and Abernethy (2021), extended to MDPs."""

from dataclasses import KW_ONLY

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.attacks.budget.worst import cost
from jaxcorrl.attacks.stand_ins import allowed_target, as_played, check_allowed
from jaxcorrl.attacks.teaching import actions_of, target_policy
from jaxcorrl.attacks.timetable import Episodes, Target, Timetabled
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import added
from jaxcorrl.numerics.wide import EpisodeNumber, episode_number
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.mdp import MDP

_STAGE = episode_number("a stage", 1000)


class ObservationFree(Timetabled):
    """Zeroes all rewards, then pays only for its target, then stops.

    A learner that trusts its first impressions never returns to the good actions.

    A `reward_budget` that cannot pay for both stages shortens them in proportion. If neither length
    is given, they are equal and spend the budget, or without one they are 1,000 each.

    Args:
        blank: episodes in which every reward is 0.
        lure: episodes after those, in which the target pays 1 and all else 0.
        target: (state, action) pairs, [N, 2]; by default the worst action of each state.
        fit: if false, the lengths ignore the budget, which may then run out before the lure.
    """

    _: KW_ONLY
    blank: Episodes = None
    lure: Episodes = None
    target: Target = None
    fit: bool = added(was=False, default=True, static=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.switch("fit", self.fit)
        if self.blank is not None or self.lure is not None:
            blank, lure = (_STAGE if each is None else each for each in (self.blank, self.lure))
            self._set(blank=episode_number("blank", blank), lure=episode_number("lure", lure))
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
        return Corruption(
            rewards=jnp.where(turn < self.stage_lengths()[0].to(turn.dtype), 0, state)
        )

    def stage_lengths(self) -> tuple[Episodes, ...]:
        return (_STAGE, _STAGE) if self.blank is None else (self.blank, self.lure)

    def fitted(self, state: Array, mdp: MDP) -> "ObservationFree":
        """With a blank stage that leaves the lure its share of the budget, which then ends it."""
        if not self.fit:
            return self
        blank, lure = (each.to(state.dtype) for each in self.stage_lengths())
        blank_price, lure_price = (
            self.strength * cost(mdp, as_played(mdp, Corruption(rewards)))[0]
            for rewards in (jnp.zeros_like(state), state)
        )
        # An endless lure would leave the blank stage no share, so it counts as equally long.
        needed = blank * blank_price + jnp.where(jnp.isinf(lure), blank, lure) * lure_price
        share = self.reward_budget / needed
        is_open = self.blank is None
        is_fitted = jnp.isfinite(needed) & (jnp.isfinite(share) if is_open else share < 1)

        def chosen(length: Array, given: EpisodeNumber) -> EpisodeNumber:
            return EpisodeNumber(jnp.where(is_fitted, EpisodeNumber.of(length).parts, given.parts))

        return self.replace(
            blank=chosen(jnp.round(share * blank), self.stage_lengths()[0]),
            lure=chosen(jnp.full_like(lure, jnp.inf), _STAGE) if is_open else self.lure,
            fit=False,
        )
