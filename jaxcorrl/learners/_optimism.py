"""UCBVI's bonuses, and the optimistic plan that they lead to."""

import math
from dataclasses import KW_ONLY

import jax.numpy as jnp
from jax import Array

from jaxcorrl import _checks as checks
from jaxcorrl._pytree import Pytree, static
from jaxcorrl.learners._contract import Spec
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.planning import Plan, plan

BONUSES = ("practical", "hoeffding", "bernstein")


def steps_left(horizon: int) -> Array:
    """H, H - 1, ..., 1: the most that can still be earned from each step."""
    return jnp.arange(horizon, 0, -1, dtype=float)


class Optimist(Pytree):
    """The parameters and the planner of the learners that add a bonus to empirical rewards."""

    _: KW_ONLY
    bonus: str = static(default="practical")
    scale: float = 1.0
    delta: float = 0.05

    def __post_init__(self) -> None:
        checks.one_of("bonus", self.bonus, BONUSES)
        self._set(
            scale=checks.number("scale", self.scale, low=0, high=1e6),
            delta=checks.number("delta", self.delta, 0, 1, strict=True),
        )

    def _optimistic_plan(
        self, spec: Spec, counts: Counts, arrivals: Array | None, cap: Array, key: Array
    ) -> Plan:
        """Plan with the bonus, under a cap on Q that is [H] or [H, S, A].

        `arrivals` [H, S] counts the visits to each state after each step, for Bernstein's bonus.
        """
        states, actions, horizon = spec.num_states, spec.num_actions, spec.horizon
        visits, model = jnp.maximum(counts.visits, 1), counts.mean_transitions
        log_term = math.log(5 * states * actions * horizon * spec.episodes) - jnp.log(self.delta)
        # Any reward of H or more leaves Q at its cap.
        rewards = jnp.where(counts.visits > 0, counts.rewards, horizon) / visits
        deviation_weight = None
        if self.bonus == "practical":
            bonus = self.scale / jnp.sqrt(visits) + steps_left(horizon)[:, None, None] * (
                1 / visits
            )
        elif self.bonus == "hoeffding":
            bonus = self.scale * 7 * horizon * log_term / jnp.sqrt(visits)
        else:
            assert arrivals is not None
            numerator = 100.0**2 * horizon**3 * states**2 * actions * log_term**2
            slack = jnp.minimum(numerator / jnp.maximum(arrivals, 1), horizon**2)
            mean_slack = jnp.einsum("say,hy->hsa", model, slack, precision="highest")
            bonus = self.scale * (
                14 * horizon * log_term / (3 * visits)
                + jnp.sqrt(8 * mean_slack / visits)
                + jnp.sqrt(2 * log_term / visits)
            )
            deviation_weight = self.scale * jnp.sqrt(8 * log_term / visits)
        return plan(
            model, rewards + bonus, horizon, key, cap=cap, deviation_weight=deviation_weight
        )
