"""He, Zhou, Zhang and Gu (2022), Figure 1(b): linear bandits whose first rewards are negated."""

import pandas as pd
from matplotlib.figure import Figure

from jaxcorrl.claims.claim import Finding, Lab
from jaxcorrl.claims.published.comparison import Comparison, as_data, as_table
from jaxcorrl.figures.style import bands_note, canvas, curves, figure_of, line_styles

CLAIM = (
    "He, Zhou, Zhang and Gu (NeurIPS 2022), Figure 1(b). The paper was read. The values and the "
    "learners' constants are those in the authors' notebook, and each value is a mean of 100 runs."
)
ROUNDS = range(0, 500, 50)
PUBLISHED = {
    "CW-OFUL": (21.86, 103.6, 199.8, 313.2, 439.0, 571.2, 711.1, 834.8, 981.0, 1110.9),
    "OFUL": (9.561, 140.0, 278.2, 423.0, 562.0, 707.2, 849.8, 990.8, 1136.8, 1276.5),
    "greedy": (3.714, 155.6, 307.4, 465.5, 625.5, 782.6, 938.2, 1099.8, 1264.1, 1413.8),
}


def measure(lab: Lab) -> Finding:
    regret = lab.sweep("he").regret.isel(episode=-1)
    points = [
        (name, *x) for name, line in PUBLISHED.items() for x in zip(ROUNDS, line, strict=True)
    ]
    comparisons = [
        Comparison(f"{name}, n = {rounds}", value, regret.sel(learner=name, adversary_stop=rounds))
        for name, rounds, value in points
    ]
    names, rounds, _ = zip(*points, strict=True)
    furthest = max(comparisons, key=lambda each: abs(each.fit.value - 1))
    error = float(furthest.regrets.std(ddof=1)) / 100**0.5 / furthest.published
    return Finding(
        as_data(comparisons).assign(learner=names, rounds=rounds),
        [each.fit for each in comparisons],
        "`linear-bandit` with theta = (1, 1, 1, 1, 1) / √5, 20 fresh arms in each round and noise "
        "0.1; T = 10,000; `negate` for the first n rounds. The figure's axis calls n the "
        "corruption level. The ridge is 1; CW-OFUL has alpha = 0.2 and beta = 1.5, OFUL has "
        "beta = 1, and the greedy learner is OFUL with beta = 0.",
        f"The mean furthest from its published value, by {abs(furthest.fit.value - 1):.1%}, is "
        f"that of {furthest.what}. There a mean of 100 runs has a standard error of {error:.1%}. "
        "The notebook carries a hundredth of each point's mean over into the next, which raises "
        "its attacked values by up to 1%.",
        as_table(comparisons),
    )


def figure(data: pd.DataFrame) -> Figure:
    styles = line_styles(data.learner)
    with canvas("", 2, 2, note=bands_note(data.seeds)) as panels:
        curves(panels[0], data, "rounds", styles=styles)
        panels[0].plot(data.rounds, data.published, "k_", markersize=9, label="published")
        ratios = {name: data[name] / data.published for name in ("mean", "low", "high")}
        curves(panels[1], data.assign(**ratios), "rounds", styles=styles)
        panels[1].axhline(1, color="black", linewidth=0.5)
        panels[0].set(xlabel="Negated rounds, n", ylabel="Regret at T = 10,000")
        panels[1].set(xlabel="Negated rounds, n", ylabel="Ours over the published")
    return figure_of(panels)
