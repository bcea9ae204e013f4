"""Where jobs run: on this process's threads, or on a Dask cluster."""

import abc
import contextlib
import contextvars
import dataclasses
import logging
import pickle
import signal
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self, TypeVar

import jax

from jaxcorrl.base.devices import cpu_threads, device_profile, paths_for
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.machines import Machine, worker_environments
from jaxcorrl.sweeps import tiles

if TYPE_CHECKING:
    import distributed

Result = TypeVar("Result")
_LOOPBACK = "127.0.0.1"


class Pool(abc.ABC):
    """Plays the jobs of one sweep on one kind of machine."""

    machine: Machine
    is_local: bool  # whether its jobs share this process's memory
    job_seconds: float  # at least, once a sweep is under way
    bytes_per_second: float  # to a job's devices and back; a cautious guess

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @abc.abstractmethod
    def workers(self) -> dict[str, int]:
        """How many jobs keep each worker busy."""

    @abc.abstractmethod
    def play(self, worker: str | None, job: tiles.Job) -> Future:
        """`tiles.play` of a job, on that worker unless it is gone."""

    @abc.abstractmethod
    def ask(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """The result of a function in a process that has the devices."""

    @abc.abstractmethod
    def host(self) -> "Pool":
        """The pool of the CPUs beside these accelerators."""

    @abc.abstractmethod
    def stop(self) -> None:
        """End its jobs as soon as they can end, without waiting for them."""

    def capacity(self) -> int:
        return max(sum(self.workers().values()), 1)


class LocalPool(Pool):
    is_local, bytes_per_second = True, 1e9

    def __init__(self, machine: Machine | None = None) -> None:
        self.machine = machine or Machine.here()
        self.job_seconds = self.machine.profile.job_seconds
        with paths_for(self.machine.profile.platform):
            self._count = -(-cpu_threads() // self.machine.device_count)
        self._threads, self._stopped = ThreadPoolExecutor(self._count), threading.Event()

    def workers(self) -> dict[str, int]:
        return {"here": self._count + self.machine.profile.spare_jobs}

    def play(self, worker: str | None, job: tiles.Job) -> Future:
        # The user's code may read a `ContextVar`, which a thread would not inherit.
        context = contextvars.copy_context()
        return self._threads.submit(context.run, tiles.play, job, self._stopped.is_set)

    def ask(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return function(*arguments)

    def host(self) -> Pool:
        return LocalPool(Machine.host())

    def stop(self) -> None:
        self._stopped.set()
        self._threads.shutdown(wait=False, cancel_futures=True)


class DaskPool(Pool):
    """Workers need no shared disk, since the user's own classes travel with each job.

    If a worker is lost, Dask plays its job again on another.
    """

    is_local, job_seconds, bytes_per_second = False, 5, 5e7

    def __init__(self, client: "distributed.Client", on_host: bool = False) -> None:
        self._client, self._executors = client, dict[str | None, Any]()
        machine = self.ask(Machine.host if on_host else Machine.here)
        # Paths that the caller has forced hold for the workers too.
        is_forced = not on_host and device_profile().platform != jax.default_backend()
        profile = device_profile() if is_forced else machine.profile
        count = machine.device_count if profile.one_process_takes_all else 1
        self.machine = dataclasses.replace(machine, profile=profile, device_count=count)

    def workers(self) -> dict[str, int]:
        """A batch may fill an accelerator, so its worker takes one, whatever its threads."""
        threads = self._client.nthreads()
        return threads if self.machine.profile.tiles_fit_cache else dict.fromkeys(threads, 1)

    def play(self, worker: str | None, job: tiles.Job) -> Future:
        return self._submit(worker, tiles.play, job)

    def ask(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return self._submit(None, function, *arguments).result()

    def host(self) -> Pool:
        return DaskPool(self._client, on_host=True)

    def stop(self) -> None:
        while self._executors:
            self._executors.popitem()[1].shutdown(wait=False)

    def _submit(self, worker: str | None, function: Callable, *arguments: Any) -> Future:
        import cloudpickle

        if worker not in self._executors:
            wish = {} if worker is None else {"workers": [worker], "allow_other_workers": True}
            self._executors[worker] = self._client.get_executor(pure=False, **wish)
        # As bytes, the user's classes pass through the scheduler without being imported there.
        packed, key = cloudpickle.dumps((function, arguments)), function.__name__
        with warnings.catch_warnings():  # Jobs are made long enough to outweigh their size.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._executors[worker].submit(_call, packed, key=f"{key}-{uuid.uuid4().hex}")


def pool_for(client: "distributed.Client | None") -> Pool:
    """A Dask client's workers, or this process if there is none."""
    return LocalPool() if client is None else DaskPool(client)


@contextlib.contextmanager
def local_cluster(workers: int) -> Iterator["distributed.Client"]:
    """A client of worker processes on this machine, which listen on loopback only."""
    distributed, environments = _distributed(), worker_environments(workers)
    common = {"host": _LOOPBACK, "protocol": "tcp://", "dashboard": False}
    scheduler = common | {"port": 0, "dashboard_address": f"{_LOOPBACK}:0"}
    worker = common | {"nthreads": 1, "memory_limit": 0, "dashboard_address": None}
    worker |= {"silence_logs": logging.CRITICAL}
    with (
        distributed.SpecCluster(
            scheduler={"cls": distributed.Scheduler, "options": scheduler},
            workers={
                index: {"cls": distributed.Nanny, "options": worker | {"env": environment}}
                for index, environment in enumerate(environments)
            },
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        client.run(_ignore_ctrl_c)
        yield client


def join_cluster(address: str | None) -> "distributed.Client":
    client = _distributed().Client
    try:
        return client(address, timeout=10, set_as_default=False)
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


def _ignore_ctrl_c() -> None:
    """A terminal sends it to the workers too. They end with the command, without a traceback."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _call(packed: bytes) -> Any:
    function, arguments = pickle.loads(packed)
    return function(*arguments)
