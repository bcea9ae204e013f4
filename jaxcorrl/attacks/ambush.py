"""An attack that waits for good policies."""

from dataclasses import KW_ONLY

import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks.contract import PolicyAdversary
from jaxcorrl.base import checks
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.evaluation import expected_sum
from jaxcorrl.tabular.gaps import true_gaps
from jaxcorrl.tabular.mdp import MDP, on_unit_scale


class Ambush(PolicyAdversary):
    """Sees the policy: if that is nearly optimal in the clean model, all rewards are 0.

    Once a learner has given up the good policies, it pays only for their few episodes.

    Args:
        threshold: the largest V* - V(policy) that it attacks, on the [0, 1] scale of one reward.
    """

    _: KW_ONLY
    threshold: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(threshold=checks.number("threshold", self.threshold, low=0))

    def init(self, key: Array, mdp: MDP) -> MDP:
        return mdp

    def corrupt(self, state: MDP, episode: Array, policy: Array) -> Corruption:  # type: ignore[override]
        regret = expected_sum(state.table, state.start, true_gaps(state), jnp.asarray(policy))
        return self.respond(state, episode, policy, regret)

    def respond(self, state: MDP, episode: Array, policy: Array, regret: Array) -> Corruption:
        is_good = on_unit_scale(state, regret) <= self.threshold
        return Corruption(rewards=jnp.zeros(state.rewards.shape[-2:]), reward_strength=is_good)
