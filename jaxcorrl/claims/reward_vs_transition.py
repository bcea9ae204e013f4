"""How the two kinds of corruption combine."""

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from jaxcorrl.claims.claim import Finding, Lab, band_table
from jaxcorrl.claims.verdicts import Fit, exponent, fit
from jaxcorrl.figures.style import bands_note, canvas, curves, figure_of, power_of_ten

CLAIM = "Corruption costs BARBAR-RL at most (1 + C^p)(C^p + C^r), up to logarithms."
_NAMES = {"rewards": "$C^r$", "transitions": "$C^p$"}


def measure(lab: Lab) -> Finding:
    found = lab.sweep("reward-vs-transition")
    regret = found.regret.isel(learner=0, episode=-1).rename(
        adversary_reward_budget="rewards", adversary_transition_budget="transitions"
    )
    extra, seeds = regret - regret.sel(rewards=0, transitions=0, drop=True), regret.sizes["seed"]
    data = band_table(extra, "extra regret")
    return Finding(
        data,
        fit_rule(extra),
        f"RiverSwim with S = 3 and H = 4; `flip` and `swap-actions` from the first episode until "
        f"their budgets are spent; T = {regret.episode.item():.0e}; {seeds:,} seeds. Each rule is "
        "the bound's exponent, with 0.2 more for logarithms.",
    )


def figure(data: pd.DataFrame) -> Figure:
    def label(budget: float) -> str:
        return f"the other budget is {power_of_ten(budget)}"

    with canvas("", 2, 2, note=bands_note(data.seeds), sharey=True) as panels:
        for axes, (across, fixed) in zip(panels, (_NAMES, reversed(_NAMES)), strict=True):
            curves(axes, data[data[across] > 0], across, fixed, label)
            axes.set(xscale="log", yscale="log", xlabel=f"Budget for {across}, {_NAMES[across]}")
        panels[0].set_ylabel("Regret above a clean run's")
    return figure_of(panels)


def fit_rule(extra: xr.DataArray) -> list[Fit]:
    """`extra` is over rewards, transitions and seed, with the same budgets from 0 on both."""
    sizes = extra.rewards.values[1:]
    budgets = xr.DataArray(sizes, dims="budget")
    paths = {
        "C^r, with C^p = 0": (budgets, 0, 1.2),
        "C^r, with the largest C^p": (budgets, sizes[-1], 1.2),
        "C^p, with C^r = 0": (0, budgets, 2.2),
        "C^r = C^p": (budgets, budgets, 2.2),
    }
    return [
        fit(
            f"exponent of {name}",
            extra.sel(rewards=rewards, transitions=transitions),
            lambda means: exponent(budgets, means),
            at_most=most,
        )
        for name, (rewards, transitions, most) in paths.items()
    ]
