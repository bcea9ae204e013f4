"""The constants that the optimists with features share."""

import math
from dataclasses import KW_ONLY

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base import checks
from jaxcorrl.learners.contract import FeatureLearner
from jaxcorrl.learners.presets import FROM_PRESET, Presets, Scalar
from jaxcorrl.tabular.layout import Layout
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Scales, Spec


class LinearOptimist(Presets, FeatureLearner):
    """What is not given follows the sizes of the task, so the defaults suit any units."""

    _: KW_ONLY
    ridge: Scalar | None = None
    beta: Scalar | None = None
    norm: Scalar | None = None
    scale: Scalar = FROM_PRESET
    shrink: Scalar = FROM_PRESET
    delta: Scalar = FROM_PRESET

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, low in (("ridge", 1e-24), ("beta", 0), ("norm", 1e-24)):
            if (given := getattr(self, name)) is not None:
                self._set(**{name: checks.number(name, given, low, 1e24)})

    def _ridge(self, spec: Spec) -> Array:
        usual = self.shrink * (scales_of(spec).reward / self._norm(spec)) ** 2
        return usual if self.ridge is None else jnp.asarray(self.ridge, float)

    def _bias(self, spec: Spec) -> Array:
        """The part of the radius that covers the pull of the ridge towards 0."""
        return jnp.sqrt(self._ridge(spec)) * self._norm(spec)

    def _norm(self, spec: Spec) -> Array:
        """S, the length that theta is taken to have, on the learners' scale."""
        scales = scales_of(spec)
        if self.norm is not None:
            return self.norm / scales.unit
        return jnp.maximum(scales.reward / scales.norm, scales.theta_size)

    def _radius(self, spec: Spec, deviation: Array, bias: Array) -> Array:
        """Beta on the learners' scale, for targets of that deviation."""
        scales = scales_of(spec)
        if self.beta is not None:
            return jnp.full_like(bias, self.beta / scales.unit)
        growth = spec.episodes * spec.horizon * (scales.norm**2 / self._ridge(spec))
        log_term = jnp.log1p(growth) - jnp.log(self.delta)
        return self.scale * deviation * math.sqrt(spec.dimension) * jnp.sqrt(log_term) + bias


def scales_of(spec: Spec) -> Scales:
    assert spec.scales is not None, "a learner that reads features is given a task that has them"
    return spec.scales


def visited(features: Array, trajectory: Trajectory) -> Array:
    """The features [H, d] of an episode's pairs, from those of all pairs [S, A, d]."""
    states, actions, dimension = features.shape
    pairs = trajectory.states * actions + trajectory.actions
    cells = pairs[:, None] * dimension + jnp.arange(dimension, dtype=jnp.int32)[None]
    return Layout.dense(states, actions).take(features, cells)
