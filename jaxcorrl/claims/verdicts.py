"""Fitted numbers with bootstrap intervals, and the verdicts that follow from them."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr

BORNE_OUT, NOT_BORNE_OUT, INCONCLUSIVE = "borne out", "not borne out", "inconclusive"
RESAMPLES = 1000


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
    statistic: Callable[[xr.DataArray], Any] = lambda means: means,
    **rule: float,
) -> Fit:
    """A statistic of the means over seeds, with a percentile bootstrap interval.

    Cells share their seeds, so all are resampled together. `statistic` gets means with one more
    dimension, `resample`, and must reduce all others. A resample for which it is NaN, such as the
    logarithm of a negative mean, could lie anywhere, and widens the interval on both sides.
    """
    seeds = samples.sizes["seed"]
    counts = np.random.default_rng(0).multinomial(seeds, np.full(seeds, 1 / seeds), RESAMPLES)
    weights = xr.DataArray(np.vstack([np.ones(seeds), counts]) / seeds, dims=("resample", "seed"))
    with np.errstate(divide="ignore", invalid="ignore"):
        value, *drawn = np.asarray(statistic(xr.dot(weights, samples.astype(float), dim="seed")))
    low, high = (
        np.quantile(np.where(np.isnan(drawn), unknown, drawn), share, method="nearest")
        for unknown, share in ((-np.inf, 0.025), (np.inf, 0.975))
    )
    return Fit(what, float(value), float(low), float(high), **rule)


def exponent(x: xr.DataArray, y: xr.DataArray) -> xr.DataArray:
    """The least-squares slope of log y against log x, along the one dimension of x."""
    centred = np.log(x.astype(float)) - np.log(x.astype(float)).mean()
    return xr.dot(centred, np.log(y.where(y > 0)), dim=x.dims) / (centred**2).sum()


def ratio(above: xr.DataArray, below: xr.DataArray) -> xr.DataArray:
    """NaN unless the divisor is positive."""
    return above / below.where(below > 0)
