"""End states, which people write as a state whose rows are all 0. Each absorbs and pays 0."""

import jax.numpy as jnp
import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular.storage import Numbers, array_module
from jaxcorrl.tabular.transitions import (
    Transitions,
    first_slots,
    next_states_of,
    weights_of,
    with_weights,
)


def with_ends_absorbing(
    next_states: Numbers | None, chances: Numbers, rewards: Numbers, allowed: Numbers
) -> tuple[Numbers | None, Numbers, Numbers, Numbers]:
    """The same arrays, in which every action of an end state is allowed, stays and pays 0.

    Args:
        next_states: [..., S, A, W], or None where the slots are all the states.
        chances: [..., S, A, W]. Traced ones are left for `absorbing_at_run_time`.
        rewards: [..., S, A], or by outcome [..., S, A, W].
        allowed: [S, A] or [H, S, A].
    """
    if checks.is_traced(chances):
        return next_states, chances, rewards, allowed
    ends = ~np.asarray(np.any(chances, (-2, -1)))[..., None]  # [..., S, 1]
    if not ends.any() or ends.all():
        return next_states, chances, rewards, allowed
    module, states = array_module(allowed), np.arange(chances.shape[-3])[:, None, None]
    if rewards.ndim < chances.ndim:
        rewards = _unpaid(rewards, ends, allowed)
    else:
        rewards = array_module(rewards).where(ends[..., None], 0, rewards)
    stays = np.arange(chances.shape[-1]) == (states if next_states is None else 0)
    if next_states is not None:
        next_states = array_module(next_states).where(ends[..., None], states, next_states)
    allowed = module.logical_or(*module.broadcast_arrays(allowed, ends))
    return next_states, np.where(ends[..., None], stays, chances), rewards, allowed


def absorbing_at_run_time(table: Transitions) -> Transitions:
    """A traced table whose end states stay. One that its own lists do not hold becomes NaN."""
    weights = weights_of(table)
    listed = jnp.broadcast_to(next_states_of(table), weights.shape[-3:])
    own = first_slots(listed, jnp.arange(len(listed), dtype=listed.dtype)[:, None])
    stays = jnp.where(own.any(-1, keepdims=True), own.astype(weights.dtype), jnp.nan)
    ends = (weights == 0).all((-2, -1), keepdims=True)
    return with_weights(table, jnp.where(ends, jnp.broadcast_to(stays, weights.shape), weights))


def _unpaid(rewards: Numbers, ends: np.ndarray, allowed: Numbers) -> Numbers:
    """Rewards [..., S, A] with 0 in end states. Another number there may be meant to be paid."""
    module = array_module((rewards, allowed))
    is_allowed = module.broadcast_to(allowed, rewards.shape)
    is_meant = ends & is_allowed & module.isfinite(rewards) & (rewards != 0)
    if not checks.is_traced(is_meant) and is_meant.any():
        *_, state, _ = np.argwhere(is_meant)[0]
        raise InputError(
            f"state {state} has transitions that are all 0, so it is an end and pays 0, but its "
            f"reward is {rewards[is_meant][0]:g}; make that 0. To pay it once, let the state lead "
            "to an end state of its own"
        )
    return module.where(is_meant, np.nan, module.where(ends, 0, rewards))
