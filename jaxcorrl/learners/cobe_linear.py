"""COBE over robust LSVI-UCB, and so over robust OFUL (Wei, Dann and Zimmert 2022, Theorem 34)."""

import math
from dataclasses import KW_ONLY
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.learners.cobe_base import CobeBase, Race, halving_weights, last_level
from jaxcorrl.learners.contract import FeatureLearner, unless_nan
from jaxcorrl.learners.linear_optimism import scales_of
from jaxcorrl.learners.lsvi_ucb import LSVIUCB, LSVIState
from jaxcorrl.learners.presets import DELTA, FROM_PRESET, Constant, Scalar
from jaxcorrl.learners.regression import Regression
from jaxcorrl.numerics.batching import rarely
from jaxcorrl.numerics.sampling import draw, split
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec


class LinearRace(Race):
    untrained: LSVIState  # a base learner's first state
    fits: Regression  # [L, ...], of the base learners 0 to k_max


class CobeLinear(CobeBase, FeatureLearner):
    """`Cobe` over copies of `LSVIUCB`, whose budgets are root mean squares.

    So theta_i gains slack (8/21) 2 H sqrt(a_i T g), and the paper's Z is 2 H sqrt(T).

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        scale: that of the base learners.
        shrink: that of the base learners.
        caution: multiplies the corruption 2^k that the first race allows for; 1 in the paper, with
            which it learns nothing for thousands of episodes. Too little raises false alarms.
        betas: [beta1, beta2, beta3], by default d H b^2, d and 1, and at least 1. Here b is the
            base learners' beta at the first step, over H. The other arguments are `Cobe`'s.
    """

    constants: ClassVar = {
        "scale": LSVIUCB.constants["scale"],
        "shrink": LSVIUCB.constants["shrink"],
        "caution": Constant(theory=1, practical=2**-6, high=1),
        "margin": Constant(theory=8, practical=1.25),
        "slack": Constant(theory=21, practical=0),
        "regret_scale": Constant(theory=1, practical=0.03),
        "delta": DELTA,
    }

    _: KW_ONLY
    shrink: Scalar = FROM_PRESET
    caution: Scalar = FROM_PRESET

    def init(self, key: Array, spec: Spec) -> LinearRace:
        untrained = self._base().init(key, spec)
        # The race compares returns in [0, 1], and each seed need not keep the features.
        noise = None if spec.noise is None else spec.noise / _width(spec)
        spec = spec.replace(noise=noise, features=None)
        fits = _copies(untrained.fit, last_level(spec) + 1)
        return LinearRace(**self._first_race(spec), untrained=untrained, fits=fits)

    def act(self, state: LinearRace, key: Array, features: Array) -> tuple[LinearRace, Array]:  # type: ignore[override]
        (draw_key, tie_key), (weights, budgets) = split(key), self._base_learners(state)
        state = state.replace(playing=draw(draw_key, weights))
        budget = state.spec.horizon * _width(state.spec) * budgets[state.playing]
        _, policy = self._base().act(_playing(state).replace(rms_budget=budget), tie_key, features)
        return state, unless_nan(policy, state.gains.total)

    def update(  # type: ignore[override]
        self, state: LinearRace, trajectory: Trajectory, key: Array, features: Array
    ) -> LinearRace:
        fit = self._base().update(_playing(state), trajectory, key, features).fit
        fits = jax.tree.map(
            lambda every, own: jnp.where(_is_playing(state, every), own[None], every),
            state.fits,
            fit,
        )
        gain = (trajectory.rewards.mean() - scales_of(state.spec).low) / _width(state.spec)
        state = state.replace(fits=fits).credited(gain)
        return rarely(self._some_learner_lags(state, *self._base_learners(state)), _restart, state)

    def diagnostics(self, state: LinearRace) -> dict[str, Array]:
        return {"level": state.level, "fails": state.fails}

    def _base(self) -> LSVIUCB:
        return LSVIUCB(preset=self.preset, scale=self.scale, shrink=self.shrink, delta=self.delta)

    def _base_learners(self, state: LinearRace) -> tuple[Array, Array]:
        """Their probabilities [L] and their budgets [L]."""
        spec, weights = state.spec, halving_weights(state.level, len(state.plays))
        spread = jnp.sqrt(weights * spec.episodes * self._log_term(spec))
        return weights, self._budgets(spec, weights) + self.slack * 16 / 21 * spec.horizon * spread

    def _first_cobe_level(self, spec: Spec) -> Array:
        lowered = super()._first_cobe_level(spec) + jnp.round(jnp.log2(self.caution))
        return jnp.maximum(lowered, 0).astype(jnp.int32)

    def _least_budget(self, spec: Spec) -> float:
        return 2 * spec.horizon * math.sqrt(spec.episodes)

    def _usual_betas(self, spec: Spec) -> tuple[Array, ...]:
        radius = self._base().init(jax.random.key(0), spec).betas[0] / (spec.horizon * _width(spec))
        first = spec.dimension * spec.horizon * radius**2
        return tuple(jnp.maximum(x, 1.0) for x in (first, spec.dimension, 1))


def _width(spec: Spec) -> Array:
    return scales_of(spec).high - scales_of(spec).low


def _copies(fit: Regression, count: int) -> Regression:
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *leaf.shape)), fit)


def _is_playing(state: LinearRace, every: Array) -> Array:
    """A mask for an array [L, ...]. Indexing it would transpose the whole batch in each episode."""
    return lax.broadcasted_iota(jnp.int32, every.shape, 0) == state.playing


def _playing(state: LinearRace) -> LSVIState:
    """The state of this episode's base learner."""
    # A reduction is a kernel of its own. XLA would repeat a chain of additions in each reader.
    fit = jax.tree.map(
        lambda every: jnp.where(_is_playing(state, every), every, 0).sum(0), state.fits
    )
    return state.untrained.replace(fit=fit, played=state.plays[state.playing])


def _restart(state: LinearRace) -> LinearRace:
    fits = _copies(state.untrained.fit, len(state.plays))
    return state.afresh(state.level + 1, state.fails + 1).replace(fits=fits)
