"""The family of attacks that an audit searches."""

import dataclasses
from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.attacks.aims import MOVES, REWARDS, Aims
from jaxcorrl.attacks.contract import Adversary, as_episode
from jaxcorrl.attacks.timetable import Episodes
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.numerics.wide import MAX_EXACT_EPISODE, Wide, episode_number
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.transitions import Transitions

MAX_PULSES = 128


class Targets(Pytree):
    opening: Array  # [S, A] or [H, S, A]
    rewards: Array  # the same
    transitions: Transitions | None  # None in a bandit
    reach: Array | None  # int [S, A, N]


class Staged(Adversary):
    """An opening on the rewards, and then a main stage, at once or in pulses. An audit's attack.

    All its settings are numbers to the compiler, so they share one program.

    Args:
        rewards: those of the main stage. "blank" pays 0; "lure" pays 1 for each state's worst
            action and 0 for the rest; "flip" pays 1 - R; "bury" pays 0 for the pairs that optimal
            play visits more than random play does; "sink" lowers those by 2.5 times the least
            action gap; "clean" changes nothing.
        moves: those of the main stage. With "swap" the action that leads to the best states swaps
            with the one that leads to the worst, and so on; with "trap" all lead to the poorest
            state; with "detour" all lead where the best does; "clean" changes nothing.
        length: the episodes of the main stage, in all its pulses together.
        opening: the rewards of the opening, as in `rewards`.
        opening_length: its episodes.
        start: the episode at which the opening begins.
        strength: how far both stages move the model towards their targets.
        pulses: into how many the main stage is cut, at most 128. The first follows the opening.
        until: the pulses begin at geometrically spaced episodes before this one.
        growth: a pulse's length is proportional to this power of the episode at which it begins.
    """

    _: KW_ONLY
    rewards: Any = "flip"
    moves: Any = "clean"
    length: Episodes = 1000
    opening: Any = "blank"
    opening_length: Episodes = 0
    start: Episodes = 0
    strength: float = 1.0
    pulses: int = 1
    until: Episodes = 0
    growth: float = 1.0
    # The rising episodes [N] at which it begins or ceases to act, filled up with infinity.
    edges: Any = dataclasses.field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        times = {x: getattr(self, x) for x in ("length", "opening_length", "start", "until")}
        if checks.is_traced((times, self.pulses, self.growth)):
            raise InputError("a staged attack's timing cannot be traced; build it outside jit")
        self._set(
            rewards=_place_of("rewards", self.rewards, REWARDS),
            moves=_place_of("moves", self.moves, MOVES),
            opening=_place_of("opening", self.opening, REWARDS),
            strength=checks.number("strength", self.strength, 0, 1),
            pulses=checks.whole("pulses", self.pulses, high=MAX_PULSES),
            growth=checks.number("growth", self.growth, 0, 2),
            **{name: episode_number(name, value, finite=True) for name, value in times.items()},
        )
        self._set(edges=Wide.of(self._edges()))

    def init(self, key: Array, mdp: MDP) -> Targets:
        aims = Aims.of(mdp)
        transitions, reach = aims.moves(self.moves) if mdp.num_states > 1 else (None, None)
        return Targets(aims.rewards(self.opening), aims.rewards(self.rewards), transitions, reach)

    def corrupt(self, state: Targets, episode: Array | float) -> Corruption:
        with as_episode(episode) as now:
            strength = self.strength * ((self.edges.to(now.dtype) <= now).sum() % 2 == 1)
            is_main = now - self.start.to(now.dtype) >= self.opening_length.to(now.dtype)
            rewards = jnp.where(is_main, state.rewards, state.opening)
            moving = strength * (is_main & (self.moves != MOVES.index("clean")))
            return Corruption(rewards, state.transitions, strength, moving)

    def next_change(self, episode: Array | float) -> Array:
        with as_episode(episode) as now:

            def changes(dtype: Any) -> Array:
                main = self.start.to(dtype) + self.opening_length.to(dtype)
                return jnp.append(self.edges.to(dtype), main)

            real = jnp.result_type(now, float)
            return jnp.where(changes(now.dtype) > now, changes(real), jnp.inf).min()

    def reach(self, state: Targets, mdp: MDP) -> Array | None:
        return state.reach

    def _edges(self) -> np.ndarray:
        """In NumPy's float64, so that no device or batch can round a pulse to another episode."""
        start, length = float(self.start), float(self.length)
        main = start + float(self.opening_length)
        first = max(main, length / self.pulses, 1)
        due = np.geomspace(first, max(float(self.until), first), self.pulses, endpoint=False)
        weights = np.append(0, np.cumsum(due**self.growth))
        played = np.round(length * (weights / weights[-1]))
        # A pulse that is due before the last one is over waits for it.
        rested = np.maximum.accumulate(np.append(main, due[1:].round()) - played[:-1])
        ends = np.concatenate([[start, main], rested + played[:-1], rested + played[1:]])
        if ends.max() > MAX_EXACT_EPISODE:
            raise InputError(f"a staged attack must end by episode 2^53, got {ends.max():.4g}")
        places, counts = np.unique(ends, return_counts=True)
        edges = places[counts % 2 == 1]
        return np.pad(edges, (0, 2 * MAX_PULSES + 2 - len(edges)), constant_values=np.inf)


def _place_of(name: str, word: Any, words: tuple[str, ...]) -> Any:
    """A word's place among the words. `replace` hands that place back."""
    if checks.is_traced(word):
        return word
    if isinstance(word, str):
        return words.index(checks.one_of(name, word.strip().lower(), words))
    return checks.whole(name, word, 0, len(words) - 1)
