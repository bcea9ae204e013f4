"""Epsilon-greedy, by whole episodes."""

from dataclasses import KW_ONLY
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base import checks
from jaxcorrl.base.pytree import Pytree, added
from jaxcorrl.learners.contract import Learner
from jaxcorrl.learners.presets import FROM_PRESET, Constant, Presets, Scalar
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

    Episode t = 1, 2, ... is random with probability min(1, max(floor, (c / t)^p)). An unseen pair
    is worth 0.

    Args:
        preset: "practical" or "theory", which are the same, since no MDP form is published.
        scale: c.
        decay: p. The default of 1/3 needs no knowledge of the gaps, so it is not tuned. At 1 the
            random episodes grow only as c ln t, and any c is too small for some gap.
        floor: the least probability. With `scale=0` it is a constant epsilon.
    """

    constants: ClassVar = {
        "scale": Constant(theory=0.12, practical=0.12),
        "decay": Constant(theory=1 / 3, practical=1 / 3, low=0.01),
    }

    _: KW_ONLY
    scale: Scalar = FROM_PRESET
    decay: Scalar = added(was=1.0, default=FROM_PRESET)
    floor: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(floor=checks.number("floor", self.floor, 0, 1))

    def init(self, key: Array, spec: Spec) -> EpsilonGreedyState:
        return EpsilonGreedyState(spec, Tally.of(spec), jnp.int32(1))

    def act(self, state: EpsilonGreedyState, key: Array) -> tuple[EpsilonGreedyState, Array]:
        counts, (coin_key, tie_key) = state.tally.counts, split(key)
        epsilon = jnp.maximum(self.floor, (self.scale / state.episode) ** self.decay)
        explores = uniforms(coin_key, ()) < epsilon
        # Without rewards all actions tie, and the planner picks among them uniformly.
        rewards = jnp.where(explores, 0, counts.mean_rewards)
        best = plan(counts.mean_transitions, rewards, state.spec.horizon, tie_key, finite=True)
        return state, best.policy

    def update(
        self, state: EpsilonGreedyState, trajectory: Trajectory, key: Array
    ) -> EpsilonGreedyState:
        return state.replace(tally=state.tally.add(trajectory), episode=state.episode + 1)
