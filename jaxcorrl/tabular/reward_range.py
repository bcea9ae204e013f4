"""The range of rewards that learners and adversaries see as [0, 1]."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular import forbidden
from jaxcorrl.tabular.storage import ModelTables, Numbers, array_module

RewardRange = Sequence[ArrayLike] | ArrayLike  # (low, high)

# Bonuses are made for rewards near 1. At a fifth of that, learning takes up to 25 times as long.
_ORDINARY_REWARD = 0.2
# A penalty is at least this large, and this many times the spread of the other rewards.
_LEAST_PENALTY, _LEAST_RATIO = 100, 900


def reward_range_of(
    tables: ModelTables, stated: RewardRange | None, noise: ArrayLike, *, bernoulli: bool
) -> tuple[Array, Array]:
    """The stated range, or else [0, 1] if that suits the rewards, or else their own range."""
    paid = _payable(tables)
    least, most = paid.min(), paid.max()
    # A mean, or a mean and a deviation, may round to a little past the reward that was given.
    slack = 4 * np.finfo(paid.dtype).eps * array_module(paid).maximum(-least, most)
    ends = None if stated is None else checks.real_array("reward_range", stated)
    where = array_module((paid, noise, ends)).where
    if ends is None:
        _refuse_penalties(tables.rewards)
        is_constant = most - least <= slack
        is_ordinary = bernoulli | is_constant | (most + noise >= _ORDINARY_REWARD)
        stays = (least >= -slack) & (most <= 1 + slack) & is_ordinary
        # A constant reward has no range of its own, so it takes the one that reaches to 0.
        low = where((is_constant & (least > 0)) | (abs(least) <= slack), 0, least)
        high = where((is_constant & (most < 0)) | (abs(most) <= slack), 0, most)
        low, high = where(stays, 0, low), where(stays, 1, high)
    else:
        if ends.shape != (2,) or not (checks.is_traced(ends) or ends[0] < ends[1]):
            raise InputError(f"reward_range must be (low, high) with low < high, got {stated}")
        if not checks.is_traced((ends, paid)):
            _refuse_outside(ends, np.asarray(paid))
        # Traced rewards cannot be refused, and must not be clipped.
        low, high = ends.astype(paid.dtype)
        low, high = where(least < low - slack, least, low), where(most > high + slack, most, high)
    return jnp.asarray(low, paid.dtype), jnp.asarray(high, paid.dtype)


def unshifted_range(
    tables: ModelTables, stated: RewardRange | None, noise: ArrayLike, *, bernoulli: bool
) -> tuple[Array, Array]:
    """For a model with features: the reward that learners see as 1, and the range [2] they see.

    A shift would spoil rewards that are linear in the features, so they are at most divided.
    """
    if stated is not None:
        ends = reward_range_of(tables, stated, noise, bernoulli=bernoulli)
        low, high = ends if checks.is_traced(ends) else map(np.asarray, ends)
        module = array_module((low, high))
        unit = module.maximum(-low, high)
        return checks.as_jax(unit), checks.as_jax(module.stack([low, high]) / unit)
    paid = _payable(tables)
    module, size = array_module((paid, noise)), array_module(paid).abs(paid).max()
    slack = 4 * np.finfo(paid.dtype).eps * size
    is_ordinary = bernoulli | (size == 0) | (size + noise >= _ORDINARY_REWARD)
    unit = module.where((size <= 1 + slack) & is_ordinary, 1, size)
    ends = module.where(paid.min() < -slack, np.array([-1, 1]), np.array([0, 1]))
    return checks.as_jax(unit), checks.as_jax(ends)


def _payable(tables: ModelTables) -> Numbers:
    """All that each pair can pay before noise, [J, ..., S, A, W], in the working precision."""
    module, dtype = array_module((tables.rewards, tables.outcomes)), jnp.result_type(float)
    paid = module.asarray(tables.rewards, dtype)[None, ..., None]
    if tables.outcomes is not None:
        paid = paid + module.asarray(tables.outcomes.deviations, dtype)
    return jax.lax.stop_gradient(paid) if checks.is_traced(paid) else paid


def _refuse_penalties(means: Numbers) -> None:
    """Refuse mean rewards so low that they probably stand for "forbidden"."""
    if checks.is_traced(means) or np.min(np.asarray(means)) > -_LEAST_PENALTY:
        return
    levels = np.unique(np.asarray(means, np.float64))
    penalties, next_up = levels[:-2], levels[1:-1]
    spreads = max(levels[-1], 0) - np.minimum(next_up, 0)
    apart = (penalties <= -_LEAST_PENALTY) & ((next_up - penalties) / _LEAST_RATIO > spreads)
    if apart.any():
        raise InputError(
            f"rewards hold a penalty of {levels[0]:g}, beside which no learner could tell apart "
            f"the others, which lie within {spreads[apart][-1]:g}; {forbidden.ADVICE}. If the "
            "penalty is meant as a reward, give a reward_range that holds all rewards"
        )


def _refuse_outside(ends: np.ndarray, paid: np.ndarray) -> None:
    lowest, highest = paid.min((0, -1)), paid.max((0, -1))
    slack = 1e-6 * np.abs(ends).max()
    reason = f"it must be in reward_range, [{ends[0]:g}, {ends[1]:g}]"
    checks.refuse_entry("rewards", lowest, lowest < ends[0] - slack, reason)
    checks.refuse_entry("rewards", highest, highest > ends[1] + slack, reason)
