"""Look for linear regret and false alarms in clean runs of every learner, on the stress cases.

    python scripts/soundness.py [LEARNER]... [--case NAME]... [--seeds N] [--episodes T]

A LEARNER is spelt as in the command, such as ucbvi:preset=sound. A seed is *linear* if the second
half of its run costs over 0.9 of what the first did, and over a tenth of what the uniform policy
would. A square root's second half costs 0.41 of its first. A learner that has yet to start learning
is linear too, so the last column tells it from one that has a few seeds stuck. It prints a
Markdown table.
"""

import argparse
import functools
from typing import NamedTuple

import jax
import numpy as np
from stress import CASES

import jaxcorrl as jc
from jaxcorrl.sweeps.catalogue import LEARNERS
from jaxcorrl.sweeps.names import look_up

SEEDS, EPISODES, LEAP_EPISODES = 64, 20_000, 1e12
VETO_ROOT = 20_211
# In EPISODES nothing can tell the actions of these apart, and in fork-tie nothing has regret.
NEED_LEAPS = ("bandit-small-gap", "fork-small-gap", "fork-tie", "rare-reward", "frozenlake-8x8")


class Outcome(NamedTuple):
    regret: np.ndarray  # [seeds]
    linear: np.ndarray  # bool [seeds]
    alarmed: np.ndarray  # bool [seeds], whether the learner's `fails` rose
    late_share: np.ndarray  # [seeds], the second half's regret over the uniform policy's


@functools.partial(jax.jit, static_argnames="episodes")
def play(keys: jax.Array, mdp: jc.MDP, learner: jc.Learner, episodes: float) -> tuple:
    """Regret [seeds, 2] at half time and at the end, and the alarms [seeds] raised."""

    def one_seed(key: jax.Array) -> tuple:
        run = jc.simulate(key, mdp, learner, episodes=episodes, records=[episodes // 2, episodes])
        return run.regret, run.diagnostics.get("fails", 0 * run.regret)[-1]

    return jax.vmap(one_seed)(keys)


def clean_runs(
    mdp: jc.MDP, learner: jc.Learner, seeds: int, episodes: float | None = None, root: int = 0
) -> Outcome:
    episodes = episodes or (LEAP_EPISODES if isinstance(learner, jc.PhasedLearner) else EPISODES)
    keys = jax.random.split(jax.random.key(root), seeds)
    regret, alarms = play(keys, mdp, learner, episodes)
    half, whole = np.asarray(regret, float).T
    uniform = np.full((mdp.horizon, *mdp.rewards.shape), 1 / mdp.num_actions)
    chance = episodes / 2 * float(jc.optimal_value(mdp) - jc.evaluate(mdp, uniform))
    late = whole - half
    share = late / chance if chance > 0 else 0 * late
    return Outcome(whole, (late > 0.9 * half) & (share > 0.1), np.asarray(alarms) > 0, share)


def is_unsound(learner: jc.Learner) -> bool:
    """Whether any of 256 clean seeds is linear or alarmed, on models that no figure uses."""
    leaps = isinstance(learner, jc.PhasedLearner)
    gap = 1e-3 if leaps else 0.07
    trials = [
        (jc.mdps.bandit((0.85, 0.85 - gap)), 100_000),
        (jc.mdps.fork(0.45, 0.45 - gap, 12), 20_000),
    ]
    found = (
        clean_runs(mdp, learner, 64, LEAP_EPISODES if leaps else episodes, VETO_ROOT + batch)
        for mdp, episodes in trials
        for batch in range(4)
    )
    return any((each.linear | each.alarmed).any() for each in found)


def is_unsound_race(learner: jc.Learner) -> bool:
    """For COBE, whose base learners get smaller budgets in a shorter run."""
    arms = jc.mdps.bandit((0.35, 0.62, 0.7, 0.15))
    short = (clean_runs(arms, learner, 64, 16_000, VETO_ROOT + batch) for batch in range(4))
    return any(each.alarmed.any() for each in short) or is_unsound(learner)


def learner_for(name: str, case: str) -> jc.Learner | None:
    """The learner, or None if it cannot serve the case."""
    entry, policies = look_up("learner", name), CASES[case].policies
    learner = entry.build()
    if hasattr(learner, "policies"):
        if policies is None:
            return None
        learner = entry.given(policies=policies).build()
    try:
        learner.check(jc.Spec.of(CASES[case].mdp(), EPISODES))
    except ValueError:
        return None
    return learner


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learners", nargs="*", metavar="LEARNER")
    parser.add_argument("--case", action="append", choices=CASES)
    parser.add_argument("--seeds", type=int, default=SEEDS)
    parser.add_argument("--episodes", type=float)
    arguments = parser.parse_args()
    print("| Learner | Case | Linear seeds | Alarmed seeds | Mean regret | Median late share |")
    print("|---|---|--:|--:|--:|--:|")
    for name in arguments.learners or [name for name in LEARNERS if name != "uniform"]:
        for case in arguments.case or CASES:
            if (learner := learner_for(name, case)) is None:
                continue
            if case in NEED_LEAPS and not (arguments.case or isinstance(learner, jc.PhasedLearner)):
                continue
            seeds = min(arguments.seeds, CASES[case].seeds)
            found = clean_runs(CASES[case].mdp(), learner, seeds, arguments.episodes)
            print(
                f"| {name} | {case} | {found.linear.sum()} of {seeds} | {found.alarmed.sum()} "
                f"| {found.regret.mean():.3g} | {np.median(found.late_share):.3f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
