"""`jc.plot`: any variable of a sweep, against any of its axes."""

import dataclasses
import itertools
import math
import os
from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.figures import style
from jaxcorrl.figures.style import COLUMN, plain, power_of_ten
from jaxcorrl.results import selection
from jaxcorrl.results.intervals import Limits, limits_of, mean_and_band
from jaxcorrl.results.selection import Names, Results, Where
from jaxcorrl.results.summary import reward_unit, unit_in_words
from jaxcorrl.results.text import label_of

MAX_PANELS = 24
MAX_LINES = 40
BAND = (0.05, 0.95)  # of the seeds, about a median
_TITLES = {
    "episode": "Episodes",
    "learner": "Learner",
    "adversary": "Adversary",
    "mdp": "MDP",
    "horizon": "Horizon",
    "regret": "Regret",
    "reward_corruption": "Reward corruption $C^r$",
    "transition_corruption": "Transition corruption $C^p$",
    "corrupted_episodes": "Corrupted episodes",
}
_ROLES = ("learner", "adversary", "mdp")
_IN_UNITS_OF_CORRUPTION = ("reward_corruption", "adversary_reward_budget")
Place = dict[str, str | float]  # a value of each of some axes
Shares = tuple[float, float] | None  # the quantiles that bound a band, or None for an interval


