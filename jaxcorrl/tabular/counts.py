"""What a learner knows about the model: visits and reward sums, pooled over steps."""

import functools

import jax.numpy as jnp
from jax import Array

from jaxcorrl._pytree import Pytree
from jaxcorrl.tabular.batching import is_small, seeds_last
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.sums import Sum

_MAX_UNROLLED_STEPS = 32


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
        small = is_small(states, actions) and len(trajectory.states) <= _MAX_UNROLLED_STEPS
        return (_add_small if small else _add_plain)(self, trajectory)

    @property
    def counts(self) -> Counts:
        return Counts(self.transitions.astype(self.rewards.total.dtype), self.rewards.total)


def _add_plain(tally: Tally, trajectory: Trajectory) -> Tally:
    states, actions = trajectory.states, trajectory.actions
    earned = jnp.zeros_like(tally.rewards.total).at[states, actions].add(trajectory.rewards)
    transitions = tally.transitions.at[states, actions, trajectory.next_states].add(1)
    return Tally(transitions, tally.rewards.add(earned))


def _add_unrolled(tally: Tally, trajectory: Trajectory) -> Tally:
    """`_add_plain` with seeds last, where comparing every cell is faster than scattering."""
    states, actions = tally.transitions.shape[:2]
    pair_ids = jnp.arange(states * actions, dtype=jnp.int32).reshape(states, actions, 1)
    move_ids = pair_ids[:, :, None] * states + jnp.arange(states, dtype=jnp.int32)[:, None]
    transitions, earned = tally.transitions, jnp.zeros_like(tally.rewards.total)
    for step in range(len(trajectory.states)):
        pair = trajectory.states[step] * actions + trajectory.actions[step]
        transitions += move_ids == pair * states + trajectory.next_states[step]
        earned += jnp.where(pair_ids == pair, trajectory.rewards[step], 0)
    return Tally(transitions, tally.rewards.add(earned))


_add_small = seeds_last(_add_plain, _add_unrolled)
