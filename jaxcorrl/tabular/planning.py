"""Backward induction."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.numerics.batching import is_small, seeds_last
from jaxcorrl.numerics.sampling import priority, random_argmax, salt_of, ties_with
from jaxcorrl.numerics.short_axes import contract
from jaxcorrl.tabular.mdp import MDP


class Plan(Pytree):
    """A greedy policy and the values behind it."""

    policy: Array  # int [H, S]
    values: Array  # [H, S]
    action_values: Array  # [H, S, A]


def plan(
    transitions: Array,
    rewards: Array,
    horizon: int,
    key: Array | None = None,
    *,
    cap: Array | None = None,
    deviation_weight: Array | None = None,
) -> Plan:
    """Solve Q_h = min(cap_h, R_h + P V_{h+1} + w sd_P(V_{h+1})) with V_h = max_a Q_h.

    Args:
        transitions: P, [S, A, S]. A row may sum to less than 1; the missing mass earns nothing.
        rewards: R, [S, A] or [H, S, A].
        horizon: H.
        key: breaks ties at random. Without one they are broken in a fixed, arbitrary way.
        cap: an upper limit on Q, [H] or [H, S, A].
        deviation_weight: w, [S, A], for bonuses that grow with the spread of the next value.
    """
    transitions = jnp.asarray(transitions, float)
    shapes = transitions.shape, jnp.shape(rewards)
    pairs = transitions.shape[:2]
    if shapes not in [((*pairs, *pairs[:1]), (*steps, *pairs)) for steps in ((), (horizon,))]:
        raise InputError(
            f"transitions must be [S, A, S] and rewards [S, A] or [H, S, A], got {shapes}"
        )
    states, actions = pairs
    rewards = jnp.broadcast_to(jnp.asarray(rewards, float), (horizon, states, actions))
    if cap is not None:
        cap = jnp.asarray(cap, float)
        cap = cap[:, None, None] if cap.ndim == 1 else cap
    salt = jnp.uint32(0) if key is None else salt_of(key)
    kernel = _plan_small if is_small(states, actions) else _plan_plain
    return kernel(transitions, rewards, cap, deviation_weight, salt)


@jax.jit
def optimal_value(mdp: MDP) -> Array:
    """V*, averaged over the start, in the user's reward units."""
    return jnp.sum(mdp.start * plan(mdp.transitions, mdp.rewards, mdp.horizon).values[0])


def action_gaps(solution: Plan) -> Array:
    """V_h(s) - Q_h(s, a), [H, S, A], exactly 0 for actions that tie with the best."""
    best = solution.values[..., None]
    return jnp.where(ties_with(best, solution.action_values), 0, best - solution.action_values)


def expectation(transitions: Array, values: Array) -> Array:
    """P V, [S, A], at full precision, which accelerators do not use unless told."""
    states, actions, _ = transitions.shape
    flat = transitions.reshape(states * actions, states)
    return jnp.matmul(flat, values, precision="highest").reshape(states, actions)


def expectation_of_any(transitions: Array, values: Array) -> Array:
    """`expectation`, in the form that suits the model's size under the scan engine's `vmap`."""
    if is_small(*transitions.shape[:2]):
        return contract(transitions, values, -1)
    return expectation(transitions, values)


def by_action(table: Array) -> list[Array]:
    """A table [H, S, A, ...] as A arrays. XLA stops vectorising if a loop slices it twice."""
    return [table[:, :, action] for action in range(table.shape[2])]


def unrolled_expectation(transitions: Array, action: int, values: Array) -> Array:
    """P V for one action, [S, seeds], from P [S, A, S, seeds] and V [S, seeds]."""
    terms = (transitions[:, action, state] * values[state] for state in range(len(values)))
    return functools.reduce(jnp.add, terms)


def _deviation(mean: Array, mean_square: Array) -> Array:
    return jnp.sqrt(jnp.maximum(mean_square - mean**2, 0))


def _plan_plain(
    transitions: Array, rewards: Array, cap: Array | None, weight: Array | None, salt: Array
) -> Plan:
    def step(next_values: Array, tables: tuple[Array, Array | None]) -> tuple[Array, Array]:
        reward, limit = tables
        mean = expectation(transitions, next_values)
        q = reward + mean
        if weight is not None:
            q += weight * _deviation(mean, expectation(transitions, next_values**2))
        q = q if limit is None else jnp.minimum(q, limit)
        return q.max(-1), q

    last = jnp.zeros_like(rewards[0, :, 0])
    _, action_values = lax.scan(step, last, (rewards, cap), reverse=True)
    return Plan(random_argmax(salt, action_values), action_values.max(-1), action_values)


def _plan_unrolled(
    transitions: Array, rewards: Array, cap: Array | None, weight: Array | None, salt: Array
) -> Plan:
    """`_plan_plain` with seeds last."""
    horizon, states, actions, _ = rewards.shape
    seeds = max(table.shape[-1] for table in jax.tree.leaves((transitions, rewards, cap, weight)))
    first_index = actions * jnp.arange(horizon * states, dtype=jnp.uint32).reshape(-1, states, 1)

    def step(
        next_values: Array, rows: tuple[list[Array], list[Array], Array]
    ) -> tuple[Array, Plan]:
        reward, limit, index = rows
        columns = []
        for action in range(actions):
            mean = unrolled_expectation(transitions, action, next_values)
            q = reward[action] + mean
            if weight is not None:
                square = unrolled_expectation(transitions, action, next_values**2)
                q += weight[:, action] * _deviation(mean, square)
            columns.append(jnp.minimum(q, limit[action % len(limit)]) if limit else q)
        values = functools.reduce(jnp.maximum, columns)
        policy, best = jnp.int32(0), jnp.int32(-1)
        for action, column in enumerate(columns):
            rank = jnp.where(ties_with(values, column), priority(salt, index + action), -1)
            policy, best = jnp.where(rank > best, action, policy), jnp.maximum(rank, best)
        return values, Plan(policy, values, jnp.stack(columns, axis=1))

    last = jnp.zeros((states, seeds), rewards.dtype)
    tables = (by_action(rewards), [] if cap is None else by_action(cap), first_index)
    return lax.scan(step, last, tables, reverse=True)[1]


_plan_small = seeds_last(_plan_plain, _plan_unrolled)
