"""Fitted numbers with their intervals, and the verdicts that follow from them."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np
import xarray as xr

from jaxcorrl.results.intervals import Band, Limits, mean_and_band

BORNE_OUT, NOT_BORNE_OUT, INCONCLUSIVE = "borne out", "not borne out", "inconclusive"
Statistic = Callable[[xr.DataArray], xr.DataArray]  # of the means over seeds


@dataclasses.dataclass(frozen=True)
class Fit:
    """A number with its 95% interval, and the range in which a claim needs it to lie."""

    what: str
    value: float
    low: float
    high: float
    at_least: float = -math.inf
    at_most: float = math.inf

    @property
    def rule(self) -> str:
        limits = (("at least", self.at_least), ("at most", self.at_most))
        return " and ".join(f"{words} {x:g}" for words, x in limits if math.isfinite(x))

    @property
    def verdict(self) -> str:
        """It takes the whole interval to settle a rule either way. Without a rule it is empty."""
        if not self.rule:
            return ""
        if self.at_least <= self.low and self.high <= self.at_most:
            return BORNE_OUT
        outside = self.high < self.at_least or self.low > self.at_most
        return NOT_BORNE_OUT if outside else INCONCLUSIVE


def overall(fits: Sequence[Fit]) -> str:
    """The worst of the verdicts."""
    found = {fit.verdict for fit in fits}
    return next((x for x in (NOT_BORNE_OUT, INCONCLUSIVE, BORNE_OUT) if x in found), "no claim")


def fit(
    what: str,
    samples: xr.DataArray,
    statistic: Statistic | None = None,
    *,
    pick: Callable[[np.ndarray], float] = np.max,
    floor: float = -math.inf,
    at_least: float = -math.inf,
    at_most: float = math.inf,
) -> Fit:
    """The mean of samples over seeds, or a statistic of such means, with its 95% interval.

    If that leaves several numbers, `pick` takes one, by default the largest. It does so for each
    end of the intervals too, so a runner-up with a wide interval is not overlooked. `floor` is
    the least that the statistic can be, such as 0 for a ratio of regrets.
    """
    band = mean_and_band(samples) if statistic is None else _jackknife(samples, statistic)
    value, low, high = (float(pick(each.values)) for each in band)
    return Fit(what, value, max(low, floor), high, at_least, at_most)


def _jackknife(samples: xr.DataArray, statistic: Statistic) -> Band:
    """The interval of a statistic, as that of the mean of each seed's influence on it.

    Cells share their seeds, so a seed is left out of all at once. Where the statistic has no value
    at the low ends of the means, as a logarithm has none at 0, it could lie anywhere.
    """
    samples, seeds = samples.astype(float), samples.sizes["seed"]
    means, lows, _ = mean_and_band(samples)
    value, left_out = statistic(means), statistic(means + (means - samples) / (seeds - 1))
    influences = (seeds - 1) * (left_out.mean("seed", skipna=False) - left_out)
    _, low, high = mean_and_band(value + influences, Limits())
    is_bounded = statistic(lows).notnull() & low.notnull()
    return value, low.where(is_bounded, -np.inf), high.where(is_bounded, np.inf)


def exponent(x: xr.DataArray, y: xr.DataArray) -> xr.DataArray:
    """The least-squares slope of log y against log x, along the one dimension of x."""
    centred = np.log(x.astype(float)) - np.log(x.astype(float)).mean()
    return xr.dot(centred, np.log(y.where(y > 0)), dim=x.dims) / (centred**2).sum()


def ratio(above: xr.DataArray, below: xr.DataArray) -> xr.DataArray:
    """NaN unless the divisor is positive."""
    return above / below.where(below > 0)
