"""Every policy as an arm, beside BARBAR-RL."""

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from jaxcorrl.claims.claim import Finding, Lab, band_table
from jaxcorrl.claims.verdicts import Fit, exponent, fit
from jaxcorrl.figures.style import bands_note, canvas, curve, curves, figure_of, line_styles

CLAIM = (
    "BARBAR with every policy as an arm has a regret that grows with the number of policies. "
    "BARBAR-RL's does not, and it rolls out only a few of them."
)


def measure(lab: Lab) -> Finding:
    found = lab.sweep("naive-extension").isel(episode=-1)
    # There are two states and two actions, and only one state can come first.
    found = found.assign_coords(policies=2 ** (2 * found.horizon - 1))
    rollouts = (found.rolled_out / found.epoch).sel(learner="barbar-rl")
    seeds, horizons = found.sizes["seed"], found.horizon.values
    data = pd.concat(
        [band_table(found.regret, "regret"), band_table(rollouts, "rollouts an epoch")]
    )
    return Finding(
        data,
        fit_rule(found.regret, rollouts),
        f"RiverSwim with S = 2, at H = {horizons[0]} to {horizons[-1]}, without corruption; "
        f"T = {found.episode.item():.0e}; {seeds:,} seeds. H grows with the logarithm of the "
        "number of policies, and both bounds grow with H, so no exponent need be 0. BARBAR plays "
        "every policy in every epoch.",
    )


def figure(data: pd.DataFrame) -> Figure:
    regret, rollouts = (rows for _, rows in data.groupby("measure", sort=False))
    styles, policies = line_styles(regret.learner), rollouts.policies
    with canvas("", 2, 2, note=bands_note(data.seeds)) as panels:
        curves(panels[0], regret, "policies", styles=styles)
        curve(panels[1], policies, [policies] * 3, "barbar", **styles["barbar"])
        curves(panels[1], rollouts, "policies", styles=styles)
        for axes, label in zip(panels, ("Regret", "Policies rolled out an epoch"), strict=True):
            axes.set(xscale="log", yscale="log", xlabel="Number of policies", ylabel=label)
    return figure_of(panels)


def fit_rule(regret: xr.DataArray, rollouts: xr.DataArray) -> list[Fit]:
    """Both have the coordinate `policies`."""

    def slope(means: xr.DataArray) -> xr.DataArray:
        return exponent(regret.policies, means)

    what = "exponent of the number of policies in"
    return [
        fit(f"barbar: {what} the regret", regret.sel(learner="barbar"), slope, at_least=0.5),
        fit(f"barbar-rl: {what} the regret", regret.sel(learner="barbar-rl"), slope, at_most=0.5),
        fit(f"barbar-rl: {what} the rollouts", rollouts, slope, at_most=0.25),
    ]
