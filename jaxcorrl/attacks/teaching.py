"""What the attacks that push a learner towards a target policy share."""

import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.attacks.timetable import Targeted
from jaxcorrl.tabular.mdp import MDP, unit_rewards
from jaxcorrl.tabular.planning import plan
from jaxcorrl.tabular.policies import check_policy
from jaxcorrl.tabular.transitions import Transitions, at_step, expectation


class Teaching(Targeted):
    def check(self, mdp: MDP) -> None:
        if self.target is not None:
            check_policy(mdp, self.target, name="target")

    def _policy(self, mdp: MDP, rank: int) -> Array:
        """The target [H, S]. By default it takes the action of this rank, the worst being 0.

        That default ignores the step, as most learners' counts do.
        """
        if self.target is not None:
            return check_policy(mdp, self.target, name="target")
        harm = plan(mdp.table, -unit_rewards(mdp), mdp.horizon).action_values.sum(0)
        return jnp.broadcast_to(jnp.argsort(-harm)[:, rank], (mdp.horizon, mdp.num_states))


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
