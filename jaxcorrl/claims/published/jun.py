"""Jun, Li, Ma and Zhu (2018): UCB is steered to any arm, at a logarithmic cost."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from jaxcorrl.claims.claim import Finding, Lab, band_table
from jaxcorrl.claims.verdicts import Fit, fit, ratio
from jaxcorrl.figures.style import Style, bands_note, canvas, curves, figure_of, line_styles

CLAIM = (
    "Jun, Li, Ma and Zhu (NeurIPS 2018). Only the abstract was read: an attacker who sees each "
    "reward makes UCB pull its target, for a logarithmic effort. The bound is recalled and "
    "unverified: with probability 1 - δ, another arm is pulled at most 2 + 9 ln(T) "
    "(noise / margin)² times. None of the paper's measured values was at hand."
)


def measure(lab: Lab) -> Finding:
    fields, found = lab.fields("jun"), lab.sweep("jun").squeeze().rename(adversary_margin="margin")
    noise, delta = fields["mdp"]["noise"], fields["adversary"]["delta"]
    others, cost = found.episode - found.on_target, found.reward_corruption
    bound = 2 + 9 * noise**2 * np.log(found.episode.astype(float)) / found.margin**2
    seeds, fits = found.sizes["seed"], list[Fit]()
    for margin in found.margin.values:
        at = {"margin": margin}
        fits += fit_rule(others.sel(at), bound.sel(at), cost.sel(at), delta)
    pulls = band_table(others.assign_coords(bound=bound), "pulls of the other arm")
    data, means = pd.concat([pulls, band_table(cost, "cost")]), fields["mdp"]["means"]
    return Finding(
        data,
        fits,
        f"Gaussian arms {means[0]} and {means[1]} with noise {noise}; `push-down` to the second, "
        f"with δ = {delta}; UCB with the index mean + 3 noise √(ln t / n); "
        f"T = {found.episode[-1].item():,.0f}; {seeds} seeds. The limits of 95% and of a doubling "
        "are ours.",
    )


def figure(data: pd.DataFrame) -> Figure:
    pulls, cost = (rows for _, rows in data.groupby("measure", sort=False))
    styles = line_styles(data.margin)
    with canvas("", 2, 2, note=bands_note(data.seeds)) as panels:
        for axes, rows in zip(panels, (pulls, cost), strict=True):
            curves(axes, rows, "episode", "margin", "margin {:g}".format, styles)
        for margin, rows in pulls.groupby("margin"):
            hollow: Style = styles[margin] | {"fillstyle": "none", "linewidth": 0.5, "markevery": 3}
            panels[0].plot(rows.episode, rows.bound, label=f"bound at margin {margin:g}", **hollow)
        panels[0].set(xscale="log", xlabel="Rounds", ylabel="Pulls of the other arm", yscale="log")
        panels[1].set(xscale="log", xlabel="Rounds", ylabel="Cost of the attack", ylim=(0, None))
    return figure_of(panels)


def fit_rule(
    others: xr.DataArray, bound: xr.DataArray, cost: xr.DataArray, delta: float
) -> list[Fit]:
    """Pulls of the other arm and costs are over seed and episode, and the bound over episode."""
    name, length = f"margin {others.margin.item():g}", others.episode[-1].item()
    return [
        fit(f"{name}: the target's share", 1 - others.isel(episode=-1) / length, at_least=0.95),
        fit(f"{name}: seeds ever over the bound", (others > bound).any("episode"), at_most=delta),
        fit(
            f"{name}: growth of the cost from T/10 to T",
            cost,
            lambda means: ratio(means.sel(episode=length), means.sel(episode=length / 10)),
            floor=0,
            at_most=2.0,
        ),
    ]
