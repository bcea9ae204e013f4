"""Choosing each learner's constants with the same effort, on seeds that no sweep reports."""

import contextlib
import dataclasses
import math
import os
import random
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.files import write_whole
from jaxcorrl.learners.contract import Learner, PhasedLearner
from jaxcorrl.results.frames import Frame
from jaxcorrl.results.summary import FORMAT_VERSION, as_csv
from jaxcorrl.sweeps.experiment import MAX_CELLS
from jaxcorrl.sweeps.grid import Grid
from jaxcorrl.sweeps.keys import key_of, meaning_of, outline
from jaxcorrl.sweeps.names import Entry, look_up
from jaxcorrl.sweeps.pools import pool_for
from jaxcorrl.sweeps.progress import Progress, display_for
from jaxcorrl.sweeps.store import Store, refuse_existing
from jaxcorrl.sweeps.sweep import gather, prepare
from jaxcorrl.sweeps.values import key_spelling

Values = Mapping[str, Any]  # for each parameter, a list of the values to try
Veto = Callable[[Any], bool]
MAX_VALUES_TRIED = 10**6  # of one parameter
TRIALS = "trials.csv"
_TOP_BIT = 2**31


@dataclasses.dataclass(frozen=True, eq=False)
class Tuning:
    """What `tune` found.

    Attributes:
        best: each learner with its winning values, by label.
        trials: a row for each trial: its `learner`, `parameters` and `score`; its `outcome`, which
            is "chosen", "beaten", "vetoed" or "failed"; and `edge`, the parameters in which it
            has the least or the largest value that was tried.
    """

    best: dict[str, Learner | PhasedLearner]
    trials: Frame

    def __repr__(self) -> str:
        return repr(self.trials)

    @property
    def learners(self) -> list[dict[str, Any]]:
        """The winners under their labels, as `sweep` takes them."""
        return [{"name": learner, "label": label} for label, learner in self.best.items()]


class _Trial(NamedTuple):
    label: str  # the learner's
    parameters: dict[str, Any]
    learner: Learner | PhasedLearner

    @property
    def settings(self) -> str:
        return ", ".join(f"{name}={outline(value)}" for name, value in self.parameters.items())

    @property
    def title(self) -> str:
        return f"{self.label} with {self.settings}"


def tune(
    grids: Mapping[Any, Values] | Sequence[tuple[Any, Values]],
    /,
    *,
    trials: int | None = None,
    tasks: Sequence[Mapping[str, Any]] | None = None,
    veto: Veto | None = None,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    client: Any = None,
    progress: bool = True,
    **fields: Any,
) -> Tuning:
    """Give each learner the same number of trials, and keep the best of each.

    A trial's score is the geometric mean of 1 + mean regret, over every MDP, adversary, swept
    value and record. The least wins, and one that is not finite never does. It warns of those,
    and of a winner at the edge of its grid.

    All trials play the same seeds. Their root is `jax.random.key(seed ^ 2**31)`, so a sweep with
    the same `seed`, or any other small one, plays other seeds.

    Args:
        grids: for each learner the values to try, such as `{"ucbvi": {"scale": [0.5, 1, 2]}}`, or
            a list of such pairs. A learner is anything that `sweep` takes. Every combination of
            its values is a trial.
        trials: how many of its combinations each learner gets, drawn at random from `seed`.
            Without it, grids of unequal sizes are refused.
        tasks: several experiments to tune on, each a dict of keys that replace those in `fields`.
        veto: a function of a learner, true if it must not win. It is asked from the best trial
            down, until one passes.
        out: a folder for trials.csv and each task's results. A later call plays only the trials
            and seeds that it lacks, so a tuning that was stopped goes on, and a grid can grow.
        overwrite: play everything anew, and then replace what the folder holds of these tasks.
        client: a `distributed.Client`, to play on its workers.
        progress: show a bar for each trial, if there is a terminal or a notebook to show it in.
        **fields: the keys of `sweep` apart from `learners`, such as `mdp`, `adversary`, `episodes`
            and `seeds`. `records` are the episodes that are scored, by default only the last.
    """
    if veto is not None and not callable(veto):
        raise InputError(f"veto must be a function of a learner, got {veto!r:.80}")
    given_seed = 0 if fields.get("seed") is None else fields["seed"]
    seed = checks.whole("seed", given_seed, 0, 2**32 - 1)
    display, searches = display_for(progress), _searches(grids)
    count = _equal_effort({entry.label: _size(values) for entry, values in searches}, trials)
    by_learner = [_trials(entry, values, count, seed) for entry, values in searches]
    every = [trial for own in by_learner for trial in own]
    experiments = [_grid(every, fields | task) for task in _listed_tasks(tasks)]
    stores = _stores(out, len(experiments), checks.switch("overwrite", overwrite))

    tasks_and_stores = zip(experiments, stores, strict=True)
    regrets = np.hstack([_mean_regrets(*each, client, display) for each in tasks_and_stores])
    scores = np.exp(np.log1p(regrets).mean(1)).reshape(len(by_learner), count)
    outcomes = [_outcomes(own, found, veto) for own, found in zip(by_learner, scores, strict=True)]
    table = Frame(
        {
            "learner": [trial.label for trial in every],
            "parameters": [trial.parameters for trial in every],
            "score": scores.ravel(),
            "outcome": np.ravel(outcomes),
            "edge": [", ".join(_edges(trial, own)) for own in by_learner for trial in own],
        }
    )
    if out is not None:
        typed = [trial.settings for trial in every]
        text = as_csv(table.assign(parameters=typed, format_version=FORMAT_VERSION))
        write_whole(Path(out, TRIALS), lambda path: path.write_text(text, "utf-8"))
    best = {}
    for trial, row in zip(every, table.itertuples(), strict=True):
        if row.outcome == "failed":
            warnings.warn(f"{trial.title} has a regret that is not finite", stacklevel=2)
        if row.outcome == "chosen":
            best[trial.label] = trial.learner
            if row.edge:
                caution = f"won at the edge of its grid in {row.edge}; better values may lie beyond"
                warnings.warn(f"{trial.title} {caution}", stacklevel=2)
    return Tuning(best, table)


