"""Every learner against the same attacks, on three MDPs and at two lengths."""

from collections.abc import Iterator

import jax
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from jaxcorrl.attacks import Scheduled
from jaxcorrl.claims.claim import Fields, Finding, Lab, band_table
from jaxcorrl.claims.verdicts import Fit, fit
from jaxcorrl.figures.style import (
    PAGE,
    Style,
    canvas,
    figure_of,
    line_styles,
    log_scale,
    plain,
    power_of_ten,
)
from jaxcorrl.learners.contract import is_phased
from jaxcorrl.results.tables import Table
from jaxcorrl.results.text import number
from jaxcorrl.sweeps.names import look_up
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.mdp import MDP, unit_rewards

CLAIM = (
    "None. All learners meet the same attacks. The winner is the one with the least mean regret "
    "under its worst attack. A learner that plays at two settings of its constants "
    "is shown with whichever is better by that rule."
)
_LONG_RUN, _LONG_ATTACKS = 10**4, 100  # how many times longer they are in the second round
_TIMES = ("start", "stop", "period", "pulse")
# For its cost, a learner that plays each episode gets this share of the seeds.
_SHARE_OF_SEEDS, _SHARE_FOR_FTRL = 1 / 4, 1 / 8
_FILLED_MARKERS = 8  # Later ones are hollow, since the colours repeat.


def measure(lab: Lab) -> Finding:
    asked = lab.fields("league")
    models = [asked]
    if not lab.quick:
        models = [asked | lab.fields("league-arms"), asked, asked | lab.fields("league-garnet")]
    tables, fits = [], []
    for fields in (*models, *map(_lengthened, models)):
        results = dict(_play(lab, fields))
        rows = pd.concat(summarise(found).assign(learner=name) for name, found in results.items())
        tables.append(rows.assign(mdp=fields["mdp"]["label"]))
        fits.append(_winner(tables[-1], results))
    table = pd.concat(tables, ignore_index=True)
    budget = asked["sweep"]["adversary"]["reward_budget"][0]
    return Finding(
        table,
        fits,
        f"In T = {asked['episodes']:,.0f} episodes each attack may spend {budget:,.0f} of C^r or "
        "of C^p. It starts at once (early), after a tenth of the run (late), or acts in 200 of "
        "every 2,000 episodes (pulsed); `demote`, on the arms, adapts. Learners that leap also "
        f"play {_LONG_RUN:,} times as long, against the fixed schedules with budgets and times "
        f"{_LONG_ATTACKS} times as large. A learner's *loss* is its mean regret above the clean "
        "run's, over the C^r + C^p spent, under the attack that makes that largest. "
        "For their cost, `crane` and the FTRL learners play only the five arms, and `psrl` and "
        "`g-cobe` do not play the Garnet. **A learner whose name has constants in the tables does "
        "not play with its defaults.**",
        "\n\n".join(_standings_as_text(table)),
    )


def summarise(results: xr.Dataset) -> pd.DataFrame:
    """A row for each attack, from one learner's final regret and corruption over the seeds."""
    regret = results.regret
    spent = (results.reward_corruption + results.transition_corruption).mean("seed")
    extra = regret.mean("seed") - regret.sel(adversary="none", drop=True).mean("seed")
    more = {"worst_seed_regret": regret.max("seed"), "spent": spent}
    more["extra_per_unit"] = extra / spent.where(spent > 0)
    return band_table(regret, "regret").merge(xr.Dataset(more).to_dataframe().reset_index())


