"""`jc.plot`: any variable of a sweep, against any of its axes."""

import math
import os
from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.figures import lettering, style
from jaxcorrl.figures.chart import Averaging, Chart, Shares, places_of
from jaxcorrl.figures.panels import View, figure_of_panels
from jaxcorrl.figures.style import plain
from jaxcorrl.results import selection
from jaxcorrl.results.derived import attack_axes, derived_from, is_audit
from jaxcorrl.results.intervals import limits_of
from jaxcorrl.results.selection import Names, Results, Where
from jaxcorrl.results.summary import reward_unit

MAX_PANELS = 24
MAX_LINES = 40
BAND = (0.05, 0.95)  # of the seeds, about a median


def plot(
    results: Results,
    x: str | None = None,
    y: str = "regret",
    *,
    lines: Names = None,
    where: Where = None,
    over: str | None = None,
    along: str | None = None,
    quantiles: bool | tuple[float, float] = False,
    log: bool | str | None = None,
    share: bool = True,
    title: str | None = None,
    legend: bool = True,
    width: float | None = None,
    ax: Axes | None = None,
    out: str | os.PathLike | None = None,
) -> Figure:
    """Draw means over seeds with their 95% intervals, or quantiles.

    An axis that is not named is never averaged. It makes panels, or more lines if `ax` is given.
    The exception is `episode`, of which the last is taken. Matplotlib's settings are left alone.

    Args:
        results: what `sweep` gives, its folder, an array computed from it, or your own `Run`s.
        x: an axis, such as "mdp" or "adversary.reward_budget". By default the episodes, or for an
            audit the budget. Or a variable, such as "corruption": the C^r + C^p that was spent.
        y: any variable of the results, or "excess_regret": that above the same seed's clean run.
        lines: the axis, or axes, whose values are the lines. By default the learners, or if there
            is only one, the next axis that varies.
        where: the value, or the list of values, to keep of some axes. Of `episode`, it takes the
            nearest record, with a warning that names it.
        over: an axis to average as well, such as "mdp" or "mdp.seed". The intervals then treat its
            values as a random sample of a larger family, like the seeds.
        along: if `x` is a variable, the axis whose values are a line's points. By default the
            attack's budget, or else another swept number of the attack's, or else the episodes.
        quantiles: draw the median, in a band from 5% to 95% of the seeds, or between two shares.
        log: True, False, "x" or "y". By default an axis is logarithmic if swept values span a
            factor of 100, or if a panel would look flat. One that must show 0 is linear near it.
        share: whether all panels have the same axes.
        title: text for above the figure, or above `ax`.
        legend: whether to draw one.
        width: of a new figure, in inches. By default 3.25 for one panel, and 6.75 for several.
        ax: axes to draw into.
        out: a .pdf, .png or .svg to write the whole figure to, with TrueType fonts.

    Returns:
        The figure. The `savefig` of a new one embeds TrueType fonts too. For a figure of your own,
        use `out`, or `plt.style.use("jaxcorrl.paper")`.
    """
    shares, scales = _shares(quantiles), _scales(log)
    width = None if width is None else checks.number("width", width, 1.5, 100)
    legend, share = checks.switch("legend", legend), checks.switch("share", share)
    style.check_file(out)
    style.check_axes(ax)
    results = selection.opened(results)
    whole = selection.variable_of(results, y)
    x, named = horizontal(results, whole, x), selection.axes_named(whole, lines)
    over = selection.averaged_axis(whole, over)
    along = _along(whole, x, along, [*named, over])
    values = selection.at_the_end(whole, [along, *named], where)
    averaging = Averaging(shares, selection.averaged_axis(values, over))
    others = selection.other_axes(values, [along, *named, over])
    if lines is None:
        named = sorted(others, key=lambda axis: axis != "learner")[:1]
        if not named and "learner" in values.dims and along != "learner":
            named = ["learner"]
    others = [axis for axis in others if axis not in named]
    if ax is not None:
        named, others = named + others, []
    _check_count(values, named, MAX_LINES, "lines")
    _check_count(values, others, MAX_PANELS, "panels")
    selection.warn_of_gaps(values)

    across = None if x == along else _bands_of(results, x, values, averaging)
    bands = averaging.bands(values, limits_of(whole, results))
    chart = Chart(bands, along, named, whole, reward_unit(results), across)
    places, note = places_of(values, others), averaging.note(values)
    if ax is not None:
        # The scales of a user's axes are theirs to choose.
        figure = _draw_into(ax, chart, scales or "", title, note if legend else None)
    else:
        if scales is None:
            scales = chart.suitable_scales(places if share else [])
        views = [View(place, scales) for place in places]
        figure = figure_of_panels(
            chart, views, note, title=title, width=width, legend=legend, share=share
        )
    if out is not None:
        style.save(figure, out)
    return figure


