"""Runs on the models that papers use, on one core. Each docstring is its table's title."""

import itertools
from pathlib import Path

import jax
import numpy as np

import jaxcorrl as jc
from benchmarks import native_lanes
from benchmarks.timing import RIVER, Contender, Row, compiled, race, simulation, timed, with_ratios
from jaxcorrl.tabular.gaps import true_gaps

_ATTACKS = {
    "none": None,
    "flip": jc.adversaries.Flip(),
    "swap-actions": jc.adversaries.SwapActions(),
    "hide": jc.adversaries.Hide(),
}


def _tasks() -> dict[str, tuple[jc.MDP, int, int]]:
    """Each model with its seeds and episodes, which take about a second."""
    gymnasium = jc.mdps.from_gymnasium
    return {
        "RiverSwim, S = 6, H = 20": (RIVER, 1024, 2000),
        "FrozenLake 4x4, H = 20": (gymnasium("FrozenLake-v1", 20), 256, 2000),
        "FrozenLake 8x8, H = 50": (gymnasium("FrozenLake8x8-v1", 50), 64, 800),
        "Taxi, H = 30": (gymnasium("Taxi-v4", 30), 64, 200),
        "a 30 x 30 grid, H = 100": (
            jc.mdps.gridworld(rows=30, columns=30, horizon=100, slip=0.15),
            32,
            48,
        ),
        "DeepSea 30": (jc.mdps.deep_sea(size=30), 64, 600),
    }


def native(environments: Path | None) -> list[Row]:
    """UCBVI beside a C loop that has a seed in each lane of a vector, in episodes a second"""
    rows = []
    for (name, (mdp, _, episodes)), seeds in itertools.product(_tasks().items(), (16, 256)):
        run = simulation(name, mdp, jc.learners.UCBVI(), None, seeds, episodes)
        ours, theirs = race([run, _c_loop(mdp, seeds, episodes)], 3 if seeds > 16 else 7)
        rows.append(
            ours
            | {
                "seeds": seeds,
                "C, per second": theirs["per second"],
                "C's mean result": theirs["mean result"],
                "share of C": ours["per second"] / theirs["per second"],
                "MB a seed": run.megabytes / seeds,
            }
        )
    return rows


def attacked(environments: Path | None) -> list[Row]:
    """The time of an attacked run of UCBVI over a clean one's"""
    rows = []
    for name, (mdp, *size) in _tasks().items():
        runs = [
            simulation(label, mdp, jc.learners.UCBVI(), attack, *size)
            for label, attack in _ATTACKS.items()
        ]
        clean, *others = race(runs, 3)
        rows.append(
            {"name": name} | {x["name"]: clean["per second"] / x["per second"] for x in others}
        )
    return rows


def gaps(environments: Path | None) -> list[Row]:
    """Solving a dense model with S = 700, A = 25 and H = 50, in models a second"""
    generator = np.random.default_rng(0)
    rows, rewards = generator.dirichlet(np.ones(700), (700, 25)), generator.random((700, 25))
    mdp = jc.MDP.from_arrays(rows, rewards, 50)

    def in_numpy() -> np.ndarray:
        values = np.zeros(len(rows))
        for _ in range(mdp.horizon):
            means = rows.reshape(-1, len(rows)) @ values
            values = (rewards + means.reshape(rewards.shape)).max(-1)
        return np.asarray(mdp.start) @ values

    def with_gaps(mdp: jc.MDP) -> tuple[jax.Array, jax.Array]:
        return jc.optimal_value(mdp), true_gaps(mdp)

    contenders = [
        Contender("NumPy, the value alone", in_numpy, 1, 0),
        compiled("optimal_value", jc.optimal_value, (mdp,), 1),
        compiled("optimal_value, and then the gaps", with_gaps, (mdp,), 1),
    ]
    return with_ratios(race(contenders))


def _c_loop(mdp: jc.MDP, seeds: int, episodes: int) -> Contender:
    seconds, loop = timed(lambda: native_lanes.make_ucbvi(mdp))
    return Contender("C", lambda: loop(seeds, episodes), seeds * episodes, seconds)
