"""Races on one core. Each docstring is its table's title."""

import functools
import re
from pathlib import Path
from unittest import mock

import jax
import numpy as np

import jaxcorrl as jc
from benchmarks import native_kernels, native_ucbvi
from benchmarks.timing import (
    REPEATS,
    RIVER,
    SMALL_RIVER,
    Contender,
    Row,
    compiled,
    outsider,
    race,
    repeated,
    simulation,
    timed,
    with_ratios,
)
from jaxcorrl.learners.bandit import BanditLearner
from jaxcorrl.learners.estall import replay
from jaxcorrl.sweeps.names import ADVERSARIES, LEARNERS

EPISODES = 2000
_CALLS = 50


def river(environments: Path | None) -> list[Row]:
    """UCBVI on RiverSwim, S = 6, H = 20: 1,024 seeds of 2,000 episodes"""
    rows = _ucbvi_beside_numba(RIVER, 1024)
    return with_ratios(rows + _rlberry(environments, RIVER, EPISODES, REPEATS))


def lake(environments: Path | None) -> list[Row]:
    """UCBVI on FrozenLake 4x4, H = 20: 256 seeds of 2,000 episodes"""
    return with_ratios(_ucbvi_beside_numba(_lake(), 256))


def taxi(environments: Path | None) -> list[Row]:
    """UCBVI on Taxi, S = 501, H = 30: 64 seeds of 10 episodes"""
    mdp = jc.mdps.from_gymnasium("Taxi-v4", 30)
    rows = race([simulation("jaxcorrl", mdp, jc.learners.UCBVI(), None, 64, 10)])
    return with_ratios(rows + _rlberry(environments, mdp, 1, REPEATS))


def layout(environments: Path | None) -> list[Row]:
    """The gain from keeping seeds last. UCBVI on RiverSwim, S = 6, H = 20: 256 seeds of 2,000"""

    def ucbvi(name: str) -> Contender:
        jax.clear_caches()  # JAX would reuse the trace of the layout before.
        return simulation(name, RIVER, jc.learners.UCBVI(), None, 256, EPISODES)

    contenders = [ucbvi("the fast layout")]
    with mock.patch("jaxcorrl.tabular.layout.vmap_last", functools.partial(jax.vmap, out_axes=-1)):
        contenders.append(ucbvi("its kernels, with jax.vmap in place of vmap_last"))
    with jc.testing.plain_vmap():
        contenders.append(ucbvi("jax.vmap throughout"))
    return with_ratios(race(contenders))


def phased(environments: Path | None) -> list[Row]:
    """The demonstration on the scan engine: 64 seeds of 10^6 episodes"""
    attack = jc.adversaries.ObservationFree()
    contenders = [
        simulation(name, SMALL_RIVER, LEARNERS[name](), attack, 64, 10**6)
        for name in ("ucbvi", "barbar-rl", "barbar-rl-cover")
    ]
    return with_ratios(race(contenders, 3))


def leap(environments: Path | None) -> list[Row]:
    """barbar-rl-cover on the leap engine: 32 seeds of 10^9 episodes"""

    def regrets(key: jax.Array, mdp: jc.MDP) -> jax.Array:
        learner = jc.learners.BarbarRLCover()
        return jc.simulate(key, mdp, learner, episodes=10**9, engine="leap").regret[-1]

    run, keys = jax.vmap(regrets, (0, None)), jax.random.split(jax.random.key(0), 32)
    rivers = {"RiverSwim, S = 3, H = 4": SMALL_RIVER, "RiverSwim, S = 6, H = 20": RIVER}
    return race([compiled(name, run, (keys, mdp), 32 * 10**9) for name, mdp in rivers.items()])


def rollout(environments: Path | None) -> list[Row]:
    """Rollouts of the optimal policy on FrozenLake 4x4, H = 20: 4,096 seeds"""
    mdp, keys = _lake(), jax.random.split(jax.random.key(0), 4096)
    policy = jc.plan(mdp.transitions, mdp.rewards, mdp.horizon).policy
    returns = jax.vmap(lambda *given: jc.rollout(*given).rewards.sum(), (0, None, None))
    rows = race([repeated(compiled("jaxcorrl", returns, (keys, mdp, policy), len(keys)), _CALLS)])
    job = {"policy": policy.tolist(), "seeds": len(keys), "calls": _CALLS, "repeats": REPEATS}
    return with_ratios(rows + outsider("gymnax", environments, job, len(keys) * _CALLS))


