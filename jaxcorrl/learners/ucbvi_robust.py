"""UCBVI with a known corruption budget (Wei, Dann and Zimmert 2022, after Lykouris et al.)."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import ClassVar, Self

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.pytree import Pytree, added
from jaxcorrl.learners.contract import KNOWN, Learner, must_be_told
from jaxcorrl.learners.optimism import SPREAD, robust_plan
from jaxcorrl.learners.presets import DELTA, FROM_PRESET, Constant, Presets, Scalar, checked_budget
from jaxcorrl.tabular.counts import Tally
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.transitions import Transitions


class RobustState(Pytree):
    spec: Spec
    budget: Array  # [], theta
    tally: Tally


class UCBVIRobust(Presets, Learner):
    """UCBVI whose bonus allows for a stated amount of corruption.

    The bonus is c 2 H sqrt(2 ln(64 S A H T^2 / delta) / n) + b theta / n. The guarantee needs
    theta >= C^r + H C^p / 2.

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        budget: theta, or "known" to have the run work it out from the attack, which must then have
            a budget or an end. With no attack that is 0.
        scale: c.
        budget_scale: b. Below 1 it gives up the robustness, so it is not tuned.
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
    budget: Scalar | str = KNOWN
    scale: Scalar = FROM_PRESET
    budget_scale: Scalar = FROM_PRESET
    spread: Scalar = added(was=0.0, default=FROM_PRESET)
    delta: Scalar = FROM_PRESET

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(budget=checked_budget(self.budget))

    def fill_known(
        self, transitions: Transitions, horizon: int, corruption: Callable[[], Array]
    ) -> Self:
        if not isinstance(self.budget, str):
            return self
        rewards, moves = corruption()
        return self.replace(budget=rewards + horizon * moves / 2)

    def init(self, key: Array, spec: Spec) -> RobustState:
        budget = jnp.asarray(must_be_told("budget", self.budget), float)
        return RobustState(spec, budget, Tally.of(spec))

    def act(self, state: RobustState, key: Array) -> tuple[RobustState, Array]:
        budget, counts = self.budget_scale * state.budget, state.tally.counts
        best = robust_plan(state.spec, counts, self.scale, self.spread, self.delta, budget, key)
        return state, best.policy

    def update(self, state: RobustState, trajectory: Trajectory, key: Array) -> RobustState:
        return state.replace(tally=state.tally.add(trajectory))

    def diagnostics(self, state: RobustState) -> dict[str, Array]:
        return {"budget": state.budget}
