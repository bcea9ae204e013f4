"""BARBAR (Gupta, Koren and Talwar 2019)."""

import math
from dataclasses import KW_ONLY
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxcorrl.learners.arms import ArmsLearner, ArmsState
from jaxcorrl.learners.presets import DELTA, FROM_PRESET, Constant, Scalar


class Barbar(ArmsLearner):
    """Pulls arms in proportion to 1 / gap^2. On an MDP every policy is an arm.

    With K arms, lambda = c 1024 ln((8 K / delta) log2 T) and all gaps D at 1, epoch m draws arms
    at random for sum n rounds, n = lambda / D^2. Then r is an arm's reward sum over its n, and
    D = max(2^-m, max(r - D / 16) - r).

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        policies: the arms: "all", "stationary", or your own integers [K, H, S].
        scale: c.
        delta: the failure probability.
    """

    constants: ClassVar = {"scale": Constant(theory=1, practical=0.00098, low=1e-9), "delta": DELTA}

    _: KW_ONLY
    scale: Scalar = FROM_PRESET
    delta: Scalar = FROM_PRESET

    def _estimate(self, state: ArmsState, means: Array) -> tuple[Array, Array]:
        return means, means - state.gaps / 16

    def _allot(self, state: ArmsState, values: Array, key: Array) -> Array:
        epochs = max(math.log2(state.spec.episodes), 1)
        effort = self.scale * state.spec.variance_ratio * 1024
        return effort * jnp.log(8 * len(values) * epochs / self.delta) / state.gaps**2
