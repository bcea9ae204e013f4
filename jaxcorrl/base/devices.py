"""What each kind of device wants of a program. No other module branches on the platform."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator

import jax

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Tree

# Either of these has XLA sort the updates of a scatter, whatever its other options say.
_REPEATABLE_OPS, _REPEATABLE_ALL = (
    "xla_gpu_exclude_nondeterministic_ops",
    "xla_gpu_deterministic_ops",
)
# Before this release, a sorted scatter under `vmap` adds an update whose index is past the end to
# the next seed's row, where it should drop it.
_FIRST_JAX_THAT_SORTS_RIGHT = (0, 12, 1)


@dataclasses.dataclass(frozen=True)
class Profile:
    """The code paths and sizes that suit one kind of device.

    Attributes:
        platform: "cpu", "gpu" or "tpu".
        has_float64: whether it can play the leap engine, FTRL, and any program under x64.
        max_unrolled_steps: the longest horizon whose steps all go in one trip of a loop.
        keeps_barriers: whether its compiler respects `lax.optimization_barrier`.
        fuses_outputs: whether one kernel can write several arrays.
        branches_cheaply: whether a loop can skip an episode without waiting for the host.
        tiles_fit_cache: whether a tile of seeds is sized to a core's cache, and played by one
            thread. If not, tiles are sized to memory, and cells share a batch that fills it.
        max_leap_tile: how many seeds the leap engine plays side by side.
        plan_batch_bytes: the workspace for replanning seeds together. With 0, each plans alone.
        job_seconds: how long a sweep's job should take: long beside its overhead, and short
            enough for Ctrl-C.
        spare_jobs: how many more jobs are submitted than there are threads, so that no thread
            idles while a result is saved.
        one_process_takes_all: whether a process holds all the devices of its host.
    """

    platform: str
    has_float64: bool
    max_unrolled_steps: int
    keeps_barriers: bool
    fuses_outputs: bool
    branches_cheaply: bool
    tiles_fit_cache: bool
    max_leap_tile: int
    plan_batch_bytes: int
    job_seconds: float
    spare_jobs: int
    one_process_takes_all: bool


CPU = Profile(
    platform="cpu",
    has_float64=True,
    max_unrolled_steps=1,
    keeps_barriers=False,
    fuses_outputs=False,
    branches_cheaply=True,
    tiles_fit_cache=True,
    max_leap_tile=1,  # Seeds differ in their leaps and rejections, so they are best run apart.
    plan_batch_bytes=0,  # Phases seldom end together, so most of a batch would be waste.
    job_seconds=1,
    spare_jobs=1,
    one_process_takes_all=False,
)
GPU = Profile(
    platform="gpu",
    has_float64=True,
    max_unrolled_steps=32,  # An accelerator pays for each trip of a loop.
    keeps_barriers=True,
    fuses_outputs=True,
    branches_cheaply=False,
    tiles_fit_cache=False,
    max_leap_tile=1024,
    plan_batch_bytes=2**30,
    job_seconds=5,
    spare_jobs=0,
    one_process_takes_all=False,
)
TPU = dataclasses.replace(GPU, platform="tpu", has_float64=False, one_process_takes_all=True)
PROFILES = {profile.platform: profile for profile in (CPU, GPU, TPU)}

_forced_platform = jax.make_user_context(os.environ.get("JAXCORRL_PATHS_FOR"))


def device_profile() -> Profile:
    """The profile of the device that JAX runs on, unless `paths_for` has forced another."""
    if forced := _forced_platform.value:
        return PROFILES[checks.one_of("JAXCORRL_PATHS_FOR", forced, PROFILES)]
    return PROFILES.get(jax.default_backend(), GPU)


def paths_for(platform: str) -> contextlib.AbstractContextManager:
    """Within this context, on this thread, programs take the paths of a "gpu", "tpu" or "cpu".

    They still run where JAX runs. The environment variable `JAXCORRL_PATHS_FOR=gpu` does the same
    for a whole process, sweeps included.
    """
    return _forced_platform(checks.one_of("platform", platform, PROFILES))


def host_device(purpose: str) -> jax.Device:
    """The CPU beside the accelerator. JAX may have been told to leave it out, so ask only at need.

    Args:
        purpose: what needs it, as the subject of a sentence, such as "the leap engine".
    """
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError as error:
        platforms = jax.config.values["jax_platforms"]
        raise InputError(
            f"{purpose} needs the host's CPU, which JAX_PLATFORMS={platforms} leaves out; "
            f"set JAX_PLATFORMS={platforms},cpu"
        ) from error


@contextlib.contextmanager
def on_host(purpose: str) -> Iterator[None]:
    """Within this context, on this thread, programs take a CPU's paths and run on `host_device`."""
    with paths_for("cpu"), jax.default_device(host_device(purpose)):
        yield


def float64_obstacle(subject: str) -> str | None:
    """Why `subject`, which needs float64, cannot run on this device, or None if it can."""
    if device_profile().has_float64:
        return None
    return f"{subject} needs float64, which a TPU lacks; run it with JAX_PLATFORMS=cpu"


def steps_to_unroll(horizon: int) -> int:
    """How many steps of an episode go in one trip of a loop."""
    most = device_profile().max_unrolled_steps
    return horizon if horizon <= most else max(most // 4, 1)


def materialize(tree: Tree) -> Tree:
    """The same arrays, written to memory. An accelerator would compute them in each reader."""
    return jax.lax.optimization_barrier(tree) if device_profile().keeps_barriers else tree


def compiler_options(device: jax.Device) -> dict[str, bool]:
    """XLA's options for a program on this device: repeatable sums, where they are right.

    A GPU adds floats into a table in the order that its threads arrive in. XLA can sort them
    first. Where that sort is wrong it is switched off, whatever `XLA_FLAGS` says. The only other
    way to an order is a loop with a trip for each update of each seed, which is far too slow.
    """
    if "gpu" not in (device.platform, device_profile().platform):
        return {}
    if jax.__version_info__ < _FIRST_JAX_THAT_SORTS_RIGHT:
        return {_REPEATABLE_OPS: False, _REPEATABLE_ALL: False}
    is_declined = f"--{_REPEATABLE_OPS}=false" in os.environ.get("XLA_FLAGS", "").split()
    return {_REPEATABLE_OPS: not is_declined}


def sums_are_repeatable(device: jax.Device) -> bool:
    """Whether a program that is compiled with `compiler_options` gives the same bits each time."""
    return device.platform != "gpu" or compiler_options(device)[_REPEATABLE_OPS]


def cpu_threads() -> int:
    """How many batches to run side by side: one on each of our cores, or one on accelerators."""
    if not device_profile().tiles_fit_cache:
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
