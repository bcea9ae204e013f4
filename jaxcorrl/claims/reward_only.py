"""The FTRL methods under each kind of corruption."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from jaxcorrl.claims.claim import Finding, Lab, band_table
from jaxcorrl.claims.verdicts import Fit, fit
from jaxcorrl.figures.style import bands_note, canvas, curves, figure_of

CLAIM = (
    "The FTRL methods tolerate corrupted rewards. They are not promised to tolerate corrupted "
    "transitions, so those numbers have no rule."
)
_KINDS = {"rewards": "Rewards flipped, $C^r$", "transitions": "Actions swapped, $C^p$"}


def measure(lab: Lab) -> Finding:
    found = lab.sweep("reward-only").isel(episode=-1)
    # After the clean run, the attacks come in pairs of one budget.
    pairs = [[0, 0], *np.arange(1, found.sizes["adversary"]).reshape(-1, 2)]
    budgets = found.reward_corruption.values[0, [pair[0] for pair in pairs], 0].round()
    places = xr.DataArray(pairs, {"budget": budgets, "corrupted": list(_KINDS)})
    regret = found.regret.drop_vars("adversary").isel(adversary=places)
    seeds, length = regret.sizes["seed"], regret.episode.item()
    data = band_table(regret, "regret")
    return Finding(
        data,
        fit_rule(regret),
        "RiverSwim with S = 3 and H = 4; `flip` or `swap-actions` from the first episode until the "
        f"budget is spent; T = {length:,.0f}; {seeds:,} seeds.",
    )


def figure(data: pd.DataFrame) -> Figure:
    with canvas("", 2, 2, note=bands_note(data.seeds), sharey=True) as panels:
        for axes, (kind, label) in zip(panels, _KINDS.items(), strict=True):
            curves(axes, data[data.corrupted == kind], "budget")
            axes.set_xlabel(label)
        panels[0].set(ylabel="Regret", ylim=(0, None))
    return figure_of(panels)


def fit_rule(regret: xr.DataArray) -> list[Fit]:
    """`regret` is over learner, corrupted, budget and seed. The first budget is 0."""
    per_unit = (regret.isel(budget=-1) - regret.isel(budget=0)) / regret.budget[-1]
    return [
        fit(
            f"{name}: extra regret per unit of the largest budget, for {kind}",
            per_unit.sel(learner=name, corrupted=kind),
            at_most=2 if kind == "rewards" and name.startswith("ftrl") else np.inf,
        )
        for name in regret.learner.values
        for kind in _KINDS
    ]
