"""Timing contenders in turn, so that a busy machine slows them all."""

import json
import os
import statistics
import subprocess
import time
import venv
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxcorrl as jc
from jaxcorrl.base.devices import cpu_threads

REPEATS = 5
RIVER, SMALL_RIVER = jc.mdps.riverswim(6, 20), jc.mdps.riverswim(3, 4, small_reward=0.1)
_OUTSIDERS = {"rlberry": ("rlberry==0.7.3", "rlberry-scool==0.7.3"), "gymnax": ("gymnax==1.1.0",)}

Row = dict[str, Any]


class Contender(NamedTuple):
    name: str
    run: Callable[[], Any]  # gives results whose mean shows that the rivals do the same work
    work: int  # episodes or policies in one run
    compile_seconds: float
    megabytes: float | None = None  # of a compiled program's arguments, results and workspace


def timed(work: Callable) -> tuple[float, Any]:
    """On one core it counts processor time, which other jobs on the machine hardly change."""
    is_one_core = jax.default_backend() == "cpu" and cpu_threads() == 1
    clock = time.process_time if is_one_core else time.perf_counter
    began = clock()
    result = jax.block_until_ready(work())
    return clock() - began, result


def compiled(name: str, function: Callable, arguments: tuple, work: int) -> Contender:
    arguments = jax.device_put(arguments)
    seconds, program = timed(lambda: jax.jit(function).lower(*arguments).compile())
    use = program.memory_analysis()
    size = use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes
    return Contender(name, lambda: program(*arguments), work, seconds, size / 1e6)


def simulation(
    name: str, mdp: jc.MDP, learner: jc.Learner, foe: jc.Adversary | None, seeds: int, episodes: int
) -> Contender:
    """The scan engine through the public API. It gives each seed's regret."""

    def one_seed(key: jax.Array, mdp: jc.MDP) -> jax.Array:
        return jc.simulate(key, mdp, learner, foe, episodes=episodes, engine="scan").regret[-1]

    keys = jax.random.split(jax.random.key(0), seeds)
    return compiled(name, jax.vmap(one_seed, (0, None)), (keys, mdp), seeds * episodes)


def repeated(contender: Contender, calls: int) -> Contender:
    """For work that is too short to time once."""

    def run() -> Any:
        for _ in range(calls):
            result = jax.block_until_ready(contender.run())
        return result

    return contender._replace(run=run, work=calls * contender.work)


def race(contenders: list[Contender], repeats: int = REPEATS) -> list[Row]:
    rounds = [[timed(contender.run) for contender in contenders] for _ in range(repeats)]
    return [
        _row(
            contender.name,
            contender.work,
            [seconds for seconds, _ in runs],
            contender.compile_seconds,
            float(np.mean(jax.tree.leaves(runs[0][1])[0])),
        )
        for contender, runs in zip(contenders, zip(*rounds, strict=True), strict=True)
    ]


def outsider(name: str, environments: Path | None, job: dict, work: int) -> list[Row]:
    """The row of another library, which is installed and run in an environment of its own."""
    if environments is None:
        return []
    python = environments / name / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not python.exists():
        venv.create(environments / name, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *_OUTSIDERS[name]], check=True)
    script = Path(__file__).with_name(f"outside_{name}.py")
    done = subprocess.run(
        [python, "-P", script], input=json.dumps(job), stdout=subprocess.PIPE, text=True, check=True
    )
    return [_row(name, work, **json.loads(done.stdout.splitlines()[-1]))]


def with_ratios(rows: list[Row], reference: int = 0) -> list[Row]:
    ours = rows[reference]
    heading = f"speed of {ours['name']} over it"
    return [row | {heading: ours["per second"] / row["per second"]} for row in rows]


def _row(
    name: str,
    work: int,
    times: list[float],
    compile_seconds: float | None = None,
    mean: float | None = None,
) -> Row:
    return {
        "name": name,
        "per second": work / statistics.median(times),
        "compilation, s": compile_seconds,
        "mean result": mean,
    }
