"""Look for linear regret and false alarms in clean runs of every learner, on the stress cases.

    python scripts/soundness.py [LEARNER]... [--case NAME]... [--seeds N] [--episodes T]
        [--minutes M]

A learner that reads features gets one-hot ones on those cases. All that can serve them also play
some linear models.

A LEARNER is spelt as in the command, such as ucbvi:spread=0.25. A seed is *linear* if the second
half of its run costs over 0.9 of what the first did, and over a tenth of what the uniform policy
would. A square root's second half costs 0.41 of its first.

A learner that has yet to learn is linear too. So a case with a linear seed is played again with
five times the episodes, until it has none or the next run would take over M minutes of processor
time. It prints a Markdown table of each case's last run, and exits with status 1 if one of them
still has a linear seed or an alarm.
"""

import argparse
import functools
import sys
import time
from typing import NamedTuple

import jax
import numpy as np
import stress

import jaxcorrl as jc
from jaxcorrl.learners.cobe_base import CobeBase
from jaxcorrl.learners.contract import check_fit
from jaxcorrl.learners.epochs import ListingLearner
from jaxcorrl.sweeps.names import LEARNERS, look_up

SEEDS, MINUTES, GROWTH = 64, 10, 5
SCAN_EPISODES, LEAP_EPISODES = 20_000, 1e12  # the first length, for each engine
MOST_SCANNED, MOST_LEAPT = 2**31 - 1, 1e18
STUCK = 1.8  # the late share of a seed that plays the worse of two actions nine times in ten
_MOST_ONE_HOT = 16  # pairs; more would take hours
_SPREAD_ARMS = np.random.default_rng(0).normal(size=(30, 6))
# Its third arm is nearly the best, and only the second, which is far worse, tells the two apart.
_CLOSE_ARMS = [[1, 0], [0, 1], [0.98, 0.1]]
_UNEVEN_ARMS = [[100, 0], [80, 1], [90, 0]]  # The features are in very different units.
CASES = stress.CASES | {
    "linear-fresh": stress.Case(jc.mdps.linear_bandit, None),
    "linear-fixed": stress.Case(
        lambda: jc.mdps.linear_bandit(range(6), _SPREAD_ARMS, noise=5), None
    ),
    "linear-close": stress.Case(
        lambda: jc.mdps.linear_bandit((1, 0), _CLOSE_ARMS, noise=0.5), None
    ),
    "linear-units": stress.Case(lambda: jc.mdps.linear_bandit((0.005, 0.5), _UNEVEN_ARMS), None),
    "linear-mdp": stress.Case(jc.mdps.linear_mdp, None),
}


class Outcome(NamedTuple):
    episodes: float
    regret: np.ndarray  # [seeds]
    linear: np.ndarray  # bool [seeds]
    alarmed: np.ndarray  # bool [seeds], whether a COBE took the clean run for a corrupted one
    late_share: np.ndarray  # [seeds], the second half's regret over the uniform policy's
    seconds: float  # of processor time, without compilation


