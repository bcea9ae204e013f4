"""CW-OFUL on fresh arms, beside NumPy batched over the same seeds, on one core."""

from pathlib import Path

import numpy as np

import jaxcorrl as jc
from benchmarks.timing import Contender, Row, race, simulation, with_ratios

SEEDS, NOISE, ALPHA, BETA = 128, 0.1, 0.2, 1.5


def linear(environments: Path | None) -> list[Row]:
    """CW-OFUL on fresh arms, in rounds a second: 128 seeds"""
    return _race(5, 20, 4000) + _race(50, 100, 200)


def numpy_cw_oful(theta: np.ndarray, count: int, rounds: int, dtype: type) -> np.ndarray:
    """Each seed's regret, with M^-1 updated by Sherman and Morrison's formula."""
    generator, seeds, theta = np.random.default_rng(0), np.arange(SEEDS), theta.astype(dtype)
    inverse = np.tile(np.eye(len(theta), dtype=dtype), (SEEDS, 1, 1))
    moments, regret = np.zeros((SEEDS, len(theta), 1), dtype), np.zeros(SEEDS)
    for _ in range(rounds):
        arms = generator.random((SEEDS, count, len(theta)), dtype)
        arms -= 0.5
        arms *= 2 / len(theta) ** 0.5
        means, solved = arms @ theta, arms @ inverse
        widths = np.sqrt(np.einsum("nad,nad->na", solved, arms))
        chosen = seeds, ((solved @ moments)[..., 0] + BETA * widths).argmax(1)
        regret += means.max(1) - means[chosen]
        weight, direction = np.minimum(1, ALPHA / widths[chosen]), solved[chosen]
        step = (weight / (1 + weight * widths[chosen] ** 2))[:, None] * direction
        inverse -= step[:, :, None] * direction[:, None]
        reward = means[chosen] + NOISE * generator.standard_normal(SEEDS, dtype)
        moments[..., 0] += (weight * reward)[:, None] * arms[chosen]
    return regret


def _race(dimension: int, arms: int, rounds: int) -> list[Row]:
    theta, size = np.full(dimension, dimension**-0.5), f"d = {dimension}, {arms} arms"
    mdp = jc.mdps.linear_bandit(theta, arms, noise=NOISE)
    learner = jc.learners.CWOFUL(ridge=1, alpha=ALPHA, beta=BETA)

    def in_numpy(dtype: type) -> Contender:
        name = f"NumPy in {dtype.__name__}, {size}"
        return Contender(name, lambda: numpy_cw_oful(theta, arms, rounds, dtype), SEEDS * rounds, 0)

    ours = simulation("jaxcorrl", mdp, learner, None, SEEDS, rounds)
    rows = with_ratios(race([ours, in_numpy(np.float64), in_numpy(np.float32)], 3))
    return [rows[0] | {"name": f"jaxcorrl, {size}"}, *rows[1:]]
