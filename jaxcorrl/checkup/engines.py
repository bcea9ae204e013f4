"""Runs on both engines against the CPU's. Rounding may part two runs, so their means must agree."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl import learners, mdps
from jaxcorrl.attacks import Flip
from jaxcorrl.base.devices import device_profile
from jaxcorrl.checkup.devices import on_device_and_cpu
from jaxcorrl.checkup.findings import Outcome, Trials, verdict_of
from jaxcorrl.engines.simulate import simulate
from jaxcorrl.learners.contract import Learner, PhasedLearner
from jaxcorrl.tabular.mdp import MDP

_SEEDS, _BUDGET, _STANDARD_ERRORS = 128, 50, 4.5


def trials() -> Trials:
    river, sparse = mdps.riverswim(3, 4, small_reward=0.1), mdps.garnet(16, 2, 2, 4)
    ucbvi, barbar = learners.UCBVI(), learners.BarbarRL()
    lists = sparse.with_layout("lists")
    yield "scan; UCBVI; lists", functools.partial(compare, lists, ucbvi, "scan", 2000)
    yield "scan; BARBAR-RL; dense", functools.partial(compare, river, barbar, "scan", 10_000)
    yield "leap; BARBAR-RL; dense", functools.partial(compare, river, barbar, "leap", 10**9)


def compare(mdp: MDP, learner: Learner | PhasedLearner, engine: str, episodes: int) -> Outcome:
    if engine == "leap" and not device_profile().has_float64:
        return "skipped", "it needs float64, so a sweep plays it on the host"

    def final(mdp: MDP, seed: Array) -> tuple[Array, Array]:
        key, attack = jax.random.key(seed), Flip(reward_budget=_BUDGET)
        run = simulate(key, mdp, learner, attack, episodes=episodes, records=2, engine=engine)
        return run.regret[-1], run.reward_corruption[-1]

    seeds = jnp.arange(_SEEDS)
    (regret, spent), (expected, _) = on_device_and_cpu(jax.vmap(final, (None, 0)), mdp, seeds)
    return judge(*(np.asarray(each, float) for each in (regret, expected, spent)))


def judge(regret: np.ndarray, expected: np.ndarray, spent: np.ndarray) -> Outcome:
    """Each is [seeds]. The attack must have spent its whole budget."""
    error = np.sqrt((regret.var(ddof=1) + expected.var(ddof=1)) / len(regret))
    allowed = _STANDARD_ERRORS * error + 1e-4 * expected.mean()
    agrees = abs(regret.mean() - expected.mean()) <= allowed
    same = np.isclose(regret, expected, rtol=1e-4).sum()
    return verdict_of(agrees and np.allclose(spent, _BUDGET, rtol=1e-4)), (
        f"mean regret {regret.mean():.5g}, and {expected.mean():.5g} on the CPU; {same} of "
        f"{len(regret)} seeds match; {spent.min():.6g} to {spent.max():.6g} of {_BUDGET} spent"
    )
