"""One budget spread over ever more episodes, and ever more budget spent on the same episodes."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from jaxcorrl.claims.claim import Addition, Finding, Lab, band_table
from jaxcorrl.claims.verdicts import Fit, fit, ratio
from jaxcorrl.figures.style import bands_note, canvas, curve, figure_of, look

CLAIM = (
    "C^r and C^p bound the harm from above, however many episodes are corrupted: at a fixed "
    "budget the harm does not grow with the count, and at a fixed count it shrinks with the budget."
)
OUR_CLAIM = "C^r and C^p bound the harm from below too, and so predict it."
# Halfway, on a log scale, between following the budget and ignoring a hundredfold change in it.
FACTOR = 10
_AXES = {
    "budget": ("corrupted_episodes", "Corrupted episodes"),
    "count": ("corruption", "$C^r + C^p$"),
}


def measure(lab: Lab) -> Finding:
    spread, deepened = (_harm(lab.sweep(name)) for name in ("fine-measure", "fine-measure-count"))
    tables = [
        band_table(each, "extra regret").assign(fixed=fixed)
        for fixed, each in zip(_AXES, (spread, deepened), strict=True)
    ]
    data = pd.concat(tables, ignore_index=True)
    attacks = spread.adversary.values
    return Finding(
        data,
        [
            each
            for name in attacks
            for each in fits_from_above(
                name, spread.sel(adversary=name), deepened.sel(adversary=name)
            )
        ],
        f"BARBAR-RL on RiverSwim with S = 3 and H = 4; T = {spread.episode.item():.0e}; "
        f"{spread.sizes['seed']:,} seeds. Attacks begin with the first episode. At a fixed budget, "
        f"{spread.corruption.max().item():,.0f} is spent at strengths from 1 to "
        f"{spread.strength.min().item():g}. At a fixed count, "
        f"{deepened.corrupted_episodes.max().item():,.0f} episodes are corrupted at strengths from "
        f"1 to {deepened.strength.min().item():g}. Each measure sets the weaker attacks against "
        "the one at full strength.",
        "At a fixed count, the harm per unit of corruption has a ratio of 1 if harm follows "
        "the budget. It would reach 100 if harm followed the count, and 0 if weak attacks did no "
        f"harm. The factor of {FACTOR} is halfway to 100 on a log scale. It was fixed before this "
        "run, though the results at a fixed budget were known. " + _by_strength(deepened),
        addition=Addition(
            OUR_CLAIM, [fit_from_below(name, deepened.sel(adversary=name)) for name in attacks]
        ),
    )


def fits_from_above(attack: str, spread: xr.DataArray, deepened: xr.DataArray) -> list[Fit]:
    """Extra regrets over seed and strength, the full one first: at a fixed budget, and count."""
    harms = {
        "fixed budget: largest ratio of harm": spread,
        "fixed count: largest ratio of harm per unit": deepened / deepened.corruption,
    }
    return [
        fit(f"{attack}, {what}", harm, _weaker_over_full, at_most=FACTOR)
        for what, harm in harms.items()
    ]


def fit_from_below(attack: str, deepened: xr.DataArray) -> Fit:
    return fit(
        f"{attack}, fixed count: least ratio of harm per unit",
        deepened / deepened.corruption,
        _weaker_over_full,
        pick=np.min,
        at_least=1 / FACTOR,
    )


def figure(data: pd.DataFrame) -> Figure:
    with canvas("", 4, 2, (3.25, 2.1), note=bands_note(data.seeds), sharey=True) as panels:
        groups = data.groupby(["fixed", "adversary"], sort=False)
        for axes, ((fixed, attack), rows) in zip(panels, groups, strict=True):
            (x, label), full = _AXES[fixed], rows.loc[rows.strength.idxmax()]
            curve(
                axes, rows[x], (rows["mean"], rows.low, rows.high), "BARBAR-RL", **look("barbar-rl")
            )
            for column, words, dashes in (
                ("corruption", "budget", "dashed"),
                ("corrupted_episodes", "count", "dotted"),
            ):
                guide = full["mean"] * rows[column] / full[column]
                axes.plot(rows[x], guide, c="0.5", ls=dashes, label=f"if harm followed the {words}")
            axes.set(xscale="log", xlabel=label, title=f"{attack}, fixed {fixed}")
            axes.set_yscale("symlog", linthresh=1e4)
        for axes in panels[::2]:
            axes.set_ylabel("Extra regret")
    return figure_of(panels)


def _weaker_over_full(means: xr.DataArray) -> xr.DataArray:
    return ratio(means.isel(strength=slice(1, None)), means.isel(strength=0, drop=True))


def _by_strength(deepened: xr.DataArray) -> str:
    means = deepened.mean("seed")
    half, tenth = (means.sel(strength=x) / means.sel(strength=1) for x in (0.5, 0.1))
    return (
        f"On the same episodes, an attack at half strength does at least {half.min().item():.0%} "
        f"of the full harm, and one at a tenth at most {tenth.max().item():.1%}."
    )


def _harm(results: xr.Dataset) -> xr.DataArray:
    """The regret above a clean run's, with each cell's mean corruption and count as coordinates."""
    found = results.isel(learner=0, episode=-1).rename(adversary_strength="strength")
    attacked = found.drop_sel(strength=0)
    spent = (attacked.reward_corruption + attacked.transition_corruption).astype(float)
    extra = attacked.regret - found.regret.sel(strength=0, drop=True)
    return extra.assign_coords(
        corrupted_episodes=attacked.corrupted_episodes.mean("seed"), corruption=spent.mean("seed")
    )
