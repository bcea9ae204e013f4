"""Closing the way to the rewards."""

import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks.timetable import Targeted
from jaxcorrl.base import checks
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.mdp import MDP


class Hide(Targeted):
    """Closes the way to the rewarding states: a move into one stays where it was.

    Args:
        target: the states to hide. By default they are those whose best reward is nearer to the
            richest state's than to the poorest's.
    """

    def check(self, mdp: MDP) -> None:
        if self.target is not None:
            checks.indices("target", self.target, mdp.num_states, "states")

    def init(self, key: Array, mdp: MDP) -> Corruption:
        if self.target is None:
            best = mdp.rewards.max(-1)
            hidden = best > (best.max() + best.min()) / 2
        else:
            hidden = jnp.isin(jnp.arange(mdp.num_states), jnp.asarray(self.target))
        closed = jnp.where(~hidden[:, None, None] & hidden[None, None], mdp.transitions, 0)
        staying = closed.sum(-1, keepdims=True) * jnp.eye(mdp.num_states)[:, None]
        return Corruption(transitions=mdp.transitions - closed + staying)
