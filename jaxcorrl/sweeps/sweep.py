"""Running a whole experiment: make its cells, find those that are stored, and play the rest."""

import contextlib
import dataclasses
import functools
import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from jaxcorrl.base import checks
from jaxcorrl.base.files import write_whole
from jaxcorrl.base.garbage import rare_collections
from jaxcorrl.engines.measures import Functions, MeasureFunctions, check_measures
from jaxcorrl.results.cautions import cautions
from jaxcorrl.results.summary import as_csv, summarise
from jaxcorrl.sweeps import pools
from jaxcorrl.sweeps.batching import Batch, Batcher, Work, needs_host
from jaxcorrl.sweeps.dataset import (
    Gatherer,
    check_measure_names,
    dataset_bytes,
    maker_on,
    manifest_of,
    variables_of,
)
from jaxcorrl.sweeps.defaults import Defaults
from jaxcorrl.sweeps.grid import Grid, Request, make_grid, read_request
from jaxcorrl.sweeps.migrations import begun_with_older_rules
from jaxcorrl.sweeps.progress import Progress, display_for
from jaxcorrl.sweeps.replay import remember
from jaxcorrl.sweeps.resuming import Finder, Holding
from jaxcorrl.sweeps.runner import Runner, seeds_played
from jaxcorrl.sweeps.store import PLOT, SUMMARY, ResultsFile, Store
from jaxcorrl.sweeps.tiles import Tile

if TYPE_CHECKING:
    import distributed

OpenPool = Callable[[], pools.Pool]


def sweep(
    file: str | os.PathLike | None = None,
    /,
    *,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    client: "distributed.Client | None" = None,
    sums: Functions | None = None,
    snapshots: Functions | None = None,
    progress: bool = True,
    **fields: Any,
) -> xr.Dataset:
    """Play a grid of MDPs, learners, adversaries and parameters, over many seeds.

    Args:
        file: an experiment file.
        out: a folder for the results. A later call plays only the cells and seeds that it lacks.
        overwrite: play everything anew, and then replace all that the folder holds.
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
    display = display_for(progress)
    store = None if out is None else Store(Path(out), checks.switch("overwrite", overwrite))
    measures, path = check_measures(sums, snapshots), None if file is None else Path(file)
    grid = prepare(path, fields, measures, store)
    with contextlib.nullcontext() if store is None else store.locked():
        dataset = complete(grid, store, functools.partial(pools.pool_for, client), display)
    remember(dataset, grid)
    if not np.isfinite(dataset.regret).all():
        for caution in cautions(dataset):
            warnings.warn(caution, stacklevel=2)
    return dataset


def prepare(
    file: Path | None,
    fields: dict[str, Any],
    measures: MeasureFunctions | None = None,
    store: Store | None = None,
) -> Grid:
    """The checked grid of an experiment."""
    return grid_for(read_request(file, fields), measures, store)


@rare_collections()
def grid_for(
    request: Request, measures: MeasureFunctions | None = None, store: Store | None = None
) -> Grid:
    """The checked grid, with the store's defaults."""
    check_measure_names(measures := measures or {})
    grid = make_grid(request, measures, Defaults(store.defaults if store else {}))
    variables_of(grid)
    return grid


def complete(
    grid: Grid, store: Store | None, open_pool: OpenPool, progress: Progress
) -> xr.Dataset:
    """`gather`, and then the store's summary and figure, if it lacks them."""
    dataset = gather(grid, store, open_pool, progress)
    if store is not None:
        write_reports(dataset, store)
    return dataset


def gather(
    grid: Grid,
    store: Store | None,
    open_pool: OpenPool,
    progress: Progress,
    annotate: Callable[[xr.Dataset], xr.Dataset] = lambda dataset: dataset,
) -> xr.Dataset:
    """The grid's results. What a locked store lacks of them is played, and written to it.

    `annotate` may add variables before they are stored.
    """
    if store is None:
        holdings = {key: Holding(cell) for key, cell in grid.cells.items()}
        return annotate(_play(grid, holdings, None, open_pool, progress))
    _say_what_may_surprise(grid, store)
    holdings = Finder(grid, store, open_pool, progress.note).holdings()
    grid = dataclasses.replace(grid, cells={key: each.cell for key, each in holdings.items()})
    was_replayed = any(each.was_replayed for each in holdings.values())
    if store.current is not None and not was_replayed and _is_grid(store.current, grid):
        dataset = annotate(store.current.dataset)
        store.tidy(store.current)
        return dataset
    dataset = annotate(_play(grid, holdings, store, open_pool, progress))
    if kept := store.commit(dataset):
        progress.note(f"the folder's last results held more than these, and are now {kept}")
    return dataset


