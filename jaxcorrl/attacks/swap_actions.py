"""Swapped transitions."""

import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks.timetable import Targeted
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.mdp import MDP, unit_rewards
from jaxcorrl.tabular.planning import expectation, plan


class SwapActions(Targeted):
    """Makes each action lead where another would, and leaves the rewards alone.

    Args:
        target: the action that each one moves like, [A] or by state [S, A]. By default the one
            that leads to the best states swaps with the one that leads to the worst, and so on.
    """

    def check(self, mdp: MDP) -> None:
        if self.target is None:
            return
        if self.target.shape not in (mdp.rewards.shape, mdp.rewards.shape[1:]):
            raise InputError(
                f"target must have shape [A] or [S, A] = {mdp.rewards.shape}, "
                f"got {self.target.shape}"
            )
        checks.indices("target", self.target, mdp.num_actions, "actions")

    def init(self, key: Array, mdp: MDP) -> Corruption:
        if self.target is None:
            values = plan(mdp.transitions, unit_rewards(mdp), mdp.horizon).values.sum(0)
            order = jnp.argsort(expectation(mdp.transitions, values))
            like = jnp.take_along_axis(order[:, ::-1], jnp.argsort(order), 1)
        else:
            like = jnp.asarray(self.target).astype(jnp.int32)
        return Corruption(transitions=mdp.transitions[jnp.arange(mdp.num_states)[:, None], like])
