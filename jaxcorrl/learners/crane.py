"""In the style of CRANE-RL (Lykouris et al. 2020). It is unverified against the paper's text."""

import math
from dataclasses import KW_ONLY
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcorrl.base.pytree import Pytree, added
from jaxcorrl.learners.contract import Learner, unless_nan
from jaxcorrl.learners.optimism import (
    SPREAD,
    robust_bonus,
    robust_log_term,
    spread_terms,
    steps_left,
)
from jaxcorrl.learners.presets import DELTA, FROM_PRESET, Constant, Presets, Scalar, Zero
from jaxcorrl.numerics.sampling import random_argmax, salt_of, split, ties_with, uniforms
from jaxcorrl.tabular.counts import Counts, Tally
from jaxcorrl.tabular.layout import Layout
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.transitions import Transitions, at_step

# A model, the upper and lower bounds of its rewards, and the two `spread_terms`.
_Interval = tuple[Transitions, Array, Array, Array, Array]


class CraneState(Pytree):
    spec: Spec
    everything: Tally  # of all episodes
    by_level: Tally  # [M, ...], of the episodes charged to each level
    charged: Array  # int [], the level in which this episode ends, counting from 0


class Crane(Presets, Learner):
    """Optimism among the actions that more cautious levels have not eliminated.

    Level l = 1..M, M = ceil(log2 T), tolerates 2^l corrupted episodes. It bounds Q from above and
    below in two models, that of all episodes and that of its own, with the bonus
    c 2 H sqrt(2 ln(64 S A H T^3 / delta) / n) + b C H^2 / n. C is 2^l for the first model, and
    min(2^l, 2 ln(16 l^2 / delta)) for the second. The level is optimistic among the actions that
    level l + 1 allows, and allows those whose upper bound reaches the best lower bound.

    An episode starts at level 1, and before each step jumps from l up to k with probability
    2^(l - k) / (2 e H k). It is charged to the level that it ends in.

    Its bounds on Q are **clipped** to [0, v], with v steps left.

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        scale: c.
        budget_scale: b. Below 1 a level tolerates less than it says, so it is not tuned.
        spread: adds the term of that name in `UCBVI`. The practical preset has it in place of c.
        delta: the failure probability.
    """

    constants: ClassVar = {
        "scale": Constant(theory=1, practical=0),
        "spread": SPREAD,
        "budget_scale": Constant(theory=1, practical=1),
        "delta": DELTA,
    }

    _: KW_ONLY
    scale: Scalar = FROM_PRESET
    budget_scale: Scalar = FROM_PRESET
    spread: Scalar = added(was=0.0, default=FROM_PRESET)
    delta: Scalar = FROM_PRESET

    def init(self, key: Array, spec: Spec) -> CraneState:
        levels = max(math.ceil(math.log2(spec.episodes)), 1)
        return CraneState(spec, Tally.of(spec), Tally.of(spec, (levels,)), jnp.int32(0))

    def act(self, state: CraneState, key: Array) -> tuple[CraneState, Array]:
        upper, _ = self._bounds(state)
        path_key, tie_key = split(key)
        path = level_path(path_key, len(upper), state.spec.horizon)
        followed = (path[None] == jnp.arange(len(upper))[:, None])[..., None, None]
        policy = random_argmax(salt_of(tie_key), jnp.where(followed, upper, -1).max(0))
        return state.replace(charged=path[-1]), unless_nan(policy, state.everything.rewards.total)

    def update(self, state: CraneState, trajectory: Trajectory, key: Array) -> CraneState:
        trajectory = trajectory.replace(rewards=state.spec.as_shares(trajectory.rewards))
        return state.replace(
            everything=state.everything.add(trajectory),
            by_level=state.by_level.add(trajectory, state.charged),
        )

    def _bounds(self, state: CraneState) -> tuple[Array, Array]:
        """Each level's upper bounds [M, H, S, A], and the actions [H, S, A] that all allow.

        A bound is -1 for an action that a higher level has eliminated.
        """
        spec, horizon, everything = state.spec, state.spec.horizon, state.everything.counts
        log_term = robust_log_term(spec, self.delta) + math.log(spec.episodes)
        expectation = Layout.of(everything.transitions).expectation
        levels = np.arange(1.0, len(state.by_level.transitions) + 1)
        subsampled = jnp.minimum(2**levels, 2 * jnp.log(16 * levels**2 / self.delta))

        def interval_of(counts: Counts, corrupted: Array) -> _Interval:
            budget = self.budget_scale * corrupted * horizon**2
            bonus = robust_bonus(counts.visits, horizon, self.scale, log_term, budget)
            bonus = spec.with_noise_width(bonus, counts.visits, log_term)
            width, share = spread_terms(spec, counts.visits, self.spread, self.delta)
            rewards = counts.mean_rewards
            return counts.mean_transitions, rewards + bonus, rewards - bonus, width, share

        def plan_level(allowed: Array, level: tuple[Counts, Array, Array]) -> tuple[Array, Array]:
            own, tolerated, own_tolerated = level
            intervals = interval_of(everything, tolerated), interval_of(own, own_tolerated)

            def step(
                next_values: tuple[Array, Array], now: tuple[Array, ...]
            ) -> tuple[tuple, tuple]:
                (h, left, allowed), (hoped, feared) = now, next_values
                upper, lower = left, jnp.zeros(())
                for moves, *tables in intervals:
                    moves = at_step(moves, h, 3)
                    high, low, width, share = (at_step(table, h, 2) for table in tables)
                    mean = expectation(moves, hoped)
                    if not isinstance(self.spread, Zero):
                        variance = jnp.maximum(expectation(moves, hoped**2) - mean**2, 0)
                        margin = width * (0.5 + jnp.sqrt(variance)) + share * left
                        high, low = high + margin, low - margin
                    upper = jnp.minimum(upper, high + mean)
                    lower = jnp.maximum(lower, low + expectation(moves, feared))
                upper, lower = (
                    jnp.where(allowed, jnp.maximum(upper, 0), -1),
                    jnp.where(allowed, lower, -1),
                )
                values = upper.max(-1), lower.max(-1)
                # Corruption can lift a lower bound over every upper one. The best must then stay.
                return values, (ties_with(jnp.minimum(*values)[:, None], upper), upper)

            last = jnp.zeros(spec.num_states)
            rows = jnp.arange(horizon, dtype=jnp.int32), steps_left(horizon), allowed
            return lax.scan(step, (last, last), rows, reverse=True)[1]

        anything = jnp.ones((horizon, spec.num_states, spec.num_actions), bool)
        by_level = (state.by_level.counts, jnp.asarray(2**levels, float), subsampled)
        allowed, upper = lax.scan(plan_level, anything, by_level, reverse=True)
        return upper, allowed


def level_path(key: Array, levels: int, horizon: int) -> Array:
    """The level [H] of each step, counting from 0. It does not depend on the states."""
    here, there = np.ogrid[1 : levels + 1, 1 : levels + 1]
    jumps = np.where(there > here, 2.0 ** (here - there) / (2 * math.e * horizon * there), 0)
    at_least = jnp.asarray(np.triu(np.cumsum(jumps[:, ::-1], 1)[:, ::-1], 1), float)

    def step(level: Array, uniform: Array) -> tuple[Array, Array]:
        level += jnp.sum(uniform < at_least[level], dtype=jnp.int32)
        return level, level

    return lax.scan(step, jnp.int32(0), uniforms(key, (horizon,)))[1]
