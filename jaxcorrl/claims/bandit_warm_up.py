"""BARBAR on a bandit, epoch by epoch."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from jaxcorrl.claims.claim import Finding, Lab, band_table
from jaxcorrl.claims.verdicts import Fit, fit
from jaxcorrl.figures.style import (
    PAGE,
    bands_note,
    canvas,
    curves,
    figure_of,
    line_styles,
    shade_attack,
)

CLAIM = "After an attack, BARBAR's estimates of the gaps recover, and it returns to the best arm."


def measure(lab: Lab) -> Finding:
    found, means = lab.sweep("bandit-warm-up"), lab.fields("bandit-warm-up")["mdp"]["means"]
    barbar, seeds = found.sel(learner="barbar"), found.sizes["seed"]
    gaps, shares = (by_epoch(barbar, name) for name in ("gaps", "shares"))
    true_gaps = xr.DataArray(max(means) - np.array(means), dims="arm")
    final = found.regret.isel(episode=-1)
    end = barbar.isel(episode=-1).rename(gaps_axis0="arm", shares_axis0="share")
    arms = {"arm_mean": ("arm", means)}
    tables = (
        band_table(gaps.assign_coords(arms), "gap estimate"),
        band_table(shares.assign_coords(arms), "share of pulls"),
        band_table(found.regret, "regret"),
    )
    attacked = float(found.corrupted_episodes.max())
    data = pd.concat(tables).assign(attacked_rounds=attacked)
    return Finding(
        data,
        fit_rule(end.gaps, end.shares.isel(share=0), true_gaps)
        + [fit(f"{name}: regret", final.sel(learner=name)) for name in found.learner.values],
        f"Bernoulli arms {', '.join(map(str, means))}; `observation-free` for "
        f"{attacked:,.0f} rounds; T = {final.episode.item():,.0f}; "
        f"{seeds:,} seeds. The figure shows the epochs that every seed reaches.",
    )


def figure(data: pd.DataFrame) -> Figure:
    gaps, shares, regret = (rows for _, rows in data.groupby("measure", sort=False))
    means = gaps.arm_mean.unique()
    styles = line_styles([*regret.learner, *means])
    with canvas("", 3, 3, (PAGE / 3, 2.4), note=bands_note(data.seeds)) as panels:
        for axes, rows in zip(panels, (gaps, shares), strict=False):
            curves(axes, rows, "epoch", "arm_mean", "arm with mean {}".format, styles)
            axes.set(xlabel="Epoch", xticks=rows.epoch.unique(), ylim=(0, None))
        true_gaps = means.max() - means[means < means.max()]
        panels[0].hlines(true_gaps, 1, gaps.epoch.max(), "0.6", lw=0.5, label="true gaps", zorder=0)
        panels[0].set_ylabel("BARBAR's estimate of the gap")
        panels[1].set_ylabel("BARBAR's share of pulls")
        curves(panels[2], regret, "episode", styles=styles)
        shade_attack(panels[2], [(0, regret.attacked_rounds.max())])
        panels[2].set(xscale="log", yscale="log", xlim=(10, None), ylim=(1, None))
        panels[2].set(xlabel="Rounds", ylabel="Regret")
        panels[2].legend(loc="lower right", fontsize="x-small")
    return figure_of(panels)


def by_epoch(run: xr.Dataset, name: str) -> xr.DataArray:
    """A diagnostic over seed, epoch and arm, from the first record in each epoch."""
    epochs = np.arange(1, int(run.epoch.isel(episode=-1).min()) + 1)
    first = (run.epoch >= xr.DataArray(epochs, {"number": epochs})).argmax("episode")
    chosen = run[name].isel(episode=first).reset_coords(drop=True)
    return chosen.rename({"number": "epoch", f"{name}_axis0": "arm"})


def fit_rule(gaps: xr.DataArray, best_share: xr.DataArray, true_gaps: xr.DataArray) -> list[Fit]:
    """The estimates at the end are over seed and arm."""
    errors = abs(gaps / true_gaps.where(true_gaps > 0) - 1).max("arm")
    return [
        fit("barbar: largest relative error of a gap, at the end", errors, at_most=0.5),
        fit("barbar: the best arm's share of the last epoch", best_share, at_least=0.9),
    ]
