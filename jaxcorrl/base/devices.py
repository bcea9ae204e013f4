"""How work is spread over this machine."""

import os

import jax


def cpu_threads() -> int:
    """How many batches to run side by side: one on each of our cores, or one on accelerators."""
    if jax.default_backend() != "cpu":
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
