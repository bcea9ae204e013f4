"""How much memory a batch needs, and how much there is."""

import contextlib
import math
import operator
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import psutil

from jaxcorrl.sweeps.programs import Shape, program_for
from jaxcorrl.sweeps.signatures import Signature

_SPARE_COPIES = 2  # of a batch's state: where its job began, and one that is being saved
STATE_COPIES = _SPARE_COPIES + 2  # with a call's argument and result
_LIVE_ARRAYS = 32  # a generous count of the arrays of the largest size that exist at one time
_CGROUPS = Path("/sys/fs/cgroup")


def host_memory() -> int:
    """The bytes of this machine, or fewer if a container, a batch job or `ulimit` says so."""
    limits = [psutil.virtual_memory().total]
    if sys.platform == "linux":
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
        for file in _cgroup_limits():
            with contextlib.suppress(OSError, ValueError):
                limits.append(int(file.read_text()))
    return min(limit for limit in limits if limit > 0)


def state_bytes(signature: Signature) -> int:
    """Of one seed."""
    return sum(map(_bytes, signature.state.values()))


def batch_bytes(signature: Signature, shape: Shape, ample: int, room: int) -> int:
    """What one device needs for a batch.

    Compiling is slow, so the compiler is asked only if a generous bound from the shapes of the
    traced program is over `ample`. If it refuses for want of memory, the need is twice the `room`.
    """
    program = program_for(signature, shape)
    copies = _SPARE_COPIES * shape.seeds * state_bytes(signature)
    largest = max(_largest_array(traced.jaxpr) for traced in program.traced().values())
    rows = (shape.rows if index in shape.varied else 1 for index in range(len(signature.leaves)))
    held = 2 * copies + sum(map(operator.mul, rows, map(_bytes, signature.leaves)))
    if (bound := held + _LIVE_ARRAYS * largest) <= ample:
        return bound
    try:
        analyses = [program.compiled(step).memory_analysis() for step in program.traced()]
    except Exception as error:
        if not is_exhaustion(error):
            raise
        return 2 * room
    if None in analyses:
        return held + largest
    return copies + max(
        each.argument_size_in_bytes + each.output_size_in_bytes + each.temp_size_in_bytes
        for each in analyses
    )


def is_exhaustion(error: BaseException) -> bool:
    """JAX raises no class of its own for this."""
    return isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error)


def _bytes(array: Any) -> int:
    return math.prod(array.shape) * array.dtype.itemsize if hasattr(array, "shape") else 0


def _largest_array(program: Any) -> int:
    """In bytes, in a traced program and all that it calls."""
    largest, waiting, seen = 0, [program], set()
    while waiting:
        for equation in waiting.pop().eqns:
            largest = max([largest, *(_bytes(result.aval) for result in equation.outvars)])
            for inner in jax.tree.leaves(list(equation.params.values())):
                if hasattr(inner, "eqns") and id(inner) not in seen:
                    seen.add(id(inner))
                    waiting.append(inner)
    return largest


def _cgroup_limits() -> Iterator[Path]:
    """The files that may hold a limit on this process, in either version of cgroups."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            group = Path(line.split(":", 2)[2].lstrip("/"))
            for each in (group, *group.parents):
                yield _CGROUPS / each / "memory.max"
                yield _CGROUPS / "memory" / each / "memory.limit_in_bytes"