def write_reports(dataset: xr.Dataset, store: Store) -> None:
    """The summary and the figure, if the store lacks them."""
    if not (store.folder / SUMMARY).exists():
        text = as_csv(summarise(dataset))
        write_whole(store.folder / SUMMARY, lambda path: path.write_text(text, "utf-8"))
    if not (store.folder / PLOT).exists():
        from jaxcorrl.figures.regret import overview

        write_whole(store.folder / PLOT, overview(dataset).savefig)


def plan(
    grid: Grid, works: list[Work], pool: pools.Pool, save: Callable[[Tile], None]
) -> Iterator[tuple[Batcher, list[Batch]]]:
    """The batches for the pool's devices, and those for their host, each if there are any."""
    reserved, platform = dataset_bytes(grid, variables_of(grid)), pool.machine.profile.platform
    for on_host in (False, True):
        if own := [work for work in works if needs_host(work.cell, platform) == on_host]:
            batcher = Batcher(grid, pool.host() if on_host else pool, reserved, save)
            yield batcher, batcher.batches(own, grid.records[-1])


@rare_collections()
def _play(
    grid: Grid,
    holdings: dict[str, Holding],
    store: Store | None,
    open_pool: OpenPool,
    progress: Progress,
) -> xr.Dataset:
    """Gather what is held, and play the rest. Every batch is planned before any is played."""
    gatherer, works = Gatherer(grid), []
    makers = {each.cell.name: list(each.makers) for each in holdings.values()}
    seeds = grid.experiment.seeds
    for holding in holdings.values():
        over = [x for x in (*holding.finished, *holding.saved) if x.played >= grid.records[-1]]
        for tile in over:
            gatherer.add(tile)
        if sum(min(tile.stop, seeds) - tile.first for tile in over) < seeds:
            works.append(Work(holding.cell, holding.first_seed, holding.saved))
    if not works:
        return gatherer.dataset(makers)

    with open_pool() as pool, progress.begin(grid):
        for work in works:
            makers[work.cell.name] = list({*makers[work.cell.name], maker_on(pool.machine.kind)})
        for cell, finished, saved, *_ in holdings.values():
            found = sum(seeds_played(tile, cell, grid.records) for tile in (*finished, *saved))
            progress.advance(cell.label, min(found, seeds), restored=True)
        if store is not None:
            store.begin(manifest_of(grid, makers))
        save = (lambda tile: None) if store is None else store.save
        progress.compiling({work.cell.label for work in works})  # Planning traces the programs.
        for batcher, batches in list(plan(grid, works, pool, save)):
            with batcher.pool:
                Runner(grid, batcher, gatherer.add, progress).run(batches)
    return gatherer.dataset(makers)


def _is_grid(results: ResultsFile, grid: Grid) -> bool:
    """Whether some results are the grid's, under the same labels."""
    names = [grid.cells[key].name for key in grid.points]
    return (
        results.cells.values.ravel().tolist() == names
        and [(axis, results.cells[axis].values.tolist()) for axis in results.cells.dims]
        == list(grid.axes.items())
        and results.manifest.labels == grid.labels
        and np.array_equal(results.seeds, range(grid.experiment.seeds))
        and np.array_equal(results.dataset.episode, grid.records)
    )


def _say_what_may_surprise(grid: Grid, store: Store) -> None:
    if grid.defaults.kept:
        warnings.warn(
            f"{store.folder} goes on with the defaults that it was begun with: "
            f"{'; '.join(grid.defaults.kept)}. For today's, choose another --out, or pass "
            "--overwrite",
            stacklevel=5,
        )
    for label in begun_with_older_rules(grid, store.manifests):
        warnings.warn(
            f"{label} is played anew, since its rules have changed; what {store.folder} holds of "
            "the old ones is kept, and is left out of the new results",
            stacklevel=5,
        )
    opaque = [cell.place for cell in grid.cells.values() if cell.signature.is_opaque]
    if opaque and store.manifests:
        warnings.warn(
            f"{opaque[0]} is played anew, since what a host callback gives cannot be compared",
            stacklevel=5,
        )
