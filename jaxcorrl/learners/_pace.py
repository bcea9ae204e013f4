"""How long a learner that replans on a geometric schedule keeps each policy."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxcorrl._pytree import Pytree
from jaxcorrl.learners._contract import Spec
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.evaluation import flow

_PATIENCE = 8  # visits that a pair was expected to get, and did not


class Pace(Pytree):
    """A phase lasts until some pair's visits are expected to have grown by a share.

    Corrupted transitions can promise a pair that never comes, and every phase would then be short.
    So once it is overdue the phases double, up to that share of all episodes so far.
    """

    awaited: Array  # bool [S, A], the pairs that set the last phase's length
    overdue: Array  # [], the visits that they were expected to get since their last

    @classmethod
    def fresh(cls, spec: Spec) -> "Pace":
        return cls(jnp.zeros((spec.num_states, spec.num_actions), bool), jnp.zeros(()))

    def advance(
        self, spec: Spec, counts: Counts, latest: Counts, policy: Array, growth: Any
    ) -> tuple["Pace", Array]:
        """The pace and the phase's length, for policy [H, S]. `counts` includes `latest`."""
        expected = flow(counts.mean_transitions, spec.start, policy).sum(0)
        rates = expected / jnp.maximum(counts.visits, 1)
        awaited, length = rates == rates.max(), growth / rates.max()
        missed = (awaited & self.awaited & (latest.visits == 0)).any()
        overdue, per_episode = jnp.where(missed, self.overdue, 0), (awaited * expected).max()
        longer = jnp.minimum(overdue / per_episode, growth * counts.visits.sum() / spec.horizon)
        length = jnp.where(overdue > _PATIENCE, jnp.maximum(length, longer), length)
        return Pace(awaited, overdue + length * per_episode), length
