"""What the attacks that push a learner towards a target policy share."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcorrl.attacks.timetable import Targeted
from jaxcorrl.base import checks
from jaxcorrl.tabular.mdp import MDP, unit_rewards
from jaxcorrl.tabular.planning import plan
from jaxcorrl.tabular.policies import check_policy
from jaxcorrl.tabular.transitions import Transitions, at_step, expectation


class Teaching(Targeted):
    def check(self, mdp: MDP) -> None:
        check_target(mdp, self.target)

    def target_actions(self, mdp: MDP) -> Array:
        return actions_of(target_policy(mdp, self.target), mdp)


def check_target(mdp: MDP, target: Any) -> None:
    if target is not None:
        target_policy(mdp, target)


def target_policy(mdp: MDP, target: Any, rank: int = 0) -> Array:
    """A target as a policy [H, S]. One action stands for the policy that always takes it.

    Without a target it takes the action of this rank, the worst being 0. That default ignores the
    step, as most learners' counts do.
    """
    if target is None:
        harm = plan(mdp.table, -unit_rewards(mdp), mdp.horizon).action_values.sum(0)
        return jnp.broadcast_to(jnp.argsort(-harm)[:, rank], (mdp.horizon, mdp.num_states)).astype(
            jnp.int32
        )
    if np.ndim(target) == 0:
        action = checks.indices("target", target, mdp.num_actions, "actions")
        return jnp.broadcast_to(action, (mdp.horizon, mdp.num_states))
    return check_policy(mdp, target, name="target")


def actions_of(policy: Array, mdp: MDP) -> Array:
    """Whether policy [H, S] takes each action, [H, S, A]."""
    return policy[..., None] == jnp.arange(mdp.num_actions)[None, None]


def advantages(transitions: Transitions, rewards: Array, policy: Array) -> Array:
    """Q - V of policy [H, S], as [H, S, A], for rewards [S, A] or [H, S, A]."""

    def step(next_values: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        action_values = at_step(rewards, now[0], 2) + expectation(
            at_step(transitions, now[0], 3), next_values
        )
        values = jnp.take_along_axis(action_values, now[1][:, None], 1)
        return values[:, 0], action_values - values

    last, steps = jnp.zeros(policy.shape[1], rewards.dtype), jnp.arange(len(policy))
    return lax.scan(step, last, (steps, policy), reverse=True)[1]
