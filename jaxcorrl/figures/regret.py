"""Regret against episodes."""

import itertools
import json
import textwrap

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxcorrl.sweeps.results import mean_and_band

# Okabe and Ito's palette, which colour-blind readers can tell apart
_COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_LINES = ("solid", "dashed", "dotted")


def regret_figure(dataset: xr.Dataset) -> Figure:
    """Mean regret with 95% bands, on linear and on logarithmic axes, with the attack shaded."""
    experiment = json.loads(dataset.attrs["experiment"])
    # A dollar sign in a user's label is text, not the start of a formula.
    title = (
        f"{experiment['mdp']}, H = {experiment['horizon']}; adversary {experiment['adversary']}"
    ).replace("$", r"\$")
    with matplotlib.rc_context(
        {"font.size": 11, "axes.spines.top": False, "axes.spines.right": False}
    ):
        figure = Figure(figsize=(10, 4.6), dpi=150, layout="constrained")
        linear, logarithmic = figure.subplots(1, 2)
        for axes in (linear, logarithmic):
            _draw(axes, dataset)
        linear.set(xlim=(0, None), ylim=(0, None), title="Linear axes")
        logarithmic.set(xscale="log", title="Logarithmic axes")
        if (dataset.regret > 0).any():
            logarithmic.set_yscale("log", nonpositive="mask")
        figure.suptitle(textwrap.fill(title, 105), fontsize=11)
        figure.legend(
            *linear.get_legend_handles_labels(),
            loc="outside lower center",
            ncols=min(3, dataset.sizes["learner"] + 1),
            frameon=False,
        )
    return figure


def attacked_spans(dataset: xr.Dataset) -> list[tuple[float, float]]:
    """The stretches between records in which some seed had a corrupted episode."""
    growth = np.diff(dataset.corrupted_episodes.transpose(..., "episode"), prepend=0)
    attacked = (growth > 0).reshape(-1, growth.shape[-1]).any(0)
    edges = np.flatnonzero(np.diff(attacked, prepend=False, append=False))
    moments = np.append(0, dataset.episode)[edges]
    return list(zip(moments[::2], moments[1::2], strict=True))


def _draw(axes: Axes, dataset: xr.Dataset) -> None:
    episodes = dataset.episode.values
    styles = itertools.cycle(itertools.product(_LINES, _COLOURS))
    for label, (line, colour) in zip(dataset.learner.values, styles, strict=False):
        mean, low, high = mean_and_band(dataset.regret.sel(learner=label))
        axes.plot(episodes, mean, color=colour, linestyle=line, label=label.replace("$", r"\$"))
        axes.fill_between(episodes, low, high, color=colour, alpha=0.25, linewidth=0)
    for index, (first, last) in enumerate(attacked_spans(dataset)):
        name = None if index else "episodes under attack"
        axes.axvspan(max(first, 1), last, color="0.87", zorder=0, label=name)
    seeds = dataset.sizes["seed"]
    average = f"mean of {seeds:,} seeds, 95% band" if seeds > 1 else "one seed"
    axes.set(xlabel="Episodes", ylabel=f"Regret ({average})")
