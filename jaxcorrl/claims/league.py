"""Every learner, at three settings, under the worst attacks that an audit finds for it."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxcorrl.audits.figure import audit_table, draw_audit
from jaxcorrl.claims.claim import Fields, Finding, Lab
from jaxcorrl.figures.style import bands_note, canvas, figure_of, plain, power_of_ten
from jaxcorrl.results.tables import Table
from jaxcorrl.results.text import number

CLAIM = "None. It asks which learner loses least, over a range of budgets that it is not told."
# The figure shows the best learner of each.
FAMILIES = {
    "no defence": ("ucbvi", "ucbvi-phased", "ucb", "psrl"),
    "epochs of elimination or sampling": ("barbar-rl", "barbar", "barbat", "policy-elimination"),
    "robust optimism": ("ucbvi-robust", "cobe", "g-cobe", "crane"),
    "regularised leaders": ("ftrl-known", "ftrl-unknown", "tsallis-inf"),
    "our own": ("barbar-rl-cover", "scout"),
}
_FAMILY_OF = {name: family for family, names in FAMILIES.items() for name in names}
_ROUND = ["mdp", "episode"]


def measure(lab: Lab) -> Finding:
    league = lab.fields("league")
    data = pd.concat(
        (play(lab, league, each, name) for each in league["rounds"] for name in each["learners"]),
        ignore_index=True,
    )
    families = "; ".join(f"{family} ({_as_code(names)})" for family, names in FAMILIES.items())
    return Finding(
        data,
        [],
        "A *round* is a model and a length T. In each, every learner has an audit of its own, with "
        f"{league['trials']} trials at each budget for C^r + C^p, and {league['seeds']} other "
        "seeds for the report. The attacks keep to a fixed schedule, and one that was not tried "
        "may do more harm. Each learner plays with its defaults, and at two other values, fixed "
        "beforehand, of the constant that trades clean regret for robustness. Its *score* is the "
        "geometric mean of 1 + its mean regret, over the clean run and the budgets. Only "
        "`ucbvi-robust` is told the budget, and only `ftrl-known` the transitions. Only learners "
        "that leap play the long rounds. For their cost, `crane` and the FTRL learners play only "
        "the five arms. RiverSwim has S = 3 and H = 4. The Garnet is a random model with S = 10 "
        "and H = 5, whose policies are too many to list. The scout was shaped on the first two "
        f"models, so they favour it. The figure shows the best learner of each family: {families}.",
        "\n\n".join(_standings_as_text(data)),
    )


def entrants(league: Fields, name: str) -> list[str]:
    """A learner's three settings, its defaults first."""
    ((constant, values),) = league["settings"][name].items()
    return [name, *(f"{name}:{constant}={value:g}" for value in values)]


def play(lab: Lab, league: Fields, round_: Fields, name: str) -> pd.DataFrame:
    """A row for each of a learner's settings and each budget of a round."""
    model, episodes = round_["model"], round_["episodes"]
    results = lab.audit(
        lab.folder / "league" / f"{league['models'][model]['name']}-{episodes:.0f}-{name}",
        {
            "mdp": league["models"][model],
            "learners": entrants(league, name),
            "episodes": episodes,
            "budgets": round_["budgets"],
            "trials": league["trials"],
            "seeds": league["seeds"],
        },
    )
    return audit_table(results).assign(mdp=model, episode=episodes)


def standings(rows: pd.DataFrame) -> pd.Series:
    """One round's scores, from the winner down, with each learner at its best setting."""
    logarithms = np.log1p(rows["mean"].fillna(math.inf)).groupby(rows.learner, sort=False)
    scores = np.exp(logarithms.mean()).sort_values(kind="stable")
    return scores[~scores.index.map(_name).duplicated()]


def figure(data: pd.DataFrame) -> Figure:
    """A panel for each round."""
    rounds, columns = data.groupby(_ROUND, sort=False), data.episode.nunique()
    note = (
        f"{bands_note(data.seeds)}, for the best learner of each family, at its best setting.\n"
        "A ring marks the least budget at which regret grows linearly long after the attack."
    )
    with canvas("", len(rounds), columns, (3.9, 2.7), legend=False) as panels:
        for axes, ((mdp, length), rows) in zip(panels, rounds, strict=True):
            ranked = standings(rows).index
            shown = ranked[~ranked.map(_name).map(_FAMILY_OF).duplicated()]
            draw_audit(axes, rows[rows.learner.isin(shown)].assign(learner=rows.learner.map(_name)))
            axes.set_title(f"{plain(mdp)}, T = {power_of_ten(length)}")
        for axes in panels[::columns]:
            axes.set_ylabel("Regret under the worst attack found")
        figure_of(panels).supxlabel(note, fontsize="small")
    return figure_of(panels)


def _standings_as_text(data: pd.DataFrame) -> Iterator[str]:
    yield (
        "Each table has the mean regret at each budget, with each learner at its best setting. A "
        "learner *breaks* at the least budget at which its regret still grows linearly long after "
        "the attack; at 0, it has not settled even without one. The data hold every setting, with "
        "its intervals and the name of each attack. Scores that lie within a few percent of each "
        "other are a tie."
    )
    for (mdp, length), rows in data.groupby(_ROUND, sort=False):
        means = rows.pivot(index="learner", columns="budget", values="mean")
        breaks = rows.groupby("learner").breakdown.first()
        header = ("Learner", "Score", "Clean", *map(number, means.columns[1:]), "Breaks at")
        cells = [
            [learner, *map(number, (score, *means.loc[learner])), _budget(breaks[learner])]
            for learner, score in standings(rows).items()
        ]
        least = "; ".join(
            f"{_budget(budget) if budget else 'clean'}, `{own.idxmin()}` with {number(own.min())}"
            for budget, own in means.items()
        )
        yield f"### {mdp}, T = {length:,.0f}\n\n{Table(header, cells, words=1).markdown()}"
        yield f"The least regret of any setting, at each budget: {least}."


def _name(learner: str) -> str:
    return learner.partition(":")[0]


def _budget(budget: float) -> str:
    return number(budget) if math.isfinite(budget) else "none"


def _as_code(names: tuple[str, ...]) -> str:
    return ", ".join(f"`{name}`" for name in names)
