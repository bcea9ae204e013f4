"""Q-learning with a Hoeffding bonus (Jin, Allen-Zhu, Bubeck and Jordan 2018)."""

import math
from dataclasses import KW_ONLY
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.pytree import Pytree, added
from jaxcorrl.learners.contract import Learner
from jaxcorrl.learners.presets import DELTA, FROM_PRESET, Constant, Presets, Scalar, Zero
from jaxcorrl.numerics.sampling import random_argmax, salt_of
from jaxcorrl.numerics.short_axes import fold_last
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec


class QLearningState(Pytree):
    spec: Spec
    action_values: Sum  # [H, S, A]; late steps are too small for a plain float32 sum
    visits: Array  # int32 [H, S, A]


class QLearning(Presets, Learner):
    """Plays greedily in a table Q_h that starts at H. It keeps no model.

    On the n-th visit to (h, s, a), Q moves by the share (H + 1) / (H + n) of the way to
    r + V_{h+1}(s') + c sqrt(H^3 L / n), with V = min(H, max_a Q) and L = ln(S A H T / delta).

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        scale: c, which the paper leaves open. The theory preset takes 1.
        reward_scale: b, which adds b sqrt(L / n) to the bonus. A c that suits a long horizon is too
            small for a short one. The theory preset has b = 0.
        delta: the failure probability in L.
    """

    constants: ClassVar = {
        "scale": Constant(theory=1, practical=0.062),
        "reward_scale": Constant(theory=0, practical=0.35, optional=True),
        "delta": DELTA,
    }

    _: KW_ONLY
    scale: Scalar = FROM_PRESET
    reward_scale: Scalar = added(was=0.0, default=FROM_PRESET)
    delta: Scalar = FROM_PRESET

    def init(self, key: Array, spec: Spec) -> QLearningState:
        shape = (spec.horizon, spec.num_states, spec.num_actions)
        values = Sum.zeros(shape).add(jnp.full(shape, spec.horizon, float))
        return QLearningState(spec, values, jnp.zeros(shape, jnp.int32))

    def act(self, state: QLearningState, key: Array) -> tuple[QLearningState, Array]:
        return state, random_argmax(salt_of(key), state.action_values.total)

    def update(self, state: QLearningState, trajectory: Trajectory, key: Array) -> QLearningState:
        """All steps at once: step h reads only step h + 1, which the paper updates after it."""
        spec, horizon, table = state.spec, state.spec.horizon, state.action_values.total
        states, actions = jnp.arange(spec.num_states)[None], jnp.arange(spec.num_actions)[None]
        here, taken = states == trajectory.states[:, None], actions == trajectory.actions[:, None]
        visited = here[:, :, None] & taken[:, None]
        visits = state.visits + visited

        values = jnp.minimum(fold_last(jnp.maximum, table), horizon)
        later = jnp.concatenate([values[1:], jnp.zeros_like(values[:1])])
        reached = fold_last(jnp.add, jnp.where(states == trajectory.next_states[:, None], later, 0))

        count = jnp.maximum(visits, 1).astype(table.dtype)
        log_term = math.log(table.size * spec.episodes) - jnp.log(self.delta)
        bonus = self.scale * jnp.sqrt(float(horizon) ** 3 * spec.variance_ratio * log_term / count)
        if not isinstance(self.reward_scale, Zero):
            bonus += self.reward_scale * jnp.sqrt(spec.variance_ratio * log_term / count)
        target = (trajectory.rewards + reached)[:, None, None] + bonus
        change = jnp.where(visited, (horizon + 1) / (horizon + count) * (target - table), 0)
        return QLearningState(spec, state.action_values.add(change), visits)
