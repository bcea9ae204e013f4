"""Asking a phased learner for its next phase, in the same way for both engines."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.base.states import same_kind
from jaxcorrl.engines.arguments import LearnerState
from jaxcorrl.engines.task import Task, as_policy
from jaxcorrl.learners.contract import PhasedLearner
from jaxcorrl.tabular.counts import Counts, Tally, nodes_in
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
    def empty(cls, spec: Spec, slots: int, targeted: bool) -> "Mixture":
        policies = jnp.zeros((slots, spec.horizon, spec.num_states), jnp.int32)
        zeros = jnp.zeros(slots)
        return cls(jnp.zeros(slots, jnp.int32), policies, zeros, zeros, zeros if targeted else None)


def empty_tally(spec: Spec, learner: PhasedLearner, state: LearnerState) -> Tally:
    """For the counts that `plan` takes. They are lists only for a learner that keeps lists."""
    leading = () if learner.pool_slots else (learner.num_slots(state),)
    return Tally.of(spec, leading, dense=not nodes_in(state, Successors))


def next_phase(
    task: Task, state: LearnerState, counts: Counts, key: Array
) -> tuple[LearnerState, Mixture, Array]:
    """`checked_phase`, with each policy's regret and how far it follows a target."""
    state, mixture, length = checked_phase(
        task.phased_learner, task.gaps.shape[:2], state, counts, key
    )
    policies, regrets = jax.vmap(task.policy_regret)(mixture.policies)
    regrets = mixture.regrets + jnp.where(mixture.probabilities > 0, regrets, 0)
    regrets = jnp.where(jnp.isnan(regrets).any(), jnp.nan, regrets)  # whichever policy is drawn
    on_target = jax.vmap(task.on_target)(policies)
    return state, mixture.replace(regrets=regrets, on_target=on_target), length


def checked_phase(
    learner: PhasedLearner, shape: tuple[int, ...], state: LearnerState, counts: Counts, key: Array
) -> tuple[LearnerState, Mixture, Array]:
    """The learner's new state, its mixture of policies of a shape, and its length as a float.

    The regrets are 0, or NaN for a phase that cannot be played, since traced code cannot raise.
    """
    slots, name = learner.num_slots(state), type(learner).__name__
    planned, phase = learner.plan(state, counts, key)
    state = same_kind(learner, "plan", state, planned)
    shapes = tuple(jnp.shape(part) for part in (phase.policies, phase.weights, phase.length))
    if shapes != (expected := ((slots, *shape), (slots,), ())):
        raise InputError(
            f"{name}.plan gave policies, weights and length the shapes {shapes}; they must be "
            f"{expected}"
        )
    weights, length = jnp.asarray(phase.weights, float), jnp.asarray(phase.length, float)
    total = weights.sum()
    valid = (weights >= 0).all() & (total > 0) & jnp.isfinite(total) & ~jnp.isnan(length)
    valid &= ~jnp.isnan(counts.rewards).any()
    order = jnp.argsort(weights).astype(jnp.int32)
    mixture = Mixture(
        slots=order,
        policies=jax.vmap(functools.partial(as_policy, learner, shape))(phase.policies[order]),
        probabilities=jnp.where(valid, weights[order] / total, 1 / slots),
        regrets=jnp.where(valid, jnp.zeros_like(weights), jnp.nan),
        on_target=None,
    )
    return state, mixture, jnp.where(valid, jnp.maximum(jnp.ceil(length), 1), jnp.inf)