def plot(
    results: Results,
    x: str = "episode",
    y: str = "regret",
    *,
    lines: Names = None,
    where: Where = None,
    quantiles: bool | tuple[float, float] = False,
    log: bool | str = False,
    title: str | None = None,
    legend: bool = True,
    width: float = COLUMN,
    ax: Axes | None = None,
    out: str | os.PathLike | None = None,
) -> Figure:
    """Draw means over seeds with their 95% intervals, or quantiles.

    Only seeds are averaged. An axis that is not named makes panels, or more lines if `ax` is given.
    The exception is `episode`, of which the last is taken. Matplotlib's settings are left alone.

    Args:
        results: what `sweep` gives, its folder, or an array computed from it.
        x: an axis, such as "episode", "mdp" or "adversary.reward_budget".
        y: any variable of the results.
        lines: the axis, or axes, whose values are the lines. By default the learners, or if there
            is only one, the next axis that varies.
        where: the value, or the list of values, to keep of some axes.
        quantiles: draw the median, in a band from 5% to 95% of the seeds, or between two shares.
        log: True, "x" or "y". An axis that must show 0 is linear near it, and says so.
        title: text for above the figure, or above `ax`.
        legend: whether to draw one.
        width: of a new figure, in inches.
        ax: axes to draw into.
        out: a .pdf, .png or .svg to write the whole figure to, with TrueType fonts.

    Returns:
        The figure. The `savefig` of a new one embeds TrueType fonts too. For a figure of your own,
        use `out`, or `plt.style.use("jaxcorrl.paper")`.
    """
    shares, scales = _shares(quantiles), _scales(log)
    width, legend = checks.number("width", width, 1.5, 100), checks.switch("legend", legend)
    style.check_file(out)
    style.check_axes(ax)
    results = selection.opened(results)
    whole = selection.variable_of(results, y)
    x, named = selection.axis_named(whole, x), selection.axes_named(whole, lines)
    values = selection.at_the_end(whole, [x, *named], where)
    others = selection.other_axes(values, [x, *named])
    if lines is None:
        varying = sorted(others, key=lambda axis: axis != "learner")
        named = varying[:1]
        if not named and "learner" in values.dims and x != "learner":
            named = ["learner"]
    others = [axis for axis in others if axis not in named]
    if ax is not None:
        named, others = named + others, []
    _check_count(values, named, MAX_LINES, "lines")
    _check_count(values, others, MAX_PANELS, "panels")
    selection.warn_of_gaps(values)
    note = note_on(values.sizes["seed"], shares)
    # From all the results, so that a line looks the same whatever `where` keeps.
    styles = styles_of(whole if "episode" not in named else values, named)
    chart = Chart(x, named, styles, shares, limits_of(whole, results), reward_unit(results))

    if ax is not None:
        chart.draw(ax, values, scales)
        style.mark_symlog(ax)
        if title:
            ax.set_title(plain(title))
        if legend:
            ax.legend(
                *ax.get_legend_handles_labels(),
                title=plain(note),
                loc="best",
                frameon=False,
                fontsize="small",
                title_fontsize="x-small",
                handlelength=3.2,
            )
        figure = style.figure_of([ax])
    else:
        places = places_of(values, others)
        columns = min(len(places), max(int(width / (2.1 if len(places) < 4 else 1.6)), 1))
        columns = -(-len(places) // -(-len(places) // columns))
        size = (width / columns, max(min(0.68 * width / columns, 3.5), 1.6))
        with style.canvas(
            plain(title or ""), len(places), columns, size, note=plain(note), legend=legend
        ) as panels:
            for axes, place in zip(panels, places, strict=True):
                chart.draw(axes, values.sel(place), scales)
                axes.set_title(caption(place, "\n", int(14 * size[0])))
        figure = style.figure_of(panels)
    if out is not None:
        style.save(figure, out)
    return figure


@dataclasses.dataclass(frozen=True)
class Chart:
    """What all the panels of a figure share."""

    x: str
    lines: Sequence[str]
    styles: dict[tuple, style.Style]
    shares: Shares
    limits: Limits
    reward_unit: xr.DataArray

    def draw(self, axes: Axes, values: xr.DataArray, scales: str) -> None:
        """One panel. Besides `x`, `lines` and `seed`, each axis of `values` has one value."""
        x = self.x
        if numeric := values[x].dtype.kind in "iuf" and bool(np.isfinite(values[x]).all()):
            values = values.sortby(x)
        else:
            names = [plain(name, 24) for name in values[x].values]
            ticks = range(len(names))
            axes.set_xticks(ticks, names, rotation=30, ha="right", rotation_mode="anchor")
        bands, places = self._bands(values), places_of(values, self.lines)
        for index, place in enumerate(places):
            centre, low, high = band = [each.sel(place).values.ravel() for each in bands]
            label, look = caption(place, ", ", 44), self.styles[tuple(place.values())]
            if np.isnan(centre).all():
                continue
            if numeric and len(centre) > 1:
                style.curve(axes, values[x].values, band, label, **look)
                continue
            # Names have no order, so no line joins them.
            apart = np.arange(len(centre)) + 0.6 * ((index + 0.5) / len(places) - 0.5)
            at, label = values[x].values if numeric else apart, style.shown_in_legend(label)
            axes.plot(at, centre, look["marker"], color=look["color"], label=label)
            axes.vlines(at, low, high, look["color"])
        self._name_axes(axes, values)
        if numeric and "x" in scales:
            style.log_scale(axes, "x", values[x])
        if "y" in scales:
            style.log_scale(axes, "y", bands[0])

    def _bands(self, values: xr.DataArray) -> Sequence[xr.DataArray]:
        values = values.astype(float).where(np.isfinite(values))
        if self.shares is None:
            return mean_and_band(values, self.limits)
        return list(values.quantile([0.5, *self.shares], "seed", skipna=False))

    def _name_axes(self, axes: Axes, values: xr.DataArray) -> None:
        def with_unit(title: str, name: str) -> str:
            if name not in _IN_UNITS_OF_CORRUPTION:
                return title
            return f"{title}\n({unit_in_words(selection.in_cells(self.reward_unit, values))})"

        y = str(values.name or "Value")
        title = _TITLES.get(y, plain(y, 30))
        if values.sizes.get("episode") == 1 and self.x != "episode":
            title += f" at T = {power_of_ten(values.episode.item())}"
        axes.set(xlabel=with_unit(_axis_title(self.x), self.x), ylabel=with_unit(title, y))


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


def caption(place: Place, between: str, width: int) -> str:
    """Labels speak for themselves, and a parameter's value needs its name."""
    words = (
        label_of(value) if axis in _ROLES else f"{_words(axis)} = {label_of(value)}"
        for axis, value in place.items()
    )
    return between.join(plain(each, width) for each in words)


def note_on(seeds: int, shares: Shares) -> str:
    if shares is None or seeds == 1:
        return style.bands_note(seeds)
    return f"Medians of {seeds:,} seeds, with {100 * shares[0]:g}% to {100 * shares[1]:g}%"


def _words(axis: str) -> str:
    """adversary_reward_budget is the reward budget."""
    role, _, parameter = axis.partition("_")
    return parameter.replace("_", " ") if role in _ROLES and parameter else axis


def _axis_title(axis: str) -> str:
    words = _words(axis)
    return _TITLES.get(axis) or plain(words if words == axis else words.capitalize())


def _shares(quantiles: bool | tuple[float, float]) -> Shares:
    if isinstance(quantiles, bool | np.bool_):
        return BAND if quantiles else None
    if np.shape(quantiles) != (2,):
        raise InputError(f"quantiles must be True, or two shares like (0.1, 0.9); got {quantiles}")
    low, high = quantiles
    return checks.number("quantiles[0]", low, 0, 0.5), checks.number("quantiles[1]", high, 0.5, 1)


def _scales(log: bool | str) -> str:
    if isinstance(log, bool | np.bool_):
        return "xy" if log else ""
    return checks.one_of("log", log, ("x", "y", "xy"))


def _check_count(values: xr.DataArray, axes: Sequence[str], most: int, what: str) -> None:
    if (count := math.prod(values.sizes[axis] for axis in axes)) > most:
        raise InputError(
            f"{' and '.join(axes)} would make {count:,} {what}, over the limit of {most}; keep "
            "fewer with where, or put a swept parameter on x"
        )
