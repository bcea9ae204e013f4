"""The clean model's optimal values and action gaps, on which every regret rests.

They are found in twice the working precision, so that a small gap survives beside a large value.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.base.checks import ROW_SUM_TOLERANCE
from jaxcorrl.numerics.double import Double
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.transitions import at_step, next_states_of, weights_of

_ROUNDINGS = 4  # of the model's own numbers, that may lie between two actions that tie


@jax.jit
def optimal_value(mdp: MDP) -> Array:
    """V*, averaged over the start, in the user's reward units."""
    return jnp.sum(mdp.start * _solve(mdp)[0])


@jax.jit
def true_gaps(mdp: MDP) -> Array:
    """The model's action gaps [H, S, A], in the user's units.

    A policy's regret is its expected sum of these. Unlike V* - V(policy), that sum is exactly 0
    for an optimal policy, and leaves no rounding error for a long run to multiply.
    """
    return _solve(mdp)[1]


def _solve(mdp: MDP) -> tuple[Array, Array]:
    """V* [S] at the first step, and the gaps [H, S, A].

    A gap is 0 if rounding the model's numbers could have made it. That depends on the size of the
    rewards and on the spread of the next value, here and further on, but not on the value's size.
    """
    next_states = next_states_of(mdp.table)
    eps = jnp.finfo(mdp.rewards.dtype).eps

    def step(carry: tuple[Double, Array], h: Array) -> tuple[tuple[Double, Array], Array]:
        next_values, next_scales = carry
        rows, rewards = weights_of(at_step(mdp.table, h, 3)), at_step(mdp.rewards, h, 2)
        ahead = Double(*(jnp.broadcast_to(part[next_states], rows.shape) for part in next_values))
        mean = ahead.times(rows).sum()
        # A row that sums to 1 + 1e-8 must not earn that share of a large value.
        total = Double.of(rows).sum()
        excess = lax.stop_gradient((total.high - 1) + total.low)
        excess = jnp.where(jnp.abs(excess) <= ROW_SUM_TOLERANCE, excess, 0)
        mean = mean.plus(Double.of(-excess * mean.high))
        action_values = mean.plus(Double.of(rewards))

        top = action_values.high.max(-1, keepdims=True)
        best = jnp.argmax((action_values.high - top) + action_values.low, -1, keepdims=True)

        def at_best(table: Array) -> Array:
            return jnp.take_along_axis(table, best, -1)

        values = Double(*map(at_best, action_values))
        gaps = values.minus(action_values)
        spread = jnp.sum(rows * jnp.abs(ahead.high - mean.high[..., None]), -1)
        scales = jnp.maximum(jnp.abs(rewards) + spread, (rows * next_scales[next_states]).sum(-1))
        # Actions that move alike share the rounding of all that follows.
        alike = Double(*map(at_best, mean)).minus(mean) == 0
        scale = jnp.where(
            alike,
            jnp.maximum(jnp.abs(rewards), jnp.abs(at_best(rewards))),
            jnp.maximum(scales, at_best(scales)),
        )
        tied = gaps <= _ROUNDINGS * eps * (scale + eps * mdp.horizon * jnp.abs(top))
        carry = Double(values.high[:, 0], values.low[:, 0]), at_best(scales)[:, 0]
        return carry, jnp.where(tied, 0, gaps)

    zeros = jnp.zeros(mdp.num_states, mdp.rewards.dtype)
    steps = jnp.arange(mdp.horizon, dtype=jnp.int32)
    (values, _), gaps = lax.scan(step, (Double.of(zeros), zeros), steps, reverse=True)
    return values.high, gaps
