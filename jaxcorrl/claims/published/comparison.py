"""A published number beside ours."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from jaxcorrl.claims.verdicts import Fit, fit
from jaxcorrl.figures.style import COLOURS, bar_reaches
from jaxcorrl.results.intervals import mean_and_band
from jaxcorrl.results.tables import Table
from jaxcorrl.results.text import estimate, number

TOLERANCE = 0.25


@dataclasses.dataclass(frozen=True)
class Comparison:
    what: str
    published: float
    regrets: xr.DataArray  # ours, over seeds

    @functools.cached_property
    def fit(self) -> Fit:
        """Our mean over the published value."""
        ratios = self.regrets / self.published
        return fit(self.what, ratios, at_least=1 - TOLERANCE, at_most=1 + TOLERANCE)

    @property
    def error(self) -> float:
        """The standard error of our mean."""
        return float(self.regrets.std(ddof=1)) / self.regrets.size**0.5

    @property
    def band(self) -> tuple[float, ...]:
        """Our mean, and the ends of its interval."""
        return tuple(map(float, mean_and_band(self.regrets)))


def as_table(comparisons: Sequence[Comparison]) -> Table:
    rows = [
        (
            each.what,
            each.fit.verdict,
            number(each.published),
            estimate(*each.band),
            str(each.regrets.size),
            estimate(each.fit.value, each.fit.low, each.fit.high),
        )
        for each in comparisons
    ]
    return Table(("Regret of", "Verdict", "Published", "Ours", "Seeds", "Ratio"), rows, words=2)


def as_data(comparisons: Sequence[Comparison]) -> pd.DataFrame:
    return pd.DataFrame(
        {"case": each.what, "published": each.published}
        | dict(zip(("mean", "low", "high"), each.band, strict=True))
        | {"standard_error": each.error, "seeds": each.regrets.size, "measure": "regret"}
        for each in comparisons
    )


def draw(axes: Axes, data: pd.DataFrame, ticks: Sequence[str]) -> None:
    """Each published value with the range that matches it, and our mean with its interval."""
    places = np.arange(len(data))
    low, span = (1 - TOLERANCE) * data.published, 2 * TOLERANCE * data.published
    axes.bar(places, span, 0.6, low, color="0.88", label=f"within {TOLERANCE:.0%}")
    axes.hlines(data.published, places - 0.3, places + 0.3, "black", label="published")
    reach = bar_reaches(data["mean"], data.low, data.high)
    axes.errorbar(
        places, data["mean"], reach, fmt="o", color=COLOURS[0], label="our mean, 95% interval"
    )
    axes.use_sticky_edges = False
    axes.set_xticks(places, ticks)
