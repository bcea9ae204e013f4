"""Noise on a model's rewards: Gaussian or Student's t, of one size or of one for each pair."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular import forbidden
from jaxcorrl.tabular.storage import ModelTables, Numbers, array_module

_LARGEST_NOISE = 1e30
_MOST_INFLATION = 3  # of a scale to a deviation, which is infinite up to 2 degrees of freedom


def read_noise(noise: ArrayLike | None) -> Numbers | float:
    """One number, or a table that `for_pairs` has yet to fit to a model."""
    noise = 0 if noise is None else noise
    if not isinstance(noise, list | tuple) and np.ndim(noise) == 0:
        return checks.number("noise", noise, 0, _LARGEST_NOISE)
    table = checks.real_array("noise", noise)
    if not checks.is_traced(table):
        wrong = (table < 0) | (table > _LARGEST_NOISE)
        checks.refuse_entry("noise", table, wrong, f"it must be in [0, {_LARGEST_NOISE:g}]")
    return table


def read_tails(tails: ArrayLike | None) -> Array | float | None:
    """Student's degrees of freedom, or None for Gaussian noise. Up to 1 there would be no mean."""
    if tails is None or (not checks.is_traced(tails) and np.array_equal(tails, np.inf)):
        return None
    return checks.number("tails", tails, 1, strict=True)


def for_pairs(noise: Numbers | float, tables: ModelTables) -> Numbers | float:
    """One number as it is, or a table in the shape of the mean rewards."""
    if np.ndim(noise) == 0:
        return noise
    shape = tables.rewards.shape
    if np.shape(noise) not in (shape, shape[-2:], shape[-1:] if shape[-2] == 1 else None):
        raise InputError(
            f"noise must be one number or have the shape of the mean rewards, {shape}, "
            f"got {np.shape(noise)}"
        )
    table = array_module(noise).broadcast_to(noise, shape)
    if tables.allowed is None:
        return table
    return forbidden.acting_as(forbidden.stand_ins(tables.allowed), table[..., None])[..., 0]


def largest_deviation(noise: Array, tails: Array | None) -> Array:
    """[], the standard deviation of the noisiest pair, or 3 scales if it would be more."""
    largest = noise.max() if noise.ndim else noise
    if tails is None:
        return largest
    return largest / jnp.sqrt(jnp.maximum(1 - 2 / tails, _MOST_INFLATION**-2))
