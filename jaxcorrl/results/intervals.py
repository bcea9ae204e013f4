"""The 95% interval of a mean over seeds, which every table, figure and verdict uses.

It is Student's, unless the seeds are evidently skewed. Then its end on the side of the long tail
moves out to where Hall's (1992) transformation of Student's statistic puts it. Seeds that only say
yes or no get the exact binomial interval. No end leaves the range of its variable.
"""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
import xarray as xr
from scipy import special

from jaxcorrl.results.selection import in_cells

TAIL = 0.025  # the chance of missing the mean on each side
# A skewness counts for nothing up to this many of its standard errors, and in full from one more.
# So normal data keep Student's interval 19 times in 20, and a band does not jump between records.
_EVIDENT_SKEW = 2
_AMOUNTS = ("regret", "reward_corruption", "transition_corruption")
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


def mean_and_band(values: xr.DataArray, limits: Limits | None = None) -> Band:
    """The mean over seeds, and its interval, which is NaN for one seed.

    Args:
        values: over `seed` and any other axes.
        limits: of the variable that `values` is a part of. By default those of `values`.
    """
    limits = limits or limits_of(values)
    mean, low, high = _over_seeds(_skewed_band, values, 3)
    if limits.is_count and (seeds := values.sizes["seed"]) > 1:
        is_binomial = _is_yes_or_no(values, limits)
        successes = (values == 1).sum("seed")
        low = low.where(~is_binomial, _binomial_low(successes, seeds))
        high = high.where(~is_binomial, 1 - _binomial_low(seeds - successes, seeds))
    ceiling = np.maximum(in_cells(limits.high, values), mean)
    return mean, low.clip(min=limits.low), high.clip(max=ceiling)


def paired_difference(
    pair: xr.DataArray, axis: str, limits: Limits
) -> tuple[xr.DataArray, xr.DataArray, xr.DataArray, xr.DataArray]:
    """The mean of the first along `axis` less the second, its interval, and its p-value.

    The p-value is the level at which the interval would just reach 0, so the two always agree.
    """
    differences = pair.isel({axis: 0}, drop=True) - pair.isel({axis: 1}, drop=True)
    mean, low, high, p_value = _over_seeds(_test, differences, 4)
    if limits.is_count:
        # Yes-or-no pairs often all agree, so one pair of each sign is added for their interval.
        is_binomial = _is_yes_or_no(pair, limits).all(axis)
        padded = differences.drop_vars("seed").pad(seed=1, constant_values=(-1, 1))
        low, high, p_value = (
            own.where(~is_binomial, other)
            for own, other in zip(
                (low, high, p_value), _over_seeds(_test, padded, 4)[1:], strict=True
            )
        )
    widest = in_cells(limits.high, pair).broadcast_like(pair[axis]).max(axis) - limits.low
    widest = widest.clip(min=abs(mean))
    return mean, low.clip(min=-widest), high.clip(max=widest), p_value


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


def _over_seeds(
    function: Callable[[np.ndarray], tuple[np.ndarray, ...]], values: xr.DataArray, outputs: int
) -> tuple[xr.DataArray, ...]:
    # One seed, or an overflowed regret, has no spread, and gets NaN for it.
    with np.errstate(invalid="ignore", divide="ignore"):
        return xr.apply_ufunc(
            function,
            values.astype(float, copy=False),
            input_core_dims=[["seed"]],
            output_core_dims=[[]] * outputs,
        )


def _moments(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean [...] of samples [..., n], its standard error, and the evident skewness / (3 √n)."""
    n = samples.shape[-1]
    # A sum of equal numbers may round, and would then seem to have a spread.
    mean = np.where(np.ptp(samples, axis=-1) == 0, samples[..., 0], samples.mean(-1))
    centred = samples - mean[..., None]
    squares = centred * centred
    variance = squares.sum(-1) / (n - 1)
    if n < 3:
        return mean, np.sqrt(variance / n), np.zeros_like(mean)
    skewness = np.nan_to_num(n / ((n - 1) * (n - 2)) * np.vecdot(squares, centred) / variance**1.5)
    error_if_normal = math.sqrt(6 * n * (n - 1) / ((n - 2) * (n + 1) * (n + 3)))
    weight = np.clip(abs(skewness) / error_if_normal - _EVIDENT_SKEW, 0, 1)
    return mean, np.sqrt(variance / n), weight * skewness / (3 * math.sqrt(n))


def _skewed_band(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """On the long side the reach, in standard errors, is where `_hall` equals Student's t."""
    mean, error, skew = _moments(samples)
    student, a = special.stdtrit(samples.shape[-1] - 1, 1 - TAIL), abs(skew)
    hall = np.maximum((1 - np.cbrt(1 - 3 * a * (student + a / 2))) / a, student)
    below, above = np.where(skew < 0, hall, student), np.where(skew > 0, hall, student)
    return mean, mean - below * error, mean + above * error


def _hall(distance: np.ndarray, a: np.ndarray) -> np.ndarray:
    """What a distance in standard errors toward the long tail is worth without the skew."""
    return distance - a * distance**2 + a**2 * distance**3 / 3 - a / 2


def _test(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The band of samples [..., n], and the two-sided p-value of a mean of 0."""
    (mean, error, skew), n = _moments(samples), samples.shape[-1]
    _, low, high = _skewed_band(samples)
    distance = abs(mean) / error
    distance = np.where(mean * skew < 0, np.clip(_hall(distance, abs(skew)), 0, distance), distance)
    p_value = 2 * special.stdtr(n - 1, -distance)
    # Equal differences have no error to go by, and what is left is that their signs agree.
    p_value = np.where(error == 0, np.where(mean == 0, 1, 0.5 ** (n - 1)), p_value)
    is_unproven = (error == 0) & (mean != 0) & (p_value >= 2 * TAIL)
    return mean, np.where(is_unproven, np.nan, low), np.where(is_unproven, np.nan, high), p_value
