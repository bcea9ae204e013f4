"""Pick every learner's practical constants with `jc.tune`, by one criterion and 12 trials each.

    python scripts/tune.py [LEARNER]...

A trial's score is the geometric mean of 1 + mean regret, over the tuning MDPs that the learner can
serve, a clean run and two attacked ones, and the run lengths that it can reach: 16,000 episodes
and, for a learner that leaps, also 10^8 and 10^12. The least score wins, unless the learner's entry
in VETOES rules it out. No figure uses these MDPs or seeds. It prints a Markdown table, whose
constants go into each learner's `constants`.
"""

import argparse
import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import stress
from soundness import STUCK, clean_runs, serves

import jaxcorrl as jc
from jaxcorrl.sweeps.names import LEARNERS

TRIALS, SEEDS, ROOT = 12, 32, 20_211
LENGTHS = (16_000, 1e8, 1e12)
# These take UCBVI's `spread` or UCB's bonus, or have none. Their other constants state how much
# corruption they tolerate. The tuning attacks are small, so a search would give that up.
UNTUNED = (
    "ucbvi-phased",
    "ucbvi-median",
    "ucb-trimmed",
    "ucbvi-robust",
    "crane",
    "policy-elimination",
    "uniform",
)
VETO_CASES = ("bandit", "bandit-ten-arms", "fork", "fork-long", "fork-small-gap")


def powers(first: float, count: int, step: float = 1) -> list[float]:
    return [float(f"{2 ** (first + step * index):.2g}") for index in range(count)]


def grid(**values: Sequence[float]) -> dict[str, Sequence[float]]:
    assert math.prod(map(len, values.values())) == TRIALS
    return values


GRIDS = {
    "barbar-rl": grid(scale=powers(-4, 12, 0.5)),
    "barbar-rl-cover": grid(scale=powers(-4, 12, 0.5)),
    "scout": grid(noise_effort=(1.25, 2.5, 5), rare_effort=powers(-0.5, 4, 0.5)),
    "ftrl-known": grid(learning_rate=powers(-1, 6), barrier=(0, 0.001)),
    "ftrl-unknown": grid(learning_rate=powers(-1, 3), scale=powers(-13, 4, 2)),
    "psrl": grid(transition_prior=powers(-2, 3, 2), reward_prior=powers(-2, 4, 2)),
    "barbar": grid(scale=powers(-14, 12)),
    "barbat": grid(scale=powers(-14, 12)),
    "ucb": grid(scale=powers(-3, 12, 0.5)),
    "tsallis-inf": grid(learning_rate=powers(-1, 12, 0.5)),
    "thompson": grid(prior=powers(-5, 12)),
    # Its other constants are COBE's. With less effort it would skip straight to COBE here.
    "g-cobe": grid(effort=powers(-8, 4), caution=(0.01, 0.03, 0.1)),
    "ucbvi": grid(spread=powers(-6, 12, 0.5)),
    "cobe": grid(scale=(0.004, 0.008, 0.016), margin=(1, 1.25), regret_scale=(0.03, 0.1)),
    "q-learning": grid(scale=powers(-4.5, 12, 0.5)),
    "epsilon-greedy": grid(scale=powers(-4, 12)),
    "exp3": grid(learning_rate=powers(-2, 12, 0.5)),
    "oful": grid(scale=powers(-3, 4), shrink=(0.01, 0.1, 1)),
    "cw-oful": grid(scale=powers(-3, 4), shrink=(0.01, 0.1, 1)),
    "lsvi-ucb": grid(scale=powers(-4, 4), shrink=(0.01, 0.1, 1)),
    # Its base learners have the constants of lsvi-ucb. A tie goes to the wider margin.
    "cobe-linear": grid(caution=powers(-8, 3, 2), margin=(1.25, 1), regret_scale=(0.03, 0.1)),
}


def sparse(states: int, horizon: int, seed: int) -> jc.MDP:
    """A random MDP in which the state that is hardest to reach pays most."""
    mdp = jc.mdps.random(states, 2, horizon, seed=seed, concentration=0.3)
    rarest = jc.occupancy(mdp, np.full((horizon, states, 2), 0.5)).sum((0, 2)).argmin()
    rewards = np.where(np.arange(states)[:, None] == rarest, 0.5 + mdp.rewards / 2, mdp.rewards / 5)
    return jc.MDP.from_arrays(mdp.transitions, rewards, horizon, bernoulli=True)


