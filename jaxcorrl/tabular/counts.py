"""What a learner knows about the model: visits and reward sums, pooled over steps."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from jaxcorrl._pytree import Pytree
from jaxcorrl.tabular.batching import is_small, seeds_last
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.sums import Sum


class Counts(Pytree):
    """Visits and reward sums, as floats. Leading axes, such as a phase's slots, are allowed."""

    transitions: Array  # [..., S, A, S], how often each pair led to each state
    rewards: Array  # [..., S, A], sums on the [0, 1] scale

    @classmethod
    def zeros(cls, states: int, actions: int, leading: tuple[int, ...] = ()) -> "Counts":
        shape = (*leading, states, actions)
        return cls(jnp.zeros((*shape, states), float), jnp.zeros(shape, float))

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.transitions + other.transitions, self.rewards + other.rewards)

    def __getitem__(self, index: Array | int) -> "Counts":
        return Counts(self.transitions[index], self.rewards[index])

    @property
    def visits(self) -> Array:
        """n(s, a), [..., S, A]."""
        states, actions = self.rewards.shape[-2:]
        if not is_small(states, actions):
            return self.transitions.sum(-1)
        return functools.reduce(jnp.add, (self.transitions[..., y] for y in range(states)))

    @property
    def mean_transitions(self) -> Array:
        """The empirical model [..., S, A, S], with a row of zeros for each unseen pair."""
        return self.transitions / jnp.maximum(self.visits, 1)[..., None]

    @property
    def mean_rewards(self) -> Array:
        """The empirical means [..., S, A], 0 for unseen pairs."""
        return self.rewards / jnp.maximum(self.visits, 1)


class Tally(Pytree):
    """Counts that grow an episode at a time. Plain float32 would stop growing at 2^24."""

    transitions: Array  # uint32 [S, A, S]
    rewards: Sum  # [S, A]

    @classmethod
    def zeros(cls, states: int, actions: int, leading: tuple[int, ...] = ()) -> "Tally":
        shape = (*leading, states, actions)
        return cls(jnp.zeros((*shape, states), jnp.uint32), Sum.zeros(shape))

    def add(self, trajectory: Trajectory) -> "Tally":
        states, actions, _ = self.transitions.shape
        return (_add_small if is_small(states, actions) else _add_plain)(self, trajectory)

    @property
    def counts(self) -> Counts:
        return Counts(self.transitions.astype(self.rewards.total.dtype), self.rewards.total)


def add_at(table: Array, cells: Array, amounts: Array) -> Array:
    """Add amounts to the cells of a table, counted in row-major order. Cells may repeat."""
    flat = table.ravel().at[cells].add(amounts, mode="drop", wrap_negative_indices=False)
    return flat.reshape(table.shape)


def _add_plain(tally: Tally, trajectory: Trajectory) -> Tally:
    return _add(tally, trajectory, 1, 0)


def _add(tally: Tally, trajectory: Trajectory, seeds: int, seed: Array | int) -> Tally:
    states, actions = tally.transitions.shape[:2]
    pairs = trajectory.states * actions + trajectory.actions
    moves = pairs * states + trajectory.next_states
    earned = add_at(jnp.zeros_like(tally.rewards.total), pairs * seeds + seed, trajectory.rewards)
    transitions = add_at(tally.transitions, moves * seeds + seed, jnp.uint32(1))
    return Tally(transitions, tally.rewards.add(earned))


def _add_seeds(tally: Tally, trajectory: Trajectory) -> Tally:
    """`_add_plain` with seeds last."""
    seeds = max(leaf.shape[-1] for leaf in jax.tree.leaves((tally, trajectory)))
    tally = jax.tree.map(lambda table: jnp.broadcast_to(table, (*table.shape[:-1], seeds)), tally)
    return _add(tally, trajectory, seeds, jnp.arange(seeds, dtype=jnp.int32))


_add_small = seeds_last(_add_plain, _add_seeds)
