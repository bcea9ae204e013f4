"""Where jobs run: on this process's threads, or on a Dask cluster."""

import contextlib
import dataclasses
import logging
import pickle
import signal
import sys
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from types import ModuleType
from typing import Any

import jax

from jaxcorrl.base.devices import backend, cpu_threads, paths_for
from jaxcorrl.base.errors import InputError
from jaxcorrl.sweeps import plugins, shelf
from jaxcorrl.sweeps.machines import Machine, worker_environments
from jaxcorrl.sweeps.tiles import Job, play

_LOOPBACK = "127.0.0.1"


@dataclasses.dataclass(frozen=True)
class Pool:
    """It serves one sweep."""

    name: str
    call: Callable[..., Future]  # (worker or None, function, *arguments); another may stand in
    workers: Callable[[], dict[str, int]]  # how many batches keep each one busy
    machine: Machine
    seconds: float  # of a job: long beside its overhead, and short enough for Ctrl-C
    is_local: bool
    host: "Pool | None" = None  # for the cells that the machine's devices cannot play

    def capacity(self) -> int:
        return max(sum(self.workers().values()), 1)

    def play(self, worker: str | None, job: Job) -> Future:
        return self.call(worker, play, job)

    def ask(self, worker: str | None, function: Callable, *arguments: Any) -> Any:
        """The result of a function where the devices are. It waits for no local job."""
        if self.is_local:
            return function(*arguments)
        return self.call(worker, function, *arguments).result()


@contextlib.contextmanager
def local_pool() -> Iterator[Pool]:
    name, machine = uuid.uuid4().hex, Machine.here()
    with contextlib.ExitStack() as stack:
        stack.callback(shelf.clear, name)

        def threads_for(machine: Machine) -> Pool:
            with paths_for(machine.backend):
                count = -(-cpu_threads() // machine.devices)
            threads = ThreadPoolExecutor(count)
            stack.callback(threads.shutdown, wait=False, cancel_futures=True)
            # On a CPU one more batch waits, so that no thread idles while another is saved.
            batches, seconds = (count + 1, 1) if machine.backend == "cpu" else (1, 5)
            return Pool(
                name,
                lambda _, *call: threads.submit(*call),
                lambda: {"here": batches},
                machine,
                seconds,
                is_local=True,
            )

        host = threads_for(Machine.host()) if machine.backend == "tpu" else None
        yield dataclasses.replace(threads_for(machine), host=host)


@contextlib.contextmanager
def dask_pool(client: Any) -> Iterator[Pool]:
    """Workers need no shared disk: the user's own classes travel with each job."""
    import cloudpickle

    for name, module in list(sys.modules.items()):
        if name.startswith(plugins.MODULE_PREFIX):
            cloudpickle.register_pickle_by_value(module)
    name, executors = uuid.uuid4().hex, dict[str | None, Any]()

    def wishing_for(worker: str | None) -> dict[str, Any]:
        wish = {} if worker is None else {"workers": [worker], "allow_other_workers": True}
        return {"pure": False, **wish}

    def call(worker: str | None, function: Callable, *arguments: Any) -> Future:
        if worker not in executors:
            executors[worker] = client.get_executor(**wishing_for(worker))
        packed, key = cloudpickle.dumps((function, arguments)), function.__name__
        return executors[worker].submit(_call_packed, packed, key=f"{key}-{uuid.uuid4().hex}")

    try:
        machine = call(None, Machine.here).result()
        # Paths that the caller has forced hold for the workers too.
        paths = machine.backend if backend() == jax.default_backend() else backend()
        devices = machine.devices if paths == "tpu" else 1
        machine = dataclasses.replace(machine, backend=paths, devices=devices)
        # A batch may fill an accelerator, so its worker takes one, whatever its threads.
        workers = client.nthreads if paths == "cpu" else lambda: dict.fromkeys(client.nthreads(), 1)
        pool = Pool(name, call, workers, machine, seconds=3, is_local=False)
        if paths == "tpu":
            host = dataclasses.replace(pool, machine=call(None, Machine.host).result())
            pool = dataclasses.replace(pool, host=host)
        yield pool
    finally:
        for worker, executor in executors.items():
            executor.shutdown(wait=False)
            if client.status == "running":
                _distributed().fire_and_forget(
                    client.submit(shelf.clear, name, **wishing_for(worker))
                )


@contextlib.contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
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


def _ignore_ctrl_c() -> None:
    """A terminal sends it to the workers too. They end with the command, without a traceback."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _call_packed(packed: bytes) -> Any:
    function, arguments = pickle.loads(packed)
    return function(*arguments)
