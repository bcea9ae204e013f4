"""Measure the scout: its clean regret, its loss to attacks, and what each of its ideas is worth.

    python scripts/scout.py [clean] [attacked] [ablation] [--seeds N]

Its constants were chosen on other models and seeds. It prints Markdown tables.
"""

import argparse
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import stress

import jaxcorrl as jc

CLEAN_EPISODES, ATTACKED_EPISODES, CLEAN_SEEDS = 1e6, 1e8, 8
SCHEDULES = {
    "early": {"stop": 1e4},
    "late": {"start": 1e6, "stop": 1.1e6},
    "thin": {"stop": 1e6, "strength": 0.01},
    "pulsed": {"stop": 5000, "period": 100, "pulse": 30},
}
RIVER = jc.mdps.riverswim(6, 20)


class Ablated(jc.learners.Scout):
    """The scout, with switches for the two ideas that no constant turns off."""

    fades: bool = True
    credits: bool = True

    def _kept(self, state: jc.Pytree, fresh: jax.Array) -> jax.Array:
        return jnp.where(self.fades, super()._kept(state, fresh), state.belief.evidence)

    def _credit(self, arrivals: jax.Array) -> jax.Array:
        return jnp.where(self.credits, super()._credit(arrivals), 1)


def keys(seeds: int) -> jax.Array:
    return jax.random.split(jax.random.key(0), seeds)


@jax.jit
def clean_regrets(mdp: jc.MDP, learner: jc.Learner) -> jax.Array:
    def one_seed(key: jax.Array) -> jax.Array:
        return jc.simulate(key, mdp, learner, episodes=CLEAN_EPISODES, records=1).regret[0]

    return jax.vmap(one_seed)(keys(CLEAN_SEEDS))


@jax.jit
def attacked_runs(seeds: jax.Array, learner: Ablated, foe: jc.Adversary) -> tuple[jax.Array, ...]:
    """Each seed's regret, and its C^r + C^p."""

    def one_seed(key: jax.Array) -> tuple[jax.Array, jax.Array]:
        run = jc.simulate(key, RIVER, learner, foe, episodes=ATTACKED_EPISODES, records=1)
        return run.regret[0], run.reward_corruption[0] + run.transition_corruption[0]

    return jax.vmap(one_seed)(seeds)


def clean(seeds: int) -> Iterator[str]:
    def regrets(mdp: jc.MDP) -> tuple[float, float]:
        ours, theirs = (clean_regrets(mdp, x) for x in (jc.learners.Scout(), jc.learners.UCBVI()))
        return float(ours.mean()), float(np.median(theirs))

    models = [
        RIVER,
        jc.mdps.combination_lock(),
        *(jc.mdps.random(5, 2, 5, seed=n) for n in range(20)),
    ]
    with ThreadPoolExecutor(2) as pool:
        ours, theirs = np.transpose(list(pool.map(regrets, models)))
    yield "| Models | Scout, mean | UCBVI, median | Ratio |\n|---|--:|--:|--:|"
    for name, rows in {
        "RiverSwim": [0],
        "the lock": [1],
        "20 random": range(2, 22),
        "all": range(22),
    }.items():
        first, second = (np.exp(np.log(x[rows]).mean()) for x in (ours, theirs))
        yield f"| {name} | {first:.0f} | {second:.0f} | {first / second:.1f} |"


def attack(kind: str, schedule: str) -> jc.Adversary:
    foe = stress.attack(RIVER, "swap" if kind == "both" else kind, **SCHEDULES[schedule])
    return foe.replace(reward_budget=math.inf) if kind == "both" else foe


def losses(learner: Ablated, foes: list[jc.Adversary], seeds: int) -> tuple[float, list[str]]:
    """The clean regret; and for each attack the mean and worst regret above twice that, over C."""
    with ThreadPoolExecutor(2) as pool:
        (usual, _), *runs = pool.map(
            lambda foe: jax.device_get(attacked_runs(keys(seeds), learner, foe)),
            [stress.attack(RIVER, "none"), *foes],
        )
    shares = [(regret - 2 * usual.mean()) / spent for regret, spent in runs]
    return usual.mean(), [f"{max(x.mean(), 0):.2f}, {max(x.max(), 0):.2f}" for x in shares]


def attacked(seeds: int) -> Iterator[str]:
    kinds = ("flip", "swap", "hide", "both")
    _, cells = losses(
        Ablated(), [attack(kind, when) for kind in kinds for when in SCHEDULES], seeds
    )
    yield f"| Attack | {' | '.join(SCHEDULES)} |\n|---|" + "--:|" * len(SCHEDULES)
    for kind, row in zip(kinds, np.reshape(cells, (len(kinds), -1)), strict=True):
        yield f"| {kind} | {' | '.join(row)} |"


def ablation(seeds: int) -> Iterator[str]:
    variants = {
        "nothing": Ablated(),
        "fading": Ablated(fades=False),
        "the cautious leader": Ablated(trust=1e12),
        "credit": Ablated(credits=False),
        "restarts": Ablated(surprise=1),
    }
    foes = [attack("flip", "early"), attack("swap", "early"), attack("hide", "pulsed")]
    yield "| Without | Clean | Early flip | Early swap | Pulsed hide |\n|---|--:|--:|--:|--:|"
    for name, learner in variants.items():
        usual, cells = losses(learner, foes, seeds)
        yield f"| {name} | {usual:.0f} | {' | '.join(cells)} |"


def main() -> None:
    tables = {table.__name__: table for table in (clean, attacked, ablation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(tables))
    parser.add_argument("--seeds", type=int, default=256, help="of each attacked run")
    arguments = parser.parse_args()
    for name in arguments.tables or tables:
        print(*tables[name](arguments.seeds), sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