def tuning_mdps() -> list[jc.MDP]:
    return [
        jc.mdps.bandit((0.35, 0.62, 0.7, 0.15)),
        jc.mdps.random(4, 2, 3, seed=ROOT),
        sparse(4, 3, ROOT + 1),
        sparse(3, 8, ROOT + 2),
    ]


def linear_mdps() -> list[jc.MDP]:
    """Those on which the learners that read features are tuned instead."""
    generator = np.random.default_rng(ROOT)
    return [
        jc.mdps.linear_bandit((0.7, -0.2, 0.5), 8, noise=0.3),
        jc.mdps.linear_bandit(
            (0.3, 0.6, -0.4, 0.2), generator.uniform(-0.5, 0.5, (10, 4)), noise=0.2
        ),
        jc.mdps.linear_mdp(4, 3, 3, 3, ROOT, bernoulli=True, noise=0),
    ]


def attacks(mdp: jc.MDP) -> list[jc.Adversary]:
    """None; rewards flipped at the start; a random model mixed in later.

    With features, the later attack is a weaker flip, since fresh arms have no table to mix in.
    """
    if mdp.features is not None:
        early = jc.adversaries.Flip(stop=160)
        return [early.replace(strength=0), early, early.replace(strength=0.5, start=500, stop=1500)]
    other = jc.mdps.random(mdp.num_states, mdp.num_actions, mdp.horizon, seed=ROOT + 3)
    scheduled = jc.adversaries.Scheduled
    flip = scheduled(rewards=1 - mdp.rewards, transitions=mdp.transitions, stop=160)
    mix = scheduled(
        rewards=other.rewards, transitions=other.transitions, strength=0.5, start=500, stop=1500
    )
    return [flip.replace(strength=0), flip, mix]


def accepts(learner: jc.Learner, mdp: jc.MDP) -> bool:
    try:
        jax.eval_shape(lambda: jc.simulate(jax.random.key(0), mdp, learner, episodes=1))
    except ValueError:
        return False
    return True


def tasks(learner: jc.Learner) -> list[dict[str, Any]]:
    """The experiments on which a learner is scored."""
    lengths = LENGTHS if isinstance(learner, jc.PhasedLearner) else LENGTHS[:1]
    return [
        {"mdp": mdp, "adversary": attacks(mdp), "episodes": lengths[-1], "records": lengths}
        for mdp in (linear_mdps() if learner.reads_features else tuning_mdps())
        if accepts(learner, mdp)
    ]


def is_unsound(learner: jc.Learner) -> bool:
    """Whether any of 256 clean seeds is linear or alarmed, on two models that no figure uses."""
    trials = [(jc.mdps.bandit((0.85, 0.78)), 100_000), (jc.mdps.fork(0.45, 0.38, 12), 20_000)]
    found = (
        clean_runs(mdp, learner, 64, episodes, ROOT + batch)
        for mdp, episodes in trials
        if serves(learner, mdp, episodes)
        for batch in range(4)
    )
    return any((each.linear | each.alarmed).any() for each in found)


def is_unsound_race(learner: jc.Learner) -> bool:
    """COBE's base learners get smaller budgets in a shorter run, which may then raise alarms."""
    short = (clean_runs(tuning_mdps()[0], learner, 64, 16_000, ROOT + batch) for batch in range(4))
    return any(each.alarmed.any() for each in short) or is_unsound(learner)


def sticks_at_a_small_gap(learner: jc.learners.UCBVI) -> bool:
    """Whether any of 2,048 seeds gives up an arm that is better by 0.001.

    That takes too many episodes to scan, so the phased form plays them, replanning often.
    """
    phased = jc.learners.UCBVIPhased(spread=learner.spread, growth=0.05)
    found = clean_runs(jc.mdps.bandit((0.55, 0.549)), phased, 2048, 3e7, ROOT)
    return bool((found.late_share > STUCK).any())


def sticks_at_a_close_fork(learner: jc.Learner) -> bool:
    """Q-learning averages only its latest samples, so a large variance misleads it for longer."""
    fork = jc.mdps.fork(0.45, 0.435, 12)
    found = (clean_runs(fork, learner, 64, 500_000, ROOT + batch) for batch in range(2))
    return any((each.late_share > STUCK).any() for each in found)


def sticks_on_a_long_fork(learner: jc.Learner) -> bool:
    """Too narrow a set of models leaves a branch with few samples, and a long H hides it."""
    found = clean_runs(jc.mdps.fork(0.45, 0.35, 16), learner, 128, 8000, ROOT)
    return bool((found.late_share > STUCK).any())


