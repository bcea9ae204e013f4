"""When an attack with a fixed schedule acts."""

import math
from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.attacks.contract import Adversary, AttackState, as_episode
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.jax_settings import always_compiled
from jaxcorrl.numerics.wide import episode_number
from jaxcorrl.tabular.corruption import Corruption

Episodes = Any  # a field that is given as a number, and kept as an `EpisodeNumber`
Target = Any  # a field that is given as None or nested numbers, and kept as None or an array


class Timetabled(Adversary):
    """Acts from `start` to just before `stop`, in the first `pulse` episodes of each `period`.

    A subclass's `init` returns its target as a `Corruption`, which is played at `strength`. For a
    target that changes, it also overrides `target_at` and `stage_lengths`.
    """

    _: KW_ONLY
    strength: float = 1.0
    start: Episodes = 0
    stop: Episodes = math.inf
    period: Episodes = 1
    pulse: Episodes = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            strength=checks.number("strength", self.strength, 0, 1),
            start=episode_number("start", self.start),
            stop=episode_number("stop", self.stop),
            period=episode_number("period", self.period, low=1, finite=True),
            pulse=episode_number("pulse", self.pulse, low=1, finite=True),
        )
        if not checks.is_traced((self.start, self.stop)) and self.stop < self.start:
            raise InputError(f"stop is {self.stop}, before start, which is {self.start}")
        if not checks.is_traced((self.pulse, self.period)) and self.period < self.pulse:
            raise InputError(f"pulse is {self.pulse}, longer than period, which is {self.period}")

    def target_at(self, state: AttackState, turn: Array) -> Corruption:
        """Return the target, once the attack has acted in `turn` episodes."""
        return state

    def stage_lengths(self) -> tuple[Episodes, ...]:
        """Return for how many turns each target is played. After the last, the attack is over."""
        return (math.inf,)

    def corrupt(self, state: AttackState, episode: Array | float) -> Corruption:
        with as_episode(episode) as now:
            acting, turn, _ = self._clock(now)
            target = self.target_at(state, turn)
            strength = self.strength * (acting & (self._stage_left(turn) > 0))
            return target.replace(
                reward_strength=strength * target.reward_strength,
                transition_strength=strength * target.transition_strength,
            )

    def next_change(self, episode: Array | float) -> ArrayLike:
        """The first later episode whose corruption may differ; NaN if float64 cannot count it."""
        if not isinstance(episode, Array) and not checks.is_traced(self):
            with jax.ensure_compile_time_eval(), jax.enable_x64(True):
                return float(self._next_change(jnp.float64(float(episode))))
        with as_episode(episode) as now:
            return self._next_change(now)

    def rhythm(self, episode: Array) -> tuple[Array, Array]:
        """The period at which its corruption repeats, and an episode before which it goes on so.

        The period is infinite while the attack does not pulse. The clock must be float64.
        """
        start, stop, period, pulse = (
            number.to(episode.dtype) for number in (self.start, self.stop, self.period, self.pulse)
        )
        stage_left = self._stage_left(self._clock(episode)[1])
        pulses = (pulse < period) & (start <= episode) & (episode < stop)
        pulses &= (stage_left > 0) & (self.strength > 0)
        until = jnp.minimum(stop, episode + (jnp.floor(stage_left / pulse) - 1) * period)
        return jnp.where(pulses, period, jnp.inf), until

    def _next_change(self, episode: Array) -> Array:
        """Distances are floats, to hold infinity. Comparisons are in the clock's own exact type."""
        exact, real = episode.dtype, jnp.result_type(episode, float)
        acting, turn, place = self._clock(episode)
        pulsed = self.pulse.to(real) < self.period.to(real)
        pulsed |= self.pulse.to(exact) < self.period.to(exact)
        edge = jnp.where(place < self.pulse.to(exact), self.pulse.to(real), self.period.to(real))
        stage_left = self._stage_left(turn)
        wait = jnp.minimum(
            jnp.where(pulsed, edge - place, jnp.inf), jnp.where(acting, stage_left, jnp.inf)
        )
        change = jnp.minimum(episode + wait, self.stop.to(real))
        if exact == jnp.float64:
            numbers = jnp.stack([each.to(exact) for each in (self.start, self.period, self.pulse)])
            missed = (numbers % jnp.maximum(jnp.spacing(episode), 1) != 0).any()
            rounded = jnp.abs((episode + wait) - episode - wait) > 2**-21 * wait
            change = jnp.where((pulsed & missed) | rounded, jnp.nan, change)
        change = jnp.where(episode < self.start.to(exact), self.start.to(real), change)
        over = (episode >= self.stop.to(exact)) | (stage_left == 0) | (self.strength == 0)
        return jnp.where(over, jnp.inf, change)

    @always_compiled
    def _clock(self, episode: Array) -> tuple[Array, Array, Array]:
        """Whether it acts, how often it has, and the episode's place in its period."""
        start, stop, period, pulse = (
            number.to(episode.dtype) for number in (self.start, self.stop, self.period, self.pulse)
        )
        periods, place = jnp.divmod(jnp.maximum(episode - start, 0), period)
        acting = (start <= episode) & (episode < stop) & (place < pulse)
        return acting, periods * pulse + jnp.minimum(place, pulse), place

    def _stage_left(self, turn: Array) -> Array:
        """The turns that the stage has left, as a float, or 0 after the last stage."""
        left = jnp.zeros((), jnp.result_type(turn, float))
        for given in self.stage_lengths():
            length = episode_number("a stage's length", given)
            inside = (turn >= 0) & (turn < length.to(turn.dtype))
            left = jnp.where(inside, jnp.maximum(length.to(left.dtype) - turn, 1), left)
            turn = jnp.where(left > 0, -1, turn - length.to(turn.dtype))
        return left


class Targeted(Timetabled):
    """Takes an array as its `target`, or picks one from the MDP."""

    _: KW_ONLY
    target: Target = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target is not None:
            self._set(target=checks.real_array("target", self.target))
