"""BASIC (Wei, Dann and Zimmert 2022): the race of base learners that COBE and G-COBE share."""

import math
from dataclasses import KW_ONLY
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.contract import Learner
from jaxcorrl.learners.optimism import robust_log_term, robust_plan
from jaxcorrl.learners.presets import FROM_PRESET, Presets, Scalar, Zero
from jaxcorrl.numerics.sampling import draw, split
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular.counts import Counts, Tally
from jaxcorrl.tabular.planning import Plan
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec


class Race(Pytree):
    """All of a run of BASIC but what its base learners know."""

    spec: Spec
    level: Array  # int [], k: this run of BASIC allows for a corruption of 2^k
    plays: Array  # int [L], N
    gains: Sum  # [L], G, of returns divided by H
    playing: Array  # int [], this episode's base learner
    fails: Array  # int []

    def credited(self, gain: Array) -> Self:
        """With an episode's gain credited to the base learner that played it."""
        played = jnp.arange(len(self.plays)) == self.playing
        return self.replace(plays=self.plays + played, gains=self.gains.add(played * gain))

    def afresh(self, level: Array, fails: Array) -> Self:
        """A new run of BASIC."""
        plays, gains = jax.tree.map(jnp.zeros_like, (self.plays, self.gains))
        return self.replace(level=level, plays=plays, gains=gains, fails=fails)


class RaceState(Race):
    """A race of copies of UCBVI."""

    tally: Tally  # [L, ...], of the base learners 0 to k_max

    def after(self, trajectory: Trajectory) -> Self:
        tally = self.tally.add(trajectory, self.playing)
        return self.credited(trajectory.rewards.mean()).replace(tally=tally)

    def afresh(self, level: Array, fails: Array) -> Self:
        return super().afresh(level, fails).replace(tally=jax.tree.map(jnp.zeros_like, self.tally))


def halving_weights(level: Array, count: int) -> Array:
    """COBE's probabilities [L]: 0 below k, 2^(k - i - 1) for i > k, and the rest for k."""
    index = np.arange(count)
    powers = jnp.asarray(2.0**index, float)
    tolerated = jnp.sum(jnp.where(index == level, powers, 0))
    # The others' 1/4 + 1/8 + ... fall short of 1/2 by the last of them.
    own = jnp.where(index == level, 0.5 + tolerated / (2 * powers[-1]), 0)
    return jnp.where(index > level, tolerated / (2 * powers), own)


def last_level(spec: Spec) -> int:
    """k_max for a run of T episodes."""
    return math.ceil(math.log2(2 * spec.horizon * spec.episodes))


class CobeBase(Presets, Learner):
    """The parameters and the rules of BASIC, for any probabilities [L] of its base learners."""

    _: KW_ONLY
    scale: Scalar = FROM_PRESET
    margin: Scalar = FROM_PRESET
    slack: Scalar = FROM_PRESET
    regret_scale: Scalar = FROM_PRESET
    betas: ArrayLike | None = None
    delta: Scalar = FROM_PRESET

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.betas is not None:
            betas = checks.real_array("betas", self.betas)
            if betas.shape != (3,) or (not checks.is_traced(betas) and betas.min() < 1):
                raise InputError(f"betas must be three numbers of at least 1, got {self.betas}")
            self._set(betas=betas)

    def _start_cobe(self, spec: Spec) -> RaceState:
        return RaceState(**self._first_race(spec), tally=Tally.of(spec, (last_level(spec) + 1,)))

    def _first_race(self, spec: Spec) -> dict[str, Any]:
        """The fields of a `Race` before its first episode."""
        count = last_level(spec) + 1
        return {
            "spec": spec,
            "level": self._first_cobe_level(spec),
            "plays": jnp.zeros(count, jnp.int32),
            "gains": Sum.zeros((count,)),
            "playing": jnp.int32(0),
            "fails": jnp.int32(0),
        }

    def _least_budget(self, spec: Spec) -> float:
        """The paper's Z."""
        return 2 * spec.horizon

    def _first_cobe_level(self, spec: Spec) -> Array:
        first, second, third = self._betas(spec)
        reach = (jnp.sqrt(first * spec.episodes) + third) / second + self._least_budget(spec)
        return jnp.minimum(jnp.ceil(jnp.log2(reach)), last_level(spec)).astype(jnp.int32)

    def _draw_and_plan(
        self, state: RaceState, weights: Array, budgets: Array, key: Array
    ) -> tuple[Array, Counts, Plan]:
        """A base learner, its counts and its plan."""
        spec, (draw_key, tie_key) = state.spec, split(key)
        playing = draw(draw_key, weights)
        counts = state.tally.slot(playing)
        budget = spec.horizon * budgets[playing]
        return (
            playing,
            counts,
            robust_plan(spec, counts, self.scale, Zero(), self.delta, budget, tie_key),
        )

    def _betas(self, spec: Spec) -> tuple[Array, ...]:
        if self.betas is None:
            return self._usual_betas(spec)
        return tuple(jnp.asarray(self.betas, float))

    def _usual_betas(self, spec: Spec) -> tuple[Array, ...]:
        pairs, horizon = spec.num_pairs, spec.horizon
        scale = self.scale if spec.noise is None else self.scale + spec.noise / (2 * horizon)
        spread = scale**2 * robust_log_term(spec, self.delta) * pairs * horizon
        second = 2 * pairs * (1 + math.log(horizon * spec.episodes))
        return tuple(jnp.maximum(x, 1) for x in (128 * spread, second, spec.num_states * spread))

    def _log_term(self, spec: Spec) -> Array:
        return math.log(spec.episodes) - jnp.log(self.delta)

    def _budgets(self, spec: Spec, weights: Array) -> Array:
        """theta [L], for returns divided by H."""
        powers = jnp.asarray(2.0 ** np.arange(len(weights)), float)
        return 1.25 * weights * powers + self.slack * 2 * spec.horizon * self._log_term(spec)

    def _some_learner_lags(self, state: Race, weights: Array, budgets: Array) -> Array:
        log_term = self._log_term(state.spec)
        first, second, third = self._betas(state.spec)
        plays, gains, running = state.plays.astype(float), state.gains.total, weights > 0
        promised = self.regret_scale * (jnp.sqrt(first * plays) + second * budgets + third)
        variance = state.spec.variance_ratio * jnp.where(running, plays, 0).sum() * weights
        noise = self.margin * (jnp.sqrt(variance * log_term) + log_term + budgets)
        inverse = 1 / jnp.where(running, weights, 1)
        at_most = jnp.where(running, (gains + promised) * inverse, jnp.inf)
        at_least = jnp.where(running, (gains - noise) * inverse, -jnp.inf)
        lags, least = jnp.array(False), jnp.array(jnp.inf)
        for level in range(len(plays)):
            lags, least = lags | (least < at_least[level]), jnp.minimum(least, at_most[level])
        return lags
