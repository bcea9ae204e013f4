"""UCBVI on medians of means, for heavy tails and outliers. It is our own, and has no proof."""

import functools
from dataclasses import KW_ONLY
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base import checks
from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.learners.contract import Learner
from jaxcorrl.learners.optimism import SPREAD, robust_plan
from jaxcorrl.learners.presets import DELTA, FROM_PRESET, Constant, Presets, Scalar
from jaxcorrl.tabular.counts import Counts, Tally
from jaxcorrl.tabular.layout import Layout
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.transitions import weights_of, with_weights


class MedianState(Pytree):
    spec: Spec
    tally: Tally  # [K, ...], one for each group
    medians: Array  # [S, A] or [H, S, A]
    group: Array  # int32 [], the next episode's


class UCBVIMedian(Presets, Learner):
    """`UCBVI` in which a pair's reward is the median of K means. Episodes join the K in turn.

    That tames heavy tails, but a steady share of outliers would spoil every group. So it also
    **screens rewards**: one that lies further than W + radius noise from its pair's median counts
    as that median. W is the width of the reward range, so a bounded reward is never screened. An
    outlier within that distance is believed, and so are all transitions.

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        groups: K, up to 31.
        radius: as above; inf switches the screen off.
        spread: as in `UCBVI`.
        delta: the failure probability.
    """

    constants: ClassVar = {"spread": Constant(theory=1, practical=SPREAD.practical), "delta": DELTA}

    _: KW_ONLY
    groups: int = static(default=5)
    radius: Scalar = 6.0
    spread: Scalar = FROM_PRESET
    delta: Scalar = FROM_PRESET

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            groups=checks.whole("groups", self.groups, high=31),
            radius=checks.number("radius", self.radius, 0),
        )

    def init(self, key: Array, spec: Spec) -> MedianState:
        highest = jnp.full(spec.pairs, spec.reward_range[1], float)
        return MedianState(spec, Tally.of(spec, (self.groups,)), highest, jnp.int32(0))

    def act(self, state: MedianState, key: Array) -> tuple[MedianState, Array]:
        moves = state.tally.counts.transitions
        moves = with_weights(moves, functools.reduce(jnp.add, weights_of(moves)))
        counts = Counts(moves, state.medians * Layout.of(moves).row_sums(moves))
        best = robust_plan(state.spec, counts, 0, self.spread, self.delta, jnp.zeros(()), key)
        return state, best.policy

    def update(self, state: MedianState, trajectory: Trajectory, key: Array) -> MedianState:
        spec, (low, high) = state.spec, state.spec.reward_range
        steps = jnp.arange(spec.horizon, dtype=jnp.int32) * spec.by_step
        pairs = (
            steps * spec.num_states + trajectory.states
        ) * spec.num_actions + trajectory.actions
        centres = jnp.clip(Layout.of(state.tally.transitions).take(state.medians, pairs), low, high)
        # Rounding must not screen a reward at the far end of the range.
        reach = 1.001 * (high - low) + self.radius * (1e-9 if spec.noise is None else spec.noise)
        rewards = jnp.where(abs(trajectory.rewards - centres) > reach, centres, trajectory.rewards)
        tally = state.tally.add(trajectory.replace(rewards=rewards), state.group)
        medians = _median(tally.counts, state.medians)
        return MedianState(spec, tally, medians, (state.group + 1) % self.groups)


def _median(groups: Counts, unseen: Array) -> Array:
    """Of the groups [K, ...] that have samples. Counting ranks vectorises, and sorting does not."""
    means, is_seen = groups.mean_rewards, groups.visits > 0
    # The total starts from every group, so that a NaN in any of them shows.
    total = 0 * sum(means[1:], means[0])
    seen, middles = sum(is_seen.astype(jnp.int32)), jnp.int32(0)
    for own in range(len(means)):
        rank = sum(
            is_seen[other]
            & (means[other] <= means[own] if other < own else means[other] < means[own])
            for other in range(len(means))
        )
        is_middle = is_seen[own] & (jnp.abs(2 * rank + 1 - seen) <= 1)
        total, middles = total + jnp.where(is_middle, means[own], 0), middles + is_middle
    return jnp.where(seen > 0, total / jnp.maximum(middles, 1), unseen)
