"""Pick every learner's practical constants with `jc.tune`, by one criterion and 12 trials each.

    python scripts/tune.py [LEARNER]...

A trial's score is the geometric mean of 1 + mean regret, over the tuning MDPs that the learner can
serve, a clean run and two attacked ones, and the run lengths that it can reach: 16,000 episodes
and, for a learner that leaps, also 10^8 and 10^12. These are points of one run, except for policy
elimination, whose margin grows as the square root of the T that it is told. The least score wins.
The winner of a learner in the stress suite must also pass its hardest cases, COBE's must never
restart in a clean run, and Thompson sampling's must never settle on a wrong arm in one. The
scout's must also recover quickly from a buried arm. No figure uses these MDPs or seeds.
It prints a Markdown table, whose constants go into each learner's `constants`.
"""

import argparse
import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import soundness
import stress

import jaxcorrl as jc
from jaxcorrl.sweeps.catalogue import LEARNERS
from jaxcorrl.sweeps.names import look_up

TRIALS, SEEDS, ROOT = 12, 32, 20_211
LENGTHS = (16_000, 1e8, 1e12)
VETO_CASES = ("bandit", "bandit-ten-arms", "fork", "fork-long", "fork-small-gap")


def powers(first: float, count: int, step: float = 1) -> list[float]:
    return [float(f"{2 ** (first + step * index):.2g}") for index in range(count)]


def grid(**values: Sequence[float]) -> dict[str, Sequence[float]]:
    assert math.prod(map(len, values.values())) == TRIALS
    return values


