"""Exploration bonuses, and the optimistic plans that they lead to."""

import math
from dataclasses import KW_ONLY
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxcorrl.base import checks
from jaxcorrl.base.pytree import added, static
from jaxcorrl.learners.presets import DELTA, FROM_PRESET, Constant, Presets, Scalar, Zero
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.planning import Plan, plan
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.transitions import at_step, table_of

BONUSES = ("practical", "hoeffding", "bernstein")
# It is tuned for UCBVI, and shared by all learners that have the term.
SPREAD = Constant(theory=0, practical=0.35, optional=True)


def steps_left(horizon: int) -> Array:
    """H, H - 1, ..., 1: the most that can still be earned from each step."""
    return jnp.arange(horizon, 0, -1, dtype=float)


def robust_log_term(spec: Spec, delta: Scalar) -> Array:
    """ln(64 S A H T^2 / delta)."""
    triples = spec.num_states * spec.num_actions * spec.horizon
    return math.log(64 * triples * spec.episodes**2) - jnp.log(delta)


def robust_bonus(
    visits: Array, horizon: int, scale: Scalar, log_term: Array, budget: Array
) -> Array:
    """min(H, scale 2 H sqrt(2 log_term / n) + budget / n), [S, A], and H at n = 0."""
    inverse = 1 / jnp.maximum(visits, 1)
    bonus = scale * 2 * horizon * jnp.sqrt(2 * log_term * inverse) + budget * inverse
    return jnp.where(visits > 0, jnp.minimum(bonus, horizon), horizon)


def ucbvi_log_term(spec: Spec, delta: Scalar) -> Array:
    """ln(5 S A H T / delta)."""
    triples = spec.num_states * spec.num_actions * spec.horizon
    return math.log(5 * triples * spec.episodes) - jnp.log(delta)


def spread_terms(spec: Spec, visits: Array, spread: Scalar, delta: Scalar) -> tuple[Array, Array]:
    """sqrt(2 l / n) and l / n, each [S, A], for the bonus sqrt(2 l / n) (1/2 + sd) + l v / n.

    Here l = spread ln(5 S A H T / delta), 1/2 bounds a reward's deviation, sd is that of the next
    value, and v counts the steps left. The last term covers a good outcome that has not been seen,
    so that sd is still 0.
    """
    share = spread * ucbvi_log_term(spec, delta) / jnp.maximum(visits, 1)
    return jnp.sqrt(2 * share), share


def with_spread(
    spec: Spec,
    visits: Array,
    spread: Scalar,
    delta: Scalar,
    rewards: Array,
    weights: dict[str, Array],
) -> tuple[Array, dict[str, Array]]:
    """The rewards [S, A] and weights of `plan`, with the bonus of `spread_terms` added."""
    if isinstance(spread, Zero):
        return rewards, weights
    width, share = spread_terms(spec, visits, spread, delta)
    more = {"deviation_weight": width, "horizon_weight": share}
    return rewards + width / 2, {name: more[name] + weights.get(name, 0) for name in more}


def robust_plan(
    spec: Spec,
    counts: Counts,
    scale: Scalar,
    spread: Scalar,
    delta: Scalar,
    budget: Array,
    key: Array,
) -> Plan:
    """The plan that is optimistic under a corruption budget."""
    horizon = spec.horizon
    log_term = robust_log_term(spec, delta)
    bonus = robust_bonus(counts.visits, horizon, scale, log_term, budget)
    rewards = counts.mean_rewards + spec.with_noise_width(bonus, counts.visits, log_term)
    rewards, weights = with_spread(spec, counts.visits, spread, delta, rewards, {})
    cap = steps_left(horizon)
    return plan(counts.mean_transitions, rewards, horizon, key, cap=cap, finite=True, **weights)


class Optimist(Presets):
    """The parameters and the planner of UCBVI, in both its forms."""

    constants: ClassVar = {
        "scale": Constant(theory=1, practical=0),
        "spread": SPREAD,
        "delta": DELTA,
    }

    _: KW_ONLY
    bonus: str = static(default=FROM_PRESET)
    scale: Scalar = FROM_PRESET
    spread: Scalar = added(was=0.0, default=FROM_PRESET)
    delta: Scalar = FROM_PRESET

    def __post_init__(self) -> None:
        if self.bonus is not None:
            checks.one_of("bonus", self.bonus, BONUSES)
        super().__post_init__()

    def _preset_values(self) -> dict[str, float | str]:
        usual = "bernstein" if self.preset == "theory" else "practical"
        values = super()._preset_values() | {"bonus": usual}
        if (self.bonus or usual) == "practical":
            return values
        # The tuned constants belong to the practical bonus.
        return values | {name: self.constants[name].theory for name in ("scale", "spread")}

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
            mean_slack = jax.vmap(lambda h, row: table_of(at_step(model, h, 3)).expectation(row))(
                jnp.arange(horizon), slack
            )
            fixed = 14 * horizon * log_term / (3 * visits) + jnp.sqrt(2 * log_term / visits)
            rewards, fixed, by_step = jnp.broadcast_arrays(rewards, fixed, visits, mean_slack)[:3]
            bonus = self.scale * (fixed + jnp.sqrt(8 * mean_slack / by_step))
            weights["deviation_weight"] = self.scale * jnp.sqrt(8 * log_term / visits)
        rewards += bonus
        rewards, weights = with_spread(spec, visits, self.spread, self.delta, rewards, weights)
        return plan(model, rewards, horizon, key, cap=cap, finite=True, **weights)
