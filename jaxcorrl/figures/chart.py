"""The lines and bands of a plot of results, and the words on them."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxcorrl.figures import lettering, style
from jaxcorrl.figures.style import plain, power_of_ten
from jaxcorrl.results.intervals import Limits, mean_and_band
from jaxcorrl.results.selection import in_cells
from jaxcorrl.results.summary import unit_in_words
from jaxcorrl.results.text import number
from jaxcorrl.results.words import ROLES, short_labels, title_for, what_is_averaged, words_for

Place = dict[str, str | float]  # a value of each of some axes
Shares = tuple[float, float] | None  # the quantiles that bound a band, or None for an interval
_TITLES = {
    "episode": "Episodes",
    "corruption": "Corruption spent, $C^r + C^p$",
    "reward_corruption": "Reward corruption $C^r$",
    "transition_corruption": "Transition corruption $C^p$",
}
_IN_UNITS_OF_CORRUPTION = ("reward_corruption", "adversary_reward_budget")
_WIDE_RANGE = 100  # the ratio from which a linear axis would crowd the smaller values
_FLAT_PANEL = 30  # the ratio of two panels' peaks from which a shared linear axis hides one


class Averaging(NamedTuple):
    """How the seeds, and any models, become a centre and a band."""

    shares: Shares = None
    over: str | None = None

    def bands(self, values: xr.DataArray, limits: Limits) -> xr.DataArray:
        """The centre, the low end and the high end, along a first axis."""
        values = values.astype(float).where(np.isfinite(values))
        if self.shares is None:
            parts = list(mean_and_band(values, limits, self.over))
        else:
            axes = ["seed", self.over] if self.over else ["seed"]
            parts = list(values.quantile([0.5, *self.shares], axes, skipna=False))
        parts = [part.reset_coords(drop=True) for part in parts]
        return xr.concat(parts, "part of the band").rename(values.name)

    def note(self, values: xr.DataArray) -> str:
        seeds, models = values.sizes["seed"], values.sizes.get(self.over, 1)
        if self.shares is None or seeds * models == 1:
            return what_is_averaged(seeds, self.over, models)
        low, high = (f"{100 * share:g}%" for share in self.shares)
        runs = f"{seeds:,} seeds" + (f" on each of {models:,} models" if self.over else "")
        return f"Medians of {runs}, with {low} to {high}"


@dataclasses.dataclass(frozen=True)
class Chart:
    """All that a figure's panels show.

    Attributes:
        y: the `Averaging.bands` of the variable.
        along: the axis whose values are the points of a line.
        lines: the axes whose values are the lines.
        whole: the variable in all the results, so that a line keeps its look and its name in a
            figure of a part of them.
        reward_unit: of C^r, in each cell.
        x: the bands of another variable, at which the points stand. Without it they stand at
            the values of `along`.
    """

    y: xr.DataArray
    along: str
    lines: Sequence[str]
    whole: xr.DataArray
    reward_unit: xr.DataArray
    x: xr.DataArray | None = None

    @property
    def names(self) -> list[str]:
        """Those along the horizontal axis, if it has no numbers."""
        if self.x is not None or self._is_ordered:
            return []
        return [self._label(self.along, each) for each in self.y[self.along].values.tolist()]

    def draw(self, axes: Axes, panel: Place) -> None:
        """One panel's lines and bands."""
        order = np.argsort(self.y[self.along].values) if self._is_ordered else slice(None)
        styles = styles_of(self.y if "episode" in self.lines else self.whole, self.lines)
        places = places_of(self.y, self.lines)
        for index, place in enumerate(places):
            centre, low, high = self.y.sel(panel | place).values.reshape(3, -1)[:, order]
            label, look = self.caption(place, ", "), styles[tuple(place.values())]
            if np.isnan(centre).all():
                continue
            if self.x is not None:
                at, left, right = self.x.sel(panel | place).values.reshape(3, -1)[:, order]
            elif self._is_ordered:
                at = self.y[self.along].values[order]
            else:
                at = np.arange(len(centre)) + 0.6 * ((index + 0.5) / len(places) - 0.5)
            # Spending need not rise with the budget, and a band that turns back cannot be read.
            has_bars = self.x is not None and self.along != "episode"
            if self._is_ordered and len(centre) > 1 and not has_bars:
                style.curve(axes, at, (centre, low, high), label, **look)
                continue
            # Names have no order, so no line joins them.
            look = look if self._is_ordered else look | {"linestyle": "none"}
            axes.plot(at, centre, label=style.shown_in_legend(label), **look)
            axes.vlines(at, low, high, look["color"], linewidth=0.8)
            if has_bars:
                axes.hlines(centre, left, right, look["color"], linewidth=0.8)

    def scale(self, axes: Axes, panel: Place, scales: str) -> None:
        """Make the axes that `scales` names logarithmic, for a panel, or with {} for all."""
        numbers = {"y": self.y[0].sel(panel).values}
        if not self.names:
            numbers["x"] = self._across(panel)
        for which, values in numbers.items():
            if which in scales:
                style.log_scale(axes, which, values)
                axes.autoscale_view()  # A symlog axis would keep the margins of a linear one.
            lettering.number_ticks(getattr(axes, f"{which}axis"), values)

    def suitable_scales(self, shared: Sequence[Place]) -> str:
        """Which axes must be logarithmic, if every point and `shared` panel is to be seen."""
        is_swept = self.along != "episode" and not self.names
        peaks = [np.fmax.reduce(abs(self.y[0].sel(panel).values), axis=None) for panel in shared]
        is_wide = is_swept and _ratio(self._across({})) >= _WIDE_RANGE
        if _ratio(np.array(peaks)) >= _FLAT_PANEL:
            return "xy" if is_wide or self.along == "episode" else "y"
        if not is_wide:
            return ""
        return "xy" if _ratio(self.y[0].values) >= _WIDE_RANGE else "x"

    def x_label(self, panels: Sequence[Place]) -> str:
        name = self.along if self.x is None else str(self.x.name)
        return self._with_unit(_TITLES.get(name, plain(title_for(name))), name, panels)

    def y_label(self, panels: Sequence[Place]) -> str:
        name = str(self.y.name or "Value")
        title = _TITLES.get(name, plain(title_for(name)))
        if self.y.sizes.get("episode") == 1 and self.along != "episode":
            title += f" at T = {power_of_ten(self.y.episode.item())}"
        return self._with_unit(title, name, panels)

    def caption(self, place: Place, between: str) -> str:
        """Labels speak for themselves, and a parameter's value needs its name."""
        labels = {axis: self._label(axis, value) for axis, value in place.items()}
        return between.join(
            label if axis in ROLES else f"{plain(words_for(axis))} = {label}"
            for axis, label in labels.items()
        )

    @property
    def _is_ordered(self) -> bool:
        points = self.y[self.along].values
        if points.dtype.kind not in "iuf":
            return False
        # An infinite budget has no place on an axis, but what it spent has.
        return self.x is not None or bool(np.isfinite(points).all())

    def _across(self, panel: Place) -> np.ndarray:
        return (self.y[self.along] if self.x is None else self.x[0].sel(panel)).values.astype(float)

    def _label(self, axis: str, value: str | float) -> str:
        labels = self.whole[axis].values.tolist()
        if self.whole[axis].dtype.kind not in "iuf":
            return plain(short_labels(axis, labels)[labels.index(value)])
        rounded = [float(number(each).replace(",", "")) for each in labels]
        is_distinct = len(set(rounded)) == len(labels) and np.isfinite(value)
        return power_of_ten(rounded[labels.index(value)]) if is_distinct else plain(value)

    def _with_unit(self, title: str, name: str, panels: Sequence[Place]) -> str:
        if name not in _IN_UNITS_OF_CORRUPTION:
            return title
        kept = {axis: self.y[axis] for axis in self.whole.dims if axis in self.y.dims}
        cells = in_cells(self.reward_unit, self.whole.sel(kept))
        own = [cells.sel({x: at for x, at in each.items() if x in cells.dims}) for each in panels]
        return f"{title}\n({unit_in_words(own)})"


def places_of(values: xr.DataArray | xr.Dataset, axes: Sequence[str]) -> list[Place]:
    cells = itertools.product(*(values[axis].values.tolist() for axis in axes))
    return [dict(zip(axes, cell, strict=True)) for cell in cells]


def styles_of(values: xr.DataArray, lines: Sequence[str]) -> dict[tuple, style.Style]:
    """With several axes, the first gives the colour and the marker, and the rest the dashes."""
    firsts, rests = (
        [tuple(x.values()) for x in places_of(values, part)] for part in (lines[:1], lines[1:])
    )
    own = style.line_styles(first[0] if first else "" for first in firsts).values()
    dashes = style.line_styles(range(len(rests))).values()
    return {
        first + rest: look | ({"linestyle": other["linestyle"]} if rest else {})
        for first, look in zip(firsts, own, strict=True)
        for rest, other in zip(rests, dashes, strict=True)
    }


def _ratio(values: np.ndarray) -> float:
    """Of the largest of the positive values to the least."""
    positive = values[values > 0]
    return positive.max() / positive.min() if positive.size else 1
