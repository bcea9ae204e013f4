"""When an attack with a fixed schedule acts."""

import math
from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.numerics.wide import episode_number
from jaxcorrl.tabular.corruption import Corruption


class Timetabled(Adversary):
    """Acts from `start` to just before `stop`, in the first `pulse` episodes of each `period`.

    A subclass's `init` returns its target as a `Corruption`, which is played at `strength`. For a
    target that changes, it also overrides `target_at` and `stage_ends`.
    """

    _: KW_ONLY
    strength: float = 1.0
    start: Any = 0
    stop: Any = math.inf
    period: Any = 1
    pulse: Any = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            strength=checks.number("strength", self.strength, 0, 1),
            start=episode_number("start", self.start),
            stop=episode_number("stop", self.stop),
            period=episode_number("period", self.period, low=1, finite=True),
            pulse=episode_number("pulse", self.pulse, low=1, finite=True),
        )
        if not checks.is_traced((self.start, self.stop)) and float(self.stop) < float(self.start):
            raise InputError(f"stop is {self.stop}, before start, which is {self.start}")
        if not checks.is_traced((self.pulse, self.period)) and float(self.period) < float(
            self.pulse
        ):
            raise InputError(f"pulse is {self.pulse}, longer than period, which is {self.period}")

    def target_at(self, state: Any, turn: Array) -> Corruption:
        """Return the target, once the attack has acted in `turn` episodes."""
        return state

    def stage_ends(self, dtype: Any) -> Array:
        """Return the rising turns [N] at which the target changes. The last ends the attack."""
        return jnp.full(1, jnp.inf, dtype)

    def corrupt(self, state: Any, episode: Array) -> Corruption:
        acting, turn, _ = self._clock(episode)
        target, strength = self.target_at(state, turn), self.strength * acting
        return target.replace(
            reward_strength=strength * target.reward_strength,
            transition_strength=strength * target.transition_strength,
        )

    def next_change(self, episode: Array) -> Array:
        episode = episode.astype(jnp.result_type(episode, float))
        acting, turn, to_edge = self._clock(episode)
        start, stop = self.start.to(episode.dtype), self.stop.to(episode.dtype)
        to_stage = self.stage_ends(episode.dtype) - turn
        wait = jnp.minimum(
            jnp.where(
                self.pulse.to(episode.dtype) < self.period.to(episode.dtype), to_edge, jnp.inf
            ),
            jnp.where(acting & (to_stage > 0), to_stage, jnp.inf).min(),
        )
        change = jnp.where(episode < start, start, jnp.minimum(episode + wait, stop))
        over = (episode >= stop) | (to_stage[-1] <= 0) | (self.strength == 0)
        return jnp.where(over, jnp.inf, change)

    def _clock(self, episode: Array) -> tuple[Array, Array, Array]:
        """Whether it acts, how often it has, and the episodes until a pulse begins or ends."""
        start, stop, period, pulse = (
            number.to(episode.dtype) for number in (self.start, self.stop, self.period, self.pulse)
        )
        periods, place = jnp.divmod(jnp.maximum(episode - start, 0), period)
        acting = (start <= episode) & (episode < stop) & (place < pulse)
        turn = periods * pulse + jnp.minimum(place, pulse)
        return acting, turn, jnp.where(place < pulse, pulse, period) - place


class Targeted(Timetabled):
    """Takes an array as its `target`, or picks one from the MDP."""

    _: KW_ONLY
    target: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target is not None:
            self._set(target=checks.real_array("target", self.target))
