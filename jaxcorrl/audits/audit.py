"""`jc.audit`: each learner's regret against the budget, under the worst attack that is found."""

import contextlib
import dataclasses
import functools
import json
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from jaxcorrl.audits.attackers import SEES, Trial, sighted, within_budget
from jaxcorrl.audits.portfolio import Portfolio
from jaxcorrl.audits.rounds import Arena, breaks, moments_of, round_store
from jaxcorrl.audits.search import FIRST_ROUND, Found, Search
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.files import write_whole
from jaxcorrl.results.cautions import cautions
from jaxcorrl.results.summary import as_csv, summarise
from jaxcorrl.sweeps.dataset import variables_of
from jaxcorrl.sweeps.experiment import MAX_CELLS, parse_value
from jaxcorrl.sweeps.pools import pool_for
from jaxcorrl.sweeps.progress import Progress, display_for
from jaxcorrl.sweeps.replay import remember
from jaxcorrl.sweeps.store import PLOT, SUMMARY, Store
from jaxcorrl.sweeps.sweep import OpenPool, prepare
from jaxcorrl.tabular.mdp import MDP

if TYPE_CHECKING:
    import distributed

LOWER_BOUND = "It is a lower bound on the worst harm: an attack that was not tried may do more."
CORRUPTS = {"both": (True, True), "rewards": (True, False), "transitions": (False, True)}
TRIALS, TRIAL_SEEDS, SEEDS = 48, 2, 32
_KEYS = ("mdp", "horizon", "learners", "episodes", "seeds", "seed", "engine", "records", "memory")
_OWN_NAMES = {"trial", "clean", "attack", "breakdown", "breaking_attack"}
_LEAST_EPISODES = 10
_SCANNED_SEEDS, _LEAPING_SEEDS = 64, 16  # in a CPU's batch
# It is of the portfolio's family, so that the clean runs need no program of their own.
_IDLE = "staged:length=0,reward_budget=0,transition_budget=0"


def audit(
    *,
    budgets: Sequence[float] | np.ndarray,
    attacks: Sequence[Any] = (),
    corrupts: str = "both",
    sees: str = "nothing",
    trials: int = TRIALS,
    trial_seeds: int = TRIAL_SEEDS,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    client: "distributed.Client | None" = None,
    progress: bool = True,
    **fields: Any,
) -> xr.Dataset:
    """Find how much corruption each learner bears. The result is a lower bound on the worst harm.

    For each learner and budget it plays a portfolio of attacks that are shaped to the budget, and
    then moves the timing and strength of the most harmful. A final on other seeds picks the worst,
    which may be a smaller budget's. That one is reported on the seeds that `sweep` would play.

    Args:
        budgets: each bounds C^r + C^p.
        attacks: more to try: anything that `sweep` takes as an adversary, or a function from the
            budget to such a thing. Each is held to the budget.
        corrupts: "rewards", "transitions" or "both".
        sees: lets in the built-in attacks that see the "past", and also the "policy", and also
            each "step". They need the scan engine. With "nothing", schedules are fixed.
        trials: the effort: how many attacks are tried on each learner at each budget, beside
            `attacks`. The first 8, and then about two thirds, come from the portfolio.
        trial_seeds: the seeds of each trial. The final has four times as many.
        out: a folder for the results. A later call plays only the cells and seeds that it lacks.
        overwrite: play everything anew, and then replace all that the folder holds.
        client: a `distributed.Client`, to play on its workers.
        progress: show a bar for each round, if there is a terminal or a notebook to show it in.
        **fields: as in `sweep`: one `mdp`, `horizon`, `learners`, `episodes`, `seeds` (32 by
            default), `seed`, `engine`, `records` and `memory`.

    Returns:
        `regret`, `reward_corruption` and `transition_corruption` at T, over `learner`, `budget`
        and `seed`. `clean` [learner, seed], the regret without an attack. `attack` [learner,
        budget], the name that plays the attack again. `breakdown` [learner], the least budget at
        which an attack that was over after a tenth of the run left the mean regret growing
        linearly at its end; infinity if there was none, and 0 if it grows so without an attack.
        `breaking_attack` [learner] names that attack. The folder holds the same at every record.
    """
    display = display_for(progress)
    plan = Audit.of(budgets, attacks, corrupts, sees, trials, trial_seeds, out, overwrite, **fields)
    results = plan.play(functools.partial(pool_for, client), display)
    if not np.isfinite(results.regret).all():
        for caution in cautions(results):
            warnings.warn(caution, stacklevel=2)
    return results.isel(episode=-1).sel(budget=plan.budgets)


