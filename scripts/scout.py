"""Measure the scout: its clean regret, its loss to attacks, and what each of its ideas is worth.

    python scripts/scout.py [clean] [attacked] [aimed] [ablation] [grid] [--seeds N]

Its constants were chosen on other models and seeds. It prints Markdown tables.
"""

import argparse
import functools
import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import stress

import jaxcorrl as jc
from jaxcorrl.adversaries import Scheduled, Together
from jaxcorrl.learners import UCBVI, BarbarRLCover, Scout

CLEAN_EPISODES, ATTACKED_EPISODES, CLEAN_SEEDS, FEW_SEEDS = 1e6, 1e8, 8, 32
SCHEDULES = {
    "early": {"stop": 1e4},
    "late": {"start": 1e6, "stop": 1.1e6},
    "thin": {"stop": 1e6, "strength": 0.01},
    "pulsed": {"stop": 5000, "period": 100, "pulse": 30},
}
RIVER, ARMS = jc.mdps.riverswim(6, 20), jc.mdps.bandit((0.6, 0.55, 0.2))
# The first action chooses a room, which pays 0.9 or 0.5.
ROOMS = jc.MDP.from_arrays(
    np.eye(3)[[[1, 2], [1, 1], [2, 2]]], [[0, 0], [0.9, 0.9], [0.5, 0.5]], 2, bernoulli=True
)


class Ablated(Scout):
    """The scout, with switches for the ideas that no constant turns off."""

    fades: bool = True
    fades_faster: bool = True
    credits: bool = True
    is_cautious: bool = True

    def _kept(self, state: Any, fresh: jax.Array) -> jax.Array:
        old = state.belief.evidence
        faded = jnp.where(self.fades_faster, super()._kept(state, fresh), (1 - state.share) * old)
        return jnp.where(self.fades, faded, old)

    def _credit(self, arrivals: jax.Array) -> jax.Array:
        return jnp.where(self.credits, super()._credit(arrivals), 1)

    def _caution(self, played: jax.Array) -> jax.Array:
        return super()._caution(played) * self.is_cautious


@functools.partial(jax.jit, static_argnames="episodes")
def _tile(keys: jax.Array, mdp: jc.MDP, learner: Any, foe: Any, episodes: float) -> jax.Array:
    def one_seed(key: jax.Array) -> jax.Array:
        run = jc.simulate(key, mdp, learner, foe, episodes=episodes, records=1)
        return jnp.concatenate([run.regret, run.reward_corruption + run.transition_corruption])

    return jax.vmap(one_seed)(keys)


def play(seeds: int, mdp: jc.MDP, learner: Any, foe: Any, episodes: float) -> np.ndarray:
    """Each seed's regret and C^r + C^p, [2, seeds], for a multiple of 8 seeds."""
    tiles = jax.random.split(jax.random.key(0), seeds).reshape(-1, 8)
    with ThreadPoolExecutor(2) as pool:
        found = pool.map(lambda keys: np.asarray(_tile(keys, mdp, learner, foe, episodes)), tiles)
        return np.concatenate(list(found)).T


def losses(seeds: int, mdp: jc.MDP, learner: Any, foes: list[Any]) -> tuple[float, list[str]]:
    """The clean regret; and for each attack the mean and worst regret above twice that, over C."""
    idle = foes[0].replace(reward_budget=0, transition_budget=0)
    usual = play(FEW_SEEDS, mdp, learner, idle, ATTACKED_EPISODES)[0].mean()
    runs = (play(seeds, mdp, learner, foe, ATTACKED_EPISODES) for foe in foes)
    shares = [(regret - 2 * usual) / spent for regret, spent in runs]
    return usual, [f"{max(x.mean(), 0):.2f}, {max(x.max(), 0):.2f}" for x in shares]


def head(*names: str) -> str:
    return f"| {' | '.join(names)} |\n|---|" + "--:|" * (len(names) - 1)


def clean(seeds: int) -> Iterator[str]:
    def regrets(mdp: jc.MDP) -> list[float]:
        learners = Scout(), UCBVI(), UCBVI(scale=1, spread=0)
        ours, *theirs = (play(CLEAN_SEEDS, mdp, x, None, CLEAN_EPISODES)[0] for x in learners)
        return [ours.mean(), *map(np.median, theirs)]

    randoms = (jc.mdps.random(5, 2, 5, seed=seed) for seed in range(20))
    with ThreadPoolExecutor(2) as pool:
        found = np.array(list(pool.map(regrets, [RIVER, jc.mdps.combination_lock(), *randoms])))
    yield head(
        "Models",
        "Scout, mean",
        "`ucbvi`, median",
        "Ratio",
        "`ucbvi:scale=1,spread=0`, median",
        "Ratio",
    )
    groups = {"RiverSwim": found[:1], "the lock": found[1:2], "20 random": found[2:], "all": found}
    for name, rows in groups.items():
        ours, *theirs = np.exp(np.log(rows).mean(0))
        cells = " | ".join(f"{each:.0f} | {ours / each:.1f}" for each in theirs)
        yield f"| {name} | {ours:.0f} | {cells} |"


