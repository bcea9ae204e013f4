"""An audit's figure: regret against the budget, with each learner named at its curve."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxcorrl.figures import style
from jaxcorrl.figures.style import plain, power_of_ten
from jaxcorrl.results.intervals import limits_of, mean_and_band

_SIZE = (5.4, 3.6)  # inches
_LINE_HEIGHT, _LETTER_WIDTH = 0.042, 0.0135  # of a label, as shares of the panel
_LABEL_LETTERS = 28
_MOST_TICKS = 9


def audit_figure(results: xr.Dataset) -> Figure:
    """From the sweep that an audit reports, whose budget 0 is the clean run."""
    seeds, episodes = results.sizes["seed"], float(results.episode[-1])
    with style.canvas("", 1, 1, _SIZE, legend=False) as (axes,):
        draw_audit(axes, results)
        axes.set_ylabel(f"Regret at T = {power_of_ten(episodes)}, under the worst attack found")
        style.figure_of([axes]).supxlabel(
            f"{style.bands_note(seeds)}. An attack that was not tried may do more harm.\n"
            "A ring marks the least budget at which regret grows linearly long after the attack.",
            fontsize="small",
        )
    return style.figure_of([axes])


def draw_audit(axes: Axes, results: xr.Dataset) -> None:
    """One panel. The clean run stands one step to the left of the least budget."""
    last = results.isel(episode=-1)
    budgets, learners = last.budget.values[1:], last.learner.values.tolist()
    step = np.max(budgets[1:] / budgets[:-1]) if len(budgets) > 1 else 10
    x = np.append(budgets[0] / step, budgets)
    regret = last.regret.astype(float).where(np.isfinite(last.regret))
    bands = np.array(mean_and_band(regret, limits_of(last.regret, results)))  # [3, learner, budget]
    looks = style.line_styles(learners)
    for index, learner in enumerate(learners):
        look, band = looks[learner] | {"linestyle": "-"}, bands[:, index]
        style.curve(axes, x[1:], band[:, 1:], plain(learner), **look)
        axes.plot(x[:2], band[0, :2], **look | {"linestyle": ":"})
        broken = last.budget.values == last.breakdown.values[index]
        axes.plot(x[broken], band[0, broken], "o", color=look["color"], fillstyle="none", ms=9)

    most = float((last.optimal_value - last.worst_value).max() * last.episode)
    if np.nanmax(bands[0], initial=0) > most / 30:
        axes.axhline(most, color="0.7", linewidth=0.6, zorder=0)
        axes.annotate(
            "the worst policy in every episode",
            (0.01, most),
            (0, 2),
            xycoords=axes.get_yaxis_transform(),
            textcoords="offset points",
            color="0.4",
            fontsize="small",
        )
    axes.set(xscale="log", xlabel="Budget for $C^r + C^p$")
    style.log_scale(axes, "y", bands[0])
    shown = budgets[:: -(-len(budgets) // _MOST_TICKS)]
    axes.set_xticks([x[0], *shown], ["none", *map(_tick, shown)])
    axes.xaxis.minorticks_off()
    _name_curves(axes, x, bands[0], {plain(x, _LABEL_LETTERS): looks[x]["color"] for x in learners})


def _tick(budget: float) -> str:
    return power_of_ten(float(f"{budget:.3g}"))


def _name_curves(axes: Axes, x: np.ndarray, means: np.ndarray, colours: dict[str, str]) -> None:
    """Put each name beside its curve [N], at the end where the curves lie further apart."""
    axes.autoscale_view()
    to_panel = axes.transScale + axes.transLimits
    ends = {
        end: np.nan_to_num(to_panel.transform([(x[end], y) for y in means[:, end]])[:, 1])
        for end in (-1, 0)
    }
    lines = np.array([label.count("\n") + 1 for label in colours])
    placed = {end: _spread(heights, _LINE_HEIGHT * lines) for end, heights in ends.items()}
    end = min(ends, key=lambda end: np.abs(placed[end] - ends[end]).sum())

    letters = max(len(line) for label in colours for line in label.split("\n"))
    room, span = _LETTER_WIDTH * letters + 0.04, x[-1] / x[0]
    margins = span ** (room / (1 - room)), span**0.04
    left, right = margins if end == 0 else margins[::-1]
    axes.set_xlim(x[0] / left, x[-1] * right)
    for (label, colour), height in zip(colours.items(), placed[end], strict=True):
        axes.annotate(
            label,
            (x[end], height),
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
