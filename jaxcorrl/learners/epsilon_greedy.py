"""Epsilon-greedy, by whole episodes."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base import checks
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.contract import Learner
from jaxcorrl.learners.presets import Constant, Presets
from jaxcorrl.numerics.sampling import split, uniforms
from jaxcorrl.tabular.counts import Tally
from jaxcorrl.tabular.planning import plan
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec


class EpsilonGreedyState(Pytree):
    spec: Spec
    tally: Tally
    episode: Array  # int [], t, from 1


class EpsilonGreedy(Presets, Learner):
    """Plays the best policy of the empirical model, or now and then a uniformly random one.

    Episode t = 1, 2, ... is random with probability min(1, max(floor, c / t)). An unseen pair is
    worth 0.

    Args:
        preset: "practical", "sound" or "theory", which is "practical": a published c needs gaps.
        scale: c.
        floor: the least probability. With `scale=0` it is a constant epsilon.
    """

    constants: ClassVar = {"scale": Constant(theory=32, practical=32, sound=64)}

    _: KW_ONLY
    scale: Any = None
    floor: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(floor=checks.number("floor", self.floor, 0, 1))

    def init(self, key: Array, spec: Spec) -> EpsilonGreedyState:
        return EpsilonGreedyState(spec, Tally.of(spec), jnp.int32(1))

    def act(self, state: EpsilonGreedyState, key: Array) -> tuple[EpsilonGreedyState, Array]:
        counts, (coin_key, tie_key) = state.tally.counts, split(key)
        explores = uniforms(coin_key, ()) < jnp.maximum(self.floor, self.scale / state.episode)
        # Without rewards all actions tie, and the planner picks among them uniformly.
        rewards = jnp.where(explores, 0, counts.mean_rewards)
        return state, plan(counts.mean_transitions, rewards, state.spec.horizon, tie_key).policy

    def update(
        self, state: EpsilonGreedyState, trajectory: Trajectory, key: Array
    ) -> EpsilonGreedyState:
        return state.replace(tally=state.tally.add(trajectory), episode=state.episode + 1)
