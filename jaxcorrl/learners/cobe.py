"""COBE (Wei, Dann and Zimmert 2022), over UCBVI with a known budget."""

import math
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.contract import Learner
from jaxcorrl.learners.optimism import robust_log_term, robust_policy
from jaxcorrl.learners.presets import Constant, Presets
from jaxcorrl.numerics.batching import rarely
from jaxcorrl.numerics.sampling import draw, split
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular.counts import Tally
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec


class CobeState(Pytree):
    spec: Spec
    level: Array  # int [], k: this run of BASIC allows for a corruption of 2^k
    tally: Tally  # [L, ...], of the base learners 0 to k_max
    plays: Array  # int [L], N
    gains: Sum  # [L], G, of returns divided by H
    playing: Array  # int [], this episode's base learner
    fails: Array  # int []


class Cobe(Presets, Learner):
    """Runs copies of UCBVIRobust with rising budgets, and starts afresh when one lags.

    With g = ln(T / delta), base learner i > k plays with probability a_i = 2^(k - i - 1), and k
    takes the rest. Its budget, for returns divided by H, is theta_i = 1.25 a_i 2^i + slack 2 H g.
    It promises a regret of R_i = regret_scale (sqrt(beta1 N_i) + beta2 theta_i + beta3). After t
    episodes k rises by 1, and all data is dropped, if for some i < j

        (G_i + R_i) / a_i < G_j / a_j - margin (sqrt(t g / a_j) + (g + theta_j) / a_j).

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        scale: that of the base learners' bonus, c.
        margin: as above; 8 in the paper.
        slack: as above; 21 in the paper.
        regret_scale: as above; 1 in the paper.
        betas: [beta1, beta2, beta3]. The paper gives no numbers, so by default they are
            c^2 128 S A H iota, 2 S A (1 + ln(H T)) and c^2 H S^2 A iota, and at least 1, with
            iota = ln(64 S A H T^2 / delta).
        delta: the failure probability.
    """

    constants: ClassVar = {
        "scale": Constant(theory=1, practical=0.008),
        "margin": Constant(theory=8, practical=0.75),
        "slack": Constant(theory=21, practical=0),
        "regret_scale": Constant(theory=1, practical=0.1),
    }

    _: KW_ONLY
    scale: Any = None
    margin: Any = None
    slack: Any = None
    regret_scale: Any = None
    betas: Any = None
    delta: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.betas is not None:
            betas = checks.real_array("betas", self.betas)
            if betas.shape != (3,) or (not checks.is_traced(betas) and betas.min() < 1):
                raise InputError(f"betas must be three numbers of at least 1, got {self.betas}")
            self._set(betas=betas)

    def init(self, key: Array, spec: Spec) -> CobeState:
        last = math.ceil(math.log2(2 * spec.horizon * spec.episodes))
        first, second, third = self._betas(spec)
        reach = (jnp.sqrt(first * spec.episodes) + third) / second + 2 * spec.horizon
        return CobeState(
            spec=spec,
            level=jnp.minimum(jnp.ceil(jnp.log2(reach)), last).astype(jnp.int32),
            tally=Tally.of(spec, (last + 1,)),
            plays=jnp.zeros(last + 1, jnp.int32),
            gains=Sum.zeros((last + 1,)),
            playing=jnp.int32(0),
            fails=jnp.int32(0),
        )

    def act(self, state: CobeState, key: Array) -> tuple[CobeState, Array]:
        weights, budgets = self._base_learners(state)
        draw_key, tie_key = split(key)
        playing = draw(draw_key, weights)
        counts, budget = state.tally.slot(playing), state.spec.horizon * budgets[playing]
        policy = robust_policy(state.spec, counts, self.scale, self.delta, budget, tie_key)
        return state.replace(playing=playing), policy

    def update(self, state: CobeState, trajectory: Trajectory, key: Array) -> CobeState:
        played = jnp.arange(len(state.plays)) == state.playing
        state = state.replace(
            tally=state.tally.add(trajectory, state.playing),
            plays=state.plays + played,
            gains=state.gains.add(played * trajectory.rewards.mean()),
        )
        return rarely(self._some_learner_lags(state), _restart, state)

    def diagnostics(self, state: CobeState) -> dict[str, Array]:
        return {"level": state.level, "fails": state.fails}

    def _betas(self, spec: Spec) -> tuple[Array, ...]:
        if self.betas is not None:
            return tuple(jnp.asarray(self.betas, float))
        pairs, horizon = spec.num_pairs, spec.horizon
        scale = self.scale if spec.noise is None else self.scale + spec.noise / (2 * horizon)
        spread = scale**2 * robust_log_term(spec, self.delta) * pairs * horizon
        second = 2 * pairs * (1 + math.log(horizon * spec.episodes))
        return tuple(jnp.maximum(x, 1) for x in (128 * spread, second, spec.num_states * spread))

    def _log_term(self, spec: Spec) -> Array:
        return math.log(spec.episodes) - jnp.log(self.delta)

    def _base_learners(self, state: CobeState) -> tuple[Array, Array]:
        """Their probabilities [L], 0 below k, and their budgets [L]."""
        index = np.arange(len(state.plays))
        powers = jnp.asarray(2.0**index, float)
        tolerated = jnp.sum(jnp.where(index == state.level, powers, 0))
        # The others' 1/4 + 1/8 + ... fall short of 1/2 by the last of them.
        own = jnp.where(index == state.level, 0.5 + tolerated / (2 * powers[-1]), 0)
        weights = jnp.where(index > state.level, tolerated / (2 * powers), own)
        noise = self.slack * 2 * state.spec.horizon * self._log_term(state.spec)
        return weights, 1.25 * weights * powers + noise

    def _some_learner_lags(self, state: CobeState) -> Array:
        (weights, budgets), log_term = self._base_learners(state), self._log_term(state.spec)
        first, second, third = self._betas(state.spec)
        plays, gains, running = state.plays.astype(float), state.gains.total, weights > 0
        promised = self.regret_scale * (jnp.sqrt(first * plays) + second * budgets + third)
        variance = state.spec.variance_ratio * plays.sum() * weights
        noise = self.margin * (jnp.sqrt(variance * log_term) + log_term + budgets)
        inverse = 1 / jnp.where(running, weights, 1)
        at_most = jnp.where(running, (gains + promised) * inverse, jnp.inf)
        at_least = (gains - noise) * inverse
        lags, least = jnp.array(False), jnp.array(jnp.inf)
        for level in range(len(plays)):
            lags, least = lags | (least < at_least[level]), jnp.minimum(least, at_most[level])
        return lags


def _restart(state: CobeState) -> CobeState:
    tally, plays, gains = jax.tree.map(jnp.zeros_like, (state.tally, state.plays, state.gains))
    return state.replace(
        level=state.level + 1, tally=tally, plays=plays, gains=gains, fails=state.fails + 1
    )
