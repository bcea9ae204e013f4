"""Exploration bonuses, and the optimistic plans that they lead to."""

import math
from dataclasses import KW_ONLY
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxcorrl.base import checks
from jaxcorrl.base.pytree import added, static
from jaxcorrl.learners.presets import Presets
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.planning import Plan, plan
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.transitions import at_step, expectation

BONUSES = ("practical", "hoeffding", "bernstein")


def steps_left(horizon: int) -> Array:
    """H, H - 1, ..., 1: the most that can still be earned from each step."""
    return jnp.arange(horizon, 0, -1, dtype=float)


def robust_log_term(spec: Spec, delta: Any) -> Array:
    """ln(64 S A H T^2 / delta)."""
    triples = spec.num_states * spec.num_actions * spec.horizon
    return math.log(64 * triples * spec.episodes**2) - jnp.log(delta)


def robust_bonus(visits: Array, horizon: int, scale: Any, log_term: Array, budget: Array) -> Array:
    """min(H, scale 2 H sqrt(2 log_term / n) + budget / n), [S, A], and H at n = 0."""
    inverse = 1 / jnp.maximum(visits, 1)
    bonus = scale * 2 * horizon * jnp.sqrt(2 * log_term * inverse) + budget * inverse
    return jnp.where(visits > 0, jnp.minimum(bonus, horizon), horizon)


def ucbvi_log_term(spec: Spec, delta: Any) -> Array:
    """ln(5 S A H T / delta)."""
    triples = spec.num_states * spec.num_actions * spec.horizon
    return math.log(5 * triples * spec.episodes) - jnp.log(delta)


def with_spread(
    spec: Spec, visits: Array, spread: Any, delta: Any, rewards: Array, weights: dict[str, Array]
) -> tuple[Array, dict[str, Array]]:
    """The rewards [S, A] and weights of `plan`, with sqrt(2 l / n) (1/2 + sd) + l v / n added.

    Here l = spread ln(5 S A H T / delta), 1/2 bounds a reward's deviation, and sd is that of the
    next value. The last term covers a good outcome that has not been seen, so that sd is still 0.
    """
    if spread is None:
        return rewards, weights
    share = spread * ucbvi_log_term(spec, delta) / jnp.maximum(visits, 1)
    width = jnp.sqrt(2 * share)
    more = {"deviation_weight": width, "horizon_weight": share}
    return rewards + width / 2, {name: more[name] + weights.get(name, 0) for name in more}


def robust_plan(
    spec: Spec, counts: Counts, scale: Any, spread: Any, delta: Any, budget: Array, key: Array
) -> Plan:
    """The plan that is optimistic under a corruption budget."""
    horizon = spec.horizon
    log_term = robust_log_term(spec, delta)
    bonus = robust_bonus(counts.visits, horizon, scale, log_term, budget)
    rewards = counts.mean_rewards + spec.with_noise_width(bonus, counts.visits, log_term)
    rewards, weights = with_spread(spec, counts.visits, spread, delta, rewards, {})
    cap = steps_left(horizon)
    return plan(counts.mean_transitions, rewards, horizon, key, cap=cap, **weights)


class Optimist(Presets):
    """The parameters and the planner of UCBVI, in both its forms."""

    _: KW_ONLY
    bonus: Any = static(default=None)
    scale: Any = None
    spread: Any = added(was=None)
    delta: float = 0.05

    def __post_init__(self) -> None:
        if self.bonus is None:
            self._set(bonus="bernstein" if self.preset == "theory" else "practical")
        # The tuned scale belongs to the practical bonus.
        if checks.one_of("bonus", self.bonus, BONUSES) != "practical" and self.scale is None:
            self._set(scale=self.constants["scale"].theory)
        super().__post_init__()

    def replace(self, **changes: Any) -> Self:
        afresh: dict[str, Any] = {"bonus": None} if "preset" in changes else {}
        # A scale that came with the old bonus must not pass to a new one.
        if "bonus" in changes and not checks.is_traced(self.scale):
            usual = type(self)(preset=self.preset, bonus=self.bonus).scale
            afresh |= {"scale": None} if self.scale == usual else {}
        return super().replace(**afresh | changes)

    def _optimistic_plan(
        self, spec: Spec, counts: Counts, arrivals: Array | None, cap: Array, key: Array
    ) -> Plan:
        """Plan with the bonus, under a cap on Q that is [H] or [H, S, A].

        `arrivals` [H, S] counts the visits to each state after each step, for Bernstein's bonus.
        """
        states, actions, horizon = spec.num_states, spec.num_actions, spec.horizon
        visits, model = jnp.maximum(counts.visits, 1), counts.mean_transitions
        log_term = ucbvi_log_term(spec, self.delta)
        # Any reward of H or more leaves Q at its cap.
        rewards = jnp.where(counts.visits > 0, counts.rewards, horizon) / visits
        rewards = spec.with_noise_width(rewards, visits, log_term)
        weights: dict[str, Array] = {}
        if self.bonus == "practical":
            bonus, weights["horizon_weight"] = self.scale / jnp.sqrt(visits), 1 / visits
        elif self.bonus == "hoeffding":
            bonus = self.scale * 7 * horizon * log_term / jnp.sqrt(visits)
        else:
            assert arrivals is not None
            numerator = 100.0**2 * horizon**3 * states**2 * actions * log_term**2
            slack = jnp.minimum(numerator / jnp.maximum(arrivals, 1), horizon**2)
            mean_slack = jax.vmap(lambda h: expectation(at_step(model, h, 3), slack[h]))(
                jnp.arange(horizon)
            )
            fixed = 14 * horizon * log_term / (3 * visits) + jnp.sqrt(2 * log_term / visits)
            rewards, fixed, by_step = jnp.broadcast_arrays(rewards, fixed, visits, mean_slack)[:3]
            bonus = self.scale * (fixed + jnp.sqrt(8 * mean_slack / by_step))
            weights["deviation_weight"] = self.scale * jnp.sqrt(8 * log_term / visits)
        rewards += bonus
        rewards, weights = with_spread(spec, visits, self.spread, self.delta, rewards, weights)
        return plan(model, rewards, horizon, key, cap=cap, **weights)
