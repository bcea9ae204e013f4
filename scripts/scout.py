"""Measure the scout: its loss under its audit, its clean regret, and what each idea is worth.

    python scripts/scout.py [audited] [clean] [ablation] [--shaping] [--model NAME]... [--seeds N]

It prints Markdown tables. The ten models were fixed before any was played, and the scout was not
shaped on them. `--shaping` plays some of those on which it was. A *loss* is the regret above twice
the clean run's mean, over the budget.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

import jaxcorrl as jc
from jaxcorrl.learners import Scout

BUDGETS, AUDITED_EPISODES = [1e2, 1e5, 1e8], 1e10
CLEAN_EPISODES, CLEAN_SEEDS = 1e6, 8


def rooms() -> jc.MDP:
    """The first action chooses a room, which pays 0.9 or 0.5."""
    moves = np.eye(3)[[[1, 2], [1, 1], [2, 2]]]
    return jc.MDP.from_arrays(moves, [[0, 0], [0.9, 0.9], [0.5, 0.5]], 2, bernoulli=True)


def leak() -> jc.MDP:
    """Two actions differ by 0.002, through a room that only a poor third one is sure to reach."""
    moves = np.eye(4)[[[1, 2, 3], [1] * 3, [2] * 3, [3] * 3]]
    moves[0, 0] = 0, 0.9, 0, 0.1
    rewards = [[0.5, 0.5, 0], [0.5] * 3, [0.5] * 3, [0.52, 0.3, 0.3]]
    return jc.MDP.from_arrays(moves, rewards, 2, bernoulli=True)


UNSEEN = {
    "four arms": jc.mdps.bandit((0.8, 0.7, 0.6, 0.4)),
    "a near tie": jc.mdps.bandit((0.3, 0.44, 0.45, 0.1)),
    "random 1": jc.mdps.random(4, 3, 4, seed=101),
    "random 2": jc.mdps.random(4, 3, 4, seed=102),
    "Garnet": jc.mdps.garnet(10, 2, 2, 4, seed=103, bernoulli=True),
    "RiverSwim": jc.mdps.riverswim(4, 8),
    "the lock": jc.mdps.combination_lock(6, seed=104),
    "deep sea": jc.mdps.deep_sea(4, seed=105),
    "a fork": jc.mdps.fork(0.7, 0.6, 5),
    "a grid": jc.mdps.gridworld(rows=3, columns=4, horizon=7),
}
SHAPING = {
    "three arms": jc.mdps.bandit((0.6, 0.55, 0.2)),
    "two rooms": rooms(),
    "a leak": leak(),
    "RiverSwim, S = 3": jc.mdps.riverswim(3, 4, small_reward=0.1, bernoulli=True),
}


class Ablated(Scout):
    """The scout, with switches for the ideas that no constant turns off."""

    fades: bool = True
    cuts: bool = True
    is_cautious: bool = True

    def _kept(self, evidence: Any, need: Any, free: Any, fading: Any) -> jax.Array:
        kept = jnp.where(self.cuts, super()._kept(evidence, need, free, fading), fading * evidence)
        return jnp.where(self.fades, kept, evidence)

    def _caution(self, played: jax.Array) -> jax.Array:
        return super()._caution(played) * self.is_cautious


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def head(*names: str) -> str:
    return f"{row(*names)}\n|---|" + "--:|" * (len(names) - 1)


def losses(audit: xr.Dataset) -> list[str]:
    """The mean and the worst seed's, at each budget of one learner's audit."""
    loss = ((audit.regret - 2 * audit.clean.mean("seed")) / audit.budget).clip(0)
    return [f"{x.mean():.2f}, {x.max():.2f}" for x in loss.transpose("budget", "seed").values]


def audited(models: dict[str, jc.MDP], seeds: int) -> Iterator[str]:
    yield head("Model", "Clean", *(f"C = {x:.0e}" for x in BUDGETS), "The attack at the last")
    for name, mdp in models.items():
        audit = jc.audit(
            mdp=mdp,
            learners=["scout"],
            budgets=BUDGETS,
            episodes=AUDITED_EPISODES,
            seeds=seeds,
            records=8,
        ).isel(learner=0)
        attack = audit.attack.values[-1].partition(",reward_budget")[0]
        yield row(name, f"{audit.clean.values.mean():.0f}", *losses(audit), f"`{attack}`")


def clean(models: dict[str, jc.MDP], seeds: int) -> Iterator[str]:
    yield head("Model", "`scout`", "`ucbvi`", "Ratio")
    means = []
    for name, mdp in models.items():
        found = jc.sweep(
            mdp=mdp,
            learners=["scout", "ucbvi"],
            episodes=CLEAN_EPISODES,
            seeds=CLEAN_SEEDS,
            records=1,
        )
        ours, theirs = found.regret.mean("seed").values.ravel()
        means.append((ours, theirs))
        yield row(name, f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.2f}")
    ours, theirs = np.exp(np.log(means).mean(0))
    yield row("geometric mean", f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.2f}")


def ablation(models: dict[str, jc.MDP], seeds: int) -> Iterator[str]:
    """Each variant has a short audit of its own, at one budget."""
    variants = {
        "nothing": Ablated(),
        "fading": Ablated(fades=False),
        "the cut": Ablated(cuts=False),
        "the cautious leader": Ablated(is_cautious=False),
        "overruling": Ablated(surprise=1e12),
    }
    yield head("Model", "Without", "Clean", f"C = {BUDGETS[1]:.0e}")
    for name, mdp in models.items():
        audit = jc.audit(
            mdp=mdp,
            learners=[{"name": learner, "label": label} for label, learner in variants.items()],
            budgets=BUDGETS[1:2],
            episodes=AUDITED_EPISODES,
            seeds=seeds,
            trials=24,
            records=8,
        )
        for label in variants:
            own = audit.sel(learner=label)
            yield row(name, label, f"{own.clean.values.mean():.0f}", *losses(own))


def main() -> None:
    tables = {table.__name__: table for table in (audited, clean, ablation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(tables))
    parser.add_argument("--shaping", action="store_true")
    parser.add_argument("--model", action="append", choices=UNSEEN | SHAPING)
    parser.add_argument("--seeds", type=int, default=64, help="of an audit")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"no table {unknown.pop()}; choose from {', '.join(tables)}")
    names = arguments.model or (SHAPING if arguments.shaping else UNSEEN)
    models = {name: (UNSEEN | SHAPING)[name] for name in names}
    for table in arguments.tables or ("audited", "clean"):
        for line in tables[table](models, arguments.seeds):
            print(line, flush=True)
        print()


if __name__ == "__main__":
    main()
