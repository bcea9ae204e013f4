"""Measuring what an adversary asks for, and cutting it to the budgets. Both engines call this.

A ledger is an array [N, 3], with a row for the adversary and one for each part of it, if it has
parts. The columns are C^r, C^p, and the episodes for which that part has waited for its turn.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks.contract import Adversary, is_oblivious
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular.corruption import Corruption, check_shapes, cost
from jaxcorrl.tabular.mdp import MDP

_ROUNDING = 4 * float(jnp.finfo(jnp.float32).eps)


class Charge(Pytree):
    """An episode's corruption as it is played."""

    corruption: Corruption
    rates: Array  # [N, 3], what the episode adds to the ledger
    lasts: Array  # [], for how many episodes, this one included, both are sure to stay the same

    @property
    def is_over(self) -> Array:
        """Whether nothing will ever be corrupted again."""
        return jnp.isinf(self.lasts) & (self.rates[0, 0] == 0) & (self.rates[0, 1] == 0)

    def held_back(self, waiting: Array) -> "Charge":
        """The charge itself or, while waiting, one that corrupts nothing."""
        idle = jnp.zeros_like(self.rates).at[0, 2].set(1)
        return Charge(
            _scaled(self.corruption, jnp.where(waiting, 0, jnp.ones(2, self.rates.dtype))),
            jnp.where(waiting, idle, self.rates),
            jnp.where(waiting, jnp.inf, self.lasts),
        )


def accounts(adversary: Adversary) -> int:
    """N."""
    return 1 + sum(accounts(part) for part in adversary._parts)


def empty_ledger(adversary: Adversary) -> Sum:
    return Sum.zeros((accounts(adversary), 3))


def budgets_of(adversary: Adversary, dtype: Any) -> Array:
    """The budgets [2] for C^r and C^p."""
    return jnp.array([adversary.reward_budget, adversary.transition_budget], dtype)


def charge(mdp: MDP, adversary: Adversary, state: Any, episode: Array, ledger: Sum) -> Charge:
    """What the adversary gets to play in an episode, given what it has spent."""
    dtype = ledger.total.dtype
    if adversary._parts:
        asked = adversary._combine(mdp, state, episode, ledger)  # type: ignore[attr-defined]
    else:
        change = adversary.next_change(episode) if is_oblivious(adversary) else episode + 1  # type: ignore[attr-defined]
        lasts = jnp.ceil(jnp.asarray(change - episode, dtype))
        asked = Charge(adversary.corrupt(state, episode), jnp.zeros((0, 3), dtype), lasts)
    target = check_shapes(mdp, asked.corruption)
    costs = jnp.stack(cost(mdp, target)).astype(dtype)
    budgets = budgets_of(adversary, mdp.transitions.dtype).astype(dtype)
    left = budgets - ledger.total[0, :2] - ledger.error[0, :2]
    # What rounding leaves of a spent budget must not buy one more corrupted episode.
    paid = jnp.where(
        left <= jnp.minimum(1e-3 * costs, _ROUNDING * budgets), 0 * costs, jnp.minimum(costs, left)
    )

    untouched = jnp.array([target.rewards is None, target.transitions is None])
    spent = (paid == 0) & (left <= _ROUNDING * budgets) & jnp.isfinite(budgets)
    funded = jnp.where(paid > 0, jnp.floor(left / paid), jnp.inf).min()
    lasts = jnp.maximum(jnp.fmin(funded, asked.lasts), 1)
    return Charge(
        _scaled(target, jnp.where(paid == costs, 1, paid / costs)),
        jnp.concatenate([jnp.pad(paid, (0, 1))[None], asked.rates]),
        jnp.where((untouched | spent).all(), jnp.inf, lasts),
    )


def own_clock(episode: Array, ledger: Sum) -> Array:
    """The episode's number, less those for which the ledger's owner has waited."""
    return episode - sum(part[0, 2].astype(episode.dtype) for part in (ledger.total, ledger.error))


def _scaled(corruption: Corruption, shares: Array) -> Corruption:
    """The corruption with its strengths times shares [2]. A share of NaN counts as 0."""
    rewards, moves = jnp.asarray(corruption.reward_strength), corruption.transition_strength
    shares = shares.astype(rewards.dtype)
    return corruption.replace(
        reward_strength=jnp.where(shares[0] > 0, rewards * shares[0], 0),
        transition_strength=jnp.where(shares[1] > 0, moves * shares[1], 0),
    )
