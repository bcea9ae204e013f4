"""Whether corruption adds to the regret or multiplies it."""

import pandas as pd
import xarray as xr

from jaxcorrl.claims.claim import Finding, Lab, band_table
from jaxcorrl.claims.verdicts import Fit, fit, ratio
from jaxcorrl.figures.style import canvas, curve, figure_of, look, power_of_ten
from jaxcorrl.results.summary import mean_and_band

CLAIM = (
    "Corruption adds a term to BARBAR-RL's regret that does not grow with T. In the bound of "
    "Lykouris et al. it multiplies the term that does."
)
_RULES = {"barbar-rl": {"at_most": 2.0}, "crane": {"at_least": 2.0}}


def measure(lab: Lab) -> Finding:
    extras: dict[str, xr.DataArray] = {}
    for found in (lab.sweep("additive"), lab.sweep("additive-slow")):
        spent = found.reward_corruption.isel(learner=0, seed=0, episode=-1).values
        regret = found.regret.assign_coords(adversary=spent).rename(adversary="budget")
        extra = regret.isel(budget=slice(1, None)) - regret.isel(budget=0, drop=True)
        extras |= {name: extra.sel(learner=name) for name in found.learner.values}
    lengths = extras["barbar-rl"].episode.values
    title = "Extra regret from an early attack, on RiverSwim (S = 3, H = 4; 95% bands)"
    with canvas(title, len(lengths), len(lengths), (2.5, 2.8), sharey=True) as panels:
        panels[0].set_yscale("symlog", linthresh=100)
        for axes, length in zip(panels, lengths, strict=True):
            for name, extra in extras.items():
                band, label = mean_and_band(extra.sel(episode=length)), _label(name, extra)
                curve(axes, extra.budget, band, label, **look(name))
            axes.set(xscale="log", xlabel="Reward corruption $C^r$", xlim=(100, 1e4))
            axes.tick_params("x", which="minor", labelbottom=False)
            axes.set_title(f"After {power_of_ten(length)} episodes")
        panels[0].set_ylabel("Mean regret above a clean run's")
    return Finding(
        figure_of(panels),
        pd.concat(band_table(extra, "extra regret") for extra in extras.values()),
        [fit_rule(name, extra) for name, extra in extras.items()],
        "RiverSwim with S = 3 and H = 4, under `observation-free` with equal blank and lure; "
        f"{', '.join(_label(*each) for each in extras.items())}. From T = {lengths[0]:,.0f} to "
        f"{lengths[-1]:,.0f}, an added term grows 1 time, one that multiplies √T about 3 times, "
        "and a linear one 10 times.",
        "A growth near 10 means that a learner has not recovered by the last T, which cannot tell "
        "a multiplied term from a very large added one. `crane` is in the style of Lykouris et "
        "al., and is not checked against their text.",
    )


def fit_rule(learner: str, extra: xr.DataArray) -> Fit:
    """`extra` is over budget, seed and episode."""
    return fit(
        f"{learner}: growth with T of the extra regret, at the largest budget",
        extra.isel(budget=-1),
        lambda means: ratio(means.isel(episode=-1), means.isel(episode=0)),
        **_RULES.get(learner, {}),
    )


def _label(name: str, extra: xr.DataArray) -> str:
    return f"{name} ({extra.sizes['seed']:,} seeds)"
