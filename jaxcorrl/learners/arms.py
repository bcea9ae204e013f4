"""The loop of BARBAR and BARBAT, in which every policy is an arm and every epoch a phase."""

import abc

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.contract import Phase
from jaxcorrl.learners.epochs import ListingLearner, next_gaps
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.spec import Spec

MAX_ARMS = 2**16
MAX_COUNTS = 2**24  # each arm keeps counts of its own, for every seed
_MAX_ARMS_RECORDED = 32


class ArmsState(Pytree):
    spec: Spec
    epoch: Array  # int [], m, from 1; 0 before the first
    gaps: Array  # [K], D
    pulls: Array  # [K], n, this epoch's expected pulls


class ArmsLearner(ListingLearner):
    """An arm's reward is its episode's return divided by H."""

    @abc.abstractmethod
    def _estimate(self, state: ArmsState, means: Array) -> tuple[Array, Array]:
        """The values and lower bounds [K] of an epoch, from reward sums over expected pulls."""

    @abc.abstractmethod
    def _allot(self, state: ArmsState, values: Array, key: Array) -> Array:
        """The pulls [K] of the epoch that begins, given the last one's values [K]."""

    def init(self, key: Array, spec: Spec) -> ArmsState:
        arms = self._columns(spec).shape[-1]
        limit = min(MAX_ARMS, MAX_COUNTS // (spec.num_pairs * spec.num_states))
        if arms > limit:
            raise InputError(
                f"{type(self).__name__} makes each of the {arms:,} policies an arm, over its limit "
                f"of {limit:,}; pass fewer as policies, or use barbar-rl or barbar-rl-cover"
            )
        return ArmsState(spec, jnp.int32(0), jnp.ones(arms), jnp.ones(arms))

    def num_slots(self, state: ArmsState) -> int:
        return len(state.gaps)

    def plan(self, state: ArmsState, counts: Counts, key: Array) -> tuple[ArmsState, Phase]:
        # Expected pulls, not actual ones, so that corruption adds to a mean in a bounded way.
        means = counts.rewards.reshape(len(state.pulls), -1).sum(1) / (
            state.spec.horizon * state.pulls
        )
        values, lower_bounds = self._estimate(state, means)
        gaps = jnp.where(state.epoch > 0, next_gaps(values, lower_bounds, state.epoch), 1)
        state = state.replace(epoch=state.epoch + 1, gaps=gaps)
        pulls = self._allot(state, values, key)
        length = jnp.ceil(pulls.sum())
        policies = jnp.moveaxis(self._columns(state.spec), -1, 0)
        return state.replace(pulls=pulls * (length / pulls.sum())), Phase(policies, pulls, length)

    def diagnostics(self, state: ArmsState) -> dict[str, Array]:
        by_arm = {"gaps": state.gaps, "shares": state.pulls / state.pulls.sum()}
        return {"epoch": state.epoch} | (by_arm if len(state.gaps) <= _MAX_ARMS_RECORDED else {})
