"""Running a whole experiment."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import xarray as xr

from jaxcorrl.base import checks
from jaxcorrl.base.files import write_whole
from jaxcorrl.engines.measures import Asked, Functions, check_measures
from jaxcorrl.results import storage
from jaxcorrl.results.summary import as_csv, summarise
from jaxcorrl.sweeps import folder, gathering, pools
from jaxcorrl.sweeps.checkpoints import Checkpoints
from jaxcorrl.sweeps.experiment import make_experiment
from jaxcorrl.sweeps.grid import Grid, make_grid
from jaxcorrl.sweeps.locking import locked
from jaxcorrl.sweeps.planning import Planner
from jaxcorrl.sweeps.progress import is_watched, progress_of
from jaxcorrl.sweeps.rebuilding import remember
from jaxcorrl.sweeps.runner import Runner
from jaxcorrl.sweeps.signatures import OwnMeasures
from jaxcorrl.sweeps.watching import Watcher

OpenPool = Callable[[], AbstractContextManager[pools.Pool]]


def sweep(
    file: str | os.PathLike | None = None,
    /,
    *,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    client: Any = None,
    sums: Functions | None = None,
    snapshots: Functions | None = None,
    progress: bool = True,
    **fields: Any,
) -> xr.Dataset:
    """Play a grid of MDPs, learners, adversaries and parameters, over many seeds.

    Args:
        file: an experiment file.
        out: a folder for the results and the checkpoint. With one, a second call goes on where
            the first stopped, or just loads the results.
        overwrite: replace what the folder holds, even if it is another experiment.
        client: a `distributed.Client`, to play on its workers.
        sums: as in `simulate`. Each gives one array, and becomes a variable of that name.
        snapshots: likewise.
        progress: show a bar for each learner, if there is a terminal or a notebook to show it in.
        **fields: the keys of an experiment file, which replace the file's: `mdp`, `horizon`,
            `learners`, `adversary`, `episodes`, `seeds`, `seed`, `engine`, `records`, `tile`,
            `memory`, and `sweep`, such as `{"adversary.blank": [0, 100]}`. An MDP, learner or
            adversary may also be the object itself.

    Returns:
        `regret` and the other records, over the grid's dimensions, `seed` and `episode`.
    """
    shown = checks.switch("progress", progress) and is_watched()
    grid = prepare(None if file is None else Path(file), fields, check_measures(sums, snapshots))
    open_pool = opener_for(client)
    remember(grid)
    if out is None:
        with watcher_for(grid, None, shown) as watcher:
            return play_grid(grid, None, None, open_pool, watcher)
    with locked(Path(out)):
        earlier = folder.earlier_results(Path(out), grid, overwrite)
        with watcher_for(grid, earlier, shown) as watcher:
            return complete(Path(out), grid, earlier, open_pool, watcher)


def prepare(file: Path | None, fields: dict[str, Any], asked: Asked | None = None) -> Grid:
    """The checked grid. A file's own paths are taken from its folder."""
    experiment, base = make_experiment(file, fields), Path() if file is None else file.parent
    bases = {
        role: Path() if fields.get(key) is not None else base
        for role, key in (("mdp",) * 2, ("learner", "learners"), ("adversary",) * 2, ("sweep",) * 2)
    }
    grid = make_grid(experiment, bases, OwnMeasures.of(asked or {}))
    gathering.layout(grid)
    return grid


def is_finished(grid: Grid, earlier: xr.Dataset | None) -> bool:
    return earlier is not None and earlier.sizes["seed"] == grid.experiment.seeds


def opener_for(client: Any) -> OpenPool:
    """A Dask client's workers, or this process if there is none."""
    return pools.local_pool if client is None else lambda: pools.dask_pool(client)


def watcher_for(
    grid: Grid, earlier: xr.Dataset | None, shown: bool
) -> AbstractContextManager[Watcher]:
    """Progress bars, if they are to be shown and there is something to play."""
    return progress_of(grid) if shown and not is_finished(grid, earlier) else nullcontext(Watcher())


def complete(
    out: Path, grid: Grid, earlier: xr.Dataset | None, open_pool: OpenPool, watcher: Watcher
) -> xr.Dataset:
    """Play what a locked folder lacks, and write the files that it lacks."""
    if earlier is not None and is_finished(grid, earlier):
        dataset = earlier
    else:
        dataset = play_grid(grid, earlier, folder.open_checkpoint(out, grid), open_pool, watcher)
        # In this order, a stop at any moment leaves nothing that disagrees with the results.
        for name in (folder.SUMMARY, folder.PLOT):
            (out / name).unlink(missing_ok=True)
        storage.save(dataset, out)
    folder.clear_checkpoint(out)
    if not (out / folder.SUMMARY).exists():
        text = as_csv(summarise(dataset))
        write_whole(out / folder.SUMMARY, lambda path: path.write_text(text, "utf-8"))
    if not (out / folder.PLOT).exists():
        from jaxcorrl.figures.regret import overview

        write_whole(out / folder.PLOT, overview(dataset).savefig)
    return dataset


def play_grid(
    grid: Grid,
    earlier: xr.Dataset | None,
    saved: Checkpoints | None,
    open_pool: OpenPool,
    watcher: Watcher,
) -> xr.Dataset:
    """The results, with the seeds that `earlier` lacks."""
    gathered = gathering.Results(grid, earlier)
    with open_pool() as pool:
        first_seed = 0 if earlier is None else earlier.sizes["seed"]
        planner = Planner(grid, saved, watcher)
        plan = planner.plan(pool, first_seed, gathered.engines)
        gathered.engines = {key: cell.signature.engine for key, cell in planner.cells.items()}
        while planner.finished:
            gathered.add(planner.finished.pop())
        for tiler, batches in plan.items():
            Runner(planner, gathered, tiler, batches).run()
    return gathered.dataset(pool.machine.kind)
