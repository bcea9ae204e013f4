"""Episodes per second, beside a Numba loop and rlberry, all pinned to one core.

    python scripts/benchmark.py [--skip-rlberry] [SECTION]...

The first run installs rlberry into an environment of its own, in .venv-rlberry. Times are medians;
the library and Numba take turns, so that a busy machine slows both. It prints Markdown.
"""

import argparse
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import time
import venv
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

# Before JAX loads, since it sizes its thread pool then. Child processes inherit the core.
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import jax
import numpy as np

import jaxcorrl as jc
from jaxcorrl.sweeps.catalogue import ADVERSARIES, LEARNERS

RLBERRY = ("rlberry==0.7.3", "rlberry-scool==0.7.3")
REPEATS = 5
SEEDS, EPISODES = 1024, 2000
RIVER, SMALL_RIVER = jc.mdps.riverswim(6, 20), jc.mdps.riverswim(3, 4, small_reward=0.1)


class Contender(NamedTuple):
    name: str
    run: Callable[[], np.ndarray]  # gives each seed's regret
    episodes: int  # in one run, over all seeds
    compile_seconds: float


def timed(work: Callable) -> tuple[float, np.ndarray]:
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def library(
    name: str, mdp: jc.MDP, learner: jc.Learner, foe: jc.Adversary | None, seeds: int, episodes: int
) -> Contender:
    def one_seed(key: jax.Array, mdp: jc.MDP) -> jc.Run:
        return jc.simulate(key, mdp, learner, foe, episodes=episodes, engine="scan")

    keys = jax.random.split(jax.random.key(0), seeds)
    seconds, program = timed(
        lambda: jax.jit(jax.vmap(one_seed, (0, None))).lower(keys, mdp).compile()
    )
    return Contender(
        name, lambda: np.asarray(program(keys, mdp).regret)[:, -1], seeds * episodes, seconds
    )


def numba_loop(mdp: jc.MDP) -> Contender:
    from benchmark_numba import make_ucbvi

    run = make_ucbvi(
        np.asarray(mdp.transitions, float), np.asarray(mdp.rewards, float), mdp.horizon
    )
    seconds, _ = timed(lambda: run(1, 1))
    return Contender("Numba loop", lambda: run(SEEDS, EPISODES), SEEDS * EPISODES, seconds)


def race(contenders: list[Contender], repeats: int) -> list[tuple[str, float, float, str]]:
    """Each one's name, episodes per second, compile time and mean regret."""
    rounds = [[timed(contender.run) for contender in contenders] for _ in range(repeats)]
    return [
        (
            contender.name,
            contender.episodes / statistics.median(seconds for seconds, _ in runs),
            contender.compile_seconds,
            f"{runs[0][1].mean():,.1f}",
        )
        for contender, runs in zip(contenders, zip(*rounds, strict=True), strict=True)
    ]


def rlberry_row(mdp: jc.MDP, environment: Path) -> tuple[str, float, float, str]:
    python = environment / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not python.exists():
        venv.create(environment, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *RLBERRY], check=True)
    job = {
        "transitions": mdp.transitions.tolist(),
        "rewards": mdp.rewards.tolist(),
        "horizon": mdp.horizon,
        "episodes": EPISODES,
        "repeats": REPEATS,
    }
    script = Path(__file__).with_name("benchmark_rlberry.py")
    done = subprocess.run(
        [python, script], input=json.dumps(job), stdout=subprocess.PIPE, text=True, check=True
    )
    found = json.loads(done.stdout.splitlines()[-1])
    return "rlberry", EPISODES / statistics.median(found["times"]), found["first"], "not computed"


def show(title: str, rows: list[tuple[str, float, float, str]]) -> None:
    print(f"\n{title}\n")
    print(f"| | Episodes a second | Speed of {rows[0][0]} over it | Compilation, s | Mean regret |")
    print("|---|--:|--:|--:|--:|")
    for name, rate, seconds, regret in rows:
        print(
            f"| {name} | {rate:,.0f} | {rows[0][1] / rate:,.2f} | {seconds:.1f} | {regret} |",
            flush=True,
        )


def ucbvi(arguments: argparse.Namespace) -> None:
    ours = library("jaxcorrl", RIVER, jc.learners.UCBVI(), None, SEEDS, EPISODES)
    rows = race([ours, numba_loop(RIVER)], REPEATS)
    if not arguments.skip_rlberry:
        rows.append(rlberry_row(RIVER, arguments.rlberry_environment))
    show(f"UCBVI on RiverSwim, S = 6, H = 20, {SEEDS:,} seeds, {EPISODES:,} episodes", rows)


def demonstration(arguments: argparse.Namespace) -> None:
    attack = jc.adversaries.ObservationFree()
    contenders = [
        library(name, SMALL_RIVER, LEARNERS[name](), attack, 64, 10**6)
        for name in ("barbar-rl", "ucbvi")
    ]
    show("The demonstration on the scan engine, 64 seeds, 10^6 episodes", race(contenders, 3))


def learners(arguments: argparse.Namespace) -> None:
    page, example = Path(__file__).parent.parent / "docs/extending.md", {"__name__": __name__}
    exec(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)[0], example)
    factories = {
        "ucbvi": jc.learners.UCBVI,
        **LEARNERS,
        "the manual's example": example["MyLearner"],
    }
    arms = jc.mdps.bandit((0.9, 0.7, 0.5, 0.3, 0.1))
    contenders = [
        library(f"{name}, on 5 arms", arms, factory(), None, 256, EPISODES)
        if name in ("ucb", "tsallis-inf")
        else library(name, SMALL_RIVER, factory(), None, 256, EPISODES)
        for name, factory in factories.items()
    ]
    show(f"RiverSwim, S = 3, H = 4, 256 seeds, {EPISODES:,} episodes", race(contenders, 3))


def attacks(arguments: argparse.Namespace) -> None:
    names = [x for x in ADVERSARIES if x not in ("scheduled", "trained", "sequence", "together")]
    contenders = [
        library(name, RIVER, jc.learners.UCBVI(), ADVERSARIES[name](), 256, EPISODES)
        for name in names
    ]
    title = f"UCBVI on RiverSwim, S = 6, H = 20, 256 seeds, {EPISODES:,} attacked episodes"
    show(title, race(contenders, REPEATS))


def memory(arguments: argparse.Namespace) -> None:
    for episodes in (10_000, 100_000):
        subprocess.run([sys.executable, __file__, "--peak-at", str(episodes)], check=True)


def main() -> None:
    sections = {each.__name__: each for each in (ucbvi, demonstration, learners, attacks, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--skip-rlberry", action="store_true")
    parser.add_argument("--rlberry-environment", type=Path, default=Path(".venv-rlberry"))
    parser.add_argument("--peak-at", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"unknown section {unknown.pop()}; choose from {', '.join(sections)}")
    if episodes := arguments.peak_at:
        library("", RIVER, jc.learners.UCBVI(), None, 4096, episodes).run()
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"UCBVI, RiverSwim, 4,096 seeds, T = {episodes:,}: {megabytes:,.0f} MB at peak")
        return
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    for name in arguments.sections or [name for name in sections if name != "memory"]:
        sections[name](arguments)


if __name__ == "__main__":
    main()
