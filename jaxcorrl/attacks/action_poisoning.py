"""The white-box attack of Liu and Lai (2021), as a model and step by step. It is unverified."""

from dataclasses import KW_ONLY

import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks.contract import AttackState, Step, StepAdversary
from jaxcorrl.attacks.stand_ins import allowed_actions
from jaxcorrl.attacks.teaching import (
    Teaching,
    actions_of,
    advantages,
    check_target,
    target_policy,
    worst_first,
)
from jaxcorrl.attacks.timetable import Target
from jaxcorrl.base import checks
from jaxcorrl.numerics.batching import materialize_words
from jaxcorrl.numerics.sampling import random_bits, stream_of, to_uniform
from jaxcorrl.tabular.corruption import Corruption, blend
from jaxcorrl.tabular.layout import Layout
from jaxcorrl.tabular.mdp import MDP, unit_rewards
from jaxcorrl.tabular.stepping import Visit
from jaxcorrl.tabular.transitions import (
    each_step,
    next_states_of,
    table_of,
    weights_of,
    with_weights,
)


class ActionPoisoning(Teaching):
    """Makes every action but a target's act as a mixture of the target's and the worst.

    A deviation then loses alpha (V - Q(worst)), in the target's clean values. Where the target's
    own action is the worst, all actions act alike.

    Args:
        target: a policy [H, S] or [S], or one action; by default the second worst action of each
            state, or with two actions the worst.
        alpha: the worst action's share.
    """

    _: KW_ONLY
    alpha: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(alpha=checks.number("alpha", self.alpha, 0, 1))

    def target_actions(self, mdp: MDP) -> Array:
        return actions_of(_target_and_worst(mdp, self.target)[0], mdp)

    def init(self, key: Array, mdp: MDP) -> Corruption:
        policy, worst = _target_and_worst(mdp, self.target)
        obedient, means = actions_of(policy, mdp), unit_rewards(mdp)
        steps, states = jnp.ogrid[: mdp.horizon, : mdp.num_states]

        def poisoned(clean: Array) -> Array:
            """[H, S, A, N], from clean rows [S, A, N] or [H, S, A, N]."""
            rows = each_step(clean, mdp.horizon, 3)
            mixed = blend(rows[steps, states, policy], rows[steps, states, worst], self.alpha)
            return jnp.where(obedient[..., None], rows, mixed[:, :, None])

        table = table_of(mdp.table).with_slots_by_state()
        moves = with_weights(table, poisoned(weights_of(table)))
        return Corruption(poisoned(means[..., None])[..., 0], moves)


class StepActionPoisoning(StepAdversary):
    """Sees each action, and swaps any but the target's for that or, at random, for the worst.

    The learner is shown what the other action paid and where it led. Without a budget it meets the
    same law as under `ActionPoisoning`, and the attack pays only for the outcomes that differ.

    Args:
        target: as in `ActionPoisoning`.
        alpha: the chance of the worst action.
    """

    _: KW_ONLY
    target: Target = None
    alpha: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(alpha=checks.number("alpha", self.alpha, 0, 1))
        if self.target is not None:
            self._set(target=checks.real_array("target", self.target))

    def check(self, mdp: MDP) -> None:
        check_target(mdp, self.target)

    def init(self, key: Array, mdp: MDP) -> tuple[MDP, Array, Array]:
        return mdp, *_target_and_worst(mdp, self.target)

    def target_actions(self, mdp: MDP) -> Array:
        return actions_of(_target_and_worst(mdp, self.target)[0], mdp)

    def tamper(self, state: tuple[MDP, Array, Array], step: Step) -> tuple[AttackState, Step]:
        mdp, words = state[0], materialize_words(random_bits(stream_of(step.key), 0, 4))
        place = step.index * mdp.num_states + step.state
        wanted, worst = (Layout.of(mdp.table).take(policy, place) for policy in state[1:])
        swapped = jnp.where(to_uniform(words[0]) < self.alpha, worst, wanted)
        visit = Visit(mdp, step.index, step.state, swapped)
        reward, reached = visit.draw(words[1:], visit.mean(), visit.row())
        stays = (step.action == wanted) | (step.action == swapped)
        return state, step.replace(
            reward=jnp.where(stays, step.reward, reward),
            next_state=jnp.where(stays, step.next_state, reached),
        )

    def reach(self, state: AttackState, mdp: MDP) -> Array:
        return next_states_of(table_of(mdp.table).with_slots_by_state())


def _target_and_worst(mdp: MDP, target: Target) -> tuple[Array, Array]:
    """The target [H, S], and the action [H, S] that is worst in its clean values."""
    if target is None:
        rank = (allowed_actions(mdp).sum(-1, keepdims=True) > 2).astype(jnp.int32)
        policy = jnp.take_along_axis(worst_first(mdp), rank, -1)[..., 0]
    else:
        policy = target_policy(mdp, target)
    leads = jnp.where(
        allowed_actions(mdp), advantages(mdp.table, unit_rewards(mdp), policy), jnp.inf
    )
    return policy, leads.argmin(-1).astype(jnp.int32)
