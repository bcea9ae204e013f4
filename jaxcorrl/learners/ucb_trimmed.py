"""UCB on trimmed means (Niss and Tewari 2020, Algorithms 2 and 4)."""

import math
from dataclasses import KW_ONLY
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.bandit import BanditLearner
from jaxcorrl.learners.contract import unless_nan
from jaxcorrl.learners.presets import FROM_PRESET, Constant, Scalar
from jaxcorrl.numerics.batching import materialize_floats
from jaxcorrl.numerics.sampling import random_argmax, salt_of
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec

MAX_EPISODES = 2**17


class TrimmedState(Pytree):
    samples: Array  # [T], those of arm 0 in rising order, then those of arm 1, and so on
    pulls: Array  # int32 [A]
    means: Array  # [A], trimmed
    deviation: Array  # [], sigma


class UCBTrimmed(BanditLearner):
    """Pulls the arm with the largest trimmed mean + c sigma sqrt(4 ln t / n) / (1 - 2 a).

    Of an arm's n samples it drops the ceil(a n) least and as many of the largest, where
    a = trim + margin ln T / n. An arm that has none left is pulled. sigma^2 is 1/4 + noise^2.

    It keeps every sample, so its memory grows as T and its time as T^2, and T is at most 131,072.
    Trimming also biases a skewed reward: Bernoulli means above 1 - trim all look like 1.

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        trim: the share that is dropped at each end. It should exceed the share of outliers.
        scale: c. In practice it gives the bonus the size of `UCB`'s.
        margin: our own, and 0 in theory. Without it, an arm whose first samples hold a few
            outliers too many is never pulled again.
    """

    constants: ClassVar = {
        "scale": Constant(theory=1, practical=0.5),
        "margin": Constant(theory=0, practical=0.5),
    }

    _: KW_ONLY
    trim: Scalar = 0.1
    scale: Scalar = FROM_PRESET
    margin: Scalar = FROM_PRESET

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(trim=checks.number("trim", self.trim, 0, 0.499))

    def check(self, spec: Spec) -> None:
        super().check(spec)
        if spec.episodes > MAX_EPISODES:
            raise InputError(
                f"UCBTrimmed keeps every sample, and episodes is {spec.episodes:,.0f}, over its "
                f"limit of {MAX_EPISODES:,}; ucbvi-median keeps none"
            )

    def init(self, key: Array, spec: Spec) -> TrimmedState:
        pulls, deviation = jnp.zeros(spec.num_actions, jnp.int32), jnp.sqrt(spec.variance_ratio / 4)
        return TrimmedState(jnp.zeros(int(spec.episodes)), pulls, jnp.zeros(pulls.shape), deviation)

    def act(self, state: TrimmedState, key: Array) -> tuple[TrimmedState, Array]:
        pulls, dropped = state.pulls.astype(float), self._dropped(state, state.pulls)
        width = jnp.sqrt(4 * jnp.log1p(pulls.sum()) * pulls) / (pulls - 2 * dropped)
        index = state.means + self.scale * state.deviation * width
        index = jnp.where(pulls > 2 * _whole(dropped), index, jnp.inf)
        return state, unless_nan(random_argmax(salt_of(key), index), state.means).reshape(1, 1)

    def update(self, state: TrimmedState, trajectory: Trajectory, key: Array) -> TrimmedState:
        # XLA would otherwise draw the reward again for each stored sample.
        arm, reward = trajectory.actions[0], materialize_floats(trajectory.rewards)[0]
        arms, places = (jnp.arange(len(x), dtype=jnp.int32) for x in (state.pulls, state.samples))
        first, end = (jnp.sum(state.pulls * earlier) for earlier in (arms < arm, arms <= arm))

        def stays(samples: Array, places: Array) -> Array:
            return (places < first) | ((places < end) & (samples <= reward))

        before = jnp.roll(state.samples, 1)
        moved = jnp.where(stays(before, places - 1), reward, before)
        samples = jnp.where(stays(state.samples, places), state.samples, moved)
        pulls = end + 1 - first
        dropped = _whole(self._dropped(state, pulls))
        is_kept = (first + dropped <= places) & (places <= end - dropped)
        mean = jnp.where(is_kept, samples, 0).sum() / jnp.maximum(pulls - 2 * dropped, 1)
        # Neither a NaN nor a sample past the planned T may pass unseen.
        is_lost = jnp.isnan(reward) | (state.pulls.sum() >= len(samples))
        means = jnp.where(arms == arm, mean + 0 * state.means, state.means)
        return state.replace(
            samples=samples,
            pulls=state.pulls + (arms == arm),
            means=jnp.where(is_lost, jnp.nan, means),
        )

    def _dropped(self, state: TrimmedState, pulls: Array) -> Array:
        """a n, before it is rounded up."""
        return self.trim * pulls.astype(float) + self.margin * math.log(len(state.samples))


def _whole(dropped: Array) -> Array:
    """The ceiling, which for 0.1 times 30 must be 3 whatever the rounding."""
    return jnp.ceil(dropped * (1 - 1e-6)).astype(jnp.int32)
