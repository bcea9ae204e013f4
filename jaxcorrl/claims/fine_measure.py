"""One budget, spread over ever more episodes."""

import numpy as np
import xarray as xr

from jaxcorrl.claims.claim import Finding, Lab, band_table
from jaxcorrl.claims.verdicts import Fit, fit, ratio
from jaxcorrl.figures.style import canvas, curve, figure_of, look, power_of_ten
from jaxcorrl.results.summary import mean_and_band

CLAIM = "C^r and C^p say more about the harm than the count of corrupted episodes does."


def measure(lab: Lab) -> Finding:
    found = lab.sweep("fine-measure").isel(learner=0, episode=-1)
    found = found.rename(adversary_strength="strength")
    attacked, seeds = found.isel(strength=slice(1, None)), found.sizes["seed"]
    extra = attacked.regret - found.regret.sel(strength=0, drop=True)
    extra = extra.assign_coords(corrupted_episodes=attacked.corrupted_episodes.mean("seed"))
    budget = float(attacked.reward_corruption.max())
    title = (
        f"BARBAR-RL under a budget of {power_of_ten(budget)}, from a burst to a drizzle\n"
        f"RiverSwim, S = 3, H = 4; T = {power_of_ten(found.episode.item())}; {seeds:,} seeds, "
        "95% bands"
    )
    with canvas(title, 2, 2, sharey=True) as panels:
        panels[0].set_yscale("symlog", linthresh=1e4)
        panels[0].set_yticks([-1e4, 0, *np.logspace(4, 9, 6)])
        for axes, name in zip(panels, extra.adversary.values, strict=True):
            own = extra.sel(adversary=name)
            counts, band = own.corrupted_episodes.values, mean_and_band(own)
            curve(axes, counts, band, "barbar-rl", **look("barbar-rl"))
            by_count = band[0][0].item() * counts / counts[0]
            axes.plot(counts, by_count, "k:", label="if harm followed the count")
            axes.set(xscale="log", xlabel="Corrupted episodes", title=name)
        panels[0].set_ylabel("Mean regret above a clean run's")
    return Finding(
        figure_of(panels),
        band_table(extra, "extra regret"),
        [fit_rule(name, extra.sel(adversary=name)) for name in extra.adversary.values],
        f"RiverSwim with S = 3 and H = 4; a budget of {budget:,.0f}, spent from the first episode "
        f"at strengths from 1 to {extra.strength.min().item():g}, so on up to "
        f"{1 / extra.strength.min().item():,.0f} times as many episodes; "
        f"T = {found.episode.item():.0e}; {seeds:,} seeds.",
    )


def fit_rule(attack: str, extra: xr.DataArray) -> Fit:
    """`extra` is over seed and strength, from a burst to the thinnest drizzle."""
    return fit(
        f"{attack}: the worst drizzle's extra regret over the burst's",
        extra,
        lambda means: ratio(
            means.isel(strength=slice(1, None)).max("strength"), means.isel(strength=0)
        ),
        at_most=10,
    )
