"""A sweep's regret, against episodes or against a swept parameter."""

import itertools
import json
import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxcorrl.base.errors import InputError
from jaxcorrl.figures.style import ATTACK_SHADE, canvas, curve, figure_of, learner_styles, plain
from jaxcorrl.results.summary import grid_axes, mean_and_band

MAX_PANELS = 24


def overview(dataset: xr.Dataset, quantiles: bool = False) -> Figure:
    """The figure that a sweep writes by itself, whatever its grid."""
    if len(_panels(dataset, "episode")) == 1:
        only = dataset.isel(_panels(dataset, "episode")[0])
        with canvas(_title(dataset), 2, 2, size=(4.8, 3.5)) as panels:
            for axes, log in zip(panels, (False, True), strict=True):
                _draw(axes, only, "episode", quantiles, log)
                axes.set_title("Logarithmic axes" if log else "Linear axes")
        return figure_of(panels)
    swept = [axis for axis in grid_axes(dataset) if axis not in ("mdp", "learner", "adversary")]
    x = max(swept, key=dataset.sizes.__getitem__, default="episode")
    return regret_figure(dataset, x, quantiles, first_panels=True)


def regret_figure(
    dataset: xr.Dataset,
    x: str,
    quantiles: bool = False,
    log: bool = False,
    first_panels: bool = False,
) -> Figure:
    """A line for each learner, and a panel for each value of the other axes."""
    places, title = _panels(dataset, x), _title(dataset)
    if len(places) > MAX_PANELS:
        if not first_panels:
            raise InputError(
                f"that would be {len(places):,} panels, over the limit of {MAX_PANELS}; pick fewer "
                "with --where, or put a swept parameter on the axis with --x"
            )
        places, title = places[:MAX_PANELS], f"{title}\nThe first {MAX_PANELS} of {len(places):,}"
    columns = len(places) if len(places) < 4 else min(math.ceil(math.sqrt(len(places))), 4)
    with canvas(title, len(places), columns, (3.6, 3) if len(places) > 1 else (6, 3.6)) as panels:
        for axes, place in zip(panels, places, strict=True):
            part = dataset.isel(place)
            _draw(axes, part, x, quantiles, log)
            axes.set_title("\n".join(plain(f"{k}: {part[k].item()}", 42) for k in place))
    return figure_of(panels)


def attacked_spans(dataset: xr.Dataset) -> list[tuple[float, float]]:
    """The stretches between records in which some seed had a corrupted episode."""
    growth = np.diff(dataset.corrupted_episodes.transpose(..., "episode"), prepend=0)
    attacked = (growth > 0).reshape(-1, growth.shape[-1]).any(0)
    edges = np.flatnonzero(np.diff(attacked, prepend=False, append=False))
    moments = np.append(0, dataset.episode)[edges]
    return list(zip(moments[::2], moments[1::2], strict=True))


def _panels(dataset: xr.Dataset, x: str) -> list[dict[str, int]]:
    axes = [axis for axis in grid_axes(dataset) if axis not in ("learner", x)]
    places = itertools.product(*(range(dataset.sizes[axis]) for axis in axes))
    return [dict(zip(axes, place, strict=True)) for place in places]


def _title(dataset: xr.Dataset) -> str:
    asked = json.loads(dataset.attrs["experiment"])
    parts = {"": asked["mdp"], "H = ": asked["horizon"], "adversary ": asked["adversary"]}
    fixed = [f"{name}{value}" for name, value in parts.items() if isinstance(value, str | int)]
    single = [axis for axis in grid_axes(dataset) if dataset.sizes[axis] == 1 and axis != "learner"]
    return plain("; ".join(fixed + [f"{axis} {dataset[axis].item()}" for axis in single]))


def _draw(axes: Axes, part: xr.Dataset, x: str, quantiles: bool, log: bool) -> None:
    regret, seeds = part.regret.astype(float), part.sizes["seed"]
    what = "Regret" if x == "episode" else f"Regret after {part.episode[-1].item():,.10g} episodes"
    regret = regret if x == "episode" else regret.isel(episode=-1)
    positions: Any = np.arange(part.sizes[x])
    if numeric := part[x].dtype.kind in "iuf" and bool(np.isfinite(part[x]).all()):
        regret = regret.sortby(x)
        positions = regret[x].values
    else:
        names = [plain(value, 30) for value in part[x].values]
        axes.set_xticks(positions, names, rotation=30, ha="right", rotation_mode="anchor")
    for index, (label, style) in enumerate(learner_styles(part.learner.values.tolist()).items()):
        own = regret.isel(learner=index)
        band = own.quantile([0.5, 0.05, 0.95], "seed", skipna=False) if quantiles else None
        spread = mean_and_band(own) if band is None else list(band)
        curve(axes, positions, spread, plain(label, 60), **style)
    for first, last in attacked_spans(part) if x == "episode" else ():
        axes.axvspan(max(first, 1), last, color=ATTACK_SHADE, zorder=0, label="under attack")
    shown = (
        f"median of {seeds:,} seeds, 5% to 95%"
        if quantiles
        else f"mean of {seeds:,} seeds, 95% band"
    )
    axes.set_xlabel("Episodes" if x == "episode" else plain(x))
    axes.set_ylabel(f"{what}\n({shown if seeds > 1 else 'one seed'})")
    if not log:
        axes.set_ylim(bottom=0)
        return
    if numeric and (positions > 0).all():
        axes.set_xscale("log")
    elif numeric and positions.any():
        axes.set_xscale("symlog", linthresh=np.abs(positions[positions != 0]).min())
    if (regret > 0).any():
        axes.set_yscale("log", nonpositive="mask")