def evaluate(environments: Path | None) -> list[Row]:
    """Exact values of 4,096 random policies on FrozenLake 4x4, H = 20"""
    mdp = _lake()
    policies = np.random.default_rng(0).integers(0, 4, (4096, 20, 16), np.int32)
    ours = compiled("jaxcorrl", jax.vmap(jc.evaluate, (None, 0)), (mdp, policies), len(policies))
    loop = native_kernels.make_evaluate(*map(np.array, (mdp.transitions, mdp.rewards, mdp.start)))
    columns = np.ascontiguousarray(np.moveaxis(policies, 0, -1), np.int8)

    def native() -> np.ndarray:
        return loop(columns)

    theirs = Contender("Numba", native, len(policies), timed(native)[0])
    return with_ratios(race([repeated(ours, _CALLS), repeated(theirs, _CALLS)]))


def estall(environments: Path | None) -> list[Row]:
    """One ESTALL replay of 65,536 policies, S = 3, A = 2, H = 6"""
    mdp, samples = jc.mdps.random(3, 2, 6), 1000
    policies = np.ascontiguousarray(np.moveaxis(jc.policy_set(mdp), 0, -1), np.int8)
    moves, earned = np.array(samples * mdp.transitions), np.array(samples * mdp.rewards)
    rest, count = (np.array(mdp.start), policies, samples), policies.shape[-1]
    ours = compiled("jaxcorrl", replay, (jc.Counts(moves, earned), *rest), count)
    loop = native_kernels.make_replay(3, 2)

    def native() -> tuple[np.ndarray, np.ndarray]:
        return loop(moves, earned, *rest)

    theirs = Contender("Numba", native, count, timed(native)[0])
    return with_ratios(race([repeated(ours, _CALLS), repeated(theirs, _CALLS)]))


def learners(environments: Path | None) -> list[Row]:
    """Each learner on RiverSwim, S = 3, H = 4: 256 seeds of 2,000 episodes"""
    page, example = Path(__file__).parents[2] / "docs/guides/extending.md", {"__name__": __name__}
    exec(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)[0], example)
    factories = {
        "ucbvi": jc.learners.UCBVI,
        **LEARNERS,
        "the manual's example": example["MyLearner"],
    }
    arms = jc.mdps.bandit((0.9, 0.7, 0.5, 0.3, 0.1))
    contenders = [
        simulation(f"{name}, on 5 arms", arms, factory(), None, 256, EPISODES)
        if isinstance(factory(), BanditLearner)
        else simulation(name, SMALL_RIVER, factory(), None, 256, EPISODES)
        for name, factory in factories.items()
        if not factory().reads_features
    ]
    return with_ratios(race(contenders))


def costly(environments: Path | None) -> list[Row]:
    """The learners that draw or keep most. RiverSwim, S = 6, H = 20: 256 seeds of 500 episodes"""
    names = ("ucbvi", "psrl", "cobe")
    return with_ratios(race([simulation(x, RIVER, LEARNERS[x](), None, 256, 500) for x in names]))


def attacks(environments: Path | None) -> list[Row]:
    """UCBVI on RiverSwim, S = 6, H = 20, under each attack: 256 seeds of 2,000 attacked episodes"""
    left_out = ("none", "negate", "scheduled", "trained", "sequence", "together")
    names = ["none", *(name for name in ADVERSARIES if name not in left_out)]
    contenders = [
        simulation(name, RIVER, jc.learners.UCBVI(), ADVERSARIES[name](), 256, EPISODES)
        for name in names
    ]
    return with_ratios(race(contenders))


def _lake() -> jc.MDP:
    return jc.mdps.from_gymnasium("FrozenLake-v1", 20)


def _ucbvi_beside_numba(mdp: jc.MDP, seeds: int) -> list[Row]:
    loop = native_ucbvi.make_ucbvi(mdp)
    seconds, _ = timed(lambda: loop(1, 1))
    native = Contender("Numba", lambda: loop(seeds, EPISODES), seeds * EPISODES, seconds)
    return race([simulation("jaxcorrl", mdp, jc.learners.UCBVI(), None, seeds, EPISODES), native])


def _rlberry(environments: Path | None, mdp: jc.MDP, episodes: int, repeats: int) -> list[Row]:
    job = {name: getattr(mdp, name).tolist() for name in ("transitions", "rewards", "start")}
    job |= {"horizon": mdp.horizon, "episodes": episodes, "repeats": repeats}
    return outsider("rlberry", environments, job, episodes)
