"""BARBAR on a bandit, epoch by epoch."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from jaxcorrl.claims.claim import Finding, Lab, band_table
from jaxcorrl.claims.verdicts import Fit, fit
from jaxcorrl.figures.regret import attacked_spans
from jaxcorrl.figures.style import ATTACK_SHADE, canvas, curve, figure_of, look
from jaxcorrl.results.summary import mean_and_band

CLAIM = "After an attack, BARBAR's estimates of the gaps recover, and it returns to the best arm."
_ARM_STYLES = list(
    zip(("#4477AA", "#EE6677", "#228833", "#CCBB44", "#AA3377"), "osD^v", strict=True)
)


def measure(lab: Lab) -> Finding:
    found, means = lab.sweep("bandit-warm-up"), lab.fields("bandit-warm-up")["mdp"]["means"]
    barbar, seeds = found.sel(learner="barbar"), found.sizes["seed"]
    gaps, shares = (by_epoch(barbar, name) for name in ("gaps", "shares"))
    true_gaps = xr.DataArray(max(means) - np.array(means), dims="arm")
    title = f"A bandit under an attack that favours its second arm ({seeds:,} seeds, 95% bands)"
    with canvas(title, 3, 3, (3, 2.9)) as panels:
        _draw_arms(panels[0], gaps, means)
        _draw_arms(panels[1], shares, means)
        panels[0].hlines(true_gaps[1:], 1, gaps.epoch[-1], "0.5", "dotted", label="true gaps")
        panels[0].set(title="BARBAR's estimates", ylabel="Gap")
        panels[1].set(title="BARBAR's pulls", ylabel="Share of the epoch")
        for name in found.learner.values:
            band = mean_and_band(found.regret.sel(learner=name))
            curve(panels[2], found.episode, band, name, **look(name))
        for first, last in attacked_spans(found):
            panels[2].axvspan(first, last, color=ATTACK_SHADE, zorder=0, label="under attack")
        panels[2].set(xscale="log", yscale="log", xlim=(10, None), ylim=(1, None))
        panels[2].set(title="All learners", xlabel="Rounds", ylabel="Mean regret")
        panels[2].legend(loc="lower right", fontsize="small")
    final = found.regret.isel(episode=-1)
    end = barbar.isel(episode=-1).rename(gaps_axis0="arm", shares_axis0="share")
    tables = ((gaps, "gap estimate"), (shares, "share of pulls"), (found.regret, "regret"))
    return Finding(
        figure_of(panels),
        pd.concat(band_table(*each) for each in tables),
        fit_rule(end.gaps, end.shares.isel(share=0), true_gaps)
        + [fit(f"{name}: regret", final.sel(learner=name)) for name in found.learner.values],
        f"Bernoulli arms {', '.join(map(str, means))}; `observation-free` for "
        f"{float(found.corrupted_episodes.max()):,.0f} rounds; T = {final.episode.item():,.0f}; "
        f"{seeds:,} seeds. The figure shows the epochs that every seed reaches.",
    )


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


def _draw_arms(axes: Axes, values: xr.DataArray, means: list[float]) -> None:
    for arm, (mean, (colour, marker)) in enumerate(zip(means, _ARM_STYLES, strict=True)):
        band = mean_and_band(values.isel(arm=arm))
        curve(axes, values.epoch, band, f"arm with mean {mean}", color=colour, marker=marker)
    axes.set(xlabel="Epoch", xticks=values.epoch.values, ylim=(0, None))
