"""UCB for bandits."""

import math
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jaxcorrl.learners.bandit import BanditLearner
from jaxcorrl.learners.presets import Constant
from jaxcorrl.numerics.sampling import random_argmax, salt_of
from jaxcorrl.tabular.counts import Tally
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec

State = tuple[Spec, Tally]


class UCB(BanditLearner):
    """Pulls each arm once, and then the one with the largest mean + c sqrt(ln T / n).

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        scale: c.
    """

    constants: ClassVar = {"scale": Constant(theory=1, practical=0.5)}

    _: KW_ONLY
    scale: Any = None

    def init(self, key: Array, spec: Spec) -> State:
        return spec, Tally.of(spec)

    def act(self, state: State, key: Array) -> tuple[State, Array]:
        spec, counts = state[0], state[1].counts
        width = self.scale * jnp.sqrt(
            spec.variance_ratio * math.log(spec.episodes) / jnp.maximum(counts.visits, 1)
        )
        index = jnp.where(counts.visits > 0, counts.mean_rewards + width, 1e30)
        return state, random_argmax(salt_of(key), index).reshape(1, 1)

    def update(self, state: State, trajectory: Trajectory, key: Array) -> State:
        return state[0], state[1].add(trajectory)
