"""Playing many attacks against one learner."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.base.devices import cpu_threads
from jaxcorrl.engines.arguments import AnyLearner
from jaxcorrl.engines.simulate import simulate
from jaxcorrl.search.family import Design
from jaxcorrl.tabular.mdp import MDP

Attack = Design | Adversary


class Arena:
    """Plays in batches of one size, so that each kind of attack compiles once."""

    def __init__(
        self, mdp: MDP, learner: AnyLearner, budgets: Array, episodes: int, engine: str, runs: int
    ) -> None:
        """`runs` is how many are usually asked for at a time."""
        self.batch = -(-runs // cpu_threads())
        self.players = (mdp, learner, budgets)
        self.episodes, self.engine = episodes, engine
        self.records = sorted({-(-episodes // 2), episodes})
        self._programs: dict[type, Callable] = {}

    def regrets(self, keys: Array, attacks: Attack) -> np.ndarray:
        """The regret [N, records] of a stack of N attacks, each on its own key."""

        def batch_from(first: int) -> tuple[Any, ...]:
            members = np.minimum(first + np.arange(self.batch), len(keys) - 1)
            return keys[members], jax.tree.map(lambda leaf: leaf[members], attacks), *self.players

        attacks = jax.device_get(attacks)
        if type(attacks) not in self._programs:
            play = jax.jit(jax.vmap(self._regret, (0, 0, None, None, None)))
            self._programs[type(attacks)] = play.lower(*batch_from(0)).compile()
        program = self._programs[type(attacks)]
        with ThreadPoolExecutor(cpu_threads()) as pool:
            batches = pool.map(
                lambda first: np.asarray(program(*batch_from(first)), float),
                range(0, len(keys), self.batch),
            )
            return np.concatenate(list(batches))[: len(keys)]

    def regrets_of(self, keys: Array, attack: Attack) -> np.ndarray:
        """The regret [N, records] of one attack on N keys."""
        stacked = jax.tree.map(lambda x: jnp.broadcast_to(x, (len(keys), *jnp.shape(x))), attack)
        return self.regrets(keys, stacked)

    def _regret(
        self, key: Array, attack: Attack, mdp: MDP, learner: AnyLearner, budgets: Array
    ) -> Array:
        episodes, engine = self.episodes, "scan"
        if isinstance(attack, Design):
            attack, engine = attack.attack(mdp, budgets, episodes), self.engine
        options: dict[str, Any] = {"episodes": episodes, "records": self.records, "engine": engine}
        return simulate(key, mdp, learner, attack, **options).regret
