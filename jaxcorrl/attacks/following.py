"""How far a policy follows an attack's target."""

import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.attacks.stand_ins import allowed_actions, allowed_target, with_copies
from jaxcorrl.tabular.evaluation import occupancy_in
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.transitions import each_step


def target_weights(mdp: MDP, adversary: Adversary) -> Array | None:
    """What taking each action counts for, [H, S, A], or None if the attack has no target.

    A state counts by how often the target reaches it in the clean model.
    """
    if (wanted := adversary.target_actions(mdp)) is None:
        return None
    wanted = each_step(allowed_target(mdp, jnp.asarray(wanted, bool)), mdp.horizon, 2)
    cares = wanted.any(-1, keepdims=True)
    policy = jnp.where(cares, wanted, allowed_actions(mdp)).astype(mdp.start.dtype)
    occupancy = occupancy_in(mdp.table, mdp.start, policy / policy.sum(-1, keepdims=True))
    reached = jnp.where(cares, occupancy.sum(-1, keepdims=True), 0)
    return with_copies(mdp, jnp.where(wanted & (reached > 0), reached / reached.sum(), 0))


def share_followed(weights: Array, policy: Array) -> Array:
    """From 0 to 1, for a policy [H, S]."""
    actions = range(weights.shape[-1])
    taken = sum(jnp.where(policy == action, weights[..., action], 0) for action in actions)
    # As a product, since on a CPU a sum over the first axis of a batch is many times slower.
    flat = jnp.ravel(taken)
    return jnp.matmul(jnp.ones(len(flat), flat.dtype), flat, precision="highest")
