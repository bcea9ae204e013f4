"""Asking a phased learner for its next phase, in the same way for both engines."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.base.states import same_kind
from jaxcorrl.engines.task import Task
from jaxcorrl.learners.contract import PhasedLearner
from jaxcorrl.tabular.counts import Counts, Tally, nodes_in
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.successors import Successors


class Mixture(Pytree):
    """A phase's policies, in order of rising probability, so that a sum keeps the rare ones."""

    slots: Array  # int [K], each entry's slot in the learner's phase
    policies: Array  # int [K, H, S]
    probabilities: Array  # [K]
    regrets: Array  # [K], of one episode
    on_target: Array | None  # [K], how far each follows the adversary's target, if it has one

    @classmethod
    def empty(cls, mdp: MDP, slots: int, targeted: bool) -> "Mixture":
        policies = jnp.zeros((slots, mdp.horizon, mdp.num_states), jnp.int32)
        zeros = jnp.zeros(slots)
        return cls(jnp.zeros(slots, jnp.int32), policies, zeros, zeros, zeros if targeted else None)


def empty_tally(spec: Spec, learner: PhasedLearner, state: Any) -> Tally:
    """For the counts that `plan` takes. They are lists only for a learner that keeps lists."""
    leading = () if learner.pool_slots else (learner.num_slots(state),)
    return Tally.of(spec, leading, dense=not nodes_in(state, Successors))


def next_phase(task: Task, state: Any, counts: Counts, key: Array) -> tuple[Any, Mixture, Array]:
    """The learner's new state, its mixture, and the phase's length as a float.

    A phase that cannot be played gets NaN regrets, since traced code cannot raise.
    """
    mdp, slots = task.mdp, task.learner.num_slots(state)
    planned, phase = task.learner.plan(state, counts, key)
    state = same_kind(task.learner, "plan", state, planned)
    shapes = tuple(jnp.shape(part) for part in (phase.policies, phase.weights, phase.length))
    expected = ((slots, mdp.horizon, mdp.num_states), (slots,), ())
    if shapes != expected:
        raise InputError(
            f"{type(task.learner).__name__}.plan gave policies, weights and length the shapes "
            f"{shapes}; they must be {expected}"
        )
    weights, length = jnp.asarray(phase.weights, float), jnp.asarray(phase.length, float)
    total = weights.sum()
    valid = (weights >= 0).all() & (total > 0) & jnp.isfinite(total) & ~jnp.isnan(length)
    order = jnp.argsort(weights).astype(jnp.int32)
    policies, regrets = jax.vmap(task.policy_regret)(phase.policies[order])
    mixture = Mixture(
        slots=order,
        policies=policies,
        probabilities=jnp.where(valid, weights[order] / total, 1 / slots),
        regrets=jnp.where(valid, jnp.where(weights[order] > 0, regrets, 0), jnp.nan),
        on_target=jax.vmap(task.on_target)(policies),
    )
    return state, mixture, jnp.where(valid, jnp.maximum(jnp.ceil(length), 1), jnp.inf)
