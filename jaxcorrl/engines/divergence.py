"""Seeing that a learner's numbers have become NaN, which its own `argmax` would hide."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.base.jax_settings import is_eager
from jaxcorrl.engines.arguments import AnyLearner, LearnerState
from jaxcorrl.engines.behaviour import has_users_code
from jaxcorrl.engines.task import has_nan
from jaxcorrl.engines.tracing import inputs_read
from jaxcorrl.learners.contract import PhasedLearner, features_for
from jaxcorrl.numerics.batching import plain_vmap
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.rollout import Trajectory


def has_diverged(
    learner: AnyLearner,
    state: LearnerState,
    feedback: Trajectory | Counts,
    features: Array | None = None,
) -> Array:
    """Whether the state holds a NaN that must be a fault.

    A user's may hold NaN on purpose, for what is not known yet or is only reported. So there it
    counts only if it fills a whole array on which later policies depend. Of `feedback`, which is
    what the learner is given after an episode or a phase, and of the model's `features`, only the
    shapes are read.
    """
    if not has_users_code(learner):
        return has_nan(state)

    def decide(state: LearnerState, _: None) -> tuple[LearnerState, object]:
        key = jax.random.key(0)
        if isinstance(learner, PhasedLearner):
            assert isinstance(feedback, Counts)
            return learner.plan(state, feedback, key)
        assert isinstance(feedback, Trajectory)
        shown = features_for(learner, features)
        state, policy = learner.act(state, key, *shown)
        return learner.update(state, feedback, jax.random.key(1), *shown), policy

    if is_eager(state):  # Only a trace shows what is read, so without one every array counts.
        read = [True] * len(jax.tree.leaves(state))
    else:
        # In a loop, an array counts as read even if it reaches a policy only by way of others.
        with plain_vmap():
            program = jax.make_jaxpr(lambda state: lax.scan(decide, state, length=2)[1])(state)
        read = inputs_read(program)
    filled = [
        jnp.isnan(leaf).all()
        for leaf, is_read in zip(jax.tree.leaves(state), read, strict=True)
        if is_read and leaf.size and jnp.issubdtype(leaf.dtype, jnp.floating)
    ]
    return jnp.array(filled, bool).any()
