"""Playing a sweep from the terminal."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from jaxcorrl.base import machines
from jaxcorrl.base.errors import InputError
from jaxcorrl.sweeps import pools
from jaxcorrl.sweeps.sweep import OpenPool

STOPPED = "Stopped. To go on from the last save, run the same command again."


@contextlib.contextmanager
def pool_opener(workers: int | None, scheduler: str | None) -> Iterator[OpenPool]:
    """A cluster is started or joined on first use, and serves every sweep after that."""
    if workers is not None and scheduler is not None:
        raise InputError("give --workers or --scheduler, not both")
    if workers is None and scheduler is None:
        yield pools.LocalPool
        return
    machines.stay_on_the_cpu()
    with contextlib.ExitStack() as stack:

        @functools.cache
        def client() -> Any:
            cluster = pools.local_cluster(workers) if workers else pools.join_cluster(scheduler)
            return stack.enter_context(cluster)

        yield lambda: pools.DaskPool(client())