def attack(mdp: jc.MDP, kind: str, schedule: str) -> jc.Adversary:
    foe = stress.attack(mdp, "swap" if kind == "both" else kind, **SCHEDULES[schedule])
    return foe.replace(reward_budget=math.inf) if kind == "both" else foe


def attacked(seeds: int) -> Iterator[str]:
    yield head("Model and attack", *SCHEDULES)
    for name, mdp, kinds in (
        ("RiverSwim", RIVER, ("flip", "swap", "both")),
        ("a random model", jc.mdps.random(5, 2, 5), ("flip", "swap", "both")),
        ("three arms", ARMS, ("flip",)),
    ):
        for kind in kinds:
            _, cells = losses(seeds, mdp, Scout(), [attack(mdp, kind, when) for when in SCHEDULES])
            yield f"| {name}, {kind} | {' | '.join(cells)} |"


def bury(pays: float, **schedule: float) -> jc.Adversary:
    """Only the best arm changes, so that the leader sees nothing when the attack ends."""
    return Scheduled(rewards=ARMS.rewards.at[0, 0].set(pays), **schedule)


def decoy(*lengths: int) -> jc.Adversary:
    """The better room pays 0 for 10^4 episodes, and then in short pulses that send everyone there.

    Those samples outvote the scouts'. Each tenfold stretch of the run has 90 pulses of one length.
    """
    barren = np.stack([ROOMS.rewards, ROOMS.rewards.at[1].set(0)])
    detour = np.stack([ROOMS.transitions.at[0, 1].set(ROOMS.transitions[0, 0]), ROOMS.transitions])
    pulses = [
        Scheduled(
            rewards=barren,
            transitions=detour,
            start=start,
            stop=10 * start,
            period=start / 10,
            pulse=length,
        )
        for start, length in zip((1e4, 1e5, 1e6, 1e7), lengths, strict=True)
    ]
    return Together([Scheduled(rewards=barren, stop=1e4), *pulses])


def aimed(seeds: int) -> Iterator[str]:
    yield head("Attack", "`scout`", "`barbar-rl-cover`")
    for name, (mdp, foe) in AIMED.items():
        cells = (losses(seeds, mdp, learner, [foe])[1][0] for learner in (Scout(), BarbarRLCover()))
        yield f"| {name} | {' | '.join(cells)} |"


def ablation(seeds: int) -> Iterator[str]:
    variants = {
        "nothing": Ablated(),
        "fading": Ablated(fades=False),
        "the faster fading": Ablated(fades_faster=False),
        "the cautious leader": Ablated(is_cautious=False),
        "credit": Ablated(credits=False),
        "restarts": Ablated(surprise=1.0),
    }
    cases = {name: AIMED[name] for name in ("bury", "sink", "short decoys")}
    cases["RiverSwim, early swap"] = RIVER, attack(RIVER, "swap", "early")
    yield head("Without", "Three arms, clean", *cases)
    for name, learner in variants.items():
        found = [losses(FEW_SEEDS, mdp, learner, [foe]) for mdp, foe in cases.values()]
        yield f"| {name} | {found[0][0]:.0f} | {' | '.join(cells[0] for _, cells in found)} |"


def grid(seeds: int) -> Iterator[str]:
    mdp = jc.mdps.gridworld(rows=10, columns=5, horizon=100)
    yield head("Learner", "Mean regret", "Worst seed", "Processor time, s")
    for name, learner in {"scout": Scout(), "barbar-rl-cover": BarbarRLCover()}.items():
        began = time.process_time()
        regrets = play(16, mdp, learner, None, 1e9)[0]
        seconds = time.process_time() - began
        yield f"| `{name}` | {regrets.mean():.2g} | {regrets.max():.2g} | {seconds:.0f} |"


AIMED = {
    "bury": (ARMS, bury(0, stop=1e4)),
    "sink": (ARMS, bury(0.47, start=1e5, stop=5e5)),
    "short decoys": (ROOMS, decoy(30, 30, 30, 30)),
    "growing decoys": (ROOMS, decoy(100, 500, 2500, 12_500)),
}


def main() -> None:
    tables = {table.__name__: table for table in (clean, attacked, aimed, ablation, grid)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(tables))
    parser.add_argument("--seeds", type=int, default=256, help="of `attacked` and `aimed`")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"no table {unknown.pop()}; choose from {', '.join(tables)}")
    if arguments.seeds < 8 or arguments.seeds % 8:
        parser.error("--seeds must be a multiple of 8")
    for name in arguments.tables or tables:
        for line in tables[name](arguments.seeds):
            print(line, flush=True)
        print()


if __name__ == "__main__":
    main()
