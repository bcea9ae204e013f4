"""Which device a program is made for, and how work is spread over this machine."""

import os
from contextlib import AbstractContextManager
from typing import Any

import jax

_MAX_UNROLLED_STEPS = 32
_pretended = jax.make_user_context(os.environ.get("JAXCORRL_PATHS_FOR"))


def backend() -> str:
    """The platform whose code paths to take: "cpu", "gpu" or "tpu"."""
    return _pretended.value or jax.default_backend()


def paths_for(platform: str) -> AbstractContextManager:
    """Within this context, on this thread, programs take the paths of a "gpu", "tpu" or "cpu".

    They still run where JAX runs. The environment variable `JAXCORRL_PATHS_FOR=gpu` does the same
    for a whole process, sweeps included.
    """
    return _pretended(platform)


def cpu_threads() -> int:
    """How many batches to run side by side: one on each of our cores, or one on accelerators."""
    if backend() != "cpu":
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def steps_to_unroll(horizon: int) -> int:
    """How many steps of an episode go in one trip of a loop. An accelerator pays for each trip."""
    if backend() == "cpu":
        return 1
    return horizon if horizon <= _MAX_UNROLLED_STEPS else _MAX_UNROLLED_STEPS // 4


def stored(tree: Any) -> Any:
    """The same arrays, kept between kernels. An accelerator would work them out in each reader."""
    return tree if backend() == "cpu" else jax.lax.optimization_barrier(tree)
