"""Tsallis-INF (Zimmert and Seldin 2021)."""

from dataclasses import KW_ONLY
from typing import ClassVar

import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.base import checks
from jaxcorrl.base.pytree import Pytree, added
from jaxcorrl.learners.bandit import BanditLearner
from jaxcorrl.learners.contract import unless_nan
from jaxcorrl.learners.presets import FROM_PRESET, Constant, Scalar
from jaxcorrl.numerics.sampling import draw
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec

_TOLERANCE = 1e-4  # on the sum of the weights, before they are normalised
_ESTIMATORS = ("reduced-variance", "importance-weighted")
_IMPORTANCE_WEIGHTED_RATE = 2


class TsallisState(Pytree):
    round: Array  # int [], t, from 1
    losses: Sum  # [K], Lhat
    weights: Array  # [K], w, of the last pull
    unconverged: Array  # int []


class TsallisINF(BanditLearner):
    """Follows the regularised leader on a bandit, with Tsallis entropy.

    With eta = gamma / sqrt(t), it draws an arm from w = 4 / (eta (Lhat - x))^2, where x makes w
    sum to 1. Then Lhat += B + 1[pulled] (loss - B) / w, with B = 1/2 where w >= eta^2 and else 0.

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        learning_rate: gamma.
        estimator: "reduced-variance", or "importance-weighted" for B = 0. With that, gamma is the
            paper's 2 unless given.
        threshold: multiplies the eta^2 that w must reach for B = 1/2.
    """

    constants: ClassVar = {"learning_rate": Constant(theory=4, practical=4, low=1e-6, high=1e6)}

    _: KW_ONLY
    learning_rate: Scalar = FROM_PRESET
    estimator: str = added(was="reduced-variance", default="reduced-variance", static=True)
    threshold: float = added(was=1.0, default=1.0)

    def __post_init__(self) -> None:
        checks.one_of("estimator", self.estimator, _ESTIMATORS)
        super().__post_init__()
        self._set(threshold=checks.number("threshold", self.threshold, 0, 1e12))

    def _preset_values(self) -> dict[str, float | str]:
        if self.estimator == "importance-weighted":
            return {"learning_rate": _IMPORTANCE_WEIGHTED_RATE}
        return super()._preset_values()

    def init(self, key: Array, spec: Spec) -> TsallisState:
        arms = spec.num_actions
        return TsallisState(jnp.int32(1), Sum.zeros((arms,)), jnp.ones(arms) / arms, jnp.int32(0))

    def act(self, state: TsallisState, key: Array) -> tuple[TsallisState, Array]:
        losses = state.losses.total - state.losses.total.min()
        behind = self.learning_rate / jnp.sqrt(state.round) * losses / 2

        def newton(shift: Array, _: None) -> tuple[Array, None]:
            roots = 1 / (behind + shift)
            return shift + (jnp.sum(roots**2) - 1) / (2 * jnp.sum(roots**3)), None

        # From 1 the shift rises by up to half in each step, towards at most sqrt(K).
        shift, _ = lax.scan(newton, jnp.ones(()), length=4 + len(behind).bit_length())
        weights = 1 / (behind + shift) ** 2
        missed = ~(jnp.abs(weights.sum() - 1) <= _TOLERANCE)
        state = state.replace(
            weights=weights / weights.sum(), unconverged=state.unconverged + missed
        )
        return state, unless_nan(draw(key, weights[None, None]), shift)

    def update(self, state: TsallisState, trajectory: Trajectory, key: Array) -> TsallisState:
        height = 0.5 if self.estimator == "reduced-variance" else 0.0
        least = self.threshold * self.learning_rate**2 / state.round
        baseline = jnp.where(state.weights >= least, height, 0)
        pulled = jnp.arange(len(baseline)) == trajectory.actions[0]
        surprise = jnp.where(pulled, (1 - trajectory.rewards[0] - baseline) / state.weights, 0)
        return state.replace(round=state.round + 1, losses=state.losses.add(baseline + surprise))

    def diagnostics(self, state: TsallisState) -> dict[str, Array]:
        return {"unconverged": state.unconverged}
