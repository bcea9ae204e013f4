"""The attack of Jun, Li, Ma and Zhu (2018), after a restatement. Its form for MDPs is our own."""

import math
from dataclasses import KW_ONLY

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.attacks.contract import Step, StepAdversary
from jaxcorrl.attacks.stand_ins import allowed_actions
from jaxcorrl.attacks.teaching import actions_of, advantages, check_target, target_policy
from jaxcorrl.attacks.timetable import Target
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.tabular.layout import Layout
from jaxcorrl.tabular.mdp import MDP, unit_noise, unit_rewards
from jaxcorrl.tabular.transitions import each_step


class PushDownState(Pytree):
    """Its tables are [S, A], or [H, S, A] in a model that differs by step."""

    target: Array  # int32 [S] or [H, S]
    choices: Array  # shaped as the target, how many actions are allowed
    leads: Array  # each action's over the target's; without the oracle, by its moves alone
    deviation: Array  # [], sigma
    visits: Array | None  # uint32; the oracle needs none
    means: Array | None  # of the rewards that it has shown


class PushDown(StepAdversary):
    """Sees each reward, and lowers it until its action's mean lies under the target's.

    With N visits, a sum Z of shown rewards and the target's mean m, it takes
    max(0, Z - N (m - 2 beta - margin)) off the reward, where
    beta = sqrt(2 sigma^2 / N' ln(pi^2 A N'^2 / (3 delta))) and N' counts the target's visits. It
    waits for the first of those. sigma^2 is noise^2, plus 1/4 if rewards are random without it.
    In an MDP it does so in each state, and also takes off what an action gains by where it leads.

    Args:
        target: one action, or one for each state, [S]; by default the worst.
        margin: how far under the target the others are held, on the [0, 1] scale.
        delta: the chance that it misjudges the target's mean.
        oracle: know the means, and take max(0, Q - V + margin) off each reward, in the target's
            clean values.
    """

    _: KW_ONLY
    target: Target = None
    margin: float = 0.1
    delta: float = 0.05
    oracle: bool = static(default=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            target=None if self.target is None else checks.real_array("target", self.target),
            margin=checks.number("margin", self.margin, 0, 1e6),
            delta=checks.number("delta", self.delta, 0, 1, strict=True),
            oracle=checks.switch("oracle", self.oracle),
        )
        if np.ndim(self.target) > 1:
            raise InputError(f"target must be one action or [S], got shape {self.target.shape}")

    def check(self, mdp: MDP) -> None:
        check_target(mdp, self.target)

    def target_actions(self, mdp: MDP) -> Array:
        return actions_of(target_policy(mdp, self.target), mdp)

    def init(self, key: Array, mdp: MDP) -> PushDownState:
        policy, means = (
            target_policy(mdp, self.target),
            each_step(unit_rewards(mdp), mdp.horizon, 2),
        )
        leads = advantages(mdp.table, means, policy)
        if not self.oracle:
            leads -= means - jnp.take_along_axis(means, policy[..., None], -1)
        leads = leads if mdp.by_step else leads.max(0)
        variance = jnp.asarray(0.25 * (mdp.bernoulli or mdp.outcomes is not None))
        if (noise := unit_noise(mdp)) is not None:
            variance += noise**2
        counts = jnp.zeros(leads.shape, jnp.uint32), jnp.zeros_like(leads)
        choices = allowed_actions(mdp).sum(-1).astype(leads.dtype)
        if not mdp.by_step:
            policy, choices = policy[0], choices[0]
        return PushDownState(
            policy, choices, leads, jnp.sqrt(variance), *((None, None) if self.oracle else counts)
        )

    def tamper(self, state: PushDownState, step: Step) -> tuple[PushDownState, Step]:
        states, actions = state.leads.shape[-2:]
        layout = Layout.dense(states, actions)
        place = step.state + (step.index * states if state.leads.ndim == 3 else 0)
        own, wanted = (place * actions + x for x in (step.action, layout.take(state.target, place)))
        below = layout.take(state.leads, own) + self.margin
        if state.visits is None or state.means is None:
            taken = jnp.where(own == wanted, 0, jnp.maximum(below, 0))
            return state, step.replace(reward=step.reward - taken)

        visits, seen = (
            layout.take(state.visits, cell).astype(below.dtype) for cell in (own, wanted)
        )
        mean, target_mean = (layout.take(state.means, cell) for cell in (own, wanted))
        choices = layout.take(state.choices, place)
        log_term = jnp.log(math.pi**2 * choices * jnp.maximum(seen, 1) ** 2 / (3 * self.delta))
        width = state.deviation * jnp.sqrt(2 * log_term / jnp.maximum(seen, 1))
        ceiling = target_mean - 2 * width - below
        highest = ceiling + visits * (ceiling - mean)
        spared = (own == wanted) | (seen == 0)
        reward = jnp.where(spared, step.reward, jnp.minimum(step.reward, highest))
        state = state.replace(
            visits=layout.add(state.visits, own, jnp.uint32(1)),
            means=layout.add(state.means, own, (reward - mean) / (visits + 1)),
        )
        return state, step.replace(reward=reward)
