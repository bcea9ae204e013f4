"""Attacks made of attacks."""

import abc
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.attacks.ledger import Charge, accounts, charge, empty_ledger, own_clock
from jaxcorrl.base.errors import InputError
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular.corruption import Corruption, blend
from jaxcorrl.tabular.mdp import MDP, unit_rewards
from jaxcorrl.tabular.rollout import Trajectory

State = tuple[MDP, tuple[Any, ...]]


class Composite(Adversary):
    """Each part keeps to its own budgets, and the whole to the composite's."""

    attacks: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        parts = self.attacks if isinstance(self.attacks, list | tuple) else ()
        if not parts or not all(isinstance(part, Adversary) for part in parts):
            raise InputError(f"attacks must be a list of adversaries, got {self.attacks!r:.80}")
        self._set(attacks=tuple(parts))

    @property
    def _parts(self) -> tuple[Adversary, ...]:
        return self.attacks

    @abc.abstractmethod
    def _take_turns(self, charges: list[Charge]) -> list[Charge]:
        """What each part plays, given what it would play alone."""

    def check(self, mdp: MDP) -> None:
        for part in self.attacks:
            part.check(mdp)

    def init(self, key: Array, mdp: MDP) -> State:
        keys = jax.random.split(key, len(self.attacks))
        return mdp, tuple(part.init(own, mdp) for part, own in zip(self.attacks, keys, strict=True))

    def corrupt(self, state: State, episode: Array) -> Corruption:
        """What it would play with nothing spent yet. The engines keep the real accounts."""
        return self._combine(state[0], state, episode, empty_ledger(self)).corruption

    def update(self, state: State, policy: Array, trajectory: Trajectory) -> State:
        pairs = zip(self.attacks, state[1], strict=True)
        return state[0], tuple(part.update(own, policy, trajectory) for part, own in pairs)

    def _pulses(self, episodes: float) -> float:
        return sum(part._pulses(episodes) for part in self.attacks)

    def _combine(self, mdp: MDP, state: State, episode: Array, ledger: Sum) -> Charge:
        charges, first = [], 1
        for part, own in zip(self.attacks, state[1], strict=True):
            rows = slice(first, first := first + accounts(part))
            account = Sum(ledger.total[rows], ledger.error[rows])
            charges.append(charge(mdp, part, own, own_clock(episode, account), account))
        charges = self._take_turns(charges)
        return Charge(
            _merged(mdp, [each.corruption for each in charges]),
            jnp.concatenate([each.rates for each in charges]),
            jnp.stack([each.lasts for each in charges]).min(),
        )


class Together(Composite):
    """Plays several attacks at once. Where more than one changes a pair, their models are averaged.

    Args:
        attacks: a list of adversaries.
    """

    def _take_turns(self, charges: list[Charge]) -> list[Charge]:
        return charges


class Sequence(Composite):
    """Plays attacks one after another, each from when the last has stopped or spent its budgets.

    Each counts its episodes from its own beginning.

    Args:
        attacks: a list of adversaries.
    """

    def _take_turns(self, charges: list[Charge]) -> list[Charge]:
        played, due = [], jnp.array(True)
        for each in charges:
            played.append(each.held_back(~due))
            due &= each.is_over
        return played


def _merged(mdp: MDP, corruptions: list[Corruption]) -> Corruption:
    if len(corruptions) == 1:
        return corruptions[0]

    def average(clean: Array, targets: list[tuple[Array | None, Any]]) -> Array | None:
        """Of the rows [..., N] that differ from the clean ones."""
        models = [blend(clean, *target) for target in targets if target[0] is not None]  # type: ignore[arg-type]
        if not models:
            return None
        changed = [(model != clean).any(-1, keepdims=True) for model in models]
        count = sum(rows.astype(clean.dtype) for rows in changed)
        total = sum(jnp.where(rows, model, 0) for rows, model in zip(changed, models, strict=True))
        return jnp.where(count > 0, total / jnp.maximum(count, 1), clean)

    rewards = average(
        unit_rewards(mdp)[..., None],
        [
            (None if c.rewards is None else c.rewards[..., None], c.reward_strength)
            for c in corruptions
        ],
    )
    moves = average(mdp.transitions, [(c.transitions, c.transition_strength) for c in corruptions])
    return Corruption(None if rewards is None else rewards[..., 0], moves)
