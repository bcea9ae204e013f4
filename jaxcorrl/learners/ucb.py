"""UCB for bandits."""

import math
from dataclasses import KW_ONLY
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base import checks
from jaxcorrl.base.pytree import added
from jaxcorrl.learners.bandit import BanditLearner
from jaxcorrl.learners.presets import FROM_PRESET, Constant, Scalar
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
        anytime: put the round t in place of T, as UCB1 does.
    """

    constants: ClassVar = {"scale": Constant(theory=1, practical=0.5)}

    _: KW_ONLY
    scale: Scalar = FROM_PRESET
    anytime: bool = added(was=False, default=False, static=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.switch("anytime", self.anytime)

    def init(self, key: Array, spec: Spec) -> State:
        return spec, Tally.of(spec)

    def act(self, state: State, key: Array) -> tuple[State, Array]:
        spec, counts = state[0], state[1].counts
        log_term = jnp.log1p(counts.visits.sum()) if self.anytime else math.log(spec.episodes)
        width = self.scale * jnp.sqrt(
            spec.variance_ratio * log_term / jnp.maximum(counts.visits, 1)
        )
        index = jnp.where(counts.visits > 0, counts.mean_rewards + width, 1e30)
        return state, random_argmax(salt_of(key), index).reshape(1, 1)

    def update(self, state: State, trajectory: Trajectory, key: Array) -> State:
        return state[0], state[1].add(trajectory)
