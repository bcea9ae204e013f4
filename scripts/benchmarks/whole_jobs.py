"""Sweeps and commands, on all cores. Each docstring is its table's title."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jaxcorrl as jc
from benchmarks.growth import peak_megabytes
from benchmarks.processes import alone
from benchmarks.timing import REPEATS, Row, timed

_GRID = {
    "mdp": "riverswim:states=3,small_reward=0.1",
    "horizon": 4,
    "learners": ["ucbvi", "barbar-rl", "barbar-rl-cover"],
    "adversary": "flip",
    "episodes": 2000,
    "sweep": {"adversary.reward_budget": [0, 10, 30, 100, 300, 1000, 3000, 10_000]},
}
_COMMAND = str(Path(sys.executable).with_name("jaxcorrl"))
_SMALL_JOB = "run --mdp riverswim --horizon 20 --learner ucbvi --episodes 1e4 --seeds 64"


def cores(environments: Path | None) -> list[Row]:
    """`jc.sweep` of UCBVI on RiverSwim, S = 6, H = 20: 1,024 seeds of 4,000 episodes"""
    rounds = [
        [alone(__name__, "sweep_speed", one_core=only) for only in (True, False)]
        for _ in range(REPEATS)
    ]
    one, every = map(statistics.median, zip(*rounds, strict=True))
    return [
        {"cores": name, "per second": speed, "over one core": speed / one}
        for name, speed in (("one", one), ("all", every))
    ]


def sweep_speed() -> float:
    def run() -> None:
        jc.sweep(mdp="riverswim", horizon=20, learners=["ucbvi"], episodes=4000, seeds=1024)

    run()
    return 1024 * 4000 / timed(run)[0]


def sweeps(environments: Path | None) -> list[Row]:
    """A grid of 3 learners and 8 budgets, with 2,000 episodes"""

    def row(name: str, repeats: int = 1, **changes: object) -> Row:
        began = time.process_time()
        times = [timed(lambda: jc.sweep(**_GRID, **changes))[0] for _ in range(repeats)]
        return {
            "name": name,
            "seconds": statistics.median(times),
            "processor seconds": (time.process_time() - began) / repeats,
            "peak MB so far": peak_megabytes(),
        }

    with tempfile.TemporaryDirectory() as out:
        return [
            row("512 seeds, compiling", seeds=512),
            row("512 seeds", REPEATS, seeds=512),
            row("5,120 seeds", seeds=5120),
            row("5,120 seeds, into a folder", seeds=5120, out=out),
        ]


def commands(environments: Path | None) -> list[Row]:
    """Seconds to `--help`, and to the first progress of a run of 64 seeds of UCBVI on RiverSwim"""
    tries = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as folder:
            began = time.perf_counter()
            subprocess.run([_COMMAND, "--help"], capture_output=True, check=True)
            helped = time.perf_counter() - began
            tries.append(
                (helped, _first_progress(folder, "first"), _first_progress(folder, "next"))
            )
    names = ("help", "first run", "second run, from the cache")
    return [
        {"name": name, "seconds": statistics.median(times)}
        for name, times in zip(names, zip(*tries, strict=True), strict=True)
    ]


def _first_progress(folder: str, out: str) -> float:
    settings = {"XDG_CACHE_HOME": folder, "TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1"}
    began, shown = time.perf_counter(), b""
    with subprocess.Popen(
        [_COMMAND, *_SMALL_JOB.split(), "--out", out],
        cwd=folder,
        env=os.environ | settings | {"TERM": "xterm"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as process:
        while not re.search(rb"[1-9]\d*%", shown):
            if not (more := process.stderr.read1()):
                raise RuntimeError(f"the run showed no progress: {shown.decode()}")
            shown += more
        seconds = time.perf_counter() - began
        process.communicate()
    return seconds
