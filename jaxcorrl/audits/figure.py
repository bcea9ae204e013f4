"""An audit's figure: regret against the budget, with each learner named at its curve."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxcorrl.figures import style
from jaxcorrl.figures.style import plain, power_of_ten
from jaxcorrl.results.intervals import limits_of, mean_and_band

_SIZE = (5.4, 3.6)  # inches
_LINE_HEIGHT, _LETTER_WIDTH = 0.12, 0.058  # of a label, in inches
_LABEL_LETTERS = 28
_MOST_TICKS = 9


def audit_table(results: xr.Dataset) -> pd.DataFrame:
    """A row for each learner and budget of the sweep that an audit reports. Budget 0 is clean."""
    last = results.isel(episode=-1)
    regret = last.regret.astype(float).where(np.isfinite(last.regret))
    band = mean_and_band(regret, limits_of(last.regret, results))
    columns = dict(zip(("mean", "low", "high"), band, strict=True)) | {
        "breakdown": last.breakdown,
        "most": (last.optimal_value - last.worst_value) * last.episode,
        "attack": last.attack,
        "seeds": last.sizes["seed"],
    }
    cells = xr.Dataset(columns).reset_coords(drop=True)
    return cells.to_dataframe(["learner", "budget"]).reset_index()


def audit_figure(results: xr.Dataset) -> Figure:
    seeds, episodes = results.sizes["seed"], float(results.episode[-1])
    with style.canvas("", 1, 1, _SIZE, legend=False) as (axes,):
        axes.set_ylabel(f"Regret at T = {power_of_ten(episodes)}, under the worst attack found")
        draw_audit(axes, audit_table(results))
        style.figure_of([axes]).supxlabel(
            f"{style.bands_note(seeds)}. An attack that was not tried may do more harm.\n"
            "A ring marks the least budget at which regret grows linearly long after the attack.",
            fontsize="small",
        )
    return style.figure_of([axes])


def draw_audit(axes: Axes, table: pd.DataFrame) -> None:
    """One panel, from rows of `audit_table`. The clean run stands left of the least budget."""
    budgets = np.unique(table.budget[table.budget > 0])
    none = budgets[0] / (np.max(budgets[1:] / budgets[:-1]) if len(budgets) > 1 else 10)
    looks, ends = style.line_styles(table.learner), {}
    for learner, own in table.sort_values("budget").groupby("learner", sort=False):
        x, means = own.budget.where(own.budget > 0, none).values, own["mean"].values
        look, broken = looks[learner], (own.budget == own.breakdown).values
        axes.plot(x[:2], means[:2], ":", color=look["color"], marker=look["marker"])
        axes.plot(x[1:], means[1:], "-", color=look["color"], marker=look["marker"])
        # A few trapped seeds give an interval that reaches 0, and its band would hide the rest.
        axes.vlines(x, own.low, own.high, look["color"], linewidth=0.6, alpha=0.6)
        axes.plot(x[broken], means[broken], "o", color=look["color"], fillstyle="none", ms=9)
        ends[learner] = means[[0, -1]]

    if table["mean"].max() > (most := table.most.max()) / 30:
        axes.hlines(most, none, budgets[-1], "0.7", linewidth=0.6, zorder=0)
        axes.annotate(
            "the worst policy",
            (none, most),
            (0, 2),
            textcoords="offset points",
            color="0.4",
            fontsize="small",
        )
    axes.set(xscale="log", xlabel="Budget for $C^r + C^p$")
    style.log_scale(axes, "y", table["mean"])
    if axes.get_yscale() == "log":
        axes.set_ylim(table["mean"].min() / 2, table["mean"].max() * 3)
    shown = budgets[:: -(-len(budgets) // _MOST_TICKS)]
    axes.set_xticks([none, *shown], ["none", *map(_tick, shown)])
    axes.xaxis.minorticks_off()
    colours = {plain(learner, _LABEL_LETTERS): looks[learner]["color"] for learner in ends}
    _name_curves(axes, np.array([none, budgets[-1]]), np.array(list(ends.values())), colours)


def _tick(budget: float) -> str:
    return power_of_ten(float(f"{budget:.3g}"))


def _name_curves(axes: Axes, x: np.ndarray, means: np.ndarray, colours: dict[str, str]) -> None:
    """Put each name beside its curve's ends [N, 2], on the side where they lie further apart."""
    axes.autoscale_view()
    width, height = np.array(axes.bbox.size) / style.figure_of([axes]).dpi
    to_panel = axes.transScale + axes.transLimits
    ends = {
        end: np.nan_to_num(to_panel.transform([(x[end], y) for y in means[:, end]])[:, 1])
        for end in (-1, 0)
    }
    lines = np.array([label.count("\n") + 1 for label in colours])
    placed = {end: _spread(heights, _LINE_HEIGHT / height * lines) for end, heights in ends.items()}
    end = min(ends, key=lambda end: np.abs(placed[end] - ends[end]).sum())

    letters = max(len(line) for label in colours for line in label.split("\n"))
    room, span = min((_LETTER_WIDTH * letters + 0.15) / width, 0.6), x[-1] / x[0]
    margins = span ** (room / (1 - room)), span**0.04
    left, right = margins if end == 0 else margins[::-1]
    axes.set_xlim(x[0] / left, x[-1] * right)
    for (label, colour), level in zip(colours.items(), placed[end], strict=True):
        axes.annotate(
            label,
            (x[end], level),
            (-7 if end == 0 else 7, 0),
            xycoords=axes.get_xaxis_transform(),
            textcoords="offset points",
            color=colour,
            ha="right" if end == 0 else "left",
            va="center",
            annotation_clip=False,
        )


def _spread(heights: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The centres [N] nearest to these heights at which labels of these sizes do not overlap."""
    from scipy.optimize import isotonic_regression

    order = np.argsort(heights)
    stacked = np.cumsum(sizes[order]) - sizes[order] / 2
    floors = isotonic_regression(heights[order] - stacked).x
    placed = np.empty_like(heights)
    placed[order] = stacked + np.clip(floors, 0, max(1 - sizes.sum(), 0))
    return placed
