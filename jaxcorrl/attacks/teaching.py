"""What the attacks that push a learner towards a target policy share."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxcorrl.attacks.stand_ins import allowed_actions, check_allowed, shown_policy
from jaxcorrl.attacks.timetable import Target, Targeted
from jaxcorrl.base import checks
from jaxcorrl.tabular.mdp import MDP, unit_rewards
from jaxcorrl.tabular.planning import plan
from jaxcorrl.tabular.policies import check_policy
from jaxcorrl.tabular.transitions import Transitions, at_step, each_step, table_of


class Teaching(Targeted):
    def check(self, mdp: MDP) -> None:
        check_target(mdp, self.target)

    def target_actions(self, mdp: MDP) -> Array:
        return actions_of(target_policy(mdp, self.target), mdp)


def check_target(mdp: MDP, target: Target) -> None:
    if target is not None:
        _as_policy(mdp, target)
        check_allowed(mdp, np.arange(mdp.num_states), target)


def target_policy(mdp: MDP, target: ArrayLike | None) -> Array:
    """A target as a policy [H, S] of allowed actions. By default it takes the worst."""
    if target is None:
        return worst_first(mdp)[..., 0]
    return shown_policy(mdp, _as_policy(mdp, target))


def worst_first(mdp: MDP) -> Array:
    """The actions [H, S, A] from the worst to the best, and then those that are forbidden.

    How bad an action is does not depend on the step, since most learners' counts do not.
    """
    harm = plan(mdp.table, -unit_rewards(mdp), mdp.horizon, finite=True).action_values.sum(0)
    if mdp.allowed is not None:
        harm = jnp.where(allowed_actions(mdp), harm[None], -jnp.inf)
    return each_step(jnp.argsort(-harm).astype(jnp.int32), mdp.horizon, 2)


def _as_policy(mdp: MDP, target: ArrayLike) -> Array:
    """One action stands for the policy that always takes it."""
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
        action_values = at_step(rewards, now[0], 2) + table_of(
            at_step(transitions, now[0], 3)
        ).expectation(next_values)
        values = jnp.take_along_axis(action_values, now[1][:, None], 1)
        return values[:, 0], action_values - values

    last, steps = jnp.zeros(policy.shape[1], rewards.dtype), jnp.arange(len(policy))
    return lax.scan(step, last, (steps, policy), reverse=True)[1]
