"""BARBAT (Hu and Chen 2025). Its constants are unverified against the paper's text."""

import math
from dataclasses import KW_ONLY
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxcorrl.learners.arms import ArmsLearner, ArmsState
from jaxcorrl.learners.epochs import halved
from jaxcorrl.learners.presets import FROM_PRESET, Constant, Scalar
from jaxcorrl.numerics.sampling import random_argmax, salt_of


class Barbat(ArmsLearner):
    """BARBAR with epochs of a fixed length, whose spare rounds go to the leading arm.

    With K arms, 1 / delta_m = K (m + 4) 4^(m + 4) ln K and lambda = c 256 ln(4 K / delta_m), epoch
    m has K lambda 4^(m - 1) rounds. Each arm but the leader expects n = lambda / D^2 of them. Then
    r = min(1, reward sum / n), and D = max(2^-m, max(r - sqrt(4 c ln(4 K / delta_m) / n)) - r).

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        policies: the arms: "all", "stationary", or your own integers [K, H, S].
        scale: c.
    """

    constants: ClassVar = {"scale": Constant(theory=1, practical=0.002, low=1e-9)}

    _: KW_ONLY
    scale: Scalar = FROM_PRESET

    def _estimate(self, state: ArmsState, means: Array) -> tuple[Array, Array]:
        values = jnp.minimum(means, 1)
        return values, values - jnp.sqrt(4 * self._log_term(state) / state.pulls)

    def _allot(self, state: ArmsState, values: Array, key: Array) -> Array:
        effort, arms = 256 * self._log_term(state), len(values)
        leads = jnp.arange(arms) == random_argmax(salt_of(key), values)
        others = jnp.where(leads, 0, effort / state.gaps**2)
        length = jnp.ceil(arms * effort / halved(state.epoch - 1) ** 2)
        return jnp.where(leads, length - others.sum(), others)

    def _log_term(self, state: ArmsState) -> Array:
        """c ln(4 K / delta_m)."""
        arms, shifted = max(len(state.gaps), 2), state.epoch + 4.0
        constant = math.log(4 * arms**2 * math.log(arms))
        scale = self.scale * state.spec.variance_ratio
        return scale * (constant + jnp.log(shifted) + shifted * math.log(4))
