"""Where jobs run: on this process's threads, or on a Dask cluster."""

import contextlib
import dataclasses
import logging
import pickle
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from types import ModuleType
from typing import Any

from jaxcorrl.base.devices import cpu_threads
from jaxcorrl.base.errors import InputError
from jaxcorrl.sweeps import plugins
from jaxcorrl.sweeps.tiles import Job, play
from jaxcorrl.sweeps.tiling import Machine

_LOOPBACK = "127.0.0.1"


@dataclasses.dataclass(frozen=True)
class Pool:
    submit: Callable[[Job], Future]
    capacity: Callable[[], int]  # how many jobs keep it busy, even while a tile is saved
    machine: Machine
    seconds: float  # of a job: long beside moving its state, and short enough for Ctrl-C
    is_local: bool = True


@contextlib.contextmanager
def local_pool() -> Iterator[Pool]:
    machine = Machine.here()
    count = -(-cpu_threads() // machine.devices)
    threads = ThreadPoolExecutor(count)
    try:
        seconds = 1 if machine.backend == "cpu" else 5
        yield Pool(lambda job: threads.submit(play, job), lambda: count + 1, machine, seconds)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


@contextlib.contextmanager
def dask_pool(client: Any) -> Iterator[Pool]:
    """Workers need no shared disk: the user's own classes travel with each job."""
    import cloudpickle

    for name, module in list(sys.modules.items()):
        if name.startswith(plugins.MODULE_PREFIX):
            cloudpickle.register_pickle_by_value(module)
    executor = client.get_executor(pure=False)
    try:
        machine = executor.submit(Machine.here).result()
        yield Pool(
            lambda job: executor.submit(_play_packed, cloudpickle.dumps(job)),
            lambda: sum(client.nthreads().values()) + 1,
            dataclasses.replace(machine, devices=1),
            seconds=3,
            is_local=False,
        )
    finally:
        executor.shutdown(wait=False)


@contextlib.contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
    """A client of worker processes on this machine, which listen on loopback only."""
    distributed = _distributed()
    with (
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def join_cluster(address: str | None) -> Any:
    try:
        return _distributed().Client(address, timeout=10, set_as_default=False)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the scheduler at {address}: {error}") from error


def _distributed() -> ModuleType:
    try:
        import distributed
    except ImportError as error:
        raise InputError(
            'a cluster needs Dask; in the clone, run: pip install ".[cluster]"'
        ) from error
    return distributed


def _play_packed(job: bytes) -> Any:
    return play(pickle.loads(job))
