"""Drawing one episode."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxcorrl._pytree import Pytree
from jaxcorrl.tabular.batching import is_small, seeds_last
from jaxcorrl.tabular.corruption import Corruption, blend
from jaxcorrl.tabular.mdp import MDP, in_user_units, unit_rewards
from jaxcorrl.tabular.policies import check_policy
from jaxcorrl.tabular.sampling import pick, to_uniform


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
    kernel = _play_small if is_small(mdp.num_states, mdp.num_actions) else _play
    return kernel(bits, mdp, corruption, policy)


@jax.jit
def _rollout(key: Array, mdp: MDP, policy: Array) -> Trajectory:
    episode = play(jax.random.bits(key, (words_needed(mdp),), jnp.uint32), mdp, Corruption(), policy)
    if mdp.bernoulli:
        return episode.replace(rewards=in_user_units(mdp, episode.rewards))
    return episode.replace(rewards=mdp.rewards[episode.states, episode.actions])


def _play(bits: Array, mdp: MDP, corruption: Corruption, policy: Array) -> Trajectory:
    horizon, pairs = mdp.horizon, mdp.num_states * mdp.num_actions
    steps = jnp.arange(horizon, dtype=jnp.int32)

    def look_up(table: Array, step: Array, pair: Array, *trailing: int) -> Array:
        """Entries of a table [S, A, ...] or [H, S, A, ...], by one flat index, which is fastest."""
        rows = table.reshape(-1, *trailing)
        index = pair if len(rows) == pairs else step * pairs + pair
        return rows.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def move(state: Array, inputs: tuple[Array, Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        step, choices, word = inputs
        action = choices.at[state].get(mode="promise_in_bounds", wrap_negative_indices=False)
        action = jnp.clip(action, 0, mdp.num_actions - 1)
        pair = state * mdp.num_actions + action
        row = look_up(mdp.transitions, step, pair, mdp.num_states)
        if corruption.transitions is not None:
            target = look_up(corruption.transitions, step, pair, mdp.num_states)
            row = blend(row, target, corruption.transition_strength)
        return pick(row, to_uniform(word)), (state, action)

    first = pick(mdp.start, to_uniform(bits[0]))
    last, (states, actions) = lax.scan(move, first, (steps, policy, bits[1 : 1 + horizon]))

    visited = states * mdp.num_actions + actions
    rewards = look_up(unit_rewards(mdp), steps, visited)
    if corruption.rewards is not None:
        target = look_up(corruption.rewards, steps, visited)
        rewards = blend(rewards, target, corruption.reward_strength)
    if mdp.bernoulli:
        rewards = (to_uniform(bits[1 + horizon :]) < rewards).astype(rewards.dtype)
    return Trajectory(states, actions, rewards, jnp.append(states[1:], last))


_play_small = seeds_last(_play)
