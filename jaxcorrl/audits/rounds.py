"""Playing each learner against attacks of its own, as one sweep."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from jaxcorrl.audits.attackers import Trial
from jaxcorrl.audits.portfolio import BRIEF
from jaxcorrl.results.cautions import unsettled
from jaxcorrl.sweeps.grid import Grid
from jaxcorrl.sweeps.pools import LocalPool
from jaxcorrl.sweeps.progress import Progress
from jaxcorrl.sweeps.store import Store
from jaxcorrl.sweeps.sweep import OpenPool, gather, prepare

SEARCH = "search"  # the folder that holds a folder for each round


class Outcome(NamedTuple):
    """What a trial did to a learner."""

    trial: Trial
    regret: float  # the mean at the end, or infinity if that is NaN
    repeatable: float  # that mean, with the worst seed lowered to the next worst
    is_brief: bool  # whether the attack was over long before the end
    breaks: bool  # whether the regret still grew linearly then


@dataclasses.dataclass(frozen=True)
class Arena:
    """What all the sweeps of an audit share."""

    fields: dict[str, Any]  # the keys of the sweep that is reported, but for its players
    learners: dict[str, Any]  # by label, as they were given
    store: Store | None
    begun: Store | None  # the one whose defaults they all keep
    overwrite: bool
    rows: int  # tiles in a batch, the same in every sweep so that all share their programs
    open_pool: OpenPool = LocalPool
    progress: Progress = dataclasses.field(default_factory=Progress)

    def outcomes(
        self, trials: Sequence[Sequence[Trial]], title: str, seeds: int, root: int
    ) -> list[dict[str, Outcome]]:
        """Each learner's outcomes by the labels of its trials, in a round that is not reported."""
        distinct = [list({trial.label: trial for trial in own}.values()) for own in trials]
        if not any(distinct):
            return [{} for _ in distinct]
        records = moments_of(self.fields["episodes"])
        grid = self.grid(distinct, title, seeds=seeds, records=records)
        grid = dataclasses.replace(
            grid, experiment=grid.experiment.model_copy(update={"seed": root})
        )
        store = round_store(self.store, title, self.overwrite)
        with contextlib.nullcontext() if store is None else store.locked():
            results = gather(grid, store, self.open_pool, self.progress)
        last = results.regret.isel(episode=-1).astype(float).fillna(np.inf)
        regrets = last.transpose("trial", "seed").values
        columns = regrets.mean(1), repeatable_mean(regrets), is_brief(results), breaks(results)
        rows = zip(*(np.asarray(column).tolist() for column in columns), strict=True)
        return [{trial.label: Outcome(trial, *next(rows)) for trial in own} for own in distinct]

    def report(
        self,
        trials: Sequence[Sequence[Trial]],
        budgets: list[float],
        annotate: Callable[[xr.Dataset], xr.Dataset],
    ) -> tuple[xr.Dataset, Grid]:
        """The sweep of each learner against its trial at each budget, in the locked store."""
        axes: dict[str, list[Any]] = {"learner": list(self.learners), "budget": budgets}
        grid = dataclasses.replace(self.grid(trials, "report"), axes=axes)
        return gather(grid, self.store, self.open_pool, self.progress, annotate), grid

    def grid(self, trials: Sequence[Sequence[Trial]], title: str, **changes: Any) -> Grid:
        """The cells of each learner's trials, along one axis, and under one progress bar."""
        grids, points = {}, []
        for (label, learner), own in zip(self.learners.items(), trials, strict=True):
            if attacks := {trial.label: trial.attack for trial in own}:
                players = {"learners": [learner], "adversary": list(attacks.values())}
                grids[label] = prepare(None, self.fields | players | changes, store=self.begun)
                keys = dict(zip(attacks, grids[label].points, strict=True))
                points += [keys[trial.label] for trial in own]
        first, *others = every = list(grids.values())
        for other in others:
            first.defaults.used |= other.defaults.used
            first.defaults.kept |= other.defaults.kept
        foes = {entry.label: entry for grid in every for entry in grid.entries["adversary"]}
        learners = [grid.entries["learner"][0] for grid in every]
        cells = (cell for grid in every for cell in grid.cells.values())
        return dataclasses.replace(
            first,
            axes={"trial": list(range(len(points)))},
            cells={cell.key: dataclasses.replace(cell, label=title) for cell in cells},
            points=points,
            rows=self.rows,
            entries=first.entries | {"learner": learners, "adversary": list(foes.values())},
            labels=first.labels | {"learner": list(grids), "adversary": list(foes)},
        )


def round_store(store: Store | None, title: str, overwrite: bool) -> Store | None:
    return store and Store(store.folder / SEARCH / title.replace(" ", "-"), overwrite)


def repeatable_mean(regrets: np.ndarray) -> np.ndarray:
    """The mean of regrets [..., seeds], without the harm that only the worst seed shows."""
    next_worst = np.sort(regrets)[..., -2:][..., :1]
    return np.minimum(regrets, next_worst).mean(-1)


def moments_of(episodes: int) -> np.ndarray:
    """The records that `breaks` reads."""
    return np.ceil(np.array([BRIEF, 0.5, 1]) * float(episodes))


def is_brief(results: xr.Dataset) -> xr.DataArray:
    """Whether a record shows that every seed's attack was over within `BRIEF` of the run."""
    counts = results.corrupted_episodes
    early = counts.sel(episode=slice(None, np.ceil(BRIEF * float(results.episode[-1]))))
    return (early == counts.isel(episode=-1, drop=True)).all("seed").any("episode")


def breaks(results: xr.Dataset) -> xr.DataArray:
    """Whether the mean regret still grew linearly at the end, long after the attack."""
    mean = results.regret.astype(float).mean("seed", skipna=False).expand_dims("seed")
    counts = unsettled(results.drop_dims("seed").assign(regret=mean), results.episode[-1:])
    return is_brief(results) & (counts.isel(episode=0, drop=True) > 0)