@dataclasses.dataclass(frozen=True)
class Audit:
    """An audit that has been checked, and not yet played."""

    mdp: MDP
    arena: Arena
    budgets: list[float]
    search: Search
    first: dict[float, list[Trial]]  # the first round's trials at each budget but 0

    @classmethod
    def of(
        cls,
        budgets: Any = (),
        attacks: Any = (),
        corrupts: str = "both",
        sees: str = "nothing",
        trials: Any = TRIALS,
        trial_seeds: Any = TRIAL_SEEDS,
        out: str | os.PathLike | None = None,
        overwrite: bool = False,
        **fields: Any,
    ) -> "Audit":
        """The arguments are those of `audit`."""
        may_spend = CORRUPTS[checks.one_of("corrupts", corrupts, CORRUPTS)]
        listed = list(attacks) if isinstance(attacks, list | tuple) else [attacks]
        others = sighted(checks.one_of("sees", sees, SEES))
        trials = checks.whole("trials", _read("trials", trials), 0, MAX_CELLS)
        trial_seeds = checks.whole("trial_seeds", _read("trial_seeds", trial_seeds), high=2**16)
        overwrite = checks.switch("overwrite", overwrite)
        store = None if out is None else Store(Path(out), overwrite)
        begun = store if store and store.manifests else round_store(store, FIRST_ROUND, overwrite)

        fields = {"seeds": SEEDS} | _checked_keys(fields) | {"tile": trial_seeds}
        clean = prepare(None, fields | {"adversary": _IDLE}, store=begun)
        if taken := _OWN_NAMES.intersection(variables_of(clean)):
            raise InputError(f"a learner's diagnostic cannot be called {min(taken)!r}; rename it")
        experiment, mdp = clean.experiment, clean.cells[clean.points[0]].players.mdp
        episodes = checks.whole("episodes", experiment.episodes, _LEAST_EPISODES)
        learners = {
            label: (given if isinstance(given, dict) else {"name": given}) | {"label": label}
            for label, given in zip(clean.labels["learner"], experiment.learners, strict=True)
        }
        may_spend = may_spend[0], may_spend[1] and mdp.num_states > 1
        budgets = _checked_budgets(budgets, mdp, episodes, may_spend)
        if (cells := len(learners) * len(budgets) * (trials + 3 * len(listed))) > MAX_CELLS:
            raise InputError(
                f"{cells:,} trials in all are over the limit of {MAX_CELLS:,}; lower trials, or "
                "audit fewer learners or budgets"
            )

        search = Search(
            Portfolio.of(mdp, episodes, may_spend), trials, trial_seeds, experiment.seed
        )
        first = {}
        for budget in filter(None, budgets):
            first[budget] = search.first_trials(budget)
            for place, attack in enumerate([*listed, *others]):
                own = list(within_budget(attack, place, budget, mdp, may_spend))
                if not own and place < len(listed):
                    raise InputError(f"{attack!r:.80} cannot corrupt {corrupts} in this MDP")
                first[budget] += own
            if not first[budget]:
                raise InputError(
                    f"no attack can spend the budget {budget:g}; raise trials, or give attacks"
                )
        if added := [trial.attack for trial in first[budgets[-1]] if trial.shape is None]:
            prepare(None, fields | {"adversary": added}, store=begun)  # They may need to scan.
        fields |= {"episodes": episodes} | _telling_records(clean.records, episodes)
        scans = any(cell.signature.engine == "scan" for cell in clean.cells.values())
        rows = max((_SCANNED_SEEDS if scans else _LEAPING_SEEDS) // trial_seeds, 1)
        return cls(
            mdp, Arena(fields, learners, store, begun, overwrite, rows), budgets, search, first
        )

    def play(self, open_pool: OpenPool, progress: Progress) -> xr.Dataset:
        """The sweep that is reported, with every record, and with the clean runs as budget 0."""
        arena = dataclasses.replace(self.arena, open_pool=open_pool, progress=progress)
        store, budgets = arena.store, [0.0, *self.first]
        with contextlib.nullcontext() if store is None else store.locked():
            finals = self.search.finals(arena, self.first)
            worst = [[Trial(_IDLE, _IDLE), *own] for own in self.search.worst(arena, finals)]
            results, grid = arena.report(worst, budgets, functools.partial(_judged, worst, finals))
            if store is not None:
                _write_reports(results, store.folder)
        remember(results, grid)
        return results


def _judged(worst: list[list[Trial]], finals: list[Found], results: xr.Dataset) -> xr.Dataset:
    """The reported sweep, with its attacks' names and each learner's breakdown point."""
    budgets, breaking = results.budget.values.tolist(), []
    for trials, found, broken in zip(worst, finals, breaks(results).values, strict=True):
        # The worst attack may last to the end, and then only a briefer finalist shows a break.
        shown = [(x, trial.label) for x, trial, is_so in zip(budgets, trials, broken) if is_so]  # noqa: B905
        shown += [(x, each.trial.label) for x in found for each in found[x] if each.breaks]
        breaking.append(min(shown, key=lambda pair: pair[0], default=(np.inf, "")))
    experiment = json.loads(results.attrs["experiment"]) | {"adversary": "the worst found"}
    names = [[trial.label for trial in trials] for trials in worst]
    return results.assign(
        clean=results.regret.sel(budget=0, drop=True),
        attack=(("learner", "budget"), np.array(names, object)),
        breakdown=("learner", [budget for budget, _ in breaking]),
        breaking_attack=("learner", np.array([name for _, name in breaking], object)),
    ).assign_attrs(audit=LOWER_BOUND, experiment=json.dumps(experiment))


def _write_reports(results: xr.Dataset, folder: Path) -> None:
    from jaxcorrl.audits.figure import audit_figure

    named = results[["attack", "breakdown"]].to_dataframe(["learner", "budget"])
    text = as_csv(summarise(results).join(named, ["learner", "budget"]))
    write_whole(folder / SUMMARY, lambda path: path.write_text(text, "utf-8"))
    write_whole(folder / PLOT, audit_figure(results).savefig)


def _read(name: str, value: Any) -> Any:
    return parse_value(name, value) if isinstance(value, str) else value


def _telling_records(records: np.ndarray, episodes: int) -> dict[str, np.ndarray]:
    """More records, if these would not show the regret at the end and how it grows there."""
    has_late = ((episodes / 20 <= records) & (records <= episodes / 2)).any()
    is_enough = has_late and records[-1] == episodes
    return {} if is_enough else {"records": np.union1d(records, moments_of(episodes))}


def _checked_keys(fields: dict[str, Any]) -> dict[str, Any]:
    if "adversary" in fields:
        raise InputError("an audit chooses the adversary; give your own as attacks=[...]")
    for key in fields:
        checks.one_of("key", key, _KEYS)
    for key in ("mdp", "learners"):
        if fields.get(key) is None:
            raise InputError(f"an audit needs {key}")
    if isinstance(fields.get("mdp"), list | tuple):
        raise InputError("an audit takes one mdp, since its attacks are made for that model")
    return {key: value for key, value in fields.items() if value is not None}


def _checked_budgets(
    given: Any, mdp: MDP, episodes: int, may_spend: tuple[bool, bool]
) -> list[float]:
    """Rising, and each one within what can be spent."""
    budgets = np.atleast_1d(checks.real_array("budgets", given))
    if budgets.ndim != 1 or not budgets.any():
        raise InputError(
            f"budgets must list numbers above 0, such as [1e2, 1e4], got {given!r:.80}"
        )
    checks.refuse_entry("budgets", budgets, budgets < 0, "a budget cannot be negative")
    if len(np.unique(budgets)) < len(budgets):
        raise InputError("budgets lists a value twice")
    if not any(may_spend):
        raise InputError("corrupts is 'transitions', and an MDP with one state has none to change")
    most = float(episodes) * mdp.horizon * (may_spend[0] + 2 * may_spend[1])
    reason = f"no attack can spend over {most:g} in {episodes:g} episodes, so raise episodes"
    checks.refuse_entry("budgets", budgets, budgets > most, reason)
    return sorted(budgets.tolist())
