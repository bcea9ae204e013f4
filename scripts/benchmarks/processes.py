"""Running a function in a fresh process, which has its own cores and its own peak of memory."""

import importlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from typing import Any


def alone(module: str, function: str, *arguments: Any, one_core: bool) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call, module, function, arguments, one_core).result()


def _call(module: str, function: str, arguments: tuple, one_core: bool) -> Any:
    # Before JAX loads, since it sizes its thread pool then. Child processes inherit the core.
    if one_core and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    return getattr(importlib.import_module(module), function)(*arguments)