# A learner may have a line for each of its spellings, such as "ucbvi:preset=theory".
GRIDS = {
    "barbar-rl": grid(scale=powers(-4, 12, 0.5)),
    "barbar-rl-cover": grid(scale=powers(-4, 12, 0.5)),
    "policy-elimination": grid(tolerance=powers(-6, 12)),
    "scout": grid(noise_effort=(0.4, 0.8, 1.6), rare_effort=powers(-0.5, 4, 0.5)),
    "ucbvi": grid(scale=powers(-5, 12)),
    "ucbvi-phased": grid(scale=powers(-5, 12)),
    "ucbvi-robust:budget=known": grid(scale=powers(-11, 12)),
    "cobe": grid(scale=(0.008, 0.016), margin=(0.5, 0.75, 1), slack=[0], regret_scale=(0.1, 0.3)),
    "crane": grid(scale=powers(-10, 4, 2), budget_scale=powers(-6, 3, 3)),
    "ftrl-known": grid(learning_rate=powers(-1, 6), barrier=(0, 0.001)),
    "ftrl-unknown": grid(learning_rate=powers(-1, 3), scale=powers(-13, 4, 2)),
    "psrl": grid(transition_prior=powers(-2, 3, 2), reward_prior=powers(-2, 4, 2)),
    "q-learning": grid(scale=powers(-10, 12)),
    "epsilon-greedy": grid(scale=powers(0, 12)),
    "barbar": grid(scale=powers(-14, 12)),
    "barbat": grid(scale=powers(-14, 12)),
    "ucb": grid(scale=powers(-3, 12, 0.5)),
    "tsallis-inf": grid(learning_rate=powers(-1, 12, 0.5)),
    "thompson": grid(prior=powers(-5, 12)),
    # Its other constants are sound COBE's. With less effort it would skip straight to COBE here.
    "g-cobe": grid(effort=powers(-8, 4), caution=(0.01, 0.03, 0.1)),
    "ucbvi:preset=sound": grid(spread=powers(-6, 12, 0.5)),
    "ucbvi-phased:preset=sound": grid(spread=powers(-6, 12, 0.5)),
    "ucbvi-robust:budget=known,preset=sound": grid(spread=powers(-6, 12, 0.5)),
    "cobe:preset=sound": grid(
        scale=(0.004, 0.008, 0.016), margin=(1, 1.25), regret_scale=(0.03, 0.1)
    ),
    "crane:preset=sound": grid(scale=powers(-6, 4, 0.5), budget_scale=powers(-3, 3)),
    "q-learning:preset=sound": grid(scale=powers(-5, 4, 0.5), reward_scale=(0.25, 0.35, 0.5)),
    "epsilon-greedy:preset=sound": grid(scale=powers(5, 12, 0.5)),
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


def attacks(mdp: jc.MDP) -> list[jc.Adversary]:
    """None; rewards flipped at the start; a random model mixed in later."""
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
    apart = isinstance(learner, jc.learners.PolicyElimination)
    return [
        {"mdp": mdp, "adversary": attacks(mdp), "episodes": run[-1], "records": run}
        for run in ([(length,) for length in lengths] if apart else [lengths])
        for mdp in tuning_mdps()
        if accepts(learner, mdp)
    ]


@functools.partial(jax.jit, static_argnames="episodes")
def clean_runs(mdp: jc.MDP, learner: jc.Learner, episodes: int) -> tuple[jax.Array, dict]:
    """Each seed's regret and diagnostics."""

    def one_seed(key: jax.Array) -> tuple[jax.Array, dict]:
        run = jc.simulate(key, mdp, learner, episodes=episodes, records=1)
        return run.regret, run.diagnostics

    return jax.vmap(one_seed)(jax.random.split(jax.random.key(ROOT), SEEDS))


def raises_false_alarms(learner: jc.Learner) -> bool:
    return any(clean_runs(mdp, learner, 100_000)[1]["fails"].any() for mdp in tuning_mdps())


def settles_on_a_wrong_arm(learner: jc.Learner) -> bool:
    """A strong prior about 1/2 hides an arm with a high mean, and the tuning bandit has none."""
    regrets, _ = clean_runs(jc.mdps.bandit((0.95, 0.85, 0.6)), learner, LENGTHS[0])
    return bool(regrets.max() > 0.1 * LENGTHS[0] / 2)


def fails_under_stress(spelling: str, learner: jc.Learner) -> bool:
    entry = look_up("learner", spelling)
    constants = entry.parameters | {key: getattr(learner, key) for key in GRIDS[spelling]}
    return any(stress.failures(stress.stress(case, entry.name, **constants)) for case in VETO_CASES)


def recovers_slowly(learner: jc.Learner) -> bool:
    """Whether the worst of 256 seeds loses over 10 C^r, after the best arm has paid 0 a while."""
    mdp, keys = tuning_mdps()[0], jax.random.split(jax.random.key(ROOT), 256)
    buried = jc.adversaries.Scheduled(
        rewards=np.where(mdp.rewards < mdp.rewards.max(), mdp.rewards, 0), stop=1e4
    )
    return bool(stress.regrets(keys, mdp, learner, buried).max() > 10 * 1e4 * mdp.rewards.max())


# By a whole spelling, or else by the learner's name.
VETOES: dict[str, Callable[[jc.Learner], bool]] = {
    "barbar-rl": functools.partial(fails_under_stress, "barbar-rl"),
    "barbar-rl-cover": functools.partial(fails_under_stress, "barbar-rl-cover"),
    "scout": lambda learner: recovers_slowly(learner) or fails_under_stress("scout", learner),
    "cobe": raises_false_alarms,
    "thompson": settles_on_a_wrong_arm,
    "g-cobe": raises_false_alarms,
    **{spelling: soundness.is_unsound for spelling in GRIDS if "preset=sound" in spelling},
    "cobe:preset=sound": soundness.is_unsound_race,
}


def name_in(spelling: str) -> str:
    return spelling.partition(":")[0]


def row(spelling: str) -> str:
    """Tune one learner, and give its row of the table."""
    trials = jc.tune(
        {spelling: GRIDS[spelling]},
        tasks=tasks(look_up("learner", spelling).build()),
        veto=VETOES.get(spelling, VETOES.get(name_in(spelling))),
        seeds=SEEDS,
        seed=ROOT,
    ).trials
    (winner,) = trials[trials.outcome == "chosen"].itertuples()
    chosen = ", ".join(f"{key}={value:g}" for key, value in winner.parameters.items())
    vetoed, every = sum(trials.outcome == "vetoed"), " ".join(map("{:.0f}".format, trials.score))
    return f"| {spelling} | {chosen} | {winner.score:.0f} | {vetoed} | {winner.edge} | {every} |"


def main() -> None:
    assert set(map(name_in, GRIDS)) == set(LEARNERS) - {"uniform"}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learners", nargs="*", metavar="LEARNER", help=", ".join(GRIDS))
    spellings = []
    for asked in parser.parse_args().learners or GRIDS:
        found = [asked] if asked in GRIDS else [each for each in GRIDS if name_in(each) == asked]
        spellings += found or parser.error(f"no grid for {asked}; choose from {', '.join(GRIDS)}")
    warnings.filterwarnings("ignore", ".*at the edge of its grid")  # The table says so.
    print("| Learner | Chosen | Score | Better, but vetoed | At an edge | Scores of all trials |")
    print("|---|---|--:|--:|---|---|")
    for spelling in spellings:
        print(row(spelling), flush=True)


if __name__ == "__main__":
    main()
