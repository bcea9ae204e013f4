"""UCBVI that replans rarely, so that the leap engine can run it."""

from dataclasses import KW_ONLY
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.contract import Phase, PhasedLearner
from jaxcorrl.learners.optimism import Optimist, steps_left
from jaxcorrl.learners.presets import FROM_PRESET, Constant, Scalar
from jaxcorrl.learners.visit_schedule import VisitSchedule
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.spec import Spec


class UCBVIPhasedState(Pytree):
    spec: Spec
    counts: Counts
    schedule: VisitSchedule
    phases: Array  # int []


class UCBVIPhased(Optimist, PhasedLearner):
    """UCBVI that replans on a geometric schedule, as a baseline for very long runs.

    A policy is kept until some pair's visits are expected to have grown by the share `growth`:
    for growth * min n(s, a) / d(s, a) episodes, with d its visits per episode in the empirical
    model. So a policy that tries a rarely seen pair is kept briefly.

    Args:
        preset: as in `UCBVI`.
        bonus: as in `UCBVI`. Counts pool over steps, so "bernstein" takes m = H^2.
        scale: as in `UCBVI`.
        spread: as in `UCBVI`.
        delta: as in `UCBVI`.
        growth: smaller follows UCBVI more closely, and takes more phases.
    """

    pool_slots: ClassVar[bool] = True
    constants: ClassVar = Optimist.constants | {
        "growth": Constant(theory=0.25, practical=0.25, low=1e-3, high=100),
    }

    _: KW_ONLY
    growth: Scalar = FROM_PRESET

    def init(self, key: Array, spec: Spec) -> UCBVIPhasedState:
        counts = Counts.of(spec)
        return UCBVIPhasedState(spec, counts, VisitSchedule.fresh(spec), jnp.int32(0))

    def num_slots(self, state: UCBVIPhasedState) -> int:
        return 1

    def plan(
        self, state: UCBVIPhasedState, counts: Counts, key: Array
    ) -> tuple[UCBVIPhasedState, Phase]:
        spec, total = state.spec, state.counts + counts
        arrivals = jnp.zeros((spec.horizon, spec.num_states))
        policy = self._optimistic_plan(spec, total, arrivals, steps_left(spec.horizon), key).policy
        schedule, length = state.schedule.advance(spec, total, policy, self.growth)
        state = UCBVIPhasedState(spec, total, schedule, state.phases + 1)
        return state, Phase(policy[None], jnp.ones(1), length)

    def diagnostics(self, state: UCBVIPhasedState) -> dict[str, Array]:
        return {"phases": state.phases}
