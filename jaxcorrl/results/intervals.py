"""The 95% interval of a mean over seeds, which every table, figure and verdict uses.

`samples.py` has its formula. Seeds that only say yes or no get the exact binomial interval instead.
No end leaves the range of its variable.
"""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
import xarray as xr
from scipy import special

from jaxcorrl.results import samples
from jaxcorrl.results.samples import TAIL
from jaxcorrl.results.selection import in_cells

_AMOUNTS = ("regret", "corruption", "reward_corruption", "transition_corruption")
_COUNTS_OF_EPISODES = ("corrupted_episodes", "on_target", "unconverged")
_ROUNDING = 1e-4  # how far float32 sums may pass their true ceiling, as a share of it
Band = tuple[xr.DataArray, xr.DataArray, xr.DataArray]  # a mean, and the two ends of its interval


@dataclasses.dataclass(frozen=True)
class Limits:
    """The values that a variable can take."""

    low: float = -math.inf
    high: float | xr.DataArray = math.inf  # an array is over some of the variable's axes
    is_count: bool = False


def limits_of(values: xr.DataArray, results: xr.Dataset | xr.DataArray | None = None) -> Limits:
    """The limits of a whole variable, which may be one of `results`.

    Those of a sweep's own variables are known. Any other is taken to keep its sign, or to be a
    share, if it does so in every cell, seed and record.
    """
    if values.name == "excess_regret":
        return Limits()
    numbers = values.values
    least, most = (extreme.reduce(numbers, axis=None) for extreme in (np.fmin, np.fmax))
    if not least >= 0:
        return Limits(high=0 if most <= 0 else math.inf)
    is_count = numbers.dtype.kind != "f" or not (np.floor(numbers) < numbers).any()
    # An array keeps its name through arithmetic, so `regret > 100` is called regret too.
    is_yes_or_no = is_count and most <= 1 and not isinstance(results, xr.Dataset)
    name = None if is_yes_or_no or numbers.dtype == bool else values.name
    if name == "regret" and isinstance(results, xr.Dataset) and "worst_value" in results:
        largest_gap = results.optimal_value - results.worst_value
        return Limits(0, _ceiling(values, largest_gap.reset_coords(drop=True)))
    if name in _AMOUNTS:
        return Limits(0)
    if name in _COUNTS_OF_EPISODES:
        return Limits(0, _ceiling(values, 1.0), is_count)
    return Limits(0, 1 if most <= 1 else math.inf, is_count)


def mean_and_band(
    values: xr.DataArray, limits: Limits | None = None, over: str | None = None
) -> Band:
    """The mean over seeds, and its interval, which is NaN for one seed.

    Args:
        values: over `seed` and any other axes.
        limits: of the variable that `values` is a part of. By default those of `values`.
        over: an axis of models, which are averaged too, as a random sample of their family.
    """
    limits = limits or limits_of(values)
    mean, low, high = _averaged(samples.band, values, over, 3)
    if limits.is_count and (draws := values.sizes[scarcest(values, over)]) > 1:
        is_binomial = _is_yes_or_no(values, limits).all(over or ())
        share = (values == 1).mean(["seed", over] if over else "seed")
        low = low.where(~is_binomial, _binomial_low(share * draws, draws))
        high = high.where(~is_binomial, 1 - _binomial_low((1 - share) * draws, draws))
    ceiling = np.maximum(_highest(limits, values, over), mean)
    return mean, low.clip(min=limits.low), high.clip(max=ceiling)


def paired_difference(
    pair: xr.DataArray, axis: str, limits: Limits, over: str | None = None
) -> tuple[xr.DataArray, xr.DataArray, xr.DataArray, xr.DataArray]:
    """The mean of the first along `axis` less the second, its interval, and its p-value.

    The p-value is the level at which the interval would just reach 0, so the two always agree.
    """
    differences = pair.isel({axis: 0}, drop=True) - pair.isel({axis: 1}, drop=True)
    mean, low, high, p_value = _averaged(samples.band_and_p_value, differences, over, 4)
    if limits.is_count:
        # Yes-or-no pairs often all agree, so one pair of each sign is added for their interval.
        is_binomial = _is_yes_or_no(pair, limits).all([axis, over] if over else axis)
        fewest = scarcest(pair, over)
        padded = differences.drop_vars(fewest).pad({fewest: 1}, constant_values=(-1, 1))
        _, *cautious = _averaged(samples.band_and_p_value, padded, over, 4)
        low, high, p_value = (
            own.where(~is_binomial, other)
            for own, other in zip((low, high, p_value), cautious, strict=True)
        )
    widest = _highest(limits, pair, over).broadcast_like(pair[axis]).max(axis) - limits.low
    widest = widest.clip(min=abs(mean))
    return mean, low.clip(min=-widest), high.clip(max=widest), p_value


def scarcest(values: xr.DataArray, over: str | None) -> str:
    """The averaged axis with the fewest draws. A rare event may hang on a model, or on a seed."""
    return over if over and values.sizes[over] < values.sizes["seed"] else "seed"


def _highest(limits: Limits, values: xr.DataArray, over: str | None) -> xr.DataArray:
    """A model that was not drawn may have a higher ceiling than any that was."""
    high = in_cells(limits.high, values)
    return xr.DataArray(math.inf) if over in high.dims else high


def _ceiling(values: xr.DataArray, per_episode: float | xr.DataArray) -> float | xr.DataArray:
    """The most that the episodes so far can add up to, unless the values have been rescaled."""
    if "episode" not in values.coords:
        return math.inf
    ceiling = per_episode * values.episode
    return math.inf if (values > (1 + _ROUNDING) * ceiling).any() else ceiling


def _is_yes_or_no(values: xr.DataArray, limits: Limits) -> xr.DataArray:
    """The cells of a count in which it cannot pass 1, or in which no seed counted anything."""
    is_at_most_one = (in_cells(limits.high, values) == 1) & values.notnull().all("seed")
    return (values == 0).all("seed") | is_at_most_one


def _binomial_low(successes: xr.DataArray, seeds: int) -> xr.DataArray:
    """Clopper and Pearson's lower bound on a chance."""
    return xr.where(successes > 0, special.betaincinv(successes, seeds - successes + 1, TAIL), 0)


def _averaged(
    function: Callable[[np.ndarray], tuple[np.ndarray, ...]],
    values: xr.DataArray,
    over: str | None,
    outputs: int,
) -> tuple[xr.DataArray, ...]:
    """A function of samples [..., models, seeds]. Without `over` there is one model."""
    # One seed, or an overflowed regret, has no spread, and gets NaN for it.
    with np.errstate(invalid="ignore", divide="ignore"):
        return xr.apply_ufunc(
            function if over else lambda seeds: function(seeds[..., None, :]),
            values.astype(float, copy=False),
            input_core_dims=[[over, "seed"] if over else ["seed"]],
            output_core_dims=[[]] * outputs,
        )
