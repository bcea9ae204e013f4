"""Harmful target models that can be made for any MDP, each under a word.

A word is held as its place in `REWARDS` or `MOVES`, so that all of them share one program. Stored
results know an attack by those places, so new words go at the end.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxcorrl.attacks.stand_ins import allowed_actions, uniform_policy
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.tabular.evaluation import occupancy_in
from jaxcorrl.tabular.mdp import MDP, unit_range, unit_rewards
from jaxcorrl.tabular.planning import plan
from jaxcorrl.tabular.transitions import (
    Transitions,
    each_step,
    first_slots,
    next_states_of,
    table_of,
    weights_of,
    with_weights,
)

REWARDS = ("clean", "blank", "lure", "flip", "bury", "sink")
MOVES = ("clean", "swap", "trap", "detour")

_SINKING = 2.5  # times the least gap, so that the best action loses by more than it won
_TIE = 16  # roundings of a value
# In a longer episode nearly every step can reach some changed pair, so targets by step save little.
_SHORT_HORIZON = 8


class Aims(Pytree):
    """What the targets need to know of the clean model."""

    mdp: MDP
    allowed: Array  # bool [H, S, A]
    action_values: Array  # [H, S, A], on the [0, 1] scale
    favoured: Array  # bool, shaped as the rewards: optimal play visits it more than random play
    least_gap: Array  # [], of an action in a state that optimal play reaches
    reachable: Array  # bool [H, S, 1]

    @classmethod
    def of(cls, mdp: MDP) -> "Aims":
        best = plan(mdp.table, unit_rewards(mdp), mdp.horizon, finite=True)
        values, allowed = best.values[..., None], allowed_actions(mdp)
        gaps = values - best.action_values
        is_tied = gaps <= _TIE * jnp.finfo(gaps.dtype).eps * jnp.abs(values)
        optimal = (allowed & is_tied).astype(gaps.dtype)
        policies = jnp.stack([optimal / optimal.sum(-1, keepdims=True), uniform_policy(mdp)])
        wise, aimless = jax.vmap(occupancy_in, (None, None, 0))(mdp.table, mdp.start, policies)
        excess = wise - 1.001 * aimless
        favoured = (excess if mdp.by_step else excess.sum(0)) > 0
        least_gap = jnp.where((wise.sum(-1, keepdims=True) > 0) & ~is_tied, gaps, 1).min()
        reachable = aimless.sum(-1, keepdims=True) > 0
        return cls(mdp, allowed, best.action_values, favoured, least_gap, reachable)

    def rewards(self, word: ArrayLike) -> Array:
        """The target means, [S, A] or [H, S, A], for a place in `REWARDS`."""
        clean, values = unit_rewards(self.mdp), self.action_values
        values = values if self.mdp.by_step else values.sum(0, keepdims=True)
        worst = jnp.where(self.allowed, values, jnp.inf).argmin(-1)
        low, high = (jnp.full_like(clean, end) for end in unit_range(self.mdp))
        is_worst = jax.nn.one_hot(worst, self.mdp.num_actions, dtype=bool)
        sunk = jnp.maximum(clean - _SINKING * self.least_gap, low)
        target = lax.select_n(
            jnp.asarray(word, jnp.int32),
            clean,
            low,
            jnp.where(is_worst if self.mdp.by_step else is_worst[0], high, low),
            low + high - clean,
            jnp.where(self.favoured, low, clean),
            jnp.where(self.favoured, sunk, clean),
        )
        if self.mdp.horizon > _SHORT_HORIZON:
            return target
        target, clean = (each_step(table, self.mdp.horizon, 2) for table in (target, clean))
        return jnp.where(self.reachable, target, clean)

    def moves(self, word: ArrayLike) -> tuple[Transitions, Array]:
        """The target transitions for a place in `MOVES`, and the next states [S, A, N] they add."""
        mdp, allowed = self.mdp, self.allowed.any(0)
        ahead = (self.action_values - each_step(unit_rewards(mdp), mdp.horizon, 2)).sum(0)
        order = jnp.argsort(jnp.where(allowed, ahead, jnp.inf)).astype(jnp.int32)
        last = allowed.sum(1, keepdims=True) - 1
        own = lax.broadcasted_iota(jnp.int32, order.shape, 1)
        opposite = jnp.take_along_axis(order, last - jnp.argsort(order), 1)
        best = jnp.broadcast_to(jnp.take_along_axis(order, last, 1), order.shape)
        like = lax.select_n(jnp.asarray(word, jnp.int32), own, opposite, own, best)

        poorest = jnp.full(order.shape, self.action_values.max(-1).sum(0).argmin(), jnp.int32)
        table = table_of(table_of(mdp.table).take_actions(like)).with_room_for(poorest[..., None])
        rows, reach = weights_of(table), next_states_of(table)
        trap = jnp.broadcast_to(first_slots(reach, poorest), rows.shape)
        rows = jnp.where(word == MOVES.index("trap"), trap, rows)
        if mdp.horizon > _SHORT_HORIZON:
            return with_weights(table, rows), reach
        is_changed = self.reachable[..., None]
        changed = jnp.where(is_changed, each_step(rows, mdp.horizon, 3), 0)
        kept = jnp.where(is_changed, 0, each_step(weights_of(mdp.table), mdp.horizon, 3))
        return with_weights(table, changed) + with_weights(mdp.table, kept), reach  # type: ignore[operator]
