"""Swapped transitions."""

import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks.stand_ins import allowed_actions
from jaxcorrl.attacks.timetable import Targeted
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.mdp import MDP, unit_rewards
from jaxcorrl.tabular.planning import plan
from jaxcorrl.tabular.transitions import table_of


class SwapActions(Targeted):
    """Makes each action lead where another would, and leaves the rewards alone.

    Args:
        target: the action that each one moves like, [A] or by state [S, A]. By default the one
            that leads to the best states swaps with the one that leads to the worst, and so on.
    """

    def check(self, mdp: MDP) -> None:
        if self.target is None:
            return
        pairs = mdp.num_states, mdp.num_actions
        if self.target.shape not in (pairs, pairs[1:]):
            raise InputError(
                f"target must have shape [A] or [S, A] = {pairs}, got {self.target.shape}"
            )
        checks.indices("target", self.target, mdp.num_actions, "actions")

    def init(self, key: Array, mdp: MDP) -> Corruption:
        if self.target is None:
            values = plan(mdp.table, unit_rewards(mdp), mdp.horizon, finite=True).values.sum(0)
            ahead = table_of(mdp.table).expectation(values)
            ahead = ahead.reshape(-1, *ahead.shape[-2:]).sum(0)
            allowed = allowed_actions(mdp).any(0)
            order = jnp.argsort(jnp.where(allowed, ahead, jnp.inf))
            opposite = allowed.sum(1, keepdims=True) - 1 - jnp.argsort(order)
            like = jnp.take_along_axis(order, opposite, 1)
        else:
            like = jnp.broadcast_to(self.target, mdp.rewards.shape[-2:]).astype(jnp.int32)
        return Corruption(transitions=table_of(mdp.table).take_actions(like))
