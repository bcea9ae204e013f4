"""The learner that does not learn."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxcorrl.learners.contract import Learner
from jaxcorrl.learners.presets import Presets
from jaxcorrl.tabular.spec import Spec


class Uniform(Presets, Learner):
    """Plays a uniformly random policy in every episode. Its presets are the same."""

    ignores_feedback: ClassVar[bool] = True

    def init(self, key: Array, spec: Spec) -> Spec:
        return spec

    def act(self, state: Spec, key: Array) -> tuple[Spec, Array]:
        shape = (state.horizon, state.num_states)
        return state, jax.random.randint(key, shape, 0, state.num_actions, jnp.int32)
