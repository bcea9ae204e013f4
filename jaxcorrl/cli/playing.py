"""Playing a sweep from the terminal."""

import collections
import contextlib
from collections.abc import Iterator
from pathlib import Path

import xarray as xr
from rich.progress import Progress

from jaxcorrl.base.errors import InputError
from jaxcorrl.cli.terminal import note, progress_bars
from jaxcorrl.sweeps import machines, pools
from jaxcorrl.sweeps.grid import Grid
from jaxcorrl.sweeps.sweep import OpenPool, complete, is_finished
from jaxcorrl.sweeps.watching import Watcher

STOPPED = "Stopped. To go on from the last save, run the same command again."


@contextlib.contextmanager
def pool_opener(workers: int | None, scheduler: str | None) -> Iterator[OpenPool]:
    """A cluster is started or joined on first use, and serves every sweep after that."""
    if workers is not None and scheduler is not None:
        raise InputError("give --workers or --scheduler, not both")
    if workers is None and scheduler is None:
        yield pools.local_pool
        return
    machines.stay_on_the_cpu()
    with contextlib.ExitStack() as stack:
        clients: list[object] = []

        def open_pool() -> contextlib.AbstractContextManager[pools.Pool]:
            if not clients:
                cluster = pools.local_cluster(workers) if workers else pools.join_cluster(scheduler)
                clients.append(stack.enter_context(cluster))
            return pools.dask_pool(clients[0])

        yield open_pool


def play(out: Path, grid: Grid, earlier: xr.Dataset | None, open_pool: OpenPool) -> xr.Dataset:
    """`complete`, with a progress bar for each learner."""
    if is_finished(grid, earlier):
        return complete(out, grid, earlier, open_pool, Watcher())
    with progress_bars() as bars:
        return complete(out, grid, earlier, open_pool, _Bars(bars, grid))


class _Bars(Watcher):
    def __init__(self, bars: Progress, grid: Grid) -> None:
        cells = collections.Counter(cell.label for cell in grid.cells)
        seeds = grid.experiment.seeds * (1 - 1e-9)  # so that rounding leaves no bar unfinished
        self.tasks = {label: bars.add_task(label, total=n * seeds) for label, n in cells.items()}
        self.bars, self.found = bars, collections.defaultdict[str, float](float)

    def advance(self, label: str, seeds: float, restored: bool = False) -> None:
        if not restored:
            self.bars.advance(self.tasks[label], seeds)
        elif seeds:
            if not self.found:
                note("going on from what the folder holds")
            # Work that was found must not count towards the speed.
            self.found[label] += seeds
            self.bars.reset(self.tasks[label], completed=self.found[label])  # type: ignore[arg-type]

    def note(self, message: str) -> None:
        note(message)
