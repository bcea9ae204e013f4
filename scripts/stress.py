"""Look for linear regret in both BARBAR-RL learners and the scout, on cases that have caused it.

    python scripts/stress.py [--case NAME]... [--learner NAME]... [--seeds N]

A run passes if its mean and its worst regret each grow by less than 15 times from 10^10 to 10^12
episodes. Linear growth is 100 times, and a square root's is 10. It prints a Markdown table, and
exits with status 1 if any run fails.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np

import jaxcorrl as jc
from jaxcorrl.adversaries import Staged
from jaxcorrl.sweeps import names

EARLIER, LATER, MAX_GROWTH = 1e10, 1e12, 15
KINDS = {
    "flip": {"rewards": "flip"},
    "swap": {"rewards": "clean", "moves": "swap"},
    "trap": {"rewards": "clean", "moves": "trap"},
}
SCHEDULES = {
    "early": {"length": 1e5},
    "late": {"start": 9e7, "length": 1e7},
    "thin": {"length": 1e8, "strength": 0.01},
}
LEARNERS = ("barbar-rl", "barbar-rl-cover", "scout")


class Case(NamedTuple):
    mdp: Callable[[], jc.MDP]
    policies: str | None  # a set for barbar-rl that holds an optimal policy, if one can be listed
    seeds: int = 256


def rare_reward() -> jc.MDP:
    """Action 0 reaches a paying sink once in 1,000 tries; action 1 pays a third as much, surely."""
    transitions = np.repeat(np.eye(3)[:, None], 2, axis=1)
    transitions[0] = [[0, 1e-3, 1 - 1e-3], [0, 0, 1]]
    return jc.MDP.from_arrays(transitions, [[0, 1e-3], [1, 1], [0, 0]], horizon=4)


CASES = {
    "bandit": Case(lambda: jc.mdps.bandit((0.8, 0.25)), "all"),
    "bandit-ten-arms": Case(lambda: jc.mdps.bandit(np.linspace(0.05, 0.95, 10)), "all"),
    "bandit-tie": Case(lambda: jc.mdps.bandit((0.5, 0.5, 0.3)), "all"),
    "bandit-small-gap": Case(lambda: jc.mdps.bandit((0.5, 0.501)), "all"),
    "fork": Case(lambda: jc.mdps.fork(0.55, 0.5, 12), "stationary"),
    "fork-long": Case(lambda: jc.mdps.fork(0.5, 0.4, 20), "stationary"),
    "fork-tie": Case(lambda: jc.mdps.fork(0.5, 0.5, 12), "stationary"),
    "fork-small-gap": Case(lambda: jc.mdps.fork(0.5 + 1e-3 / 11, 0.5, 12), "stationary"),
    "rare-reward": Case(rare_reward, "stationary"),
    "combination-lock": Case(lambda: jc.mdps.combination_lock(6), "stationary"),
    "riverswim-3": Case(lambda: jc.mdps.riverswim(3, 4, small_reward=0.1, bernoulli=True), "all"),
    "riverswim-6": Case(lambda: jc.mdps.riverswim(6, 20), None),
    "frozenlake-8x8": Case(lambda: jc.mdps.from_gymnasium("FrozenLake8x8-v1", 30), None, 16),
}


def attacks(mdp: jc.MDP) -> Iterator[tuple[str, jc.Adversary]]:
    """They are of an audit's family, so they share a compilation."""
    yield "clean", Staged(length=0)
    for kind in KINDS if mdp.num_states > 1 else ("flip",):
        for when, schedule in SCHEDULES.items():
            yield f"{when} {kind}", Staged(**KINDS[kind], **schedule)


def make_learner(name: str, case: Case, constants: dict[str, float]) -> jc.PhasedLearner:
    listed = {"policies": case.policies} if name == "barbar-rl" else {}
    return names.LEARNERS[name](**listed, **constants)


@jax.jit
def regrets(
    keys: jax.Array, mdp: jc.MDP, learner: jc.PhasedLearner, foe: jc.Adversary
) -> jax.Array:
    """Regret [seeds, 2] after EARLIER and LATER episodes."""

    def one_seed(key: jax.Array) -> jax.Array:
        return jc.simulate(key, mdp, learner, foe, episodes=LATER, records=[EARLIER, LATER]).regret

    return jax.vmap(one_seed)(keys)


def growth(regret: np.ndarray) -> tuple[float, float]:
    """By how many times the mean and the worst of regrets [seeds, 2] grow. Zero regret is 1."""
    earlier, later = np.transpose([regret.mean(0), regret.max(0)])
    with np.errstate(divide="ignore", invalid="ignore"):
        return tuple(np.where(later == 0, 1, later / earlier))


def stress(
    case_name: str, learner_name: str, seeds: int | None = None, **constants: float
) -> dict[str, np.ndarray]:
    """Regrets [seeds, 2] under each attack."""
    case = CASES[case_name]
    mdp, learner = case.mdp(), make_learner(learner_name, case, constants)
    keys = jax.random.split(jax.random.key(0), seeds or case.seeds)
    return {name: np.asarray(regrets(keys, mdp, learner, foe), float) for name, foe in attacks(mdp)}


def failures(results: dict[str, np.ndarray]) -> list[str]:
    return [name for name, regret in results.items() if not np.max(growth(regret)) < MAX_GROWTH]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES)
    parser.add_argument("--learner", action="append", choices=LEARNERS)
    parser.add_argument("--seeds", type=int)
    arguments = parser.parse_args()
    jobs = [
        (case, learner)
        for case in arguments.case or CASES
        for learner in arguments.learner or LEARNERS
        if CASES[case].policies or learner != "barbar-rl"
    ]
    print("| Case | Learner | Clean regret | Worst regret | Mean grows | Worst grows | Failed |")
    print("|---|---|--:|--:|--:|--:|---|")
    failed = False
    with ThreadPoolExecutor(2) as pool:
        outcomes = pool.map(lambda job: stress(*job, arguments.seeds), jobs)
        for (case, learner), results in zip(jobs, outcomes, strict=True):
            mean, worst = np.max([growth(regret) for regret in results.values()], axis=0)
            largest = max(regret.max() for regret in results.values())
            failed |= bool(failures(results))
            print(
                f"| {case} | {learner} | {results['clean'][:, 1].mean():.2g} | {largest:.2g} "
                f"| {mean:.1f} | {worst:.1f} | {', '.join(failures(results)) or 'none'} |",
                flush=True,
            )
    sys.exit(failed)


if __name__ == "__main__":
    main()
