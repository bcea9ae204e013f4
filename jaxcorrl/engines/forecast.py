"""How much a run will be corrupted, for a learner that must be told."""

import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.attacks.contract import Adversary, is_oblivious
from jaxcorrl.attacks.ledger import budgets_of, charge, empty_ledger
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular.mdp import MDP


def most_corruption(key: Array, mdp: MDP, adversary: Adversary, episodes: float) -> Array:
    """C^r and C^p [2] of a scanned run: exact for a fixed schedule, or else the most possible."""
    state, budgets = adversary.init(key, mdp), budgets_of(adversary, float)
    if is_oblivious(adversary):

        def leap(carry: tuple[Array, Sum]) -> tuple[Array, Sum]:
            episode, ledger = carry
            now = charge(mdp, adversary, state, episode, ledger)
            length = jnp.minimum(now.lasts.astype(jnp.int32), int(episodes) - episode)
            return episode + jnp.maximum(length, 1), ledger.add(length * now.rates)

        first = (jnp.int32(0), empty_ledger(adversary))
        bound = lax.while_loop(lambda carry: carry[0] < int(episodes), leap, first)[1].total[0, :2]
    elif adversary._parts:
        bounds = [most_corruption(key, mdp, part, episodes) for part in adversary._parts]
        bound = jnp.stack(bounds).sum(0)
    else:
        target = adversary.corrupt(state, jnp.int32(0))
        by_step = jnp.array(
            [target.rewards is not None, 2 * (target.transitions is not None)], float
        )
        bound = by_step * (mdp.horizon * episodes)
    return jnp.minimum(bound, budgets)
