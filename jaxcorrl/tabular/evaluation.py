"""Exact values, gaps and occupancies of given policies."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxcorrl.base.devices import device_profile, materialize, steps_to_unroll
from jaxcorrl.base.jax_settings import always_compiled
from jaxcorrl.numerics.short_axes import contract
from jaxcorrl.tabular.gaps import true_gaps
from jaxcorrl.tabular.layout import Layout
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.policies import check_policies, check_policy, nan_unless_playable
from jaxcorrl.tabular.transitions import (
    Transitions,
    at_step,
    table_of,
    unrolled_moments,
)

_POLICIES_AT_ONCE = 1024
_POLICIES_IN_CACHE = 256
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
    return _occupancy(mdp, check_policy(mdp, policy, stochastic=True))


def policy_gaps(mdp: MDP, policies: ArrayLike) -> Array:
    """V* - V(policy), [N], in the user's reward units, for integer policies [N, H, S]."""
    return _policy_gaps(mdp, check_policies(policies, mdp))


def expected_sum(transitions: Transitions, start: Array, table: Array, policy: Array) -> Array:
    """The expected sum of table [S, A] or [H, S, A] along an episode of a policy.

    It is NaN if an action does not exist.
    """
    layout = Layout.of(transitions) if policy.ndim == 2 else Layout(unrolled=False)
    return layout.kernel(_sum_plain, _sum_unrolled)(
        table_of(transitions).as_leaves(), start, table, policy
    )


@always_compiled
def occupancy_in(transitions: Transitions, start: Array, policy: Array) -> Array:
    """Occupancy [H, S, A] under transitions whose rows may sum to less than 1."""
    actions = transitions.shape[-2]

    def step(mass: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        h, choice = now
        rows = at_step(transitions, h, 3)
        if choice.ndim == 2:
            return table_of(rows).arrivals(mass[:, None] * choice), mass[:, None] * choice
        pairs = mass[:, None] * jax.nn.one_hot(choice, actions, dtype=mass.dtype)
        return table_of(table_of(rows).take_actions(choice[:, None])).arrivals(
            pairs.sum(-1, keepdims=True)
        ), pairs

    return lax.scan(step, start, (jnp.arange(len(policy), dtype=jnp.int32), policy))[1]


@jax.jit
def _evaluate(mdp: MDP, policy: Array) -> Array:
    if policy.ndim == 3:
        return _sum_plain(mdp.table, mdp.start, mdp.rewards, policy)
    kernel = Layout.of(mdp.table).kernel(_sum_plain, _sum_in_tiles)
    return kernel(table_of(mdp.table).as_leaves(), mdp.start, mdp.rewards, policy)


@jax.jit
def _occupancy(mdp: MDP, policy: Array) -> Array:
    visits = occupancy_in(mdp.table, mdp.start, policy)
    return visits if policy.ndim == 3 else nan_unless_playable(visits, mdp, policy)


@jax.jit
def _policy_gaps(mdp: MDP, policies: Array) -> Array:
    gaps = true_gaps(mdp)
    return lax.map(
        lambda policy: expected_sum(mdp.table, mdp.start, gaps, policy),
        policies,
        batch_size=_POLICIES_AT_ONCE,
    )


def _chosen(choice: Array, action_values: list[Array]) -> Array:
    values = jnp.full_like(action_values[0], jnp.nan)
    for action, column in enumerate(action_values):
        values = jnp.where(choice == action, column, values)
    return values


def _sum_plain(transitions: Transitions, start: Array, table: Array, policy: Array) -> Array:
    def step(next_values: Array, now: tuple[Array, Array]) -> tuple[Array, None]:
        h, choice = now
        action_values = at_step(table, h, 2) + table_of(at_step(transitions, h, 3)).expectation(
            next_values
        )
        if choice.ndim == 2:
            return jnp.sum(action_values * choice, -1), None
        if table.shape[-1] <= _MAX_COMPARED_ACTIONS:  # Comparing then beats indexing.
            return _chosen(choice, list(action_values.T)), None
        taken = jnp.take_along_axis(action_values, choice[:, None], 1, wrap_negative_indices=False)
        return taken[:, 0], None

    steps = jnp.arange(len(policy), dtype=jnp.int32)
    values, _ = lax.scan(step, jnp.zeros_like(start), (steps, policy), reverse=True)
    return jnp.sum(start * values)


def _sum_in_tiles(transitions: Transitions, start: Array, table: Array, policy: Array) -> Array:
    """`_sum_unrolled` for a user's batch, which a CPU transposes faster a tile at a time."""
    model, count = (transitions, start, table), policy.shape[-1]
    is_shared = all(array.shape[-1] == 1 for array in jax.tree.leaves(model))
    if count <= _POLICIES_IN_CACHE or not (is_shared and device_profile().tiles_fit_cache):
        return _sum_unrolled(*model, policy)
    padded = jnp.pad(
        jnp.moveaxis(policy, -1, 0), [(0, -count % _POLICIES_IN_CACHE), (0, 0), (0, 0)]
    )
    tiles = padded.reshape(-1, _POLICIES_IN_CACHE, *policy.shape[:2])
    sums = lax.map(lambda tile: _sum_unrolled(*model, jnp.moveaxis(tile, 0, -1)), tiles)
    return sums.ravel()[:count]


def _sum_unrolled(transitions: Transitions, start: Array, table: Array, policy: Array) -> Array:
    """`_sum_plain` for a deterministic policy, with seeds last."""
    horizon, states, _ = policy.shape
    seeds = max(array.shape[-1] for array in jax.tree.leaves((transitions, table, policy)))
    flat = table.reshape(*table.shape[:-3], -1)  # A loop would copy a table whose last axis is 1.

    def step(next_values: Array, now: tuple[Array, Array]) -> tuple[Array, None]:
        h, choice = now
        rows, terms = at_step(transitions, h, 4), at_step(flat, h, 1).reshape(table.shape[-3:])
        action_values = [
            terms[:, action] + unrolled_moments(rows, next_values, action)[0]
            for action in range(terms.shape[1])
        ]
        return materialize(_chosen(choice, action_values)), None

    last, steps = jnp.zeros((states, seeds), start.dtype), jnp.arange(horizon, dtype=jnp.int32)
    values, _ = lax.scan(step, last, (steps, policy), reverse=True, unroll=steps_to_unroll(horizon))
    return contract(start, values, 0)
