"""A user's own loop beside `simulate`, on one core. Each docstring is its table's title."""

import statistics
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxcorrl as jc
from benchmarks.timing import REPEATS, RIVER, SMALL_RIVER, Row, compiled, timed

_BARE = "without as_learner"


def environment(environments: Path | None) -> list[Row]:
    """A loop over `Environment` under `jit` and `vmap`, in episodes a second"""
    ucbvi, cover, attacks = jc.learners.UCBVI(), jc.learners.BarbarRLCover(), jc.adversaries
    lake = jc.mdps.from_gymnasium("FrozenLake-v1", 20)
    tasks = {
        "ucbvi, RiverSwim": (RIVER, ucbvi, None, 256, 2000),
        f"the same, {_BARE}": (RIVER, ucbvi, None, 256, 2000),
        "against flip": (RIVER, ucbvi, attacks.Flip(reward_budget=5000), 256, 2000),
        "against ambush": (RIVER, ucbvi, attacks.Ambush(reward_budget=5000), 256, 2000),
        "against push-down": (RIVER, ucbvi, attacks.PushDown(), 256, 2000),
        "ucbvi, FrozenLake 4x4": (lake, ucbvi, None, 256, 500),
        "barbar-rl-cover, RiverSwim": (RIVER, cover, attacks.ObservationFree(), 256, 4000),
        "ucbvi, S = 3, H = 4": (SMALL_RIVER, ucbvi, None, 256, 10_000),
        "barbar-rl-cover, S = 3, H = 4": (
            SMALL_RIVER,
            cover,
            attacks.ObservationFree(),
            256,
            10_000,
        ),
    }
    return [_beside_simulate(name, *task) for name, task in tasks.items()]


def own_loop(environment: jc.Environment, learner: Any, episodes: int, key: jax.Array) -> jax.Array:
    """One seed's regret, as the manual writes it."""

    def episode(states: tuple, key: jax.Array) -> tuple[tuple, None]:
        (state, learned), (acting, updating) = states, jax.random.split(key)
        learned, policy = learner.act(learned, acting)
        state, trajectory = environment.play(state, policy)
        return (state, learner.update(learned, trajectory, updating)), None

    keys = jax.random.split(key, episodes + 2)
    first = environment.init(keys[0]), learner.init(keys[1], environment.spec(episodes))
    return jax.lax.scan(episode, first, keys[2:])[0][0].regret


def _beside_simulate(
    name: str, mdp: jc.MDP, learner: Any, attack: jc.Adversary | None, seeds: int, episodes: int
) -> Row:
    environment = jc.Environment(mdp, attack)
    episodic = learner if name.endswith(_BARE) else jc.as_learner(learner)
    loop = jax.vmap(lambda key: own_loop(environment, episodic, episodes, key))
    options: dict[str, Any] = {"episodes": episodes, "records": 1, "engine": "scan"}
    engine = jax.vmap(lambda key: jc.simulate(key, mdp, learner, attack, **options).regret[0])
    keys = jax.random.split(jax.random.key(0), seeds)
    contenders = [compiled(name, each, (keys,), seeds * episodes) for each in (loop, engine)]
    rounds = [[timed(each.run) for each in contenders] for _ in range(REPEATS)]
    own, theirs = (statistics.median(x for x, _ in runs) for runs in zip(*rounds, strict=True))
    regrets = [np.asarray(regret, float) for _, regret in rounds[0]]
    error = np.sqrt(sum(each.var(ddof=1) for each in regrets) / seeds)
    return {
        "name": name,
        "per second": seeds * episodes / own,
        "share of simulate's": theirs / own,
        "mean regret": regrets[0].mean(),
        "simulate's": regrets[1].mean(),
        "standard error of the difference": error,
    }