def horizontal(results: xr.Dataset | xr.DataArray, whole: xr.DataArray, x: str | None) -> str:
    """The axis or the variable that `x` names."""
    variables = [*results, *derived_from(results)] if isinstance(results, xr.Dataset) else []
    if x is None:
        is_final = is_audit(results) or whole.sizes.get("episode", 1) == 1
        x = _attacks_number(whole, []) if is_final else "episode"
    if x in variables:
        return x
    try:
        return selection.axis_named(whole, x)
    except InputError:
        axes = [axis for axis in whole.dims if axis != "seed"]
        return checks.one_of("x", str(x).replace(".", "_"), list(map(str, [*axes, *variables])))


def _along(whole: xr.DataArray, x: str, typed: str | None, taken: list[str | None]) -> str:
    """The axis whose values are the points of a line."""
    if x not in whole.dims:
        return selection.axis_named(whole, typed or _attacks_number(whole, taken))
    if typed is not None:
        raise InputError(f'along is for an x such as "corruption"; the lines already run along {x}')
    return x


def _attacks_number(whole: xr.DataArray, taken: list[str | None]) -> str:
    """The swept budget, or else the attack's most finely swept number, or else the episodes."""
    swept = [x for x in attack_axes(whole) if whole[x].dtype.kind in "iuf" and whole.sizes[x] > 1]
    free = [axis for axis in swept if axis not in taken]
    return max(free, key=lambda x: (x.endswith("budget"), whole.sizes[x]), default="episode")


def _bands_of(
    results: Results, name: str, cells: xr.DataArray, averaging: Averaging
) -> xr.DataArray:
    """Those of a second variable, in the same cells."""
    results = selection.opened(results)
    whole = selection.variable_of(results, name)
    if lacking := set(whole.dims) ^ set(cells.dims):
        raise InputError(f"{name} and {cells.name} cannot be paired: only one has {lacking.pop()}")
    selection.warn_of_gaps(values := selection.in_cells(whole, cells))
    return averaging.bands(values, limits_of(whole, results))


def _draw_into(
    axes: Axes, chart: Chart, scales: str, title: str | None, note: str | None
) -> Figure:
    figure = style.figure_of([axes])
    across = axes.bbox.width / figure.dpi
    chart.draw(axes, {})
    chart.scale(axes, {}, scales)
    if chart.names:
        lettering.name_ticks(axes, chart.names, across)
    axes.set(xlabel=chart.x_label([{}]), ylabel=chart.y_label([{}]))
    style.mark_symlog(axes)
    if title:
        axes.set_title(plain(title))
    if note is not None:
        legend = axes.legend(
            *axes.get_legend_handles_labels(),
            title=plain(note),
            loc="best",
            frameon=False,
            fontsize="small",
            title_fontsize="x-small",
            handlelength=3.2,
        )
        style.wrap_legend(legend, across)
    return figure


def _shares(quantiles: bool | tuple[float, float]) -> Shares:
    if isinstance(quantiles, bool | np.bool_):
        return BAND if quantiles else None
    if np.shape(quantiles) != (2,):
        raise InputError(f"quantiles must be True, or two shares like (0.1, 0.9); got {quantiles}")
    low, high = quantiles
    return checks.number("quantiles[0]", low, 0, 0.5), checks.number("quantiles[1]", high, 0.5, 1)


def _scales(log: bool | str | None) -> str | None:
    if log is None:
        return None
    if isinstance(log, bool | np.bool_):
        return "xy" if log else ""
    return checks.one_of("log", log, ("x", "y", "xy"))


def _check_count(values: xr.DataArray, axes: Sequence[str], most: int, what: str) -> None:
    if (count := math.prod(values.sizes[axis] for axis in axes)) > most:
        raise InputError(
            f"{' and '.join(axes)} would make {count:,} {what}, over the limit of {most}; keep "
            "fewer with where, or put a swept parameter on x"
        )