@functools.partial(jax.jit, static_argnames="episodes")
def play(
    keys: jax.Array, mdp: jc.MDP, learner: jc.Learner, episodes: float
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """Regret and diagnostics, each [seeds, 2], at half time and at the end."""

    def one_seed(key: jax.Array) -> tuple[jax.Array, dict[str, jax.Array]]:
        run = jc.simulate(key, mdp, learner, episodes=episodes, records=[episodes // 2, episodes])
        return run.regret, run.diagnostics

    return jax.vmap(one_seed)(keys)


def as_seen_by(learner: jc.Learner, mdp: jc.MDP) -> jc.MDP:
    """The model, with one-hot features if it is small and the learner needs some."""
    pairs = mdp.num_states * mdp.num_actions
    if not learner.reads_features or mdp.features is not None or pairs > _MOST_ONE_HOT:
        return mdp
    return mdp.replace(features=np.eye(pairs).reshape(mdp.num_states, -1, pairs))


def serves(learner: jc.Learner, mdp: jc.MDP, episodes: float) -> bool:
    try:
        check_fit(learner, jc.Spec.of(as_seen_by(learner, mdp), episodes))
    except ValueError:
        return False
    return True


def clean_runs(
    mdp: jc.MDP, learner: jc.Learner, seeds: int, episodes: float, root: int = 0
) -> Outcome:
    keys, mdp = jax.random.split(jax.random.key(root), seeds), as_seen_by(learner, mdp)
    program = play.lower(keys, mdp, learner, float(episodes)).compile()
    began = time.process_time()
    regret, diagnostics = jax.device_get(program(keys, mdp, learner))
    seconds = time.process_time() - began

    half, whole = regret.astype(float).T
    uniform = np.full((mdp.horizon, *mdp.rewards.shape), 1 / mdp.num_actions)
    by_chance = mdp.rewards.mean() if mdp.has_fresh_arms else jc.evaluate(mdp, uniform)
    chance = episodes / 2 * float(jc.optimal_value(mdp) - by_chance)
    late = whole - half
    share = late / chance if chance > 0 else 0 * late
    linear = np.isnan(whole) | ((late > 0.9 * half) & (share > 0.1))
    # The `fails` of the BARBAR-RL family only ask for more samples, which clean runs also need.
    races = isinstance(learner, CobeBase)
    alarmed = diagnostics["fails"][:, -1] > 0 if races else np.zeros(seeds, bool)
    return Outcome(episodes, whole, linear, alarmed, share, seconds)


def until_settled(
    mdp: jc.MDP, learner: jc.Learner, seeds: int, episodes: float | None, minutes: float
) -> Outcome:
    """The first of ever longer runs that has no linear seed, or else the last that fits."""
    leaps = isinstance(learner, jc.PhasedLearner)
    first, most = (LEAP_EPISODES, MOST_LEAPT) if leaps else (SCAN_EPISODES, MOST_SCANNED)
    found = clean_runs(mdp, learner, seeds, episodes or first)
    while found.linear.any() and GROWTH * found.episodes <= most:
        if found.seconds * (1 if leaps else GROWTH) > 60 * minutes:
            break
        if not serves(learner, mdp, GROWTH * found.episodes):
            break
        found = clean_runs(mdp, learner, seeds, GROWTH * found.episodes)
    return found


def learner_for(name: str, case: str) -> jc.Learner | None:
    """The learner, or None if it cannot serve the case."""
    learner, policies = look_up("learner", name).build(), CASES[case].policies
    if isinstance(learner, ListingLearner):
        if policies is None:
            return None
        learner = learner.replace(policies=policies)
    return learner if serves(learner, CASES[case].mdp(), SCAN_EPISODES) else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learners", nargs="*", metavar="LEARNER")
    parser.add_argument("--case", action="append", choices=CASES)
    parser.add_argument("--seeds", type=int, default=SEEDS)
    parser.add_argument("--episodes", type=float, help="the length of each case's first run")
    parser.add_argument("--minutes", type=float, default=MINUTES)
    arguments = parser.parse_args()
    print("| Learner | Case | T | Linear | Alarmed | Mean regret | Late share, median | Worst |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    failed, seeds = False, arguments.seeds
    for name in arguments.learners or [name for name in LEARNERS if name != "uniform"]:
        for case in arguments.case or CASES:
            if (learner := learner_for(name, case)) is None:
                continue
            mdp = CASES[case].mdp()
            found = until_settled(mdp, learner, seeds, arguments.episodes, arguments.minutes)
            failed |= bool((found.linear | found.alarmed).any())
            print(
                f"| {name} | {case} | {found.episodes:.3g} | {found.linear.sum()} of {seeds} "
                f"| {found.alarmed.sum()} | {found.regret.mean():.3g} "
                f"| {np.median(found.late_share):.3f} | {found.late_share.max():.3f} |",
                flush=True,
            )
    sys.exit(failed)


if __name__ == "__main__":
    main()
