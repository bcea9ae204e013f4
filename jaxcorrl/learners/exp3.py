"""Exp3 (Auer, Cesa-Bianchi, Freund and Schapire 2002), on losses and with a falling rate."""

import math
from dataclasses import KW_ONLY
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.bandit import BanditLearner
from jaxcorrl.learners.contract import unless_nan
from jaxcorrl.learners.presets import FROM_PRESET, Constant, Scalar
from jaxcorrl.numerics.sampling import draw
from jaxcorrl.numerics.short_axes import fold_last
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec

_DEVIATIONS = 3


class Exp3State(Pytree):
    losses: Sum  # [A], importance-weighted
    rounds: Array  # int32 []
    ends: Array  # [2], the rewards whose losses are 1 and 0


class Exp3(BanditLearner):
    """Pulls arm i in proportion to exp(-eta L_i), with eta = c sqrt(ln A / (A t)).

    L_i sums the arm's losses, each divided by the chance with which it was pulled. Losses must lie
    in [0, 1], so it **clips each reward** to the reward range, widened by 3 deviations of any
    noise. That clip, and not the algorithm, is what limits the harm of an outlier.

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        learning_rate: c.
    """

    constants: ClassVar = {"learning_rate": Constant(theory=1, practical=1.4, strict=True)}

    _: KW_ONLY
    learning_rate: Scalar = FROM_PRESET

    def init(self, key: Array, spec: Spec) -> Exp3State:
        (low, high), room = spec.reward_range, 0 if spec.noise is None else _DEVIATIONS * spec.noise
        ends = jnp.array([low - room, high + room], float)
        return Exp3State(Sum.zeros((spec.num_actions,)), jnp.int32(0), ends)

    def act(self, state: Exp3State, key: Array) -> tuple[Exp3State, Array]:
        return state, unless_nan(draw(key, self._chances(state)), state.losses.total).reshape(1, 1)

    def update(self, state: Exp3State, trajectory: Trajectory, key: Array) -> Exp3State:
        (low, high), chances = state.ends, self._chances(state)
        loss = jnp.clip((high - trajectory.rewards[0]) / (high - low), 0, 1)
        estimates = jnp.where(jnp.arange(len(chances)) == trajectory.actions[0], loss / chances, 0)
        return state.replace(losses=state.losses.add(estimates), rounds=state.rounds + 1)

    def _chances(self, state: Exp3State) -> Array:
        """Each arm's [A] in the next round."""
        losses, round_number = state.losses.total, (state.rounds + 1).astype(float)
        rate = self.learning_rate * jnp.sqrt(math.log(len(losses)) / len(losses) / round_number)
        weights = jnp.exp(rate * (fold_last(jnp.minimum, losses) - losses))
        return weights / fold_last(jnp.add, weights)
