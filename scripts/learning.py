"""How soon each learner does well without corruption, at its practical preset, as Markdown.

    python scripts/learning.py [LEARNER]...

The first column is the least power of ten T for which the regret per episode, over the last tenth
of a run, is under a tenth of the uniform policy's. The bandit learners play 5 arms throughout.
"""

import argparse
import functools

import jax
import numpy as np

import jaxcorrl as jc
from jaxcorrl.learners.bandit import BanditLearner
from jaxcorrl.sweeps.names import LEARNERS

SEEDS = 16
ARMS = jc.mdps.bandit((0.9, 0.7, 0.5, 0.3, 0.1))


@functools.partial(jax.jit, static_argnames="episodes")
def mean_regret(mdp: jc.MDP, learner: jc.Learner, episodes: int) -> jax.Array:
    """[2], after nine tenths of a run and at its end."""

    def one_seed(key: jax.Array) -> jax.Array:
        records = [episodes // 10 * 9, episodes]
        return jc.simulate(key, mdp, learner, episodes=episodes, records=records).regret

    return jax.vmap(one_seed)(jax.random.split(jax.random.key(0), SEEDS)).mean(0)


def shares_of_uniform(mdp: jc.MDP, learner: jc.Learner, episodes: int) -> tuple[float, float]:
    """Over the last tenth of a run, and over all of it."""
    uniform = np.full((mdp.horizon, *mdp.rewards.shape), 1 / mdp.num_actions)
    chance = episodes * float(jc.optimal_value(mdp) - jc.evaluate(mdp, uniform))
    most, whole = np.asarray(mean_regret(mdp, learner, episodes), float)
    return 10 * (whole - most) / chance, whole / chance


def main() -> None:
    left_out = ("uniform", "ucb-trimmed")  # The second cannot play so long a run.
    names = [x for x in LEARNERS if x not in left_out and not LEARNERS[x]().reads_features]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learners", nargs="*", metavar="LEARNER", help=", ".join(names))
    chosen = parser.parse_args().learners or names
    print("| Learner | T needed, S = 3 | Share then | Share of all regret, S = 2, T = 200,000 |")
    print("|---|--:|--:|--:|")
    for name in chosen:
        factory = LEARNERS[name]
        rivers = jc.mdps.riverswim(3, 4, small_reward=0.1), jc.mdps.riverswim(2, 3)
        larger, smaller = (ARMS, ARMS) if isinstance(factory(), BanditLearner) else rivers
        for power in range(3, 12):
            if (late := shares_of_uniform(larger, factory(), 10**power)[0]) < 0.1:
                break
        whole = shares_of_uniform(smaller, factory(), 200_000)[1]
        print(f"| {name} | 10^{power} | {late:.3f} | {whole:.4f} |", flush=True)


if __name__ == "__main__":
    main()
