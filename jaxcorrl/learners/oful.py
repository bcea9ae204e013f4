"""OFUL (Abbasi-Yadkori, Pal and Szepesvari 2011), as He, Zhou, Zhang and Gu (2022) state it."""

from typing import ClassVar

from jax import Array

from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.linear_optimism import LinearOptimist, scales_of, visited
from jaxcorrl.learners.presets import DELTA, Constant
from jaxcorrl.learners.regression import Regression
from jaxcorrl.numerics.sampling import random_argmax, salt_of
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec


class OFULState(Pytree):
    fit: Regression
    beta: Array  # [], on the learners' scale
    alpha: Array | None = None  # [], for CW-OFUL's weights


class OFUL(LinearOptimist):
    """Takes the arm x with the largest <M^-1 b, x> + beta sqrt(x' M^-1 x), with no defence.

    Here M = ridge I + sum(x x') and b = sum(r x). With beta = 0 it is the greedy learner. Below,
    L is the longest arm's length, R the deviation of a reward, and B the largest size of a mean.

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        ridge: by default shrink (B / norm)^2.
        beta: in the model's own units of reward. By default it is
            scale R sqrt(d ln((1 + T L^2 / ridge) / delta)) + sqrt(ridge) norm.
        norm: the length of theta. The guarantee needs a true bound, and the default is only the
            larger of B / L and that length over sqrt(d).
        scale: as above.
        shrink: as above.
        delta: the failure probability.
    """

    constants: ClassVar = {
        "scale": Constant(theory=1, practical=0.5),
        "shrink": Constant(theory=1, practical=0.01, low=1e-9),
        "delta": DELTA,
    }

    def check(self, spec: Spec) -> None:
        if spec.horizon != 1:
            raise InputError(
                f"{type(self).__name__} is a bandit algorithm and needs H = 1, but this MDP has "
                f"H = {spec.horizon}; use lsvi-ucb"
            )

    def init(self, key: Array, spec: Spec) -> OFULState:
        beta = self._radius(spec, scales_of(spec).deviation, self._bias(spec))
        return OFULState(Regression.empty(spec.dimension, self._ridge(spec)), beta)

    def act(self, state: OFULState, key: Array, features: Array) -> tuple[OFULState, Array]:  # type: ignore[override]
        index = state.fit.means(features) + state.beta * state.fit.widths(features)
        return state, random_argmax(salt_of(key), index)[None]

    def update(  # type: ignore[override]
        self, state: OFULState, trajectory: Trajectory, key: Array, features: Array
    ) -> OFULState:
        arm, reward = visited(features, trajectory)[0], trajectory.rewards[0]
        return state.replace(fit=state.fit.add(arm, reward, state.alpha))
