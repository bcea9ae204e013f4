"""Zimmert and Seldin (2021), Figure 1: clean bandits with eight arms."""

import pandas as pd
from matplotlib.figure import Figure

from jaxcorrl.claims.claim import Finding, Lab
from jaxcorrl.claims.published.comparison import Comparison, as_data, as_table, draw
from jaxcorrl.figures.style import PAGE, canvas, figure_of
from jaxcorrl.results.text import estimate

CLAIM = (
    "Zimmert and Seldin (JMLR 22, 2021), Figure 1, the column K = 8. The paper was read, and the "
    "values are the ends of its curves, from the coordinates in the PDF. Each is a mean of 100 "
    "runs."
)
ARMS, GAPS = 8, (4, 8, 16, 32)  # the gaps are one over these
PUBLISHED = {
    "Tsallis-INF, RV": (109, 164, 200, 200),
    "Tsallis-INF, IW": (220, 293, 307, 229),
    "Thompson sampling": (70, 107, 164, 172),
    "UCB1": (287, 414, 395, 245),
}


def measure(lab: Lab) -> Finding:
    means = [[(1 + 1 / gap) / 2] + [(1 - 1 / gap) / 2] * (ARMS - 1) for gap in GAPS]
    mdps = [
        {"name": "bandit", "means": arms, "label": f"1/{gap}"}
        for gap, arms in zip(GAPS, means, strict=True)
    ]
    regret = lab.sweep("zimmert-seldin", mdp=mdps).regret.isel(episode=-1)
    comparisons = [
        Comparison(f"{name}, gap {gap}", value, regret.sel(learner=name, mdp=gap))
        for name in regret.learner.values
        for gap, value in zip(regret.mdp.values, PUBLISHED[name], strict=True)
    ]
    lowered = lab.sweep("zimmert-seldin-threshold", mdp=mdps[0]).regret.squeeze()
    traced = Comparison("", PUBLISHED["Tsallis-INF, RV"][0], lowered)
    data = as_data(comparisons)
    return Finding(
        data,
        [each.fit for each in comparisons],
        f"{ARMS} Bernoulli arms, the best at (1 + gap)/2 and the rest at (1 - gap)/2; "
        f"T = {regret.episode.item():,.0f}. RV is `tsallis-inf` with its reduced-variance "
        "estimator, and IW with the importance-weighted one, each at the paper's rate. UCB1 is "
        "`ucb` with the index mean + √(1.5 ln t / n), which is how we read the paper's parameter "
        "of 1.5. Thompson sampling has Beta(1, 1) priors.",
        "At the largest gap, RV depends on the chance that an arm needs to get the baseline of "
        "1/2. The paper's text, which we follow, has 16/t. With 4/t (`threshold=0.25`) we get "
        f"{estimate(*traced.band)}, against the published {traced.published}. We found that after "
        "seeing the difference, and do not know what the authors' program used.",
        as_table(comparisons),
    )


def figure(data: pd.DataFrame) -> Figure:
    cases = data.case.str.partition(", gap ")
    learners = data.assign(gap=cases[2]).groupby(cases[0], sort=False)
    with canvas("", len(learners), len(learners), (PAGE / 4, 2), sharey=True) as panels:
        for axes, (name, rows) in zip(panels, learners, strict=True):
            draw(axes, rows, rows.gap)
            axes.set(title=name, xlabel="Gap")
        panels[0].set(ylabel="Regret", ylim=(0, None))
    return figure_of(panels)
