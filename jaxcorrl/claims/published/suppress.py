"""The attack SUPPRESS of Xu and Li (2021), joined to its victim."""

from dataclasses import KW_ONLY

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.contract import Learner
from jaxcorrl.learners.tsallis_inf import TsallisINF, TsallisState
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec

_VICTIM = TsallisINF(preset="theory")


class SuppressState(Pytree):
    victim: TsallisState
    acting: Array  # bool []
    attacked: Array  # int [], rounds so far


class Suppressed(Learner):
    """Tsallis-INF, attacked from when arm 0's chance passes 1 / K until it is under 1 / (3 K).

    An attacked round shows 1 - r for a reward r, which swaps two Bernoulli means about 1/2. The
    attack reads the learner's weights, which no `Adversary` can. Nor can one replay them from the
    past: importance weights make a rounding error grow exponentially.

    Args:
        rounds: how many it may attack.
    """

    _: KW_ONLY
    rounds: float = 0

    def init(self, key: Array, spec: Spec) -> SuppressState:
        return SuppressState(_VICTIM.init(key, spec), jnp.array(False), jnp.int32(0))

    def act(self, state: SuppressState, key: Array) -> tuple[SuppressState, Array]:
        victim, policy = _VICTIM.act(state.victim, key)
        bar = jnp.where(state.acting, 1 / 3, 1) / len(victim.weights)
        acting = (victim.weights[0] > bar) & (state.attacked < self.rounds)
        return SuppressState(victim, acting, state.attacked + acting), policy

    def update(self, state: SuppressState, trajectory: Trajectory, key: Array) -> SuppressState:
        shown = jnp.where(state.acting, 1 - trajectory.rewards, trajectory.rewards)
        victim = _VICTIM.update(state.victim, trajectory.replace(rewards=shown), key)
        return state.replace(victim=victim)

    def diagnostics(self, state: SuppressState) -> dict[str, Array]:
        return {"attacked": state.attacked} | _VICTIM.diagnostics(state.victim)
