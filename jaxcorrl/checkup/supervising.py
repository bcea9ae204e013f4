"""Running the steps in turn. Each has its own process, so that a crash or a hang stops only it."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator

from jaxcorrl.checkup.__main__ import MARK
from jaxcorrl.checkup.findings import STEPS, Finding

_COMMAND = [sys.executable, "-P", "-m", "jaxcorrl.checkup"]


def run_steps(names: list[str], seconds: float) -> Iterator[Finding]:
    """They end within so many seconds in all."""
    deadline = time.monotonic() + seconds
    for name in names:
        share = 1 if name == names[-1] else STEPS[name].share
        yield from _run_step(name, share * max(deadline - time.monotonic(), 0))


def _run_step(name: str, seconds: float) -> list[Finding]:
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "0"}  # Compilation is timed.
    try:
        done = subprocess.run(
            [*_COMMAND, name], env=environment, capture_output=True, timeout=seconds
        )
    except subprocess.TimeoutExpired as late:
        found, unfinished = _read(name, late.stdout or b"")
        is_excused = STEPS[name].may_stop_early and any(each.verdict == "ok" for each in found)
        detail = f"not done within the step's {seconds:.0f} s, nor is any later trial"
        return [*found, Finding(name, unfinished, "skipped" if is_excused else "FAILED", detail)]
    found, unfinished = _read(name, done.stdout)
    if done.returncode:
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        detail = f"its process ended with status {done.returncode}: {last}"
        found.append(Finding(name, unfinished, "FAILED", detail))
    return found


def _read(step: str, output: bytes) -> tuple[list[Finding], str]:
    """What a process has found, and the trial that it was in."""
    lines = output.decode(errors="replace").split("\n")[:-1]
    rows = [json.loads(line.partition(MARK)[2]) for line in lines if MARK in line]
    unfinished = rows[-1][0] if rows and len(rows[-1]) == 1 else "the step"
    return [Finding(step, *row) for row in rows if len(row) > 1], unfinished
