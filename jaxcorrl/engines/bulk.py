"""The counts of many episodes, drawn at once with the law of playing them one by one."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxcorrl.base.jax_settings import always_compiled
from jaxcorrl.engines.phases import Mixture
from jaxcorrl.numerics.binomial import binomial, multinomial, normals, split_episodes
from jaxcorrl.numerics.sampling import random_bits
from jaxcorrl.tabular.corruption import Corruption, blend
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.mdp import MDP, on_unit_scale, playable_range, unit_outcomes, unit_rewards
from jaxcorrl.tabular.outcomes import payouts
from jaxcorrl.tabular.rollout import chance_of_high, paid_at_ends
from jaxcorrl.tabular.transitions import add_moves, table_of, take_pairs, weights_of

_ROWS_AT_ONCE = 32  # slots times states; most slots of a mixture are usually unused
_FEW_STARTS = 40

Visited = tuple[Array, Array, Array]  # steps, states and actions, which broadcast


@always_compiled
def add_episodes(
    stream: Array, counts: Counts, mdp: MDP, corruption: Corruption, mixture: Mixture, played: Array
) -> Counts:
    """Add played [K] episodes of the mixture's policies to float64 counts. Trace it with x64 on.

    At each step a multinomial draw splits the episodes in each state among the next states.
    """
    horizon, slots = mdp.horizon, len(played)
    width = max(1, min(slots, _ROWS_AT_ONCE // mdp.num_states))
    states = jnp.arange(mdp.num_states, dtype=jnp.int32)[None]
    steps = jnp.arange(horizon, dtype=jnp.int32)
    by_slot = counts.rewards.ndim > mdp.rewards.ndim

    def add_group(carry: tuple[Array, Counts]) -> tuple[Array, Counts]:
        end, counts = carry
        entries = end - width + jnp.arange(width, dtype=jnp.int32)
        episodes = jnp.where(entries >= 0, played[entries], 0)
        policies = jnp.clip(mixture.policies[entries], 0, mdp.num_actions - 1).swapaxes(0, 1)
        group_stream = random_bits(stream, end, 2)

        def cells(visited: Visited) -> tuple[Array, ...]:
            index: tuple[Array, ...] = visited if mdp.by_step else visited[1:]
            if by_slot:
                index = mixture.slots[entries][:, None], *index
            return tuple(jnp.broadcast_arrays(*index))

        def move(carry: tuple, inputs: tuple[Array, Array]) -> tuple[tuple, tuple]:
            (present, transitions), visited = carry, (inputs[0], states, inputs[1])
            rows = _rows(mdp, corruption, visited)
            words = random_bits(group_stream, inputs[0], 4)
            moved = multinomial(words[:2], present, rows)
            transitions = add_moves(transitions, cells(visited), mdp.table, moved)
            paid = mdp.outcomes and _paid_by_outcome(
                words[2:], mdp, corruption, visited, rows, moved
            )
            return (table_of(mdp.table).arrivals_of(inputs[1], moved), transitions), (present, paid)

        first = _first_states(random_bits(group_stream, horizon, 2), mdp, episodes)
        (_, transitions), (visits, paid) = lax.scan(
            move, (first, counts.transitions), (steps, policies)
        )
        visited = steps[:, None, None], states[None], policies  # [H, k, S]
        words = random_bits(group_stream, horizon + 1, 4)
        mean = _means(mdp, corruption, visited)
        if mdp.bernoulli:
            chance = chance_of_high(mdp, mean)
            paid = paid_at_ends(mdp, binomial(words[:2], visits, chance, 1 - chance)[0], visits)
        elif paid is None:
            paid = visits * mean
        if mdp.noise is not None:
            scale = take_pairs(mdp.noise, 2, *visited) if mdp.noise.ndim else mdp.noise
            paid += on_unit_scale(mdp, scale) * jnp.sqrt(visits) * normals(words[2:], paid.shape)
        return end - width, Counts(transitions, counts.rewards.at[cells(visited)].add(paid))

    # The mixture is sorted, so its used slots come last.
    unused = jnp.where((played > 0).any(), lax.argmax(played > 0, 0, jnp.int32), slots)
    return lax.while_loop(lambda carry: carry[0] > unused, add_group, (jnp.int32(slots), counts))[1]


def _first_states(stream: Array, mdp: MDP, episodes: Array) -> Array:
    """How many [k, S] of each policy's episodes [k] begin in each state."""
    start = jnp.broadcast_to(mdp.start.astype(jnp.float64), (len(episodes), mdp.num_states))
    if mdp.num_starts == 1:
        return jnp.where(start > 0, episodes[:, None], 0)
    if mdp.num_starts <= _FEW_STARTS:
        return multinomial(stream, episodes, start)
    streams = random_bits(stream, 0, 2 * len(episodes)).reshape(-1, 2)
    return jax.lax.map(lambda row: split_episodes(*row), (streams, episodes, start))


def _corrupted(
    clean: Array, target: Array | None, strength: ArrayLike, rank: int, visited: Visited
) -> Array:
    entries = take_pairs(clean, rank, *visited).astype(jnp.float64)
    if target is None:
        return entries
    aimed = take_pairs(target, rank, *visited).astype(jnp.float64)
    return blend(entries, aimed, jnp.asarray(strength, jnp.float64))


def _rows(mdp: MDP, corruption: Corruption, visited: Visited) -> Array:
    """The episode's transitions from the visited pairs, [..., W]."""
    target, strength = corruption.weights, corruption.transition_strength
    return _corrupted(weights_of(mdp.table), target, strength, 3, visited)


def _means(mdp: MDP, corruption: Corruption, visited: Visited) -> Array:
    return _corrupted(unit_rewards(mdp), corruption.rewards, corruption.reward_strength, 2, visited)


def _paid_by_outcome(
    stream: Array, mdp: MDP, corruption: Corruption, visited: Visited, rows: Array, moved: Array
) -> Array:
    """The reward sums [k, S] of the moves [k, S, W] that were made."""
    means = _means(mdp, corruption, visited)
    clean, ends = unit_rewards(mdp), playable_range(mdp)
    chances, paid = payouts(unit_outcomes(mdp), clean, visited, rows, means, ends)
    return jnp.sum(multinomial(stream, moved, chances) * paid, (-2, -1))
