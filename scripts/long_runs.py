"""The tables of docs/measurements that need the leap engine, as Markdown.

python scripts/long_runs.py {cost,phased,theory}...
"""

import argparse
import functools

import jax
import numpy as np
from stress import KINDS

import jaxcorrl as jc

SEEDS = 256
SMALL_RIVER = jc.mdps.riverswim(3, 4, small_reward=0.1)


@functools.partial(jax.jit, static_argnames=("records", "engine"))
def runs(
    mdp: jc.MDP, learner: jc.Learner, foe: jc.Adversary, records: tuple[float, ...], engine: str
) -> jc.Run:
    def one_seed(key: jax.Array) -> jc.Run:
        return jc.simulate(
            key, mdp, learner, foe, episodes=records[-1], records=records, engine=engine
        )

    return jax.vmap(one_seed)(jax.random.split(jax.random.key(0), SEEDS))


def with_error(values: np.ndarray, digits: int = 1) -> str:
    return f"{values.mean():,.{digits}f} ± {values.std(ddof=1) / np.sqrt(len(values)):,.{digits}f}"


def table(headings: list[str], rows: list[list[str]], labels: int = 1) -> None:
    rule = ["---"] * labels + ["--:"] * (len(headings) - labels)
    print("", *(f"| {' | '.join(row)} |" for row in (headings, rule, *rows)), sep="\n", flush=True)


def cost() -> None:
    """Regret above the clean run's at T = 10^9, per unit of the corruption spent."""
    lengths, rows = (1e3, 1e4, 1e5, 1e6), []
    learners = {"barbar-rl": jc.learners.BarbarRL(), "barbar-rl-cover": jc.learners.BarbarRLCover()}
    for name, learner in learners.items():
        clean = runs(SMALL_RIVER, learner, jc.adversaries.Staged(length=0), (1e9,), "leap").regret
        for kind, unit in (("flip", "rewards"), ("swap", "transitions"), ("trap", "transitions")):
            rows.append([name, f"{kind} ({unit})"])
            for length in lengths:
                attack = jc.adversaries.Staged(**KINDS[kind], length=length)
                run = runs(SMALL_RIVER, learner, attack, (1e9,), "leap")
                spent = run.reward_corruption + run.transition_corruption
                rows[-1].append(with_error(np.asarray((run.regret - clean) / spent), 2))
    table(["Learner", "Attack", *(f"{length:,.0f} episodes" for length in lengths)], rows, 2)


def phased() -> None:
    """ucbvi-phased beside ucbvi."""
    records, rows = (1e2, 1e3, 1e4, 1e5), []
    for title, mdp in (("S = 3, H = 4", SMALL_RIVER), ("S = 6, H = 20", jc.mdps.riverswim())):
        for condition, length in (("clean", 0), ("attacked", 1000)):
            foe = jc.adversaries.ObservationFree(blank=length, lure=length, target=[0, 0])
            for name, learner, engine in (
                ("ucbvi", jc.learners.UCBVI(), "scan"),
                ("ucbvi-phased", jc.learners.UCBVIPhased(), "leap"),
            ):
                regret = np.asarray(runs(mdp, learner, foe, records, engine).regret)
                rows.append([f"{title}, {condition}", name, *map(with_error, regret.T)])
    table(["RiverSwim", "Learner", *(f"T = {record:,.0f}" for record in records)], rows, 2)


def theory() -> None:
    """The theory preset at S = A = H = 2."""
    records = tuple(10.0**power for power in range(10, 30, 2))
    mdp, learner = jc.mdps.riverswim(2, 2, small_reward=0.1), jc.learners.BarbarRL(preset="theory")
    run = runs(mdp, learner, jc.adversaries.NoAdversary(), records, "leap")
    regret, epoch = np.asarray(run.regret, float), np.asarray(run.diagnostics["epoch"])
    mean = regret.mean(0)
    columns = zip(records, mean, np.diff(mean, prepend=0), regret.max(0), epoch.max(0), strict=True)
    rows = [[f"{number:.3g}" for number in row] for row in columns]
    table(["T", "Mean regret", "Added since the row above", "Worst regret", "Epoch"], rows)


if __name__ == "__main__":
    tables = {"cost": cost, "phased": phased, "theory": theory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=tables)
    for chosen in parser.parse_args().tables:
        tables[chosen]()
