"""Rewards that depend on how a move turns out."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.tabular.transitions import Transitions, take_pairs, weights_of, with_weights


class Outcomes(Pytree):
    """The J rewards that a move to each slot may pay, in the slots of the model's own table.

    A slot that the clean model never reaches pays the pair's mean.
    """

    chances: Array  # [J, S, A, W] or [J, H, S, A, W], given the slot
    deviations: Array  # the same shape; the reward less the pair's mean, in the user's units

    def moved(self, table: Transitions, change: Callable) -> "Outcomes":
        """The outcomes after `change`, a function of a table, has moved this one's slots."""
        return Outcomes(
            *(weights_of(change(with_weights(table, x))) for x in (self.chances, self.deviations))
        )


def payouts(
    outcomes: Outcomes,
    clean: Array,
    visited: tuple[Array, ...],
    rows: Array,
    means: Array,
    ends: tuple[ArrayLike, ArrayLike],
) -> tuple[Array, Array]:
    """The chances and the rewards [..., W, J] of the visited pairs' outcomes, on the [0, 1] scale.

    Args:
        outcomes: with deviations on the [0, 1] scale.
        clean: the clean mean rewards, [S, A] or [H, S, A].
        visited: steps, states and actions, which broadcast to [...].
        rows: the episode's transitions from those pairs, [..., W].
        means: the episode's mean rewards there, [...].
        ends: as in `with_mean`.
    """
    chances, deviations = (
        take_pairs(jnp.moveaxis(table, 0, -1), 4, *visited).astype(rows.dtype)
        for table in (outcomes.chances, outcomes.deviations)
    )
    clean = take_pairs(clean, 2, *visited).astype(rows.dtype)
    mean = clean + jnp.sum(rows * jnp.sum(chances * deviations, -1), -1)
    clean, mean, means = (each[..., None, None] for each in (clean, mean, means))
    return chances, with_mean(clean + deviations, mean, means, ends)


def with_mean(
    rewards: Array, mean: Array, wanted: Array, ends: tuple[ArrayLike, ArrayLike]
) -> Array:
    """Rewards that have one mean, moved towards one of the ends until they have another.

    A corruption states only means, so this is how it reaches rewards by outcome.
    """
    end = jnp.where(wanted > mean, ends[1], ends[0])
    moves = jnp.abs(wanted - mean) > 4 * jnp.finfo(jnp.float32).eps * jnp.abs(wanted)
    share = jnp.where(moves, (wanted - mean) / jnp.where(moves, end - mean, 1), 0)
    return rewards + share * (end - rewards)
