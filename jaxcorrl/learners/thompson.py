"""Thompson sampling (Thompson 1933; Agrawal and Goyal 2012)."""

from dataclasses import KW_ONLY
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxcorrl.learners.bandit import BanditLearner
from jaxcorrl.learners.presets import FROM_PRESET, Constant, Scalar
from jaxcorrl.learners.psrl import PSRL, State
from jaxcorrl.numerics.sampling import uniforms
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec


class Thompson(BanditLearner):
    """Draws each arm's mean from its posterior, and pulls the arm with the largest draw.

    The posterior is Beta(r + successes, r + failures), where a reward x is a success with
    probability x. That **clips each reward** to its range, and that alone limits the harm of an
    outlier. With noise it is PSRL's normal posterior, and rewards count as they are.

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        prior: r.
    """

    constants: ClassVar = {"prior": Constant(theory=1, practical=1, low=1e-6)}

    _: KW_ONLY
    prior: Scalar = FROM_PRESET

    def init(self, key: Array, spec: Spec) -> State:
        return PSRL(reward_prior=self.prior).init(key, spec)

    def act(self, state: State, key: Array) -> tuple[State, Array]:
        return PSRL(reward_prior=self.prior).act(state, key)

    def update(self, state: State, trajectory: Trajectory, key: Array) -> State:
        spec, tally = state
        if spec.noise is None:
            paid = spec.as_shares(trajectory.rewards)
            success = uniforms(key, (1,)) < paid
            trajectory = trajectory.replace(rewards=jnp.where(jnp.isnan(paid), paid, success))
        return spec, tally.add(trajectory)
