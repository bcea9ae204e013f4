"""The figure that a sweep writes by itself, whatever its grid."""

import math

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jaxcorrl.figures import plot, style
from jaxcorrl.results import selection
from jaxcorrl.results.intervals import limits_of
from jaxcorrl.results.summary import reward_unit


def overview(dataset: xr.Dataset, quantiles: bool = False) -> Figure:
    """A line for each learner. One panel is drawn twice, on linear and on logarithmic axes."""
    regret, shares = selection.variable_of(dataset, "regret"), plot.BAND if quantiles else None
    varied = selection.other_axes(regret, ["learner", "episode"])
    swept = [axis for axis in varied if axis not in ("mdp", "adversary")]
    x = max(swept, key=dataset.sizes.__getitem__, default="episode")
    regret = selection.at_the_end(regret, [x], None)
    places = plot.places_of(regret, [axis for axis in varied if axis != x])
    views = [(place, "") for place in places[: plot.MAX_PANELS]]
    if not varied:
        views.append(({}, "xy"))
    note = plot.note_on(regret.sizes["seed"], shares)
    if len(places) > plot.MAX_PANELS:
        note += f". The first {plot.MAX_PANELS} of {len(places):,} panels"
    columns = len(views) if len(views) < 4 else min(math.ceil(math.sqrt(len(views))), 4)
    styles = plot.styles_of(regret, ["learner"])
    limits = limits_of(regret, dataset)
    chart = plot.Chart(x, ["learner"], styles, shares, limits, reward_unit(dataset))
    with style.canvas("", len(views), columns, note=style.plain(note)) as panels:
        for axes, (place, scales) in zip(panels, views, strict=True):
            chart.draw(axes, regret.sel(place), scales)
            axes.set_title(plot.caption(place, "\n", 44))
            if x == "episode":
                style.shade_attack(axes, attacked_spans(dataset.sel(place)))
    return style.figure_of(panels)


def attacked_spans(dataset: xr.Dataset) -> list[tuple[float, float]]:
    """The stretches between records in which some seed had a corrupted episode."""
    growth = np.diff(dataset.corrupted_episodes.transpose(..., "episode"), prepend=0)
    attacked = (growth > 0).reshape(-1, growth.shape[-1]).any(0)
    edges = np.flatnonzero(np.diff(attacked, prepend=False, append=False))
    moments = np.append(0, dataset.episode)[edges]
    return list(zip(moments[::2], moments[1::2], strict=True))
