"""UCBVI (Azar, Osband and Munos 2017)."""

from dataclasses import KW_ONLY

import jax
import jax.numpy as jnp
from jax import Array

from jaxcorrl.base import checks
from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.learners.contract import Learner
from jaxcorrl.learners.optimism import Optimist, steps_left
from jaxcorrl.tabular.counts import Tally
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec


class UCBVIState(Pytree):
    spec: Spec
    tally: Tally
    arrivals: Array | None  # uint32 [H, S], visits after each step; for Bernstein's bonus only
    action_values: Array | None  # [H, S, A], the last plan's; if monotone only


class UCBVI(Optimist, Learner):
    """Optimistic planning before every episode, with no defence against corruption.

    It plays greedily in Q_h = min(v, Rhat + Phat V_{h+1} + b), with v the steps left and Q = v at
    unseen pairs. With n visits, c = `scale` and L = ln(5 S A T H / delta), the bonus b is

    - practical: c / sqrt(n) + v / n, which has no guarantee;
    - hoeffding: c 7 H L / sqrt(n);
    - bernstein: c (sqrt(8 L Var / n) + 14 H L / (3 n) + sqrt(8 Phat m / n) + sqrt(2 L / n)), where
      Var is that of V_{h+1} under Phat, m(y) = min(100^2 H^3 S^2 A L^2 / N(y), H^2), and N(y)
      counts the visits to y at step h + 1.

    With l = `spread` L, any bonus gains sqrt(2 l / n) (1/2 + sqrt(Var)) + l v / n. The default
    is the practical bonus with this term in place of c, so that it grows with the variance.

    Args:
        preset: "practical", or "theory" for Bernstein's bonus as published.
        bonus: "practical", "hoeffding" or "bernstein".
        scale: c. For the two published bonuses it is 1 unless given.
        spread: as above. For the two published bonuses it is 0 unless given.
        delta: the failure probability in L.
        monotone: never let Q rise, as in the paper. An attack's damage is then permanent.
    """

    _: KW_ONLY
    monotone: bool = static(default=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.switch("monotone", self.monotone)

    def init(self, key: Array, spec: Spec) -> UCBVIState:
        shape = (spec.horizon, spec.num_states, spec.num_actions)
        return UCBVIState(
            spec=spec,
            tally=Tally.of(spec),
            arrivals=jnp.zeros(shape[:2], jnp.uint32) if self.bonus == "bernstein" else None,
            action_values=jnp.broadcast_to(steps_left(spec.horizon)[:, None, None], shape)
            if self.monotone
            else None,
        )

    def act(self, state: UCBVIState, key: Array) -> tuple[UCBVIState, Array]:
        cap = steps_left(state.spec.horizon) if state.action_values is None else state.action_values
        best = self._optimistic_plan(state.spec, state.tally.counts, state.arrivals, cap, key)
        if self.monotone:
            state = state.replace(action_values=best.action_values)
        return state, best.policy

    def update(self, state: UCBVIState, trajectory: Trajectory, key: Array) -> UCBVIState:
        if state.arrivals is not None:
            reached = jax.nn.one_hot(
                trajectory.next_states, state.spec.num_states, dtype=jnp.uint32
            )
            state = state.replace(arrivals=state.arrivals + reached)
        return state.replace(tally=state.tally.add(trajectory))
