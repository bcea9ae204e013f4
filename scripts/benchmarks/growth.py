"""How time and memory grow, and how much of the machine they use. Docstrings are titles."""

import resource
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np

import jaxcorrl as jc
from benchmarks.timing import RIVER, Row, compiled, race, simulation

_MIDDLE = {"seeds": 256, "T": 1000, "S": 6, "H": 20}
_RANGES = {
    "seeds": (256, 1024, 2560),
    "T": (300, 1000, 3000),
    "S": (3, 6, 12, 30),
    "H": (5, 20, 50),
}
_GRIDS = ((10, 25), (25, 32), (50, 50))


def scaling(environments: Path | None) -> list[Row]:
    """UCBVI on RiverSwim, from 256 seeds, T = 1,000, S = 6 and H = 20; and on grids, at H = 50"""
    grids = [
        {"size": "grid", "value": rows * columns, **_grid_cost(rows, columns)}
        for rows, columns in _GRIDS
    ]
    return grids + [
        {"size": name, "value": value, **_cost(_MIDDLE | {name: value})}
        for name, values in _RANGES.items()
        for value in values
    ]


def arithmetic(environments: Path | None) -> list[Row]:
    """Floating-point operations a second: UCBVI's dense planning and evaluation, and the peak"""
    size, episodes = 2048, 1000
    square = np.ones((size, size), np.float32)
    product = lambda left: jnp.matmul(left, left, precision="highest")  # noqa: E731
    contenders = [compiled("a float32 matrix product", product, (square,), 2 * size**3)]
    for name, mdp in (
        ("RiverSwim", RIVER),
        ("FrozenLake", jc.mdps.from_gymnasium("FrozenLake-v1", 20)),
    ):
        each = 2 * mdp.horizon * mdp.num_states**2 * (mdp.num_actions + 1)
        run = simulation(
            f"{name}, {each:,} an episode", mdp, jc.learners.UCBVI(), None, 256, episodes
        )
        contenders.append(run._replace(work=run.work * each))
    rows = race(contenders)
    return [
        {
            "name": row["name"],
            "GFLOP/s": row["per second"] / 1e9,
            "share of the peak": row["per second"] / rows[0]["per second"],
        }
        for row in rows
    ]


def memory(environments: Path | None) -> list[Row]:
    """The process's peak memory after UCBVI on RiverSwim, S = 6, H = 20, with 4,096 seeds"""
    rows = []
    for episodes in (10_000, 100_000):
        simulation("", RIVER, jc.learners.UCBVI(), None, 4096, episodes).run().block_until_ready()
        rows.append({"T": episodes, "MB": peak_megabytes()})
    return rows


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def _cost(sizes: dict[str, int]) -> Row:
    return _cost_of(jc.mdps.riverswim(sizes["S"], sizes["H"]), sizes["seeds"], sizes["T"])


def _grid_cost(rows: int, columns: int) -> Row:
    return _cost_of(jc.mdps.gridworld(rows=rows, columns=columns, horizon=50, slip=0.15), 32, 64)


def _cost_of(mdp: jc.MDP, seeds: int, episodes: int) -> Row:
    run = simulation("", mdp, jc.learners.UCBVI(), None, seeds, episodes)
    return {"seconds": run.work / race([run])[0]["per second"], "MB": run.megabytes}
