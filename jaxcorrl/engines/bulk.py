"""The counts of many episodes, drawn at once with the law of playing them one by one."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxcorrl.engines.phases import Mixture
from jaxcorrl.numerics.binomial import binomial, multinomial
from jaxcorrl.numerics.sampling import random_bits
from jaxcorrl.tabular.corruption import Corruption, blend
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.mdp import MDP, unit_rewards

_ROWS_AT_ONCE = 32  # slots times states; most slots of a mixture are usually unused


def add_episodes(
    stream: Array, counts: Counts, mdp: MDP, corruption: Corruption, mixture: Mixture, played: Array
) -> Counts:
    """Add played [K] episodes of the mixture's policies to float64 counts. Trace it with x64 on.

    At each step a multinomial draw splits the episodes in each state among the next states.
    """
    horizon, states, actions = mdp.horizon, mdp.num_states, mdp.num_actions
    slots = len(played)
    width = max(1, min(slots, _ROWS_AT_ONCE // states))
    every_state = jnp.arange(states, dtype=jnp.int32)
    steps = jnp.arange(horizon, dtype=jnp.int32)
    means = unit_rewards(mdp)

    def model(
        clean: Array, target: Array | None, strength: ArrayLike, step: Array, chosen: Array
    ) -> Array:
        """The corrupted entries for the actions chosen [..., S] at a step."""
        entries = clean[every_state, chosen].astype(jnp.float64)
        if target is None:
            return entries
        at_step = (step,) if target.ndim > clean.ndim else ()
        aimed = target[(*at_step, every_state, chosen)].astype(jnp.float64)
        return blend(entries, aimed, jnp.asarray(strength, jnp.float64))

    def add_group(carry: tuple[Array, Counts]) -> tuple[Array, Counts]:
        end, counts = carry
        entries = end - width + jnp.arange(width, dtype=jnp.int32)
        episodes = jnp.where(entries >= 0, played[entries], 0)
        policies = jnp.clip(mixture.policies[entries], 0, actions - 1).swapaxes(0, 1)  # [H, k, S]
        slot = (mixture.slots[entries][:, None],) if counts.rewards.ndim == 3 else ()
        group_stream = random_bits(stream, end, 2)

        def move(carry: tuple[Array, Array], inputs: tuple[Array, Array]) -> tuple[tuple, Array]:
            (present, transitions), (step, chosen) = carry, inputs
            rows = model(
                mdp.transitions,
                corruption.transitions,
                corruption.transition_strength,
                step,
                chosen,
            )
            moved = multinomial(random_bits(group_stream, step, 2), present, rows)
            return (moved.sum(1), transitions.at[(*slot, every_state, chosen)].add(moved)), present

        start = jnp.broadcast_to(mdp.start.astype(jnp.float64), (width, states))
        if mdp.num_starts == 1:
            first = jnp.where(start > 0, episodes[:, None], 0)
        else:
            first = multinomial(random_bits(group_stream, horizon, 2), episodes, start)
        (_, transitions), visits = lax.scan(move, (first, counts.transitions), (steps, policies))

        mean = model(
            means, corruption.rewards, corruption.reward_strength, steps[:, None, None], policies
        )
        if mdp.bernoulli:
            earned, _ = binomial(random_bits(group_stream, horizon + 1, 2), visits, mean, 1 - mean)
        else:
            earned = visits * mean
        rewards = counts.rewards.at[(*slot, every_state, policies)].add(earned)
        return end - width, Counts(transitions, rewards)

    # The mixture is sorted, so its used slots come last.
    unused = jnp.where((played > 0).any(), lax.argmax(played > 0, 0, jnp.int32), slots)
    return lax.while_loop(lambda carry: carry[0] > unused, add_group, (jnp.int32(slots), counts))[1]
