"""Drawing one episode."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.numerics.batching import is_small, seeds_last
from jaxcorrl.numerics.cells import take_rows
from jaxcorrl.numerics.sampling import pick, random_bits, to_uniform
from jaxcorrl.tabular.corruption import Corruption, blend
from jaxcorrl.tabular.mdp import MDP, in_user_units, unit_rewards
from jaxcorrl.tabular.policies import check_policy


class Trajectory(Pytree):
    """One episode."""

    states: Array  # int [H]
    actions: Array  # int [H]
    rewards: Array  # [H]; on the [0, 1] scale when handed to a learner or an adversary
    next_states: Array  # int [H]


def rollout(key: Array, mdp: MDP, policy: ArrayLike) -> Trajectory:
    """Play one episode of a policy, integer [H, S] or [S]. Rewards are in the user's units."""
    return _rollout(key, mdp, check_policy(mdp, policy))


def words_needed(mdp: MDP) -> int:
    """How many random words `play` uses: the start, each move, and each Bernoulli reward."""
    return 1 + mdp.horizon * (2 if mdp.bernoulli else 1)


def play(bits: Array, mdp: MDP, corruption: Corruption, policy: Array) -> Trajectory:
    """Play int32 policy [H, S] in the corrupted model, on uint32 bits [words_needed]."""
    kernel = _play_small if is_small(mdp.num_states, mdp.num_actions) else _play_plain
    return kernel(bits, mdp.start, mdp.transitions, unit_rewards(mdp), corruption, policy)


@jax.jit
def _rollout(key: Array, mdp: MDP, policy: Array) -> Trajectory:
    bits = random_bits(jax.random.key_data(key)[:2], 0, words_needed(mdp))
    episode = play(bits, mdp, Corruption(), policy)
    if mdp.bernoulli:
        return episode.replace(rewards=in_user_units(mdp, episode.rewards))
    return episode.replace(rewards=mdp.rewards[episode.states, episode.actions])


def _play_seeds(
    bits: Array,
    start: Array,
    transitions: Array,
    means: Array,
    corruption: Corruption,
    policy: Array,
) -> Trajectory:
    """`play` with one more, last, axis on every array: the seeds, or 1 where they share it."""
    horizon, states, _ = policy.shape
    actions = means.shape[1]
    arrays = jax.tree.leaves((bits, start, transitions, means, corruption, policy))
    seed = jnp.arange(max(array.shape[-1] for array in arrays), dtype=jnp.int32)
    steps = jnp.arange(horizon, dtype=jnp.int32)[:, None]

    def reader(table: Array, *row: int) -> Callable[[Array, Array], Array]:
        """Look up (step, pair) in a table [S, A, *row, seeds], or in one that differs by step."""
        rows = jnp.moveaxis(table, -1, 0).reshape(-1, *row)
        stride = len(rows) // table.shape[-1]
        first = seed * stride if table.shape[-1] > 1 else 0
        per_step = states * actions if stride > states * actions else 0
        return lambda step, pair: take_rows(rows, first + step * per_step + pair)

    clean_row = reader(transitions, states)
    target_row = None if corruption.transitions is None else reader(corruption.transitions, states)
    choices = jnp.broadcast_to(policy, (horizon, states, len(seed))).ravel()

    def move(state: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        step, word = inputs
        action = take_rows(choices, (step * states + state) * len(seed) + seed)
        pair = state * actions + jnp.clip(action, 0, actions - 1)
        row = clean_row(step, pair)
        if target_row is not None:
            strength = jnp.asarray(corruption.transition_strength)[:, None]
            row = blend(row, target_row(step, pair), strength)
        return pick(row, to_uniform(word)), pair

    first = jnp.broadcast_to(pick(start.T, to_uniform(bits[0])), seed.shape)
    last, pairs = lax.scan(move, first, (steps, bits[1 : 1 + horizon]))

    rewards = reader(means)(steps, pairs)
    if corruption.rewards is not None:
        target = reader(corruption.rewards)(steps, pairs)
        rewards = blend(rewards, target, corruption.reward_strength)
    if len(bits) > 1 + horizon:
        rewards = (to_uniform(bits[1 + horizon :]) < rewards).astype(rewards.dtype)
    visited, taken = lax.div(pairs, jnp.int32(actions)), lax.rem(pairs, jnp.int32(actions))
    return Trajectory(visited, taken, rewards, jnp.concatenate([visited[1:], last[None]]))


def _play_plain(*arguments: Any) -> Trajectory:
    one_seed = _play_seeds(*jax.tree.map(lambda array: jnp.asarray(array)[..., None], arguments))
    return jax.tree.map(lambda array: array[..., 0], one_seed)


_play_small = seeds_last(_play_plain, _play_seeds)
