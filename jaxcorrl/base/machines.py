"""Finding what a machine has, and sharing its GPUs among local workers.

Run as a module, it prints a `Survey` as JSON.
"""

import contextlib
import dataclasses
import json
import logging
import logging.handlers
import math
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import jax
import psutil

from jaxcorrl.base.devices import CPU, PROFILES, Profile, device_profile
from jaxcorrl.base.errors import InputError

_UNREPORTED_BYTES = 2**33  # A device that does not report its memory is taken to have this much.
_CGROUPS = Path("/sys/fs/cgroup")
_MEMORY_SHARE, _OLD_MEMORY_SHARE = "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"
_DEFAULT_MEMORY_SHARE = 0.75
_SURVEY_SECONDS = 180
_ONE_HOST = (
    "to use this host's chips alone, set TPU_PROCESS_BOUNDS=1,1,1 and "
    "TPU_CHIPS_PER_PROCESS_BOUNDS=2,2,1; to use every host, see 'A TPU slice' in "
    "docs/reference/devices.md"
)


@dataclasses.dataclass(frozen=True)
class Machine:
    """The devices that one process plays on. It can be pickled, so a worker can send its own.

    Attributes:
        profile: whose code paths are taken.
        kind: the devices' model, as JAX names it.
        device_count: how many there are.
        memory: the bytes of each accelerator, or those that the CPU's cores share.
        is_cpu: whether the devices are CPUs, whatever paths are taken.
        is_host: whether this is the CPU beside an accelerator.
    """

    profile: Profile
    kind: str
    device_count: int
    memory: int
    is_cpu: bool
    is_host: bool = False

    @classmethod
    def here(cls) -> "Machine":
        """JAX's default devices. A process that is one of several in a JAX job is refused."""
        refuse_tpu_slice()
        devices = jax.local_devices()
        if (processes := jax.process_count()) > 1:
            advice = _ONE_HOST if jax.default_backend() == "tpu" else "use Dask workers instead"
            raise InputError(
                f"this is one of {processes} processes of JAX, and each would play the whole "
                f"sweep; {advice}"
            )
        is_cpu = jax.default_backend() == "cpu"
        statistics = devices[0].memory_stats() or {}
        memory = host_memory() if is_cpu else statistics.get("bytes_limit", _UNREPORTED_BYTES)
        return cls(device_profile(), devices[0].device_kind, len(devices), memory, is_cpu)

    @classmethod
    def host(cls) -> "Machine":
        """The CPU beside the accelerator. To describe it does not ask JAX for it."""
        return cls(CPU, "cpu", 1, host_memory(), is_cpu=True, is_host=True)


@dataclasses.dataclass(frozen=True)
class Survey:
    """What JAX found as it started.

    Attributes:
        platform: that of its default devices.
        device_count: how many of them are local.
        failures: JAX's reason for each plugin or accelerator that it had to do without.
    """

    platform: str
    device_count: int
    failures: list[str]

    @classmethod
    def here(cls) -> "Survey":
        """JAX only logs its reasons, and only once, so call this first in a process of its own."""
        refuse_tpu_slice()
        log = logging.getLogger("jax._src.xla_bridge")
        heard = logging.handlers.BufferingHandler(capacity=sys.maxsize)
        log.setLevel(logging.INFO)
        log.addHandler(heard)
        try:
            platform = jax.default_backend()
        except (RuntimeError, AssertionError) as error:  # JAX asserts that it has some backend.
            own = str(error) or f"no device fits JAX_PLATFORMS={','.join(_chosen_platforms())}"
            raise InputError(" ".join([*_failures(heard.buffer, logging.INFO), own])) from error
        finally:
            log.removeHandler(heard)
        if _chosen_platforms() == ["cpu"]:
            return cls(platform, jax.local_device_count(), [])
        # Beside a working accelerator, only an error is a failure.
        least = logging.INFO if platform == "cpu" else logging.ERROR
        return cls(platform, jax.local_device_count(), _failures(heard.buffer, least))

    @classmethod
    def of_a_new_process(cls) -> "Survey":
        """To look from this process would take hold of the devices."""
        if os.environ.get("JAX_PLATFORMS") == "cpu":
            return cls("cpu", 1, [])
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-m", "jaxcorrl.base.machines"],
                env=os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
                capture_output=True,
                text=True,
                timeout=_SURVEY_SECONDS,
            )
        except subprocess.TimeoutExpired as error:
            raise InputError(
                f"JAX did not start within {_SURVEY_SECONDS} s. On a TPU slice it waits for the "
                f"other hosts; {_ONE_HOST}"
            ) from error
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2]
            raise InputError(f"JAX cannot start on this machine's devices: {cause}")
        return cls(**json.loads(done.stdout.splitlines()[-1]))


