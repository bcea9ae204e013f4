"""Drawing one episode."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxcorrl.base.devices import steps_to_unroll
from jaxcorrl.base.jax_settings import entry_point
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.numerics.cells import check_cells, take_by_seed, take_rows
from jaxcorrl.numerics.sampling import pick, random_bits, to_normal, to_student, to_uniform
from jaxcorrl.numerics.short_axes import contract
from jaxcorrl.tabular.corruption import Corruption, blend
from jaxcorrl.tabular.layout import Layout
from jaxcorrl.tabular.mdp import (
    MDP,
    in_user_units,
    on_unit_scale,
    playable_range,
    refuse_fresh_arms,
    unit_outcomes,
    unit_range,
    unit_rewards,
)
from jaxcorrl.tabular.outcomes import with_mean
from jaxcorrl.tabular.policies import check_policy, nan_unless_playable
from jaxcorrl.tabular.successors import Successors
from jaxcorrl.tabular.transitions import Transitions, table_of, take_pairs, weights_of


class Trajectory(Pytree):
    """One episode."""

    states: Array  # int [H]
    actions: Array  # int [H]
    rewards: Array  # [H]; on the [0, 1] scale when handed to a learner or an adversary
    next_states: Array  # int [H]


class Choice(Pytree):
    """One of several policies, which is played where it lies and not copied."""

    policies: Array  # int32 [K, H, S]
    index: Array  # int32 []

    @classmethod
    def of(cls, policy: Array) -> "Choice":
        return cls(policy[None], jnp.int32(0))

    @property
    def policy(self) -> Array:
        return take_rows(self.policies, self.index)


@entry_point
def rollout(key: Array, mdp: MDP, policy: ArrayLike) -> Trajectory:
    """Play one episode of a policy, integer [H, S] or [S]. Rewards are in the user's units."""
    refuse_fresh_arms(mdp, "rollout")
    return _rollout(key, mdp, check_policy(mdp, policy))


def words_needed(mdp: MDP) -> int:
    """How many random words `play` uses: the start, and each move, drawn reward and noise."""
    return 1 + mdp.horizon * (1 + _draws_rewards(mdp) + (mdp.noise is not None))


def play(bits: Array, mdp: MDP, corruption: Corruption, choice: Choice) -> Trajectory:
    """Play the chosen policy in the corrupted model, on uint32 bits [words_needed].

    The corruption's transitions are weights in the slots of the model's table.
    """
    horizon, walk = mdp.horizon, Layout.of(mdp.table).kernel(_walk_plain, _walk_seeds)
    tables = mdp.start, table_of(mdp.table).as_leaves(), unit_rewards(mdp)
    episode, slots = walk(bits[: 1 + horizon], *tables, corruption, choice)
    visited, rows = (jnp.arange(horizon, dtype=jnp.int32), episode.states, episode.actions), None
    if mdp.outcomes is not None and corruption.weights is not None:
        clean, aimed = (
            take_pairs(table, 3, *visited) for table in (weights_of(mdp.table), corruption.weights)
        )
        rows = blend(clean, aimed, corruption.transition_strength)
    pairs = pair_cells(mdp, *visited)
    words = bits[1 + horizon : 1 + 2 * horizon], bits[-horizon:]
    return episode.replace(rewards=draw_rewards(mdp, words, episode.rewards, pairs, slots, rows))


def pair_cells(mdp: MDP, steps: Array, states: Array, actions: Array) -> Array:
    """The row-major places of pairs in the model's table of mean rewards."""
    first = steps * mdp.num_states if mdp.by_step else 0
    return (first + states) * mdp.num_actions + actions


def draw_rewards(
    mdp: MDP,
    words: tuple[Array, Array],
    means: Array,
    pairs: Array,
    slots: Array,
    rows: Array | None,
) -> Array:
    """Rewards about their means, for one step [] or for each of an episode's [H].

    Args:
        mdp: the clean model.
        words: for the rewards and for their noise, of which a model reads only what it needs.
        means: as corrupted.
        pairs: those that were visited, as `pair_cells` gives them.
        slots: those of the moves that were made.
        rows: those pairs' transitions [..., W] as corrupted, or None if they are the clean ones.
    """
    rewards = means
    if mdp.bernoulli:
        wins = to_uniform(words[0]) < chance_of_high(mdp, means)
        rewards = paid_at_ends(mdp, wins.astype(means.dtype), 1)
    elif mdp.outcomes is not None:
        rewards = _by_outcome(mdp, words[0], means, pairs, slots, rows)
    if mdp.noise is not None:
        scale = Layout.of(mdp.table).take(mdp.noise, pairs) if mdp.noise.ndim else mdp.noise
        noise = to_normal(words[1]) if mdp.tails is None else to_student(words[1], mdp.tails)
        rewards += on_unit_scale(mdp, scale) * noise
    return rewards


def chance_of_high(mdp: MDP, means: Array) -> Array:
    """The chance that a Bernoulli reward is at the upper end of its range, given its mean."""
    low, high = unit_range(mdp)
    return means if mdp.linear is None else jnp.clip((means - low) / (high - low), 0, 1)


def paid_at_ends(mdp: MDP, wins: Array, draws: Array | int) -> Array:
    """The sum of some Bernoulli rewards, of which `wins` were at the upper end."""
    low, high = unit_range(mdp)
    return wins if mdp.linear is None else wins * high + (draws - wins) * low


