"""CW-OFUL's regret after 10^7 rounds in float32 and in float64, as Markdown.

    python scripts/precision.py [--seeds N] [--episodes T]

Both play the same arms and noise. The regret of the second half shows a fit that has stalled.
"""

import argparse

import jax
import numpy as np

import jaxcorrl as jc


def regrets(seeds: int, episodes: float) -> np.ndarray:
    """[seeds, 2], of the whole run and of its second half."""
    mdp, learner = jc.mdps.linear_bandit(), jc.learners.CWOFUL(ridge=1, alpha=0.2, beta=1.5)
    attack, records = jc.adversaries.Negate(stop=200), [episodes // 2, episodes]

    def one_seed(key: jax.Array) -> jax.Array:
        return jc.simulate(key, mdp, learner, attack, episodes=episodes, records=records).regret

    keys = jax.random.split(jax.random.key(0), seeds)
    half, whole = np.asarray(jax.jit(jax.vmap(one_seed))(keys), float).T
    return np.stack([whole, whole - half], 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--episodes", type=float, default=1e7)
    arguments = parser.parse_args()
    found = {}
    for name in ("float32", "float64"):
        with jax.enable_x64(name == "float64"):
            found[name] = regrets(arguments.seeds, arguments.episodes)
    found["their difference"] = found["float32"] - found["float64"]
    print("| Mean regret, with its standard error | Whole run | Second half |\n|---|--:|--:|")
    for name, values in found.items():
        errors = values.std(0, ddof=1) / np.sqrt(len(values))
        cells = (
            f"{mean:.4f} ± {error:.4f}" for mean, error in zip(values.mean(0), errors, strict=True)
        )
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