def refuse_tpu_slice() -> None:
    """Refuse a TPU of several hosts, if the environment shows one. Call it before using JAX.

    There JAX's first use of a device waits until every host has started the same program.
    """
    if "tpu" not in (_chosen_platforms() or ["tpu"]):
        return
    if bounds := os.environ.get("TPU_PROCESS_BOUNDS") or os.environ.get("TPU_HOST_BOUNDS"):
        hosts = math.prod(int(side) for side in bounds.split(",") if side.strip().isdecimal())
    else:
        names = os.environ.get("TPU_PROCESS_ADDRESSES") or os.environ.get(
            "TPU_WORKER_HOSTNAMES", ""
        )
        hosts = len(names.strip(", ").split(","))
    if hosts > 1:
        raise InputError(
            f"this is one of {hosts} hosts of a TPU slice, and it would wait for the others or "
            f"repeat their work; {_ONE_HOST}"
        )


def stay_on_the_cpu() -> None:
    """Leave the accelerators to the workers. A command calls it before JAX first uses a device.

    It leaves the environment alone, which workers inherit.
    """
    jax.config.update("jax_platforms", "cpu")


def worker_environments(workers: int) -> list[dict[str, str]]:
    """The variables that give each local worker its own GPU, or its share of one."""
    survey = Survey.of_a_new_process()
    if survey.failures:
        warnings.warn(
            f"the workers will run on the {survey.platform.upper()}: {' '.join(survey.failures)}",
            stacklevel=2,
        )
    if workers > 1 and PROFILES.get(survey.platform, CPU).one_process_takes_all:
        raise InputError("one process takes all of a TPU's cores, so leave out --workers")
    if survey.platform != "gpu":
        return [{} for _ in range(workers)]
    count, visible = survey.device_count, os.environ.get("CUDA_VISIBLE_DEVICES")
    names = [x.strip() for x in visible.split(",")] if visible else list(map(str, range(count)))
    shared = _memory_share(math.ceil(workers / count)) if workers > count else {}
    return [{"CUDA_VISIBLE_DEVICES": names[index % count], **shared} for index in range(workers)]


def host_memory() -> int:
    """The bytes of this machine, or fewer if a container, a batch job or `ulimit` says so."""
    limits = [psutil.virtual_memory().total]
    if sys.platform == "linux":
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
        for file in _cgroup_limits():
            with contextlib.suppress(OSError, ValueError):
                limits.append(int(file.read_text()))
    return min(limit for limit in limits if limit > 0)


def _chosen_platforms() -> list[str]:
    """Those that `JAX_PLATFORMS` names, or none if JAX may choose."""
    return [name for name in (jax.config.values["jax_platforms"] or "").split(",") if name]


def _failures(records: list[logging.LogRecord], least_level: int) -> list[str]:
    """What JAX logged as it started, with the cause of each exception."""
    reasons = [
        f"{record.getMessage()}: {record.exc_info[1]}" if record.exc_info else record.getMessage()
        for record in records
        if record.levelno >= least_level
    ]
    # JAX tries for a TPU on every machine, and warns separately if it sees the chips of one.
    return [" ".join(each.split()) for each in reasons if "initialize backend 'tpu'" not in each]


def _memory_share(workers_on_each: int) -> dict[str, str]:
    whole = os.environ.get(_MEMORY_SHARE) or os.environ.get(_OLD_MEMORY_SHARE)
    share = {_MEMORY_SHARE: f"{float(whole or _DEFAULT_MEMORY_SHARE) / workers_on_each:.4g}"}
    if _OLD_MEMORY_SHARE in os.environ:
        # JAX refuses both names at once. A worker inherits the old one, and empty counts as unset.
        share[_OLD_MEMORY_SHARE] = ""
    return share


def _cgroup_limits() -> Iterator[Path]:
    """The files that may hold a limit on this process, in either version of cgroups."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            group = Path(line.split(":", 2)[2].lstrip("/"))
            for each in (group, *group.parents):
                yield _CGROUPS / each / "memory.max"
                yield _CGROUPS / "memory" / each / "memory.limit_in_bytes"


if __name__ == "__main__":
    try:
        print(json.dumps(dataclasses.asdict(Survey.here())))
    except InputError as refusal:
        sys.exit(" ".join(str(refusal).split()))
