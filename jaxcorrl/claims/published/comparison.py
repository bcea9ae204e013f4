"""A published number beside ours."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from jaxcorrl.claims.verdicts import Fit, fit
from jaxcorrl.figures.style import COLOURS
from jaxcorrl.results.summary import mean_and_band
from jaxcorrl.results.tables import Table, number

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
    def ours(self) -> str:
        return f"{number(float(self.regrets.mean()))} ± {number(self.error)}"


def as_table(comparisons: Sequence[Comparison]) -> Table:
    rows = [
        (
            each.what,
            each.fit.verdict,
            number(each.published),
            each.ours,
            str(each.regrets.size),
            f"{each.fit.value:.2f} ({each.fit.low:.2f} to {each.fit.high:.2f})",
        )
        for each in comparisons
    ]
    return Table(("Regret of", "Verdict", "Published", "Ours", "Seeds", "Ratio"), rows, words=2)


def as_data(comparisons: Sequence[Comparison]) -> pd.DataFrame:
    return pd.DataFrame(
        {"case": each.what, "published": each.published}
        | dict(zip(("mean", "low", "high"), map(float, mean_and_band(each.regrets)), strict=True))
        | {"standard_error": each.error, "seeds": each.regrets.size, "measure": "regret"}
        for each in comparisons
    )


def draw(axes: Axes, data: pd.DataFrame, ticks: Sequence[str]) -> None:
    """Each published value with the range that matches it, and our mean with its interval."""
    places = np.arange(len(data))
    low, span = (1 - TOLERANCE) * data.published, 2 * TOLERANCE * data.published
    axes.bar(places, span, 0.6, low, color="0.88", label=f"within {TOLERANCE:.0%}")
    axes.hlines(data.published, places - 0.3, places + 0.3, "black", label="published")
    reach = data.high - data["mean"]
    axes.errorbar(
        places, data["mean"], reach, fmt="o", color=COLOURS[0], label="our mean, 95% interval"
    )
    axes.use_sticky_edges = False
    axes.set_xticks(places, ticks)