def _searches(grids: Any) -> list[tuple[Entry, dict[str, list[Any]]]]:
    """Each learner, looked up, with its checked values."""
    pairs = list(grids.items()) if isinstance(grids, Mapping) else grids
    is_list = isinstance(pairs, list | tuple) and len(pairs) > 0
    if not (is_list and all(isinstance(x, list | tuple) and len(x) == 2 for x in pairs)):
        raise InputError(
            'tune needs each learner with its values, such as {"ucbvi": {"scale": [0.5, 1, 2]}}, '
            f"got {grids!r:.80}"
        )
    entries = [look_up("learner", learner) for learner, _ in pairs]
    labels = [entry.label for entry in entries]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise InputError(
            f"the learner {twice[0]!r} is given twice; give each its own label, in pairs such as "
            '({"name": learner, "label": "bold"}, values)'
        )
    return [(entry, _checked(entry, pair[1])) for entry, pair in zip(entries, pairs, strict=True)]


def _checked(entry: Entry, values: Any) -> dict[str, list[Any]]:
    if not isinstance(values, Mapping) or not values:
        raise InputError(
            f'{entry.label} needs values to try, such as {{"scale": [0.5, 1, 2]}}, got '
            f"{values!r:.80}; a learner with nothing to tune goes straight into the sweep"
        )
    checked: dict[str, list[Any]] = {}
    for typed, listed in values.items():
        name = typed if entry.accepts(typed) else key_spelling(str(typed))
        if name in checked or name in entry.parameters:
            raise InputError(f"{entry.label} is given {name} twice; keep only the values to try")
        is_list = isinstance(listed, list | tuple | range) or getattr(listed, "ndim", 0) > 0
        if not is_list or not len(listed):
            raise InputError(f"{entry.label}: {name} must be a list of values, got {listed!r:.80}")
        if len(listed) > MAX_VALUES_TRIED:
            raise InputError(
                f"{entry.label}: {name} has {len(listed):,} values, over the limit of "
                f"{MAX_VALUES_TRIED:,}"
            )
        plain = np.asarray(listed).tolist() if hasattr(listed, "ndim") else listed
        checked[name] = [_plain(entry.parsed(name, value, Path())) for value in plain]
    return checked


