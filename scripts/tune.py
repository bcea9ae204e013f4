"""Pick every learner's practical constants, by one criterion and with 12 trials each.

    python scripts/tune.py [LEARNER]...

A trial's score is the geometric mean of 1 + mean regret, over the tuning MDPs that the learner can
serve, a clean run and two attacked ones, and the run lengths that it can reach: 16,000 episodes
and, for a learner that leaps, also 10^8 and 10^12. These are points of one run, except for policy
elimination, whose margin grows as the square root of the T that it is told. The least score wins.
The winner of a learner in the stress suite must also pass its hardest cases, COBE's must never
restart in a clean run, and Thompson sampling's must never settle on a wrong arm in one. No figure
uses these MDPs or seeds. It prints a Markdown table, whose constants go into each learner's
`constants`.
"""

import argparse
import functools
import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import stress

import jaxcorrl as jc
from jaxcorrl.sweeps.catalogue import LEARNERS
from jaxcorrl.sweeps.names import look_up

TRIALS, SEEDS, ROOT = 12, 32, 20_211
LENGTHS = (16_000, 1e8, 1e12)
VETO_CASES = ("bandit", "bandit-ten-arms", "fork", "fork-long", "fork-small-gap")

Trial = dict[str, float]


def powers(first: float, count: int, step: float = 1) -> list[float]:
    return [float(f"{2 ** (first + step * index):.2g}") for index in range(count)]


def grid(**axes: Sequence[float]) -> list[Trial]:
    return [dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())]


GRIDS: dict[str, list[Trial]] = {
    "barbar-rl": grid(scale=powers(-4, 12, 0.5)),
    "barbar-rl-cover": grid(scale=powers(-4, 12, 0.5)),
    "policy-elimination": grid(tolerance=powers(-6, 12)),
    "scout": grid(noise_effort=(0.75, 1.5, 3), rare_effort=powers(0, 4, 0.5)),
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


@functools.partial(jax.jit, static_argnames="lengths")
def mean_regrets(mdp: jc.MDP, learners: jc.Learner, foe: jc.Adversary, lengths: tuple) -> jax.Array:
    """[trials, lengths], for a stack of learners."""

    def one_run(key: jax.Array, learner: jc.Learner) -> jax.Array:
        return jc.simulate(key, mdp, learner, foe, episodes=lengths[-1], records=lengths).regret

    keys = jax.random.split(jax.random.key(ROOT), SEEDS)
    return jax.vmap(jax.vmap(one_run, (0, None)), (None, 0))(keys, learners).mean(1)


def accepts(learner: jc.Learner, mdp: jc.MDP) -> bool:
    try:
        jax.eval_shape(lambda: jc.simulate(jax.random.key(0), mdp, learner, episodes=1))
    except ValueError:
        return False
    return True


def scores(candidates: list[jc.Learner]) -> np.ndarray:
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *candidates)
    lengths = LENGTHS if isinstance(candidates[0], jc.PhasedLearner) else LENGTHS[:1]
    apart = isinstance(candidates[0], jc.learners.PolicyElimination)
    regrets = [
        np.asarray(mean_regrets(mdp, stacked, foe, run), float)
        for run in ([(length,) for length in lengths] if apart else [lengths])
        for mdp in tuning_mdps()
        if accepts(candidates[0], mdp)
        for foe in attacks(mdp)
    ]
    return np.exp(np.log1p(regrets).mean((0, 2)))


@jax.jit
def raises_false_alarms(mdp: jc.MDP, learner: jc.Learner) -> jax.Array:
    def fails(key: jax.Array) -> jax.Array:
        return jc.simulate(key, mdp, learner, episodes=100_000, records=1).diagnostics["fails"]

    return jax.vmap(fails)(jax.random.split(jax.random.key(ROOT), SEEDS)).any()


@jax.jit
def settles_on_a_wrong_arm(learner: jc.Learner) -> jax.Array:
    """A strong prior about 1/2 hides an arm with a high mean, and the tuning bandit has none."""
    mdp, length = jc.mdps.bandit((0.95, 0.85, 0.6)), LENGTHS[0]

    def regret(key: jax.Array) -> jax.Array:
        return jc.simulate(key, mdp, learner, episodes=length, records=1).regret

    return jax.vmap(regret)(jax.random.split(jax.random.key(ROOT), SEEDS)).max() > 0.1 * length / 2


def is_vetoed(name: str, trial: Trial) -> bool:
    if name == "thompson":
        return bool(settles_on_a_wrong_arm(jc.learners.Thompson(**trial)))
    if name == "cobe":
        return any(raises_false_alarms(mdp, jc.learners.Cobe(**trial)) for mdp in tuning_mdps())
    return name in stress.LEARNERS and any(
        stress.failures(stress.stress(case, name, **trial)) for case in VETO_CASES
    )


def main() -> None:
    names = {name.partition(":")[0]: name for name in GRIDS}
    assert set(names) == set(LEARNERS) - {"uniform"}
    assert all(len(trials) == TRIALS for trials in GRIDS.values())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learners", nargs="*", metavar="LEARNER", help=", ".join(names))
    print("| Learner | Chosen | Score | Better, but vetoed | Scores of all trials |")
    print("|---|---|--:|--:|---|")
    for name in parser.parse_args().learners or names:
        trials = GRIDS[names[name]]
        found = scores([look_up("learner", names[name]).given(**trial).build() for trial in trials])
        ranked = np.argsort(found)
        place = next(i for i, trial in enumerate(ranked) if not is_vetoed(name, trials[trial]))
        chosen = ", ".join(f"{key}={value:g}" for key, value in trials[ranked[place]].items())
        every = " ".join(f"{score:.0f}" for score in found)
        print(f"| {name} | {chosen} | {found[ranked[place]]:.0f} | {place} | {every} |", flush=True)


if __name__ == "__main__":
    main()
