"""Whether corruption adds to the regret or multiplies it."""

import math

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from jaxcorrl.claims.claim import Finding, Lab, band_table
from jaxcorrl.claims.verdicts import Fit, fit, ratio
from jaxcorrl.figures.style import bands_note, canvas, curves, figure_of

CLAIM = (
    "Corruption adds a term to BARBAR-RL's regret that does not grow with T. In the bound of "
    "Lykouris et al. it multiplies the term that does."
)


def measure(lab: Lab) -> Finding:
    extras: dict[str, xr.DataArray] = {}
    for found in (lab.sweep("additive"), lab.sweep("additive-slow")):
        extra = found.regret.isel(adversary=1, drop=True) - found.regret.isel(
            adversary=0, drop=True
        )
        extras |= {name: extra.sel(learner=name) for name in found.learner.values}
    last = found.episode.max().item()
    seeds = ", ".join(f"`{name}` {extra.sizes['seed']:,}" for name, extra in extras.items())
    return Finding(
        pd.concat(band_table(extra, "extra regret") for extra in extras.values()),
        [fit_rule(name, extra.sel(episode=[last / 10, last])) for name, extra in extras.items()],
        "RiverSwim with S = 3 and H = 4. `observation-free` blanks the rewards of 1,000 episodes, "
        "and then lures toward the small reward at the start for 1,000 more, which costs "
        f"C^r = {found.reward_corruption.max().item():,.0f}. Seeds: {seeds}. From "
        f"T = {last / 10:,.0f} to {last:,.0f}, an added term grows 1 time, one that multiplies √T "
        "about 3 times, and a linear one 10 times.",
        "`ucbvi:spread=3.5` has ten times the default `spread`. Its extra regret is of one budget "
        "only: the [league](#league) shows the budget at which each bonus gives way. A growth near "
        "10 means that a learner has not recovered by the last T, which cannot tell a multiplied "
        "term from a very large added one. `crane` is in the style of Lykouris et al., and is not "
        "checked against their text.",
    )


def figure(data: pd.DataFrame) -> Figure:
    with canvas("", 1, 1, (4.5, 2.8), note=bands_note(data.seeds)) as panels:
        curves(panels[0], data, "episode")
        panels[0].set(xscale="log", yscale="log", xlabel="Episodes T")
        panels[0].set_ylabel("Regret above a clean run's")
    return figure_of(panels)


def fit_rule(learner: str, extra: xr.DataArray) -> Fit:
    """`extra` is over seed and episode."""
    return fit(
        f"{learner}: growth with T of the extra regret",
        extra,
        lambda means: ratio(means.isel(episode=-1), means.isel(episode=0)),
        at_least=2 if learner == "crane" else -math.inf,
        at_most=2 if learner == "barbar-rl" else math.inf,
    )
