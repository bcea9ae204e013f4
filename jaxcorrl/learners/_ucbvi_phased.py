"""UCBVI that replans rarely, so that the leap engine can run it."""

from dataclasses import KW_ONLY
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxcorrl import _checks as checks
from jaxcorrl._pytree import Pytree
from jaxcorrl.learners._contract import Phase, PhasedLearner, Spec
from jaxcorrl.learners._optimism import Optimist, steps_left
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.evaluation import flow


class UCBVIPhasedState(Pytree):
    spec: Spec
    counts: Counts
    phases: Array  # int []


class UCBVIPhased(Optimist, PhasedLearner):
    """UCBVI that replans on a geometric schedule, as a baseline for very long runs.

    A policy is kept until some pair's visits are expected to have grown by the share `growth`:
    for growth * min n(s, a) / d(s, a) episodes, with d its visits per episode in the empirical
    model. So a policy that tries a rarely seen pair is kept briefly.

    Args:
        bonus: as in `UCBVI`. Counts pool over steps, so "bernstein" takes m = H^2.
        scale: as in `UCBVI`.
        delta: as in `UCBVI`.
        growth: smaller follows UCBVI more closely, and takes more phases.
    """

    pool_slots: ClassVar[bool] = True

    _: KW_ONLY
    growth: float = 0.25

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(growth=checks.number("growth", self.growth, 1e-3, 100))

    def init(self, key: Array, spec: Spec) -> UCBVIPhasedState:
        return UCBVIPhasedState(spec, Counts.zeros(spec.num_states, spec.num_actions), jnp.int32(0))

    def num_slots(self, state: UCBVIPhasedState) -> int:
        return 1

    def plan(
        self, state: UCBVIPhasedState, counts: Counts, key: Array
    ) -> tuple[UCBVIPhasedState, Phase]:
        spec, counts = state.spec, state.counts + counts
        arrivals = jnp.zeros((spec.horizon, spec.num_states))
        policy = self._optimistic_plan(spec, counts, arrivals, steps_left(spec.horizon), key).policy
        per_episode = flow(counts.mean_transitions, spec.start, policy).sum(0)
        length = self.growth / jnp.max(per_episode / jnp.maximum(counts.visits, 1))
        return UCBVIPhasedState(spec, counts, state.phases + 1), Phase(
            policy[None], jnp.ones(1), length
        )

    def diagnostics(self, state: UCBVIPhasedState) -> dict[str, Array]:
        return {"phases": state.phases}
