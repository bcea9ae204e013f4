"""The figure that a sweep writes by itself, whatever its grid."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxcorrl.figures import style
from jaxcorrl.figures.chart import Averaging, Chart, Place, places_of
from jaxcorrl.figures.panels import View, figure_of_panels
from jaxcorrl.figures.plot import MAX_PANELS
from jaxcorrl.results import selection
from jaxcorrl.results.intervals import limits_of
from jaxcorrl.results.summary import reward_unit


def overview(dataset: xr.Dataset) -> Figure:
    """A line for each learner. One panel is drawn twice, on linear and on logarithmic axes."""
    whole = selection.variable_of(dataset, "regret")
    varied = selection.other_axes(whole, ["learner", "episode"])
    swept = [axis for axis in varied if axis not in ("mdp", "adversary")]
    x = max(swept, key=dataset.sizes.__getitem__, default="episode")
    regret = selection.at_the_end(whole, [x], None)
    bands, note = Averaging().bands(regret, limits_of(regret, dataset)), Averaging().note(regret)
    chart = Chart(bands, x, ["learner"], whole, reward_unit(dataset))
    places = places_of(regret, [axis for axis in varied if axis != x])
    if len(places) > MAX_PANELS:
        note += f". The first {MAX_PANELS} of {len(places):,} panels"
        places = places[:MAX_PANELS]
    scales = chart.suitable_scales(places)
    views = [View(place, scales) for place in places] if varied else [View({}, ""), View({}, "xy")]

    def shade(axes: Axes, place: Place) -> None:
        if x == "episode":
            style.shade_attack(axes, attacked_spans(dataset.sel(place)))

    return figure_of_panels(chart, views, note, share=bool(varied), decorate=shade)


def attacked_spans(dataset: xr.Dataset) -> list[tuple[float, float]]:
    """The stretches between records in which some seed had a corrupted episode."""
    growth = np.diff(dataset.corrupted_episodes.transpose(..., "episode"), prepend=0)
    attacked = (growth > 0).reshape(-1, growth.shape[-1]).any(0)
    edges = np.flatnonzero(np.diff(attacked, prepend=False, append=False))
    moments = np.append(0, dataset.episode)[edges]
    return list(zip(moments[::2], moments[1::2], strict=True))
