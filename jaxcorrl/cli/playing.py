"""Playing a sweep from the terminal."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import xarray as xr

from jaxcorrl.base.errors import InputError
from jaxcorrl.sweeps import machines, pools
from jaxcorrl.sweeps.grid import Grid
from jaxcorrl.sweeps.sweep import OpenPool, complete, watcher_for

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
    with watcher_for(grid, earlier, shown=True) as watcher:
        return complete(out, grid, earlier, open_pool, watcher)