def _plain(value: Any) -> Any:
    """An array's scalar as a Python number."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _size(values: dict[str, list[Any]]) -> int:
    return math.prod(map(len, values.values()))


def _equal_effort(sizes: dict[str, int], trials: int | None) -> int:
    """The number of trials that every learner gets."""
    fewest = min(sizes.values())
    count = fewest if trials is None else checks.whole("trials", trials)
    if count > fewest or (trials is None and max(sizes.values()) > fewest):
        each = ", ".join(f"{label} has {size:,}" for label, size in sizes.items())
        raise InputError(
            f"the learners would not all get {count if trials else 'as many'} trials: {each}; "
            f"add values, or pass trials={fewest} to draw that many from each grid"
        )
    if count * len(sizes) > MAX_CELLS:
        raise InputError(
            f"{count * len(sizes):,} trials are over the limit of {MAX_CELLS:,}; "
            "pass trials= to draw fewer from each grid"
        )
    return count


def _trials(entry: Entry, values: dict[str, list[Any]], count: int, seed: int) -> list[_Trial]:
    """`count` distinct points of a grid, in its order. They do not depend on the other learners."""
    shape, trials = [len(listed) for listed in values.values()], {}
    for index in sorted(random.Random(seed).sample(range(_size(values)), count)):
        point = zip(values.items(), np.unravel_index(index, shape), strict=True)
        parameters = {name: listed[step] for (name, listed), step in point}
        trial = _Trial(entry.label, parameters, entry.given(**parameters).build())
        if (key := meaning_of(trial.learner)) in trials:
            raise InputError(
                f"{trial.title} repeats an earlier trial, so it would get less effort than others"
            )
        trials[key] = trial
    return list(trials.values())


def _listed_tasks(tasks: Any) -> list[dict[str, Any]]:
    tasks = [{}] if tasks is None else tasks
    if not (
        isinstance(tasks, list | tuple) and tasks and all(isinstance(x, Mapping) for x in tasks)
    ):
        raise InputError(f'tasks must be a list such as [{{"mdp": ...}}], got {tasks!r:.80}')
    return [dict(task) for task in tasks]


def _grid(trials: list[_Trial], fields: dict[str, Any]) -> Grid:
    """The checked sweep of all trials over one task, from a root that is tuning's own."""
    if "learners" in fields or "learner" in fields:
        raise InputError("tune takes its learners first, each with its values, not as learners=")
    learners = [
        {"name": trial.learner, "label": f"{trial.title}, trial {index}"}
        for index, trial in enumerate(trials)
    ]
    given = {key: value for key, value in fields.items() if value is not None}
    grid = prepare(None, {"records": 1} | given | {"learners": learners})
    if swept := [axis for axis in grid.axes if axis.startswith("learner_")]:
        raise InputError(f"sweep: {swept[0]} would override the trials; put it in their grids")
    apart = grid.experiment.model_copy(update={"seed": grid.experiment.seed ^ _TOP_BIT})
    # The keys were made with the sweep's root. With those, a folder would mix the two.
    cells = {}
    for key, cell in grid.cells.items():
        own, request = key_of([key, apart.seed]), key_of([cell.request, apart.seed])
        cells[own] = dataclasses.replace(cell, key=own, request=request, name=own)
    points = [key_of([key, apart.seed]) for key in grid.points]
    return dataclasses.replace(grid, experiment=apart, cells=cells, points=points)


def _stores(out: str | os.PathLike | None, tasks: int, overwrite: bool) -> list[Store | None]:
    """One for each task. They keep no old defaults, so the winners are the learners that played."""
    if out is None:
        return [None] * tasks
    folders = [Path(out, f"task-{number}") for number in range(1, tasks + 1)]
    if not (overwrite or folders[0].exists()):
        refuse_existing(Path(out), (TRIALS,))
    return [Store(folder, overwrite) for folder in folders]


def _mean_regrets(grid: Grid, store: Store | None, client: Any, display: Progress) -> np.ndarray:
    """[trials, all else that is scored]. One seed's NaN makes its mean NaN."""
    with contextlib.nullcontext() if store is None else store.locked():
        regret = gather(grid, store, lambda: pool_for(client), display).regret
    means = regret.astype(float).mean("seed", skipna=False).transpose("learner", ...)
    return means.values.reshape(regret.sizes["learner"], -1)


def _outcomes(trials: list[_Trial], scores: np.ndarray, veto: Veto | None) -> list[str]:
    """Of one learner's trials. The first of equal scores wins."""
    outcomes = ["beaten" if np.isfinite(score) else "failed" for score in scores]
    for index in np.argsort(scores, kind="stable"):
        if outcomes[index] == "beaten":
            outcomes[index] = "vetoed" if veto and veto(trials[index].learner) else "chosen"
        if outcomes[index] == "chosen":
            return outcomes
    raise InputError(
        f"no trial of {trials[0].label} can win: {outcomes.count('vetoed')} were vetoed, and "
        f"{outcomes.count('failed')} have a regret that is not finite"
    )


def _edges(trial: _Trial, rivals: list[_Trial]) -> list[str]:
    """The numeric parameters that were varied, and in which no rival goes further than it."""
    edges = []
    for name, value in trial.parameters.items():
        tried = [rival.parameters[name] for rival in rivals]
        numbers = {x for x in tried if type(x) in (int, float) and not math.isnan(x)}
        if (
            len(numbers) > 1
            and type(value) in (int, float)
            and value in (min(numbers), max(numbers))
        ):
            edges.append(name)
    return edges
