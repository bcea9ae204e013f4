"""Keeping one copy, for all seeds, of the arrays in an attack's state that never change.

The state is split in two pytrees of its own form, each with None where the other has an array. A
run makes the shared one anew from `init` whenever it goes on, so it is never batched or saved.
"""

import jax

from jaxcorrl.attacks.contract import Adversary, AttackState, after_episode, blank_step
from jaxcorrl.base.jax_settings import entry_point, is_eager
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.rollout import Trajectory


def shared_part(mdp: MDP, adversary: Adversary, first: AttackState) -> AttackState:
    """The arrays of a first state that every step and every episode hands on untouched."""
    if adversary.has_fixed_schedule:
        return first
    # Without a trace the seed carries it all. But fresh arms renew just what never changes.
    if is_eager() and not mdp.has_fresh_arms:
        return jax.tree.map(lambda _: None, first)

    def advanced(state: AttackState) -> AttackState:
        state, step = adversary.after_step(state, blank_step(mdp))
        columns = step.state, step.action, step.reward, step.next_state
        trajectory = Trajectory(*(column.repeat(mdp.horizon) for column in columns))
        return after_episode(adversary, state, step.policy, trajectory)

    program = jax.make_jaxpr(entry_point(advanced))(first).jaxpr
    leaves, structure = jax.tree.flatten(first)
    return jax.tree.unflatten(
        structure,
        (
            leaf if before is after else None
            for leaf, before, after in zip(leaves, program.invars, program.outvars, strict=True)
        ),
    )


def own_part(shared: AttackState, state: AttackState) -> AttackState:
    """The rest of a state, which each seed carries, or None if that is nothing."""
    own = jax.tree.map(
        lambda common, leaf: leaf if common is None else None, shared, state, is_leaf=_is_none
    )
    return own if jax.tree.leaves(own) else None


def renewed(shared: AttackState, first: AttackState) -> AttackState:
    """The shared part of another first state, in the same form."""
    return jax.tree.map(
        lambda common, leaf: None if common is None else leaf, shared, first, is_leaf=_is_none
    )


def joined(shared: AttackState, own: AttackState) -> AttackState:
    """The whole state, as the attack's methods take it."""
    if own is None:
        return shared
    return jax.tree.map(
        lambda common, leaf: leaf if common is None else common, shared, own, is_leaf=_is_none
    )


def _is_none(node: object) -> bool:
    return node is None