def _by_outcome(
    mdp: MDP, words: Array, means: Array, pairs: Array, slots: Array, rows: Array | None
) -> Array:
    """What the moves pay, as in `payouts`, which would look up every outcome of each pair."""
    outcomes, take = unit_outcomes(mdp), Layout.of(mdp.table).take
    count, width = len(outcomes.chances), outcomes.chances.shape[-1]
    moves = pairs * width + slots
    if count > 1:
        chances = jnp.stack([take(each, moves) for each in outcomes.chances], -1)
        moves += pick(chances, to_uniform(words)) * outcomes.chances[0].size
    mean = clean = take(unit_rewards(mdp), pairs)
    if rows is not None:
        by_slot = jnp.sum(outcomes.chances * outcomes.deviations, 0).reshape(-1, width)
        mean += contract(rows, take_rows(by_slot, pairs), -1)
    return with_mean(clean + take(outcomes.deviations, moves), mean, means, playable_range(mdp))


def _draws_rewards(mdp: MDP) -> bool:
    return mdp.bernoulli or mdp.outcomes is not None


@jax.jit
def _rollout(key: Array, mdp: MDP, policy: Array) -> Trajectory:
    bits = random_bits(jax.random.key_data(key)[:2], 0, words_needed(mdp))
    episode = play(bits, mdp, Corruption(), Choice.of(policy))
    if _draws_rewards(mdp) or mdp.noise is not None:
        rewards = in_user_units(mdp, episode.rewards)
    else:
        steps = jnp.arange(mdp.horizon)
        rewards = take_pairs(mdp.rewards, 2, steps, episode.states, episode.actions)
    return episode.replace(rewards=nan_unless_playable(rewards, mdp, policy))


def _walk_seeds(
    bits: Array,
    start: Array,
    transitions: Transitions,
    means: Array,
    corruption: Corruption,
    choice: Choice,
) -> tuple[Trajectory, Array]:
    """An episode with its mean rewards, and the slot [H] of each move.

    Every array has one more, last, axis: the seeds, or 1 where they share it.
    """
    count, horizon, states, _ = choice.policies.shape
    actions, width = weights_of(transitions).shape[-3:-1]
    arrays = jax.tree.leaves((bits, start, transitions, means, corruption, choice))
    seed = jnp.arange(max(array.shape[-1] for array in arrays), dtype=jnp.int32)
    steps = jnp.arange(horizon, dtype=jnp.int32)[:, None]

    def reader(table: Array, *row: int) -> Callable[[Array, Array], Array]:
        """Look up (step, pair) in a table [S, A, *row, seeds], or in one that differs by step."""
        check_cells(table)
        size, lanes = math.prod(row), table.shape[-1]
        per_step = states * actions if table.size > states * actions * size * lanes else 0

        def read(step: Array, pair: Array) -> Array:
            place = step * per_step + pair
            if lanes == 1:
                return take_rows(table.reshape(-1, *row), place)
            # Entry by entry, since rows of one seed would need the whole table transposed.
            entries = [take_by_seed(table, place * size + entry) for entry in range(size)]
            return jnp.stack(entries, -1) if row else entries[0]

        return read

    clean_row = reader(weights_of(transitions), width)
    target_row = None if corruption.weights is None else reader(corruption.weights, width)
    listed = reader(transitions.next_states, width) if isinstance(transitions, Successors) else None
    choices = jnp.broadcast_to(choice.policies, (count, horizon, states, len(seed))).ravel()
    first_step = choice.index * horizon if count > 1 else 0
    check_cells(choices)

    def move(state: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        step, word = inputs
        action = take_rows(choices, ((first_step + step) * states + state) * len(seed) + seed)
        pair = state * actions + jnp.clip(action, 0, actions - 1)
        row = clean_row(step, pair)
        if target_row is not None:
            strength = jnp.asarray(corruption.transition_strength)[:, None]
            row = blend(row, target_row(step, pair), strength)
        slot = pick(row, to_uniform(word))
        # One number for the whole move, since each output of a loop is a kernel of its own.
        cell = (pair * width + slot).astype(jnp.uint32)
        if listed is None:
            return slot, cell
        return take_rows(listed(step, pair).ravel(), seed * width + slot), cell

    first = jnp.broadcast_to(pick(start.T, to_uniform(bits[0])), seed.shape)
    last, cells = lax.scan(move, first, (steps, bits[1:]), unroll=steps_to_unroll(horizon))
    pairs, slots = _divided(cells, width)

    rewards = reader(means)(steps, pairs)
    if corruption.rewards is not None:
        target = reader(corruption.rewards)(steps, pairs)
        rewards = blend(rewards, target, jnp.asarray(corruption.reward_strength)[None])
    visited, taken = _divided(pairs, actions)
    reached = slots if listed is None else jnp.concatenate([visited[1:], last[None]])
    return Trajectory(visited, taken, rewards, reached), slots


def _divided(numbers: Array, by: int) -> tuple[Array, Array]:
    """Quotients and remainders as int32, without the work that negative numbers would need."""
    numbers, divisor = numbers.astype(jnp.uint32), jnp.uint32(by)
    return lax.div(numbers, divisor).astype(jnp.int32), lax.rem(numbers, divisor).astype(jnp.int32)


def _walk_plain(*arguments: Transitions | Corruption | Choice) -> tuple[Trajectory, Array]:
    one_seed = _walk_seeds(*jax.tree.map(lambda array: jnp.asarray(array)[..., None], arguments))
    return jax.tree.map(lambda array: array[..., 0], one_seed)
