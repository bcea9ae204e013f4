"""The range of rewards that learners and adversaries see as [0, 1]."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular.storage import Stored


def reward_range_of(stored: Stored, stated: Any) -> tuple[Array, Array]:
    """The stated range; or [0, 1] if that holds all rewards; or the least that holds them and 0."""
    paid = jnp.asarray(stored.rewards, float)
    if stored.outcomes is not None:
        paid = paid[None, ..., None] + stored.outcomes.deviations
    paid = jax.lax.stop_gradient(paid)
    least, most = paid.min(), paid.max()
    # A mean and a deviation may round to a little past the reward that they add up to.
    slack = 0 if stored.outcomes is None else 4 * jnp.finfo(paid.dtype).eps * jnp.abs(paid).max()
    if stated is None:
        low, high = jnp.where(least < -slack, least, 0), jnp.where(most > slack, most, 0)
        return low, jnp.where((low == 0) & (high <= 1 + slack), 1, high)
    ends = checks.real_array("reward_range", stated)
    if ends.shape != (2,) or not (checks.is_traced(ends) or ends[0] < ends[1]):
        raise InputError(f"reward_range must be (low, high) with low < high, got {stated}")
    low, high = jnp.asarray(ends, float)
    if not checks.is_traced((ends, stored.rewards, stored.outcomes)):
        _refuse_outside(np.asarray(ends), stored)
    # Traced rewards cannot be refused, and must not be clipped.
    return jnp.where(least < low - slack, least, low), jnp.where(most > high + slack, most, high)


def _refuse_outside(ends: np.ndarray, stored: Stored) -> None:
    paid = np.asarray(stored.rewards, np.float64)
    lowest = highest = paid
    if stored.outcomes is not None:
        deviations = np.asarray(stored.outcomes.deviations)
        lowest, highest = paid + deviations.min((0, -1)), paid + deviations.max((0, -1))
    slack = 1e-6 * np.abs(ends).max()
    reason = f"it must be in reward_range, [{ends[0]:g}, {ends[1]:g}]"
    checks.refuse_entry("rewards", lowest, lowest < ends[0] - slack, reason)
    checks.refuse_entry("rewards", highest, highest > ends[1] + slack, reason)
