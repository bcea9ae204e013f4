"""How much an attack can corrupt in a whole run, for a learner that is told so."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcorrl.attacks.budget.ledger import budgets_of
from jaxcorrl.attacks.budget.worst import EXACT_EPISODES, cap
from jaxcorrl.attacks.contract import (
    Adversary,
    StepAdversary,
    has_fixed_costs,
    parts_of,
    with_all_parts,
)
from jaxcorrl.attacks.reach import with_room
from jaxcorrl.attacks.timetable import Timetabled
from jaxcorrl.base import checks
from jaxcorrl.base.jax_settings import shapes_of
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular.mdp import MDP


def most_corruption(key: Array, mdp: MDP, adversary: Adversary, episodes: float) -> Array:
    """C^r and C^p [2] of a run: exact for a fixed schedule below 2^31 episodes, or else a bound.

    One that is `unlimited` is NaN.
    """
    return jnp.where(unlimited(mdp, adversary), jnp.nan, _bound(key, mdp, adversary, episodes))


def unlimited(mdp: MDP, adversary: Adversary) -> Array | np.ndarray:
    """Whether [2] the attack may spend C^r, and C^p, with no budget and no end to its schedule.

    It compiles nothing, and is a NumPy array unless the attack is traced.
    """
    xp = jnp if checks.is_traced(adversary) else np
    no_budget = xp.isinf(xp.array([adversary.reward_budget, adversary.transition_budget]))
    if parts := parts_of(adversary):
        return no_budget & xp.stack([unlimited(mdp, part) for part in parts]).any(0)
    if isinstance(adversary, Timetabled):
        ends = [adversary.stop, *adversary.stage_lengths()]
        stop, *stages = (xp.asarray(getattr(each, "value", each), float) for each in ends)
        goes_on = xp.isinf(stop) & xp.isinf(sum(stages)) & (xp.asarray(adversary.strength) > 0)
    else:
        goes_on = not adversary.has_fixed_schedule
    return no_budget & goes_on & what_it_spends(mdp, adversary)


def what_it_spends(mdp: MDP, adversary: Adversary) -> np.ndarray:
    """Whether [2] it corrupts rewards, and transitions. Only shapes are read."""

    def spends(mdp: MDP, adversary: Adversary) -> list[int | None]:
        flags = adversary.may_spend(adversary.init(jax.random.key(0), mdp), mdp)
        return [0 if flag else None for flag in flags]

    return np.array([each is not None for each in shapes_of(spends, mdp, adversary)])


def _bound(key: Array, mdp: MDP, adversary: Adversary, episodes: float) -> Array:
    state, parts = adversary.init(key, mdp), parts_of(adversary)
    adversary = adversary.fitted(state, mdp)
    # At the visited pairs, a simple attack costs no more than at the worst.
    is_known = has_fixed_costs(adversary) if parts else adversary.has_fixed_schedule
    is_known &= not (parts and mdp.has_fresh_arms)
    if is_known and episodes < 2**31:
        mdp = with_room(mdp, adversary, state)

        def leap(carry: tuple[Array, Sum]) -> tuple[Array, Sum]:
            episode, ledger = carry
            now = cap(mdp, adversary, state, episode, ledger)
            lasts = jnp.minimum(now.lasts, EXACT_EPISODES).astype(jnp.int32)
            length = jnp.minimum(lasts, int(episodes) - episode)
            costs = now.costs
            if mdp.has_fresh_arms:  # A round may cost more than the typical one does.
                costs = costs.at[0, 0].set(jnp.where(costs[0, 0] > 0, _widest_change(mdp), 0))
            return episode + jnp.maximum(length, 1), ledger.add(length * costs)

        first = (jnp.int32(0), Sum.zeros((len(with_all_parts(adversary)), 3)))
        bound = lax.while_loop(lambda carry: carry[0] < int(episodes), leap, first)[1].total[0, :2]
    elif parts:
        bound = jnp.stack([_bound(key, mdp, part, episodes) for part in parts]).sum(0)
    else:
        (pays, moves), steps = adversary.may_spend(state, mdp), mdp.horizon * float(episodes)
        # The reward that a step attack shows has no bound.
        most = math.inf if isinstance(adversary, StepAdversary) else steps * _widest_change(mdp)
        bound = jnp.array([most if pays else 0, 2 * moves * steps], float)
    return jnp.minimum(bound, budgets_of(adversary, float))


def _widest_change(mdp: MDP) -> Array | int:
    """The most by which an attack moves a mean reward. With features its targets reach -1 and 1."""
    if mdp.linear is None:
        return 1
    size = jnp.abs(mdp.linear.reward_range).max()
    return size + jnp.maximum(size, 1)
