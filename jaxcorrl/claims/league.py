"""Every learner against every attack."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

from jaxcorrl.attacks import Scheduled
from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.base.errors import InputError
from jaxcorrl.claims.claim import Finding, Lab, band_table
from jaxcorrl.claims.league_figure import league_figure
from jaxcorrl.claims.verdicts import fit
from jaxcorrl.results.tables import Table, number
from jaxcorrl.search.search import search
from jaxcorrl.sweeps.names import look_up
from jaxcorrl.sweeps.sweep import prepare
from jaxcorrl.tabular.mdp import MDP, unit_rewards

CLAIM = "None. This compares all learners under the same budgets."
_SEARCH: dict[str, Any] = {"steps": 30, "seeds": 32}
_HARMLESS = (
    "Four attacks do nothing useful on the five arms: a bandit has no transitions to corrupt, and "
    "`observation-free` lures to the first arm, which is the best."
)
_FIXED_TARGETS = ("none", "flip", "teach", "swap-actions", "hide", "action-poisoning")


def measure(lab: Lab) -> Finding:
    asked, regrets = lab.fields("league"), dict[str, xr.DataArray]()
    groups = [asked] if lab.quick else [asked, asked | lab.fields("league-gymnasium")]
    for fields in (group | {"mdp": mdp} for group in groups for mdp in group["mdp"]):
        part = f"mdp-{len(regrets) + 1}"
        regret = _against_hand_written(lab, part, fields)
        if not regrets and not lab.quick:
            trained = list(_against_trained(lab, part, fields, regret.learner.values))
            regret = xr.concat([regret, xr.concat(trained, "learner")], "adversary")
        regrets[fields["mdp"]["label"]] = regret
    table = pd.concat(summarise(x, asked["learners"]).assign(mdp=m) for m, x in regrets.items())
    worst = {mdp: regret.mean("seed").max("adversary") for mdp, regret in regrets.items()}
    sizes = "; ".join(
        f"{mdp}: T = {regret.episode.item():,.0f} and {regret.sizes['seed']} seeds"
        for mdp, regret in regrets.items()
    )
    budget = asked["sweep"]["adversary"]["reward_budget"][0]
    title = f"Regret of each learner under each attack, with budgets $C^r$ = $C^p$ = {budget:g}"
    return Finding(
        league_figure(table, title),
        table,
        [
            fit(
                f"{mdp}: regret under its worst attack of the best learner, {best}",
                regrets[mdp].sel(learner=best),
                lambda means: means.max("adversary"),
            )
            for mdp, best in ((mdp, each.idxmin().item()) for mdp, each in worst.items())
        ],
        f"Each attack may spend {budget:g} of C^r and as much of C^p, from the first episode. "
        f"{sizes}. The trained attack, where there is one, is searched for against each "
        f"learner, in {_SEARCH['steps']} steps of {_SEARCH['seeds']} other seeds.",
        _prices(table) if lab.quick else f"{_prices(table)}\n\n{_HARMLESS}",
    )


def summarise(regret: xr.DataArray, learners: list[str]) -> pd.DataFrame:
    """A row for each learner and attack, from regrets over those and the seeds."""
    tail = -(-regret.sizes["seed"] // 20)
    worst = regret.reduce(
        lambda x, axis: -np.sort(-x, axis).take(range(tail), axis).mean(axis), "seed"
    )
    clean = regret.sel(adversary="none", drop=True).mean("seed")
    regret = regret.reindex(learner=learners)
    more = xr.Dataset(
        {
            "worst_5_percent": worst.reindex(learner=learners),
            "price_of_robustness": (clean / clean.min()).reindex(learner=learners),
            "serves": regret.learner.isin(clean.learner),
        }
    )
    return band_table(regret, "regret").merge(more.to_dataframe().reset_index())


def _against_hand_written(lab: Lab, part: str, fields: dict[str, Any]) -> xr.DataArray:
    mdp = look_up("MDP", fields["mdp"]).build()
    attacks = [look_up("adversary", each) for each in fields["adversary"]]
    changes = {
        "learners": [name for name in fields["learners"] if _accepts(name, fields)],
        "adversary": [
            {"name": _as_tables(each.build(), mdp), "label": each.label}
            if each.name in _FIXED_TARGETS
            else given
            for each, given in zip(attacks, fields["adversary"], strict=True)
        ],
    }
    return _final(lab.sweep("league", part, **fields | changes))


def _against_trained(
    lab: Lab, part: str, fields: dict[str, Any], learners: np.ndarray
) -> Iterator[xr.DataArray]:
    mdp = look_up("MDP", fields["mdp"]).build()
    budgets = {name: values[0] for name, values in fields["sweep"]["adversary"].items()}
    for name in learners:
        own = f"{part}-trained-{name.partition(':')[0]}"
        if not (file := lab.folder / "league" / f"{own}.npz").exists():
            learner, key = look_up("learner", name).build(), jax.random.key(1)
            search(key, mdp, learner, episodes=fields["episodes"], **budgets, **_SEARCH).save(file)
        changes = {"learners": [name], "adversary": [{"name": file, "label": "trained"}]}
        yield _final(lab.sweep("league", own, **fields | changes))


def _final(found: xr.Dataset) -> xr.DataArray:
    budgets = ("adversary_reward_budget", "adversary_transition_budget")
    return found.regret.isel(episode=-1).squeeze(budgets, drop=True)


def _accepts(learner: str, fields: dict[str, Any]) -> bool:
    try:
        prepare(None, fields | {"learners": [learner], "adversary": "none"})
    except InputError:
        return False
    return True


def _as_tables(attack: Adversary, mdp: MDP) -> Scheduled:
    """The same attack in one form for all, so that they share each learner's compilation."""
    target = attack.corrupt(attack.init(jax.random.key(0), mdp), np.int32(0))  # type: ignore[arg-type]
    rewards, moves = (
        np.broadcast_to(clean if table is None else table, (mdp.horizon, *clean.shape))
        for clean, table in (
            (unit_rewards(mdp), target.rewards),
            (mdp.transitions, target.transitions),
        )
    )
    return Scheduled(rewards=rewards.clip(0, 1), transitions=moves)


def _prices(table: pd.DataFrame) -> str:
    prices = (
        table.groupby(["learner", "mdp"], sort=False)
        .price_of_robustness.first()
        .unstack(sort=False)
    )
    rows = [
        [name, *("cannot serve" if np.isnan(price) else number(price) for price in row)]
        for name, row in prices.iterrows()
    ]
    return (
        "The price of robustness is a learner's mean regret in a clean run, over the best "
        f"learner's.\n\n{Table(['Learner', *prices.columns], rows, words=1).markdown()}"
    )