def standings(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each MDP, length and learner, from the winner down, at its better setting."""

    def standing(rows: pd.DataFrame) -> dict[str, object]:
        worst = rows.loc[rows["mean"].idxmax()]
        return worst[["mdp", "episode", "learner", "seeds"]].to_dict() | {
            "name": worst.learner.partition(":")[0],
            "clean": rows["mean"][rows.adversary == "none"].item(),
            "attack": worst.adversary,
            "attacked": worst["mean"],
            "worst_seed_regret": rows.worst_seed_regret.max(),
            "loss": rows.extra_per_unit.max(),
        }

    return pd.concat(
        pd.DataFrame(standing(own) for _, own in rows.groupby("learner", sort=False))
        .sort_values("attacked", kind="stable")
        .drop_duplicates("name")
        for _, rows in table.reset_index(drop=True).groupby(["mdp", "episode"], sort=False)
    )


def figure(table: pd.DataFrame) -> Figure:
    """A row of panels for each length, and a column for each MDP."""
    rounds = standings(table).groupby(["mdp", "episode"], sort=False)
    styles, columns = line_styles(table.learner.str.partition(":")[0]), table.mdp.nunique()
    note = (
        "Means over seeds, with the constants in the report's tables. "
        "Down and to the left is better."
    )
    with canvas("", len(rounds), columns, (PAGE / 3, 2.3), note=note) as panels:
        for axes, ((mdp, length), rows) in zip(panels, rounds, strict=True):
            for index, (name, style) in enumerate(styles.items()):
                if len(own := rows[rows.name == name]):
                    fill = "full" if index < _FILLED_MARKERS else "none"
                    dot: Style = style | {"linestyle": "", "fillstyle": fill, "markersize": 5}
                    axes.plot(own.clean, own.loss, label=plain(name), **dot)
            log_scale(axes, "x", rows.clean)
            log_scale(axes, "y", rows.loss)
            axes.margins(0.1)
            axes.set(title=f"{plain(mdp)}, T = {power_of_ten(length)}", xlabel="Clean regret")
        for axes in panels[::columns]:
            axes.set_ylabel("Worst extra regret per unit of C")
    return figure_of(panels)


def _play(lab: Lab, fields: Fields) -> Iterator[tuple[str, xr.Dataset]]:
    """Each learner's final records. Each has its own sweep, since their seeds differ in number."""
    mdp = look_up("MDP", fields["mdp"]).build()
    attacks = [_in_one_form(each, mdp) for each in fields["adversary"]]
    budgets = ("adversary_reward_budget", "adversary_transition_budget", "learner")
    for name in fields["learners"]:
        share = _SHARE_FOR_FTRL if name.startswith("ftrl") else _SHARE_OF_SEEDS
        seeds = fields["seeds"] if _leaps(name) else max(int(share * fields["seeds"]), 4)
        own = fields | {"learners": [name], "adversary": attacks, "seeds": seeds}
        part = f"{fields['mdp']['name']}-{fields['episodes']:.0f}-{name.replace(':', '-')}"
        yield name, lab.sweep("league", part, **own).isel(episode=-1).squeeze(budgets, drop=True)


def _lengthened(fields: Fields) -> Fields:
    """The round for the learners that leap, and the attacks that let them."""

    def slower(attack: str | Fields) -> str | Fields:
        if isinstance(attack, str):
            return attack
        return attack | {key: _LONG_ATTACKS * attack[key] for key in _TIMES if key in attack}

    fixed = [x for x in fields["adversary"] if look_up("adversary", x).build().has_fixed_schedule]
    budgets = {key: [_LONG_ATTACKS * x[0]] for key, x in fields["sweep"]["adversary"].items()}
    return fields | {
        "learners": list(filter(_leaps, fields["learners"])),
        "adversary": list(map(slower, fixed)),
        "episodes": _LONG_RUN * fields["episodes"],
        "sweep": {"adversary": budgets},
    }


def _leaps(learner: str) -> bool:
    return is_phased(look_up("learner", learner).build())


def _in_one_form(given: str | Fields, mdp: MDP) -> str | Fields:
    """An attack with one fixed target as a `Scheduled`, so that all share a compilation."""
    entry = look_up("adversary", given)
    attack, target, times = entry.build(), Corruption(), Fields()
    if not attack.has_fixed_schedule:
        return given
    if entry.name != "none":
        target = attack.target_at(attack.init(jax.random.key(0), mdp), np.int32(0))
        times = {key: float(getattr(attack, key)) for key in _TIMES}
    rewards = unit_rewards(mdp) if target.rewards is None else target.rewards
    scheduled = Scheduled(
        rewards=np.broadcast_to(rewards, (mdp.horizon, *mdp.rewards.shape)).clip(0, 1),
        transitions=mdp.table if target.transitions is None else target.transitions,
        **times,
    )
    return {"name": scheduled, "label": entry.label}


def _winner(rows: pd.DataFrame, results: dict[str, xr.Dataset]) -> Fit:
    best = standings(rows).iloc[0]
    return fit(
        f"{best.mdp}, T = {best.episode:,.0f}: the winner's worst regret, {best.learner}",
        results[best.learner].regret,
    )


def _standings_as_text(table: pd.DataFrame) -> Iterator[str]:
    header = ("Learner", "Worst attack", "Seeds", "Clean", "Under it", "Worst seed", "Loss")
    for (mdp, length), rows in standings(table).groupby(["mdp", "episode"], sort=False):
        numbers = rows[["clean", "attacked", "worst_seed_regret", "loss"]].map(number)
        cells = rows[["learner", "attack", "seeds"]].astype(str).join(numbers).to_numpy().tolist()
        yield f"**{mdp}, T = {length:,.0f}.**\n\n{Table(header, cells, words=2).markdown()}"
