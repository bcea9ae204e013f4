"""The FTRL methods under each kind of corruption."""

import numpy as np
import xarray as xr

from jaxcorrl.claims.claim import Finding, Lab, band_table
from jaxcorrl.claims.verdicts import Fit, fit
from jaxcorrl.figures.style import canvas, curve, figure_of, look
from jaxcorrl.results.summary import mean_and_band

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
    title = (
        "Each kind of attack at equal budgets\n"
        f"RiverSwim, S = 3, H = 4; T = {length:,.0f}; {seeds:,} seeds, 95% bands"
    )
    with canvas(title, 2, 2, sharey=True) as panels:
        for axes, (kind, label) in zip(panels, _KINDS.items(), strict=True):
            for name in regret.learner.values:
                band = mean_and_band(regret.sel(learner=name, corrupted=kind))
                curve(axes, budgets, band, name, **look(name))
            axes.set_xlabel(label)
        panels[0].set(ylabel="Mean regret", ylim=(0, None))
    return Finding(
        figure_of(panels),
        band_table(regret, "regret"),
        fit_rule(regret),
        "RiverSwim with S = 3 and H = 4; `flip` or `swap-actions` from the first episode until the "
        f"budget is spent; T = {length:,.0f}; {seeds:,} seeds.",
    )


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
