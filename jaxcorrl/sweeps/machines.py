"""The devices that tiles are played on, and sharing them out among local workers."""

import dataclasses
import os
import subprocess
import sys

import jax

from jaxcorrl.base.devices import backend
from jaxcorrl.base.errors import InputError
from jaxcorrl.sweeps import memory

_UNREPORTED_BYTES = 2**33
_MEMORY_FRACTION, _JAX_FRACTION = "XLA_PYTHON_CLIENT_MEM_FRACTION", 0.75
_LOOK = "import jax; print(jax.default_backend(), jax.local_device_count())"


@dataclasses.dataclass(frozen=True)
class Machine:
    """Where tiles are played."""

    backend: str  # whose code paths are taken
    kind: str
    devices: int
    memory: int  # bytes on each accelerator, or those that the CPU's cores share
    is_cpu: bool  # really, whatever the paths
    is_host: bool = False  # the CPU beside an accelerator

    @classmethod
    def here(cls) -> "Machine":
        devices, is_cpu = jax.local_devices(), jax.default_backend() == "cpu"
        stats = devices[0].memory_stats() or {}
        size = memory.host_memory() if is_cpu else stats.get("bytes_limit", _UNREPORTED_BYTES)
        return cls(backend(), devices[0].device_kind, len(devices), size, is_cpu)

    @classmethod
    def host(cls) -> "Machine":
        return cls("cpu", "cpu", 1, memory.host_memory(), is_cpu=True, is_host=True)


def stay_on_the_cpu() -> None:
    """Leave the accelerators to the workers. Call it before JAX first uses a device.

    It leaves the environment alone, which workers inherit.
    """
    jax.config.update("jax_platforms", "cpu")


def worker_environments(workers: int) -> list[dict[str, str]]:
    """The variables that give each local worker its own GPU, or its share of one."""
    platform, count = _devices_of_a_new_process()
    if platform == "tpu" and workers > 1:
        raise InputError("one process takes all of a TPU's cores, so leave out --workers")
    if platform != "gpu":
        return [{} for _ in range(workers)]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = [x.strip() for x in visible.split(",")] if visible else list(map(str, range(count)))
    environments = [{"CUDA_VISIBLE_DEVICES": names[index % count]} for index in range(workers)]
    if (sharing := -(-workers // count)) > 1:
        share = float(os.environ.get(_MEMORY_FRACTION, _JAX_FRACTION)) / sharing
        return [each | {_MEMORY_FRACTION: f"{share:.4g}"} for each in environments]
    return environments


def _devices_of_a_new_process() -> tuple[str, int]:
    """Their platform and number. To look from this process would take hold of them."""
    if os.environ.get("JAX_PLATFORMS") == "cpu":
        return "cpu", 1
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    seen = subprocess.run(
        [sys.executable, "-P", "-c", _LOOK], env=environment, capture_output=True, text=True
    )
    if seen.returncode:
        cause = seen.stderr.strip().rpartition("\n")[2]
        raise InputError(f"JAX cannot start on this machine's devices: {cause}")
    platform, count = seen.stdout.split()[-2:]
    return platform, int(count)
