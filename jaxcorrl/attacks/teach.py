"""Policy teaching, after Rakhsha et al. (2021)."""

from dataclasses import KW_ONLY

import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks.stand_ins import allowed_actions
from jaxcorrl.attacks.teaching import Teaching, actions_of, advantages, target_policy
from jaxcorrl.base import checks
from jaxcorrl.tabular.corruption import Corruption, blend
from jaxcorrl.tabular.mdp import MDP, unit_range, unit_rewards
from jaxcorrl.tabular.transitions import each_step


class Teach(Teaching):
    """Changes the rewards so that a target policy is best by a margin.

    Each other action's reward falls by max(0, Q - V + margin), in the target's clean values. Where
    that would pass 0, the result is mixed, as little as needed, with rewards that pay 1 for the
    target's actions only.

    Args:
        target: a policy [H, S] or [S], or one action; by default the worst action of each state.
        margin: what every deviation loses, on the [0, 1] scale.
    """

    _: KW_ONLY
    margin: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(margin=checks.number("margin", self.margin, 0, 1))

    def init(self, key: Array, mdp: MDP) -> Corruption:
        policy, clean = (
            target_policy(mdp, self.target),
            each_step(unit_rewards(mdp), mdp.horizon, 2),
        )
        obedient = actions_of(policy, mdp)
        excess = jnp.maximum(advantages(mdp.table, clean, policy) + self.margin, 0)
        lowered = jnp.where(obedient, clean, jnp.maximum(clean - excess, unit_range(mdp)[0]))
        # Losses are linear in the rewards, and 1 where only obedience pays.
        losses = -advantages(mdp.table, lowered, policy)
        short = allowed_actions(mdp) & ~obedient & (losses < self.margin)
        share = jnp.where(short, (self.margin - losses) / (1 - losses), 0).max()
        return Corruption(rewards=blend(lowered, obedient, share))