def raises_false_alarms(learner: jc.Learner) -> bool:
    return any(clean_runs(x, learner, SEEDS, 100_000, ROOT).alarmed.any() for x in tuning_mdps())


def sticks_with_one_hot_features(learner: jc.Learner) -> bool:
    """A bonus that ignores the variance is still learning when `is_unsound` stops the fork."""
    trials = [(jc.mdps.bandit((0.85, 0.78)), 256, 100_000), (jc.mdps.fork(0.45, 0.38), 64, 20_000)]
    found = (clean_runs(mdp, learner, seeds, episodes, ROOT) for mdp, seeds, episodes in trials)
    return any((each.late_share > STUCK).any() for each in found)


def raises_alarms_with_features(learner: jc.Learner) -> bool:
    found = (clean_runs(mdp, learner, 256, LENGTHS[0], ROOT) for mdp in linear_mdps())
    return any(each.alarmed.any() for each in found) or is_unsound_race(learner)


def settles_on_a_wrong_arm(learner: jc.Learner) -> bool:
    """A strong prior about 1/2 hides an arm with a high mean, and the tuning bandit has none."""
    found = clean_runs(jc.mdps.bandit((0.95, 0.85, 0.6)), learner, SEEDS, LENGTHS[0], ROOT)
    return bool(found.regret.max() > 0.1 * LENGTHS[0] / 2)


def fails_under_stress(name: str, learner: jc.Learner) -> bool:
    constants = {key: getattr(learner, key) for key in GRIDS[name]}
    return any(stress.failures(stress.stress(case, name, **constants)) for case in VETO_CASES)


def recovers_slowly(learner: jc.Learner) -> bool:
    """Whether the worst of 256 seeds loses over 10 C^r, after the best arm has paid 0 a while."""
    mdp, keys = tuning_mdps()[0], jax.random.split(jax.random.key(ROOT), 256)
    buried = jc.adversaries.Scheduled(
        rewards=np.where(mdp.rewards < mdp.rewards.max(), mdp.rewards, 0), stop=1e4
    )
    return bool(stress.regrets(keys, mdp, learner, buried).max() > 10 * 1e4 * mdp.rewards.max())


VETOES: dict[str, Callable[[jc.Learner], bool]] = {
    "barbar-rl": functools.partial(fails_under_stress, "barbar-rl"),
    "barbar-rl-cover": functools.partial(fails_under_stress, "barbar-rl-cover"),
    "scout": lambda learner: recovers_slowly(learner) or fails_under_stress("scout", learner),
    "thompson": settles_on_a_wrong_arm,
    "g-cobe": raises_false_alarms,
    "ucbvi": sticks_at_a_small_gap,
    "q-learning": sticks_at_a_close_fork,
    "ftrl-unknown": sticks_on_a_long_fork,
    "epsilon-greedy": is_unsound,
    "cobe": is_unsound_race,
    "exp3": is_unsound,
    "oful": is_unsound,
    "cw-oful": is_unsound,
    "lsvi-ucb": sticks_with_one_hot_features,
    "cobe-linear": raises_alarms_with_features,
}


def row(name: str) -> str:
    """Tune one learner, and give its row of the table."""
    trials = jc.tune(
        {name: GRIDS[name]},
        tasks=tasks(LEARNERS[name]()),
        veto=VETOES.get(name),
        seeds=SEEDS,
        seed=ROOT,
    ).trials
    (winner,) = trials[trials.outcome == "chosen"].itertuples()
    chosen = ", ".join(f"{key}={value:g}" for key, value in winner.parameters.items())
    vetoed, every = sum(trials.outcome == "vetoed"), " ".join(map("{:.0f}".format, trials.score))
    return f"| {name} | {chosen} | {winner.score:.0f} | {vetoed} | {winner.edge} | {every} |"


def main() -> None:
    assert {*GRIDS, *UNTUNED} == set(LEARNERS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learners", nargs="*", metavar="LEARNER", help=", ".join(GRIDS))
    names = parser.parse_args().learners or list(GRIDS)
    if unknown := set(names) - set(GRIDS):
        parser.error(f"no grid for {unknown.pop()}; choose from {', '.join(GRIDS)}")
    warnings.filterwarnings("ignore", ".*at the edge of its grid")  # The table says so.
    print("| Learner | Chosen | Score | Better, but vetoed | At an edge | Scores of all trials |")
    print("|---|---|--:|--:|---|---|")
    for name in names:
        print(row(name), flush=True)


if __name__ == "__main__":
    main()
