"""What a learner knows about the model: visits and reward sums, pooled over steps."""

import functools

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.numerics.batching import is_small
from jaxcorrl.numerics.cells import add_at, take_at
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular.rollout import Trajectory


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

    def add(self, trajectory: Trajectory, slot: Array | int = 0) -> "Tally":
        """Return the tally with one more episode in it, at a slot if it has a leading axis."""
        nothing = jnp.zeros_like(self.rewards.total)
        transitions, earned = add_episode(self.transitions, nothing, trajectory, slot)
        return Tally(transitions, self.rewards.add(earned))

    def slot(self, slot: Array) -> Counts:
        """The counts at one slot of a leading axis."""

        def take(table: Array) -> Array:
            cells = jnp.arange(table[0].size, dtype=jnp.int32).reshape(table.shape[1:])
            return take_at(table, slot * cells.size + cells, small=is_small(*cells.shape[:2]))

        rewards = take(self.rewards.total)
        return Counts(take(self.transitions).astype(rewards.dtype), rewards)

    @property
    def counts(self) -> Counts:
        return Counts(self.transitions.astype(self.rewards.total.dtype), self.rewards.total)


def add_episode(
    transitions: Array, rewards: Array, trajectory: Trajectory, slot: Array | int = 0
) -> tuple[Array, Array]:
    """Add an episode to counts [..., S, A, S] and reward sums [..., S, A], at a leading slot."""
    states, actions = rewards.shape[-2:]
    small = is_small(states, actions)
    pairs = (slot * states + trajectory.states) * actions + trajectory.actions
    once = jnp.ones(pairs.shape, transitions.dtype)
    return (
        add_at(transitions, pairs * states + trajectory.next_states, once, small=small),
        add_at(rewards, pairs, trajectory.rewards, small=small),
    )
