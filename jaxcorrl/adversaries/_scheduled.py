"""The user's own target model, on a timetable."""

import math
from dataclasses import KW_ONLY
from typing import Any

from jax import Array

from jaxcorrl import _checks as checks
from jaxcorrl._checks import InputError
from jaxcorrl.adversaries._contract import Adversary, first_after
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.wide import episode_number


class Scheduled(Adversary):
    """Plays your own target model, at a given strength over given episodes.

    Args:
        rewards: target means on the [0, 1] scale, [S, A] or by step [H, S, A].
        transitions: target transitions, [S, A, S] or by step [H, S, A, S].
        strength: the target's share of the mixture with the clean model.
        start: the first corrupted episode, counting from 0.
        stop: the first clean episode after them.
    """

    _: KW_ONLY
    rewards: Any = None
    transitions: Any = None
    strength: float = 1.0
    start: Any = 0
    stop: Any = math.inf

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rewards is None and self.transitions is None:
            raise InputError("a scheduled attack needs target rewards, transitions or both")
        if self.rewards is not None:
            advice = ", the scale that MDP.rescale converts to"
            self._set(rewards=checks.unit_interval("rewards", self.rewards, advice))
        if self.transitions is not None:
            self._set(transitions=checks.distributions("transitions", self.transitions))
        self._set(
            strength=checks.number("strength", self.strength, 0, 1),
            start=episode_number("start", self.start),
            stop=episode_number("stop", self.stop),
        )
        if not checks.is_traced((self.start, self.stop)) and float(self.stop) < float(self.start):
            raise InputError(f"stop is {self.stop}, before start, which is {self.start}")

    def corrupt(self, state: tuple[()], episode: Array) -> Corruption:
        start, stop = self.start.to(episode.dtype), self.stop.to(episode.dtype)
        strength = self.strength * ((start <= episode) & (episode < stop))
        return Corruption(self.rewards, self.transitions, strength, strength)

    def next_change(self, episode: Array) -> Array:
        return first_after(episode, self.start.to(episode.dtype), self.stop.to(episode.dtype))
