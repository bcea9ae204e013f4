"""Following the regularised leader with known transitions (Jin and Luo 2020)."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import ClassVar, Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Word
from jaxcorrl.learners.contract import KNOWN, must_be_told
from jaxcorrl.learners.ftrl import FTRL, FTRLState, Leader, weighted_losses
from jaxcorrl.learners.presets import FROM_PRESET, Constant, Scalar
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.transitions import Transitions, as_dense


class FTRLKnown(FTRL):
    """Is given the transitions, and tolerates corrupted rewards.

    Before episode t it finds the occupancy measure q that minimises

        <q, Lhat> - sum(sqrt(q) + alpha sqrt(u)) sqrt(t) / gamma - beta sum(ln q),

    where u is the mass of the state's other actions, and plays in proportion to q. Each pair
    that it then visits adds its loss over q to Lhat.

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        learning_rate: gamma.
        barrier: beta is this times 64 H.
        transitions: shaped as the model's, or "known" to have the run pass the clean model's.
        hybrid: alpha is this over sqrt(A).
    """

    constants: ClassVar = {
        "learning_rate": Constant(theory=1, practical=1, low=1e-6, high=1e6),
        "barrier": Constant(theory=1, practical=0),
        "hybrid": Constant(theory=1, practical=1),
    }

    _: KW_ONLY
    transitions: ArrayLike | str = KNOWN
    hybrid: Scalar = FROM_PRESET

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            transitions=Word(checks.one_of("transitions", self.transitions, [KNOWN]))
            if isinstance(self.transitions, str)
            else checks.distributions("transitions", self.transitions)
        )

    def check(self, spec: Spec) -> None:
        super().check(spec)
        shape = (*spec.pairs, spec.num_states)
        if (
            not isinstance(self.transitions, str)
            and (given := jnp.shape(self.transitions)) != shape
        ):
            raise InputError(f"transitions must have shape {shape}, got {given}")

    def fill_known(
        self, transitions: Transitions, horizon: int, corruption: Callable[[], Array]
    ) -> Self:
        if not isinstance(self.transitions, str):
            return self
        return self.replace(transitions=as_dense(transitions))

    def init(self, key: Array, spec: Spec) -> FTRLState:
        transitions = jnp.asarray(must_be_told("transitions", self.transitions), float)
        transitions = transitions[:-1] if spec.by_step else transitions
        return FTRLState(spec, Leader.fresh(spec, transitions), jnp.int32(0))

    def act(self, state: FTRLState, key: Array) -> tuple[FTRLState, Array]:
        alpha = self.hybrid / math.sqrt(state.spec.num_actions)
        return self._follow(state, alpha, self.barrier * 64 * state.spec.horizon, key)

    def update(self, state: FTRLState, trajectory: Trajectory, key: Array) -> FTRLState:
        losses = weighted_losses(state.spec, trajectory, state.leader.occupancy)
        return state.replace(leader=state.leader.charged(losses))

    def diagnostics(self, state: FTRLState) -> dict[str, Array]:
        return {"unconverged": state.unconverged}
