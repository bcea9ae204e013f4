"""Ordinary reward-free exploration, after RF-UCRL (Kaufmann et al. 2021)."""

import math
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.learners.contract import Phase, PhasedLearner
from jaxcorrl.learners.optimism import steps_left
from jaxcorrl.learners.presets import Scalar
from jaxcorrl.learners.visit_schedule import VisitSchedule
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.planning import plan
from jaxcorrl.tabular.spec import Spec

_GROWTH = 0.125


class RewardFreeState(Pytree):
    spec: Spec
    counts: Counts
    schedule: VisitSchedule
    finished: Array  # bool []
    episodes: Array  # [], handed out so far
    rolled_out: Array  # int []


class RewardFree(PhasedLearner):
    """Follows the largest bound on the error. The phase after the last lasts for ever."""

    pool_slots: ClassVar[bool] = True

    epsilon: Scalar  # on the [0, 1] scale
    delta: Scalar
    allowance: Scalar  # the most episodes that it may play
    num_policies: int = static()
    preset: str = static()

    def init(self, key: Array, spec: Spec) -> RewardFreeState:
        counts = Counts.of(spec)
        return RewardFreeState(
            spec, counts, VisitSchedule.fresh(spec), jnp.array(False), jnp.zeros(()), jnp.int32(0)
        )

    def num_slots(self, state: RewardFreeState) -> int:
        return 1

    def plan(
        self, state: RewardFreeState, counts: Counts, key: Array
    ) -> tuple[RewardFreeState, Phase]:
        spec, counts = state.spec, state.counts + counts
        bonus = jnp.where(counts.visits > 0, self._bonus(spec, counts.visits), spec.horizon)
        cap = steps_left(spec.horizon)
        errors = plan(counts.mean_transitions, bonus, spec.horizon, key, cap=cap, finite=True)
        left = self.allowance - state.episodes
        finished = (jnp.sum(spec.start * errors.values[0]) <= self.epsilon / 2) | (left < 1)
        schedule, length = state.schedule.advance(spec, counts, errors.policy, _GROWTH)
        length = jnp.minimum(jnp.ceil(length), left)
        played = jnp.where(finished, 0, length)
        state = RewardFreeState(
            spec, counts, schedule, finished, state.episodes + played, state.rolled_out + ~finished
        )
        return state, Phase(errors.policy[None], jnp.ones(1), jnp.where(finished, jnp.inf, length))

    def _bonus(self, spec: Spec, visits: Array) -> Array:
        states, horizon, visits = spec.num_states, spec.horizon, jnp.maximum(visits, 1)
        if self.preset == "practical":
            log_term = jnp.log(2 * self.num_policies / self.delta)
            return jnp.sqrt(spec.variance_ratio * horizon * log_term / (2 * visits))
        spread = (states - 1) * (1 + jnp.log1p(visits / max(states - 1, 1)))
        log_term = math.log(2 * states * spec.num_actions * horizon) - jnp.log(self.delta) + spread
        return horizon * jnp.sqrt(2 * spec.variance_ratio * log_term / visits)
