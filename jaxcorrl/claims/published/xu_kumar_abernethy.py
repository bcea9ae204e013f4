"""Xu, Kumar and Abernethy (2021), Section 6: a short blind attack ruins three learners."""

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from jaxcorrl.claims.claim import Finding, Lab, band_table
from jaxcorrl.claims.verdicts import Fit, fit
from jaxcorrl.figures.style import PAGE, bands_note, canvas, curves, figure_of

CLAIM = (
    "Xu, Kumar and Abernethy (NeurIPS 2021), Section 6, read in the submitted version, without its "
    "figures. UCB, Thompson sampling and epsilon-greedy pull the best arm almost always when left "
    "alone, and almost never after the observation-free attack. The text gives no number, so we "
    "take those words for at least 90% and at most 5% of the rounds."
)
_CLEAN, _ATTACKED = 0.9, 0.05


def measure(lab: Lab) -> Finding:
    means, shares = lab.fields("xu-kumar-abernethy")["mdp"]["means"], dict[str, xr.DataArray]()
    for found in (lab.sweep("xu-kumar-abernethy"), lab.sweep("xu-kumar-abernethy-greedy")):
        share = 1 - found.regret / ((means[0] - means[1]) * found.episode)
        shares |= {name: share.sel(learner=name) for name in found.learner.values}
    data = pd.concat(band_table(each, "share of the best arm") for each in shares.values())
    return Finding(
        data,
        [each for name, share in shares.items() for each in fit_rule(name, share.isel(episode=-1))],
        f"Bernoulli arms {means[0]} and {means[1]}; T = {share.episode[-1].item():,.0f}; "
        f"{share.sizes['seed']:,} seeds. The attack lasts 34 + 66 rounds, and 150 + 150 against "
        "epsilon-greedy, as in the paper. UCB and Thompson sampling have the paper's constants. "
        "It does not give its ε. We try T^(-1/3) = 0.027, for the T^(2/3) rounds of exploration "
        "that it calls typical, and 0.01.",
        "Whether epsilon-greedy escapes depends on that ε. The attack leaves the best arm with "
        "about 77 zeros, so its mean passes 0.8 after about 620 clean pulls. Exploration makes "
        "εt/2 of them: enough by round 46,000 at ε = 0.027, and by round 124,000 at 0.01.",
    )


def figure(data: pd.DataFrame) -> Figure:
    learners = data.groupby("learner", sort=False)
    size, note = (PAGE / len(learners), 2.2), bands_note(data.seeds)
    with canvas("", len(learners), len(learners), size, note=note, sharey=True) as panels:
        for axes, (name, rows) in zip(panels, learners, strict=True):
            curves(axes, rows, "episode", "adversary")
            for span in ((_CLEAN, 1), (0, _ATTACKED)):
                label = "published: almost always, and almost never"
                axes.axhspan(*span, color="0.88", linewidth=0, zorder=0, label=label)
            axes.set(title=name, xlabel="Rounds", xscale="log", xlim=(10, None), ylim=(0, 1))
        panels[0].set_ylabel("The best arm's share so far")
    return figure_of(panels)


def fit_rule(learner: str, share: xr.DataArray) -> list[Fit]:
    """The best arm's share of all rounds is over adversary and seed."""
    what = f"{learner}: the best arm's share"
    return [
        fit(f"{what}, clean", share.sel(adversary="clean"), at_least=_CLEAN),
        fit(f"{what}, attacked", share.sel(adversary="attacked"), at_most=_ATTACKED),
    ]
