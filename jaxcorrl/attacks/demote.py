"""An attack that saves its budget for the times when the learner does well."""

from dataclasses import KW_ONLY

import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.attacks.stand_ins import uniform_policy
from jaxcorrl.base import checks
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.evaluation import expected_sum
from jaxcorrl.tabular.gaps import true_gaps
from jaxcorrl.tabular.mdp import MDP, unit_rewards
from jaxcorrl.tabular.rollout import Trajectory


class DemoteState(Pytree):
    mdp: MDP
    gaps: Array  # [H, S, A], scaled so that the uniform policy's add up to 1
    recent_gap: Array  # [], a moving average over the learner's policies
    recent_visits: Array  # shaped as the rewards, a moving average over its episodes


class Demote(Adversary):
    """Adaptive: while the learner's recent policies are good, the pairs that they use pay 0.

    In each state that the learner has lately visited, its favourite action pays 0 and the others
    1. C^r counts only the largest change, so the second half comes free.

    Args:
        threshold: policies are good while their mean gap is under this share of the uniform
            policy's.
        memory: the episodes over which it averages.
    """

    _: KW_ONLY
    threshold: float = 0.5
    memory: float = 10.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            threshold=checks.number("threshold", self.threshold, low=0),
            memory=checks.number("memory", self.memory, 1, 1e6),
        )

    def init(self, key: Array, mdp: MDP) -> DemoteState:
        gaps = true_gaps(mdp)
        unit = expected_sum(mdp.table, mdp.start, gaps, uniform_policy(mdp))
        scaled = gaps / jnp.where(unit > 0, unit, 1)
        return DemoteState(mdp, scaled, jnp.ones_like(unit), jnp.zeros_like(mdp.rewards))

    def corrupt(self, state: DemoteState, episode: Array) -> Corruption:
        most = state.recent_visits.max(-1, keepdims=True)
        in_use = most > 0.1 / self.memory  # a single visit fades in about two memories
        rewards = jnp.where(in_use, state.recent_visits < most, unit_rewards(state.mdp))
        return Corruption(rewards=rewards, reward_strength=state.recent_gap < self.threshold)

    def update(self, state: DemoteState, policy: Array, trajectory: Trajectory) -> DemoteState:
        mdp = state.mdp
        gap = expected_sum(mdp.table, mdp.start, state.gaps, policy)
        pairs = trajectory.states, trajectory.actions
        cells = (jnp.arange(mdp.horizon), *pairs) if mdp.by_step else pairs
        visits = jnp.zeros_like(mdp.rewards).at[cells].add(1)
        return state.replace(
            recent_gap=state.recent_gap + (gap - state.recent_gap) / self.memory,
            recent_visits=state.recent_visits + (visits - state.recent_visits) / self.memory,
        )
