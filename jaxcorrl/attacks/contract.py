"""What the engines ask of an adversary."""

import abc
import math
from dataclasses import KW_ONLY
from typing import Any

from jax import Array

from jaxcorrl.base import checks
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.rollout import Trajectory


class Adversary(Pytree, abc.ABC):
    """An attack, written for one seed. Subclasses become frozen dataclasses and pytrees.

    It sees the clean model and past episodes, and never the policy that it is about to meet. The
    engine measures what each `Corruption` costs, and weakens it to fit the budgets.

    An adversary that ignores history should also define `next_change(episode)`: the first later
    episode whose corruption may differ, or infinity. Its `update` is then never called, and the
    leap engine can run it.
    """

    _: KW_ONLY
    reward_budget: Any = math.inf  # the most C^r that it may spend
    transition_budget: Any = math.inf  # the most C^p

    def __post_init__(self) -> None:
        self._set(
            reward_budget=checks.number("reward_budget", self.reward_budget, low=0),
            transition_budget=checks.number("transition_budget", self.transition_budget, low=0),
        )

    def check(self, mdp: MDP) -> None:
        """Raise a ValueError if the attack does not fit the model. It is called before any work."""

    def init(self, key: Array, mdp: MDP) -> Any:
        """Return the first state, any pytree of arrays."""
        return ()

    @abc.abstractmethod
    def corrupt(self, state: Any, episode: Array) -> Corruption:
        """Return the corruption of an episode.

        Episodes count from 0, as int32 in the scan engine and as float64 in the leap engine.
        """

    def update(self, state: Any, policy: Array, trajectory: Trajectory) -> Any:
        """Return the state after an episode of policy [H, S]."""
        return state

    @property
    def _parts(self) -> tuple["Adversary", ...]:
        """The attacks that this one is made of, each with budgets of its own."""
        return ()

    def _pulses(self, episodes: float) -> float:
        """About how many separate bursts a run meets, for the choice of an engine."""
        return 0


def is_oblivious(adversary: Adversary) -> bool:
    """Whether the adversary's schedule is fixed in advance."""
    if adversary._parts:
        return all(is_oblivious(part) for part in adversary._parts)
    return hasattr(adversary, "next_change")
