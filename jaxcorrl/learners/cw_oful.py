"""CW-OFUL (He, Zhou, Zhang and Gu 2022, Algorithm 1)."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import ClassVar, Self

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base import checks
from jaxcorrl.learners.contract import must_be_told
from jaxcorrl.learners.linear_optimism import scales_of
from jaxcorrl.learners.oful import OFUL, OFULState
from jaxcorrl.learners.presets import DELTA, FROM_PRESET, Constant, Scalar, checked_budget
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.transitions import Transitions


class CWOFUL(OFUL):
    """OFUL in which a sample has the weight min(1, alpha / sqrt(x' M^-1 x)).

    A corruption of C then moves the fit by at most alpha C widths. The other arguments are OFUL's.

    Args:
        alpha: by default (R sqrt(d) + sqrt(ridge) norm) / budget, as in Theorems 4.2 and 4.9. The
            default beta gains that numerator, times `caution` if the budget is a guess.
        budget: the C^r to allow for, or "known" to have the run work it out from the attack. By
            default it is the guess caution sqrt(T) times the largest mean reward.
        caution: 1 in Theorem 4.9. In practice it is 1/16, with which that theorem gives about the
            authors' own alpha in their experiment. Less gives up robustness, so it is not tuned.
    """

    constants: ClassVar = {
        "scale": Constant(theory=1, practical=0.12),
        "shrink": Constant(theory=1, practical=0.1, low=1e-9),
        "caution": Constant(theory=1, practical=1 / 16),
        "delta": DELTA,
    }

    _: KW_ONLY
    alpha: Scalar | None = None
    budget: Scalar | str | None = None
    caution: Scalar = FROM_PRESET

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            alpha=None if self.alpha is None else checks.number("alpha", self.alpha, 1e-24),
            budget=None if self.budget is None else checked_budget(self.budget),
        )

    def fill_known(
        self, transitions: Transitions, horizon: int, corruption: Callable[[], Array]
    ) -> Self:
        return self.replace(budget=corruption()[0]) if isinstance(self.budget, str) else self

    def init(self, key: Array, spec: Spec) -> OFULState:
        state, scales = super().init(key, spec), scales_of(spec)
        allowance = scales.deviation * math.sqrt(spec.dimension) + self._bias(spec)
        guess = self.caution * math.sqrt(spec.episodes) * scales.reward
        budget = guess if self.budget is None else must_be_told("budget", self.budget)
        alpha = jnp.where(budget == 0, jnp.inf, allowance / budget)
        if self.alpha is not None:
            alpha = jnp.asarray(self.alpha, float)
        if self.beta is None:
            room = allowance * (self.caution if self.budget is None else 1)
            state = state.replace(beta=state.beta + jnp.where(jnp.isinf(alpha), 0, room))
        return state.replace(alpha=alpha)
