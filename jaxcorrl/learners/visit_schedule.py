"""How long a learner that replans on a geometric schedule keeps each policy."""

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.presets import Scalar
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.evaluation import occupancy_in
from jaxcorrl.tabular.spec import Spec

_CREDITED = 0.25  # small enough that an honest model's real visits stay ahead


class VisitSchedule(Pytree):
    """A phase lasts until some pair's visits are expected to have grown by a share.

    Corrupted transitions can promise a pair that never comes, and every phase would then be short.
    So a pair is credited with at least a share of the visits promised to it, which keeps the
    number of phases logarithmic.
    """

    promised: Array  # [S, A], the visits that the empirical models have predicted so far

    @classmethod
    def fresh(cls, spec: Spec) -> "VisitSchedule":
        return cls(jnp.zeros(spec.pairs))

    def advance(
        self, spec: Spec, counts: Counts, policy: Array, growth: Scalar
    ) -> tuple["VisitSchedule", Array]:
        """The schedule and the phase's length, for policy [H, S]."""
        expected = spec.pooled(occupancy_in(counts.mean_transitions, spec.start, policy))
        visits = jnp.maximum(counts.visits, _CREDITED * self.promised)
        length = growth / jnp.max(expected / jnp.maximum(visits, 1))
        return VisitSchedule(self.promised + jnp.maximum(length, 1) * expected), length
