"""The scout on large models, on all cores. Each docstring is its table's title."""

import time
from pathlib import Path

import jaxcorrl as jc
from benchmarks.growth import peak_megabytes
from benchmarks.timing import Row


def scout_grid(environments: Path | None) -> list[Row]:
    """The scout and the cover variant on a 10 x 5 grid, H = 100: 16 seeds of 10^9 episodes"""
    mdp = jc.mdps.gridworld(rows=10, columns=5, horizon=100)
    return [_swept(mdp, learner, 16) for learner in ("scout", "barbar-rl-cover")]


def scout_taxi(environments: Path | None) -> list[Row]:
    """The scout on Taxi, S = 501, H = 30: 8 seeds of 10^9 episodes"""
    return [_swept(jc.mdps.from_gymnasium("Taxi-v4", 30), "scout", 8)]


def _swept(mdp: jc.MDP, learner: str, seeds: int) -> Row:
    """A whole sweep, with its compilation."""
    began, spent = time.perf_counter(), time.process_time()
    found = jc.sweep(mdp=mdp, learners=[learner], episodes=1e9, seeds=seeds, records=[1e8, 1e9])
    earlier, last = found.regret.mean("seed").values.ravel().tolist()
    return {
        "name": learner,
        "seconds": time.perf_counter() - began,
        "processor seconds": time.process_time() - spent,
        "peak MB so far": peak_megabytes(),
        "regret at 10^8": earlier,
        "at 10^9": last,
    }
