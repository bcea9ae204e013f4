"""The clean model's optimal values and action gaps, on which every regret rests.

They are found in twice the model's precision, so that a small gap survives beside a large value.
For a float32 model on a CPU that is float64. Otherwise each number is a pair, since many
accelerators have slow float64, or none.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.base.checks import ROW_SUM_TOLERANCE
from jaxcorrl.base.devices import device_profile
from jaxcorrl.base.pytree import Tree
from jaxcorrl.numerics.double import Double, Single
from jaxcorrl.numerics.seeds import in_float64
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.transitions import Transitions, at_step, table_of

_ROUNDINGS = 4  # of the model's own numbers, that may lie between two actions that tie

Number = TypeVar("Number", Single, Double)


@jax.jit
def optimal_value(mdp: MDP) -> Array:
    """V*, averaged over the start, in the user's reward units."""
    return jnp.sum(mdp.start * solve(mdp)[0])


@jax.jit
def true_gaps(mdp: MDP) -> Array:
    """The model's action gaps [H, S, A], in the user's units.

    A policy's regret is its expected sum of these. Unlike V* - V(policy), that sum is exactly 0
    for an optimal policy, and leaves no rounding error for a long run to multiply.
    """
    return solve(mdp)[1]


@jax.custom_jvp
def solve(mdp: MDP) -> tuple[Array, Array]:
    """V* [S] at the first step, and the gaps [H, S, A]."""
    if mdp.rewards.dtype == jnp.float32 and device_profile().platform == "cpu":
        return in_float64(_induction_in_float64, (mdp,), seeds_last=False)
    return _induction_in_pairs(mdp)


# JAX would drop to float32 while it differentiates a program in float64.
solve.defjvp(lambda primals, tangents: jax.jvp(_induction_in_pairs, primals, tangents))


def _induction_in_float64(mdp: MDP) -> tuple[Array, Array]:
    def expectation(rows: Transitions, values: Single) -> Single:
        return Single(table_of(rows).expectation(values.high))

    return _induction(mdp, Single.of(jnp.zeros(mdp.num_states, jnp.float64)), expectation)


def _induction_in_pairs(mdp: MDP) -> tuple[Array, Array]:
    def expectation(rows: Transitions, values: Double) -> Double:
        table = table_of(rows)
        ahead = (jnp.broadcast_to(table.by_slot(part), table.weights.shape) for part in values)
        return Double(*ahead).times(table.weights).sum()

    return _induction(mdp, Double.of(jnp.zeros(mdp.num_states, mdp.rewards.dtype)), expectation)


def _induction(
    mdp: MDP, zeros: Number, expectation: Callable[[Transitions, Number], Number]
) -> tuple[Array, Array]:
    """Backward induction in the arithmetic of `zeros` [S], in which `expectation` gives P V.

    A gap is 0 if rounding the model's numbers could have made it. That depends on the size of the
    rewards and on the spread of the next value, here and further on, but not on the value's size.
    """
    dtype, working, number = mdp.rewards.dtype, zeros.high.dtype, zeros.of
    eps = jnp.finfo(dtype).eps

    def rows_at(h: Array | int) -> tuple[Transitions, Array]:
        """With each row's sum less 1, since a sum of 1 + 1e-8 must not earn a share of a value."""
        rows, ones = at_step(mdp.table, h, 3).astype(working), jnp.ones_like(zeros.high)
        excess = lax.stop_gradient(expectation(rows, number(ones)).minus(number(ones[0])))
        return rows, jnp.where(jnp.abs(excess) <= ROW_SUM_TOLERANCE, excess, 0)

    every_step = None if mdp.table.ndim == 4 else rows_at(0)

    def step(carry: tuple[Number, Array], h: Array) -> tuple[tuple[Number, Array], Array]:
        (next_values, next_scales), (rows, excess) = carry, every_step or rows_at(h)
        rewards = at_step(mdp.rewards, h, 2).astype(working)
        mean = expectation(rows, next_values)
        mean = mean.plus(number(-excess * mean.high))
        action_values = mean.plus(number(rewards))
        top = action_values.high.max(-1, keepdims=True)
        best = lax.argmax(action_values.minus(number(top)).astype(dtype), 1, jnp.int32)[:, None]

        def at_best(tables: Tree) -> Tree:
            return jax.tree.map(lambda table: jnp.take_along_axis(table, best, -1), tables)

        def scales_of(rows: Transitions, rewards: Array, mean: Array) -> Array:
            table = table_of(rows)
            spread = table.weights * jnp.abs(table.by_slot(next_values.high) - mean[..., None])
            return jnp.maximum(jnp.abs(rewards) + spread.sum(-1), table.expectation(next_scales))

        def is_rounding(gaps: Array, scale: Array) -> Array:
            return gaps <= _ROUNDINGS * eps * (scale + eps * mdp.horizon * jnp.abs(top))

        values, best_reward, best_mean = at_best((action_values, rewards, mean))
        gaps = values.minus(action_values)
        best_scale = scales_of(table_of(rows).take_actions(best), best_reward, best_mean.high)
        # The other actions' scales cost more than all the rest, and matter only for a tiny gap.
        ceiling = jnp.maximum(jnp.abs(rewards) + jnp.ptp(next_values.high), next_scales.max())
        scales = lax.cond(
            ((gaps > 0) & is_rounding(gaps, 2 * ceiling)).any(),
            lambda: scales_of(rows, rewards, mean.high),
            lambda: jnp.zeros_like(gaps),
        )
        # Actions that move alike share the rounding of all that follows.
        scale = jnp.where(
            jnp.abs(best_mean.minus(mean)) <= eps**2 * jnp.abs(mean.high),
            jnp.maximum(jnp.abs(rewards), jnp.abs(best_reward)),
            jnp.maximum(scales, best_scale),
        )
        carry = jax.tree.map(lambda column: column[:, 0], (values, best_scale))
        return carry, jnp.where(is_rounding(gaps, scale), 0, gaps).astype(dtype)

    steps = jnp.arange(mdp.horizon, dtype=jnp.int32)
    (values, _), gaps = lax.scan(step, (zeros, zeros.high), steps, reverse=True)
    return values.high.astype(dtype), gaps
