"""Whether corruption adds to the regret or multiplies it."""

import math

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from jaxcorrl.claims.claim import Finding, Lab, band_table
from jaxcorrl.claims.verdicts import Fit, fit, ratio
from jaxcorrl.figures.style import PAGE, bands_note, canvas, curves, figure_of, power_of_ten

CLAIM = (
    "Corruption adds a term to BARBAR-RL's regret that does not grow with T. In the bound of "
    "Lykouris et al. it multiplies the term that does."
)


def measure(lab: Lab) -> Finding:
    extras: dict[str, xr.DataArray] = {}
    for found in (lab.sweep("additive"), lab.sweep("additive-slow")):
        spent = found.reward_corruption.isel(learner=0, seed=0, episode=-1).values
        regret = found.regret.assign_coords(adversary=spent).rename(adversary="budget")
        extra = regret.isel(budget=slice(1, None)) - regret.isel(budget=0, drop=True)
        extras |= {name: extra.sel(learner=name) for name in found.learner.values}
    lengths = extras["barbar-rl"].episode.values
    data = pd.concat(band_table(extra, "extra regret") for extra in extras.values())
    return Finding(
        data,
        [fit_rule(name, extra) for name, extra in extras.items()],
        "RiverSwim with S = 3 and H = 4, under `observation-free` with equal blank and lure, "
        "whose target is the small reward at the start; "
        f"{', '.join(_label(*each) for each in extras.items())}. From T = {lengths[0]:,.0f} to "
        f"{lengths[-1]:,.0f}, an added term grows 1 time, one that multiplies √T about 3 times, "
        "and a linear one 10 times. A learner whose name has constants does not play with its "
        "defaults.",
        "A growth near 10 means that a learner has not recovered by the last T, which cannot tell "
        "a multiplied term from a very large added one. `crane` is in the style of Lykouris et "
        "al., and is not checked against their text.",
    )


def figure(data: pd.DataFrame) -> Figure:
    lengths = data.groupby("episode")
    size, note = (PAGE / len(lengths), 2.3), bands_note(data.seeds)
    with canvas("", len(lengths), len(lengths), size, note=note, sharey=True) as panels:
        panels[0].set_yscale("symlog", linthresh=100)
        for axes, (length, rows) in zip(panels, lengths, strict=True):
            curves(axes, rows, "budget")
            axes.set(xscale="log", xlabel="Reward corruption $C^r$", xlim=(100, 1e4))
            axes.set_title(f"T = {power_of_ten(length)}")
        panels[0].set_ylabel("Regret above a clean run's")
    return figure_of(panels)


def fit_rule(learner: str, extra: xr.DataArray) -> Fit:
    """`extra` is over budget, seed and episode."""
    name = learner.partition(":")[0]
    return fit(
        f"{learner}: growth with T of the extra regret, at the largest budget",
        extra.isel(budget=-1),
        lambda means: ratio(means.isel(episode=-1), means.isel(episode=0)),
        at_least=2 if name == "crane" else -math.inf,
        at_most=2 if name == "barbar-rl" else math.inf,
    )


def _label(name: str, extra: xr.DataArray) -> str:
    return f"{name} ({extra.sizes['seed']:,} seeds)"
