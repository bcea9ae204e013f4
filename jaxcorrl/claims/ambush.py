"""What an adversary gains by seeing the policy."""

import math

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from jaxcorrl.claims.claim import Finding, Lab, band_table
from jaxcorrl.claims.verdicts import Fit, exponent, fit, ratio
from jaxcorrl.figures.style import PAGE, bands_note, canvas, curves, figure_of, power_of_ten

CLAIM = (
    "An adversary that sees the policy defeats BARBAR-RL's random draws. Policy elimination has "
    "a regret of √T + C² against it, so it bears about √T corrupted episodes at little cost. This "
    "claim is recalled from the paper, and is not in the talk."
)
ELIMINATION = "policy-elimination"
_ATTACKS = {"ambush": "Ambush", "flip": "Blind flip"}


def measure(lab: Lab) -> Finding:
    # Policy elimination's margin depends on T, so each T is a run of its own.
    lengths = lab.fields("ambush")["records"]
    runs = [lab.sweep("ambush", f"T-{x:.0f}", episodes=x, records=1) for x in lengths]
    regret = xr.concat([run.regret for run in runs], "episode")
    regret = regret.rename(adversary_reward_budget="budget")
    seeds, data = regret.sizes["seed"], band_table(regret, "regret")
    clean = {"learner": ELIMINATION, "adversary": "ambush"}
    growth = exponent(regret.episode, regret.sel(clean).isel(budget=0).mean("seed"))
    live = runs[-1].live.sel(clean).isel(adversary_reward_budget=0).mean()
    return Finding(
        data,
        fit_rule(regret),
        f"RiverSwim with S = 3 and H = 4; {seeds} seeds. `ambush:threshold=0.1` zeroes the rewards "
        "of any episode whose policy is within 0.1 of optimal. The blind attack is `flip`, from "
        "the first episode. Either pays 4 for an episode, so the least budget buys √T/2 episodes "
        "at the least T, and the middle one at the largest. The rules are for the default "
        "policy elimination, which allows for √T corrupted episodes; `tolerance=0.016` allows for "
        "0.016 √T.",
        f"Policy elimination's clean regret already grows as T^{float(growth):.2f}, and "
        f"{float(live):,.0f} of 1,024 policies are live at the end of the longest run. An exponent "
        "near 1 means that these runs end before it has dropped the poor policies, so they cannot "
        "show its √T, and an attack has little to add.",
    )


def figure(data: pd.DataFrame) -> Figure:
    places, budgets = data.groupby(["adversary", "episode"]), data.budget.unique()
    columns, note = data.episode.nunique(), bands_note(data.seeds)
    size = (PAGE / columns, 2)
    with canvas("", len(places), columns, size, note=note, sharex=True, sharey="col") as panels:
        for axes, ((attack, length), rows) in zip(panels, places, strict=True):
            curves(axes, rows, "budget")
            axes.set_xscale("symlog", linthresh=100, linscale=0.6)
            axes.set_xticks(budgets, [f"{x:,.0f}" for x in budgets])
            axes.tick_params("x", which="minor", bottom=False)
            axes.set(yscale="log", title=f"{_ATTACKS[attack]}, T = {power_of_ten(length)}")
        for axes in panels[-columns:]:
            axes.set_xlabel("Budget $C^r$")
        for axes in panels[::columns]:
            axes.set_ylabel("Regret")
    return figure_of(panels)


def fit_rule(regret: xr.DataArray) -> list[Fit]:
    """`regret` is over learner, adversary, budget (0, then three more), episode and seed."""
    last, lengths = regret.isel(episode=-1, drop=True), regret.episode
    ambushed = last.sel(adversary="ambush", drop=True)
    return [
        *(
            fit(
                f"{name}: ambush over flip, at the largest budget and T",
                last.sel(learner=name).isel(budget=-1),
                lambda means: ratio(means.sel(adversary="ambush"), means.sel(adversary="flip")),
                floor=0,
                at_least=2 if name == "barbar-rl" else -math.inf,
            )
            for name in regret.learner.values
        ),
        *(
            fit(
                f"{name}: ambushed over clean, at the middle budget and the largest T",
                ambushed.sel(learner=name),
                lambda means: ratio(means.isel(budget=2), means.isel(budget=0)),
                floor=0,
                at_most=2 if name == ELIMINATION else math.inf,
            )
            for name in regret.learner.values
        ),
        fit(
            f"{ELIMINATION}: exponent of T, ambushed at the least budget",
            regret.sel(learner=ELIMINATION, adversary="ambush").isel(budget=1),
            lambda means: exponent(lengths, means),
            at_most=0.75,
        ),
        fit(
            f"{ELIMINATION} over barbar-rl, ambushed at the middle budget and the largest T",
            ambushed.isel(budget=2),
            lambda means: ratio(means.sel(learner=ELIMINATION), means.sel(learner="barbar-rl")),
            floor=0,
        ),
    ]
