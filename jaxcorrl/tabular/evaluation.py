"""Exact values, gaps and occupancies of given policies."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxcorrl.numerics.batching import is_small, seeds_last
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.planning import (
    action_gaps,
    by_action,
    expectation,
    plan,
    unrolled_expectation,
)
from jaxcorrl.tabular.policies import check_policies, check_policy

_POLICIES_AT_ONCE = 1024
_MAX_COMPARED_ACTIONS = 8


def evaluate(mdp: MDP, policy: ArrayLike) -> Array:
    """The expected return of a policy, in the user's reward units.

    It is differentiable in the model's arrays and in a stochastic policy.

    Args:
        mdp: the model.
        policy: integer actions [H, S] or [S], or action probabilities [H, S, A].
    """
    return _evaluate(mdp, check_policy(mdp, policy, stochastic=True))


def occupancy(mdp: MDP, policy: ArrayLike) -> Array:
    """The probability [H, S, A] of each pair at each step, for a policy as in `evaluate`."""
    return occupancy_in(mdp.transitions, mdp.start, check_policy(mdp, policy, stochastic=True))


def policy_gaps(mdp: MDP, policies: ArrayLike) -> Array:
    """V* - V(policy), [N], in the user's reward units, for integer policies [N, H, S]."""
    return _policy_gaps(mdp, check_policies(policies, mdp))


def true_gaps(mdp: MDP) -> Array:
    """The model's action gaps [H, S, A], in the user's units.

    A policy's regret is its expected sum of these. Unlike V* - V(policy), that sum is exactly 0
    for an optimal policy, and leaves no rounding error for a long run to multiply.
    """
    return action_gaps(plan(mdp.transitions, mdp.rewards, mdp.horizon))


def expected_sum(transitions: Array, start: Array, table: Array, policy: Array) -> Array:
    """The expected sum of table [H, S, A] along an episode, or NaN if an action does not exist."""
    states, actions, _ = transitions.shape
    if policy.ndim == 2 and is_small(states, actions):
        return _sum_small(transitions, start, table, policy)
    compared = policy.ndim == 2 and actions <= _MAX_COMPARED_ACTIONS
    return (_sum_compared if compared else _sum_plain)(transitions, start, table, policy)


@jax.jit
def occupancy_in(transitions: Array, start: Array, policy: Array) -> Array:
    """Occupancy [H, S, A] under transitions [S, A, S], whose rows may sum to less than 1."""
    if policy.ndim == 2:
        policy = jax.nn.one_hot(policy, transitions.shape[1], dtype=transitions.dtype)

    def step(mass: Array, choice: Array) -> tuple[Array, Array]:
        pairs = mass[:, None] * choice
        return jnp.tensordot(pairs, transitions, precision="highest"), pairs

    return lax.scan(step, start, policy)[1]


@jax.jit
def _evaluate(mdp: MDP, policy: Array) -> Array:
    rewards = jnp.broadcast_to(mdp.rewards, (mdp.horizon, *mdp.rewards.shape))
    return expected_sum(mdp.transitions, mdp.start, rewards, policy)


@jax.jit
def _policy_gaps(mdp: MDP, policies: Array) -> Array:
    gaps = true_gaps(mdp)
    return lax.map(
        lambda policy: expected_sum(mdp.transitions, mdp.start, gaps, policy),
        policies,
        batch_size=_POLICIES_AT_ONCE,
    )


def _sum_plain(transitions: Array, start: Array, table: Array, policy: Array) -> Array:
    def step(next_values: Array, rows: tuple[Array, Array]) -> tuple[Array, None]:
        now, choice = rows
        q = now + expectation(transitions, next_values)
        if choice.ndim == 1:
            taken = jnp.take_along_axis(q, choice[:, None], 1, wrap_negative_indices=False)
            return taken[:, 0], None
        return jnp.sum(q * choice, -1), None

    values, _ = lax.scan(step, jnp.zeros_like(start), (table, policy), reverse=True)
    return jnp.sum(start * values)


def _sum_compared(transitions: Array, start: Array, table: Array, policy: Array) -> Array:
    """`_sum_plain` for a deterministic policy over few actions, where comparing beats indexing."""
    by_actions = transitions.swapaxes(0, 1).reshape(-1, len(start))

    def step(next_values: Array, rows: tuple[list[Array], Array]) -> tuple[Array, None]:
        now, choice = rows
        ahead = jnp.matmul(by_actions, next_values, precision="highest").reshape(len(now), -1)
        values = jnp.full_like(next_values, jnp.nan)
        for action in range(len(now)):
            values = jnp.where(choice == action, now[action] + ahead[action], values)
        return values, None

    values, _ = lax.scan(step, jnp.zeros_like(start), (by_action(table), policy), reverse=True)
    return jnp.sum(start * values)


def _sum_unrolled(transitions: Array, start: Array, table: Array, policy: Array) -> Array:
    """`_sum_plain` for a deterministic policy, with seeds last."""
    _, states, actions, _ = table.shape
    seeds = max(array.shape[-1] for array in (transitions, table, policy))

    def step(next_values: Array, rows: tuple[list[Array], Array]) -> tuple[Array, None]:
        now, choice = rows
        values = jnp.full_like(next_values, jnp.nan)
        for action in range(actions):
            q = now[action] + unrolled_expectation(transitions, action, next_values)
            values = jnp.where(choice == action, q, values)
        return values, None

    last = jnp.zeros((states, seeds), start.dtype)
    values, _ = lax.scan(step, last, (by_action(table), policy), reverse=True)
    return sum((start[state] * values[state] for state in range(1, states)), start[0] * values[0])


_sum_small = seeds_last(_sum_plain, _sum_unrolled)
