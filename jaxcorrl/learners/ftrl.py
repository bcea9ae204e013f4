"""What the two learners that follow a regularised leader on an MDP share."""

from dataclasses import KW_ONLY
from typing import TypeVar

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.devices import float64_obstacle
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.contract import Learner, refuse_if_too_large, unless_nan
from jaxcorrl.learners.occupancy import Program, minimise, uniform_occupancy
from jaxcorrl.learners.presets import FROM_PRESET, Presets, Scalar
from jaxcorrl.numerics.sampling import as_key, pick, stream_of, uniforms
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular.layout import Layout
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec

_LEAST_CHANCE = 1e-7  # about the rarest event that the scan engine can draw


class Leader(Pytree):
    """The regularised leader in one model."""

    transitions: Array  # [S, A, S] or [H - 1, S, A, S]
    losses: Sum  # [H, S, A], Lhat
    occupancy: Array  # [H, S, A], q, of the last episode
    round: Array  # int [], t, from 1

    @classmethod
    def fresh(cls, spec: Spec, transitions: Array) -> "Leader":
        occupancy = uniform_occupancy(transitions, spec.start, spec.horizon)
        return cls(transitions, Sum.zeros(occupancy.shape), occupancy, jnp.int32(1))

    @property
    def policy(self) -> Array:
        """Probabilities [H, S, A] in proportion to q, and uniform where the model cannot go."""
        weights = jnp.where(self.occupancy > 0, self.occupancy, 1)
        return weights / weights.sum(-1, keepdims=True)

    def charged(self, losses: Array) -> "Leader":
        """The leader after an episode with estimated losses [H, S, A]."""
        return self.replace(losses=self.losses.add(losses), round=self.round + 1)


class FTRLState(Pytree):
    spec: Spec
    leader: Leader
    unconverged: Array  # int [], episodes in which the solver gave up


_State = TypeVar("_State", bound=FTRLState)


class FTRL(Presets, Learner):
    _: KW_ONLY
    learning_rate: Scalar = FROM_PRESET
    barrier: Scalar = FROM_PRESET

    def check(self, spec: Spec) -> None:
        refuse_if_too_large(
            self, (spec.horizon, spec.num_states, spec.num_actions, spec.num_states)
        )
        if obstacle := float64_obstacle(type(self).__name__):
            raise InputError(obstacle)

    def _follow(
        self, state: _State, alpha: Scalar | None, beta: Scalar, key: Array
    ) -> tuple[_State, Array]:
        """Solve for the leader, and draw a policy [H, S] from it."""
        leader, eta = state.leader, self.learning_rate / jnp.sqrt(state.leader.round)
        program = Program(leader.transitions, state.spec.start, leader.losses, eta, alpha, beta)
        occupancy, converged = minimise(program, leader.occupancy)
        leader = leader.replace(occupancy=occupancy)
        state = state.replace(leader=leader, unconverged=state.unconverged + ~converged)
        once = Layout.dense(*occupancy.shape[1:]).once
        points = once(uniforms(as_key(once(stream_of(key))), occupancy.shape[:2]))
        return state, unless_nan(pick(leader.policy, points), leader.losses.total)


def visited(spec: Spec, trajectory: Trajectory) -> Array:
    """Whether the episode took each pair at each step, [H, S, A]."""
    states = trajectory.states[:, None, None] == jnp.arange(spec.num_states)[None, :, None]
    return states & (trajectory.actions[:, None, None] == jnp.arange(spec.num_actions)[None, None])


def weighted_losses(spec: Spec, trajectory: Trajectory, chances: Array) -> Array:
    """Each step's loss over the chance of its pair, [H, S, A]; 0 for pairs that were not taken.

    A pair with no chance, which corrupted transitions can bring about, is left out too. They can
    also lead again and again to one with almost none, whose weight would then pass all bounds.
    """
    counted = visited(spec, trajectory) & (chances > 0)
    weights = 1 / jnp.maximum(chances, _LEAST_CHANCE)
    return jnp.where(counted, (1 - trajectory.rewards)[:, None, None] * weights, 0)
