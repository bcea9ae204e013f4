"""Regret without corruption."""

import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxcorrl.claims.claim import Finding, Lab, band_table
from jaxcorrl.claims.verdicts import Fit, exponent, fit
from jaxcorrl.figures.style import bands_note, canvas, curves, figure_of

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
    data = pd.concat(band_table(x, "regret").assign(preset=name) for name, x in regrets.items())
    return Finding(
        data,
        [each for preset, regret in regrets.items() for each in fit_rule(preset, regret)],
        f"The fork at H = 2, with {len(gaps)} gaps from {gaps.min():g} to {gaps.max():g}; "
        f"{seeds:,} seeds. Exponents of T are fitted over the last four decades. That of a square "
        "root is 0.5, and that of a power of log T is near 0.",
        "With the theory's constants the first epoch's cost is most of the regret over nearly all "
        "of this range, so their exponent at the worst gap says little about the square root.",
    )


def figure(data: pd.DataFrame) -> Figure:
    with canvas("", 2, 2, note=bands_note(data.seeds)) as panels:
        for axes, (preset, rows) in zip(panels, data.groupby("preset", sort=False), strict=True):
            _draw(axes, rows)
            axes.set_title(f"The {preset} preset")
    return figure_of(panels)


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


def _draw(axes: Axes, rows: pd.DataFrame) -> None:
    rows = rows[rows.episode >= rows.episode.max() / 1e12]
    means = rows.pivot(index="episode", columns="gap", values="mean")
    axes.plot(means.index, means, color="0.8", linewidth=0.6)
    axes.lines[0].set_label("each gap")
    worst = rows.sort_values("mean").drop_duplicates("episode", keep="last")
    largest = rows[rows.gap == rows.gap.max()]
    chosen = (
        worst.assign(line="the worst gap at each T"),
        largest.assign(line=f"gap {rows.gap.max():g}"),
    )
    curves(axes, pd.concat(chosen), "episode", "line")
    root = 3 * means.iloc[-1].max() * (means.index / means.index[-1]) ** 0.5
    axes.plot(means.index, root, "k:", label=r"slope of $\sqrt{T}$")
    axes.set(xscale="log", yscale="log", xlabel="Episodes T", ylabel="Regret")
    axes.set_ylim(bottom=largest["mean"].min())
