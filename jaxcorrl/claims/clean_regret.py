"""Regret without corruption."""

import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from jaxcorrl.claims.claim import Finding, Lab, band_table
from jaxcorrl.claims.verdicts import Fit, exponent, fit
from jaxcorrl.figures.style import canvas, curve, figure_of, look
from jaxcorrl.results.summary import mean_and_band

CLAIM = "Without corruption, BARBAR-RL's regret is at most min(√T, PolicyGap), up to logarithms."
_FITTED_SPAN = 1e4


def measure(lab: Lab) -> Finding:
    found = {"practical": lab.sweep("clean-regret"), "theory": lab.sweep("clean-regret-theory")}
    regrets = {
        preset: each.regret.squeeze("learner", drop=True)
        .assign_coords(mdp_good=(each.mdp_good - 0.5).round(9))
        .rename(mdp_good="gap")
        for preset, each in found.items()
    }
    gaps, seeds = regrets["practical"].gap.values, regrets["practical"].sizes["seed"]
    title = f"BARBAR-RL without corruption, on a fork ({seeds:,} seeds, 95% bands)"
    with canvas(title, 2, 2) as panels:
        for axes, (preset, regret) in zip(panels, regrets.items(), strict=True):
            _draw(axes, regret)
            axes.set_title(f"The {preset} preset")
    return Finding(
        figure_of(panels),
        pd.concat(band_table(x, "regret").assign(preset=preset) for preset, x in regrets.items()),
        [each for preset, regret in regrets.items() for each in fit_rule(preset, regret)],
        f"The fork at H = 2, with {len(gaps)} gaps from {gaps.min():g} to {gaps.max():g}; "
        f"{seeds:,} seeds. Exponents of T are fitted over the last four decades. That of a square "
        "root is 0.5, and that of a power of log T is near 0.",
        "With the theory's constants the first epoch's cost is most of the regret over nearly all "
        "of this range, so their exponent at the worst gap says little about the square root.",
    )


def fit_rule(preset: str, regret: xr.DataArray) -> list[Fit]:
    """`regret` is over gap, seed and episode."""
    late = regret.sel(episode=slice(float(regret.episode[-1]) / _FITTED_SPAN, None))
    return [
        fit(
            f"{preset}: exponent of T at the largest gap",
            late.sel(gap=late.gap.max()),
            lambda means: exponent(late.episode, means),
            at_most=0.25,
        ),
        fit(
            f"{preset}: exponent of T at the worst gap for each T",
            late,
            lambda means: exponent(late.episode, means.max("gap")),
            at_most=0.6,
        ),
    ]


def _draw(axes: Axes, regret: xr.DataArray) -> None:
    regret = regret.sel(episode=slice(float(regret.episode[-1]) / 1e12, None))
    episodes, means = regret.episode.values, regret.mean("seed")
    axes.plot(episodes, means.transpose("episode", "gap"), color="0.8", linewidth=0.6)
    axes.lines[0].set_label("each gap")
    worst, largest = regret.sel(gap=means.idxmax("gap")), regret.gap.max().item()
    style = look("barbar-rl")
    curve(axes, episodes, mean_and_band(worst), "the worst gap at each T", **style)
    band = mean_and_band(regret.sel(gap=largest))
    curve(axes, episodes, band, f"gap {largest:g}", **style, linestyle="dashed", fillstyle="none")
    root = 3 * means[:, -1].max().item() * (episodes / episodes[-1]) ** 0.5
    axes.plot(episodes, root, "k:", label=r"slope of $\sqrt{T}$")
    axes.set(xscale="log", yscale="log", xlabel="Episodes T", ylabel="Mean regret")
    axes.set_ylim(bottom=means.sel(gap=largest).min().item())
