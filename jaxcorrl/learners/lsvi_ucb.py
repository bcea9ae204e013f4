"""LSVI-UCB (Jin et al. 2020), in the robust form of Wei, Dann and Zimmert (2022, Algorithm 6)."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.base import checks
from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.learners.contract import must_be_told
from jaxcorrl.learners.linear_optimism import LinearOptimist, scales_of, visited
from jaxcorrl.learners.optimism import steps_left
from jaxcorrl.learners.presets import DELTA, Constant, Scalar, checked_budget
from jaxcorrl.learners.regression import Regression
from jaxcorrl.numerics.sampling import random_argmax, salt_of
from jaxcorrl.numerics.short_axes import fold_last, product
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.transitions import Transitions

_LEAST_VALUE = -1e24  # A fit may magnify an outlier in each step, until it would overflow.


class LSVIState(Pytree):
    fit: Regression  # of the reward and each next state's indicator; one for each step if by step
    played: Array  # int32 []
    betas: Array  # [H], on the learners' scale, with what `budget` adds
    rms_budget: Array  # []
    caps: Array  # [H]
    by_step: bool = static()


class LSVIUCB(LinearOptimist):
    """Least-squares value iteration with a bonus. At H = 1 it is Wei et al.'s robust OFUL.

    In episode t, with v steps left, it is greedy in Q = min(v high, <w, phi> + b |phi|). Here w is
    the ridge fit of r + V(s') to all steps so far, or to this step's if the model differs by step;
    |phi| = sqrt(phi' M^-1 phi); high and W are the top and the width of the reward range; and

        b = beta + rms_budget sqrt(d / (H t)) + sqrt(d budget min(budget, H W)).

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        beta: in the model's own units of reward. By default it is OFUL's, with R + (v - 1) W / 2
            for R and v norm for norm. In theory it is scale 4 H W zeta, with Algorithm 6's zeta.
        budget: the C^r + H C^p / 2 to allow for, or "known" to have the run work it out. Its term
            is the most that the paper's can be for such a sum.
        rms_budget: the paper's own measure, sqrt(T sum(c^2)), where c is an episode's share of
            that sum. The other arguments are OFUL's.
    """

    constants: ClassVar = {
        "scale": Constant(theory=1, practical=0.25),
        "shrink": Constant(theory=1, practical=1, low=1e-9),
        "delta": DELTA,
    }

    _: KW_ONLY
    budget: Scalar | str = 0.0
    rms_budget: Scalar = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            budget=checked_budget(self.budget),
            rms_budget=checks.number("rms_budget", self.rms_budget, 0, 1e30),
        )

    def fill_known(
        self, transitions: Transitions, horizon: int, corruption: Callable[[], Array]
    ) -> Self:
        if not isinstance(self.budget, str):
            return self
        rewards, moves = corruption()
        return self.replace(budget=rewards + horizon * moves / 2)

    def init(self, key: Array, spec: Spec) -> LSVIState:
        scales, horizon, dimension = scales_of(spec), spec.horizon, spec.dimension
        left, width = steps_left(horizon), scales.high - scales.low
        betas = self._radius(
            spec, scales.deviation + (left - 1) * width / 2, left * self._bias(spec)
        )
        if self.preset == "theory" and self.beta is None:
            log_term = math.log(dimension * horizon * spec.episodes) - jnp.log(self.delta)
            zeta = (
                math.sqrt(dimension) * log_term if horizon == 1 else dimension * jnp.sqrt(log_term)
            )
            betas = jnp.full(horizon, self.scale * 4 * horizon * width * zeta)
        budget = jnp.asarray(must_be_told("budget", self.budget), float)
        betas += jnp.sqrt(dimension * budget * jnp.minimum(budget, horizon * width))
        fit = Regression.empty(dimension, self._ridge(spec), (1 + spec.num_states,))
        if spec.by_step:
            fit = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (horizon, *leaf.shape)), fit)
        rms_budget = jnp.asarray(self.rms_budget, float)
        return LSVIState(fit, jnp.int32(0), betas, rms_budget, left * scales.high, spec.by_step)

    def act(self, state: LSVIState, key: Array, features: Array) -> tuple[LSVIState, Array]:  # type: ignore[override]
        (states, actions, dimension), horizon = features.shape, len(state.caps)
        episode, salt = (state.played + 1).astype(state.betas.dtype), salt_of(key)
        betas = state.betas + state.rms_budget * jnp.sqrt(dimension / (horizon * episode))
        pooled_widths = None if state.by_step else state.fit.widths(features)

        def back_up(values: Array, step: tuple) -> tuple[Array, Array]:
            index, beta, cap, own_fit = step
            fit = own_fit or state.fit
            widths = fit.widths(features) if pooled_widths is None else pooled_widths
            coefficients = fit.coefficients.total
            weights = coefficients[:, 0] + product(coefficients[:, 1:], values)
            q = jnp.clip(product(features, weights) + beta * widths, _LEAST_VALUE, cap)
            return fold_last(jnp.maximum, q), random_argmax(salt, q, index * states * actions)

        fits = state.fit if state.by_step else None
        steps = jnp.arange(horizon, dtype=jnp.int32), betas, state.caps, fits
        return state, lax.scan(back_up, jnp.zeros(states, betas.dtype), steps, reverse=True)[1]

    def update(  # type: ignore[override]
        self, state: LSVIState, trajectory: Trajectory, key: Array, features: Array
    ) -> LSVIState:
        reached = jax.nn.one_hot(trajectory.next_states, len(features), dtype=features.dtype)
        targets = jnp.concatenate([trajectory.rewards[:, None], reached], 1)
        samples = visited(features, trajectory), targets
        if state.by_step:
            fit = jax.vmap(Regression.add)(state.fit, *samples)
        else:
            fit, _ = lax.scan(lambda fit, sample: (fit.add(*sample), None), state.fit, samples)
        return state.replace(fit=fit, played=state.played + 1)
