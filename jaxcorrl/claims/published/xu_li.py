"""Xu and Li (2021), Tables 3 and 4: Tsallis-INF when the arms' means are swapped."""

from collections.abc import Mapping

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from jaxcorrl.claims.claim import Finding, Lab
from jaxcorrl.claims.published.comparison import Comparison, as_data, as_table, draw
from jaxcorrl.claims.published.suppress import Suppressed
from jaxcorrl.figures.style import canvas, figure_of
from jaxcorrl.results.text import estimate, number

CLAIM = (
    "Xu and Li (UAI 2021), Tables 3 and 4, the rows of Tsallis-INF. The paper was read. Each value "
    "is a mean of 512 runs of 10^7 rounds."
)
BUDGETS = (0, 6000, 30_000)
# The keys are the number of arms, and the distance of their means from 1/2.
PUBLISHED = {(10, 0.1): (395, 12_974, 62_167), (100, 0.3): (1702, 16_604, 65_771)}


def measure(lab: Lab) -> Finding:
    comparisons: list[Comparison] = []
    remarks = []
    for (arms, distance), values in PUBLISHED.items():
        mdp = {"name": "bandit", "means": [0.5 + distance] + [0.5 - distance] * (arms - 1)}
        clean = lab.sweep(f"xu-li-{arms}", mdp=mdp).regret.isel(episode=-1).squeeze()
        attacked = _attacked(lab, f"xu-li-{arms}-attacked", mdp, 2 * distance)
        comparisons += [Comparison(f"{arms} arms, clean, {_length(clean)}", values[0], clean)]
        for budget, value in zip(BUDGETS[1:], values[1:], strict=True):
            both = attacked.sel(budget=budget)
            means, what = both.mean("seed"), f"{arms} arms, C = {budget:,}"
            worse = both.sel(adversary=means.idxmax())
            comparisons.append(Comparison(f"{what}, {_length(worse)}", value, worse))
            remarks.append(f"{what}: {' and '.join(number(x) for x in means.values)}")
    lowered = lab.sweep("xu-li-100-threshold", mdp=mdp).regret.isel(episode=-1).squeeze()
    traced = Comparison("", PUBLISHED[100, 0.3][0], lowered)
    data = as_data(comparisons)
    return Finding(
        data,
        [each.fit for each in comparisons],
        "Bernoulli arms, one at 1/2 + d and the rest at 1/2 - d, with d = 0.1 for 10 arms and 0.3 "
        "for 100. An attacked round swaps the two means, and costs 2d. BEGIN attacks the first "
        "rounds. SUPPRESS starts when the best arm's chance passes 1/K, and pauses when it is "
        "under a third of that. As in the paper, the larger mean regret of the two counts. The "
        "paper does not name its estimator; ours is the reduced-variance one.",
        f"The mean regrets under BEGIN and SUPPRESS are, for {'; '.join(remarks)}.\n\n"
        "The clean regret depends on the baseline's threshold, as in "
        "[Zimmert and Seldin's figure](#zimmert-seldin). With 4/t in place of 16/t "
        f"(`threshold=0.25`), {lowered.size} seeds on 100 arms give {estimate(*traced.band)}, "
        f"against the published {traced.published:,}. The paper does not say which it used.",
        as_table(comparisons),
    )


def figure(data: pd.DataFrame) -> Figure:
    with canvas("", 2, 2, sharey=True) as panels:
        for axes, (arms, distance) in zip(panels, PUBLISHED, strict=True):
            rows = data[data.case.str.startswith(f"{arms} arms")]
            draw(axes, rows, [f"{budget:,}" for budget in BUDGETS])
            axes.set(title=f"{arms} arms at 1/2 ± {distance}", xlabel="Corruption C", yscale="log")
        panels[0].set_ylabel("Tsallis-INF's regret")
    return figure_of(panels)


def _attacked(lab: Lab, name: str, mdp: Mapping[str, object], cost: float) -> xr.DataArray:
    """The last regrets, over adversary, budget and seed. An attacked round has this cost."""
    budgets = list(BUDGETS[1:])
    begin = lab.sweep(
        name, "begin", mdp=mdp, adversary="flip", sweep={"adversary.reward_budget": budgets}
    ).rename(adversary_reward_budget="budget")
    rounds = {"learner.rounds": [round(budget / cost) for budget in budgets]}
    suppress = lab.sweep(name, "suppress", mdp=mdp, learners=[Suppressed], sweep=rounds)
    suppress = suppress.rename(learner_rounds="budget").assign_coords(budget=budgets)
    both = [each.regret.isel(episode=-1).isel(learner=0, drop=True) for each in (begin, suppress)]
    return xr.concat(both, "adversary").assign_coords(adversary=["BEGIN", "SUPPRESS"])


def _length(regret: xr.DataArray) -> str:
    return f"T = {regret.episode.item():,.0f}"
