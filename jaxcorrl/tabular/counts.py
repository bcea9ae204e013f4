"""What a learner knows about the model: visits and reward sums.

They are pooled over steps, unless the model differs by step. Then H comes before [S, A].
"""

import math
import operator
from typing import TypeVar, cast

import jax
import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular.dense import check_dense_size
from jaxcorrl.tabular.layout import Layout
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.successors import Successors
from jaxcorrl.tabular.transitions import Transitions, table_of, weights_of, with_weights

Node = TypeVar("Node")


class Counts(Pytree):
    """Visits and reward sums, as floats. Leading axes, such as a phase's slots, are allowed."""

    transitions: Transitions  # [..., S, A, S], how often each pair led to each state
    rewards: Array  # [..., S, A], sums on the [0, 1] scale

    @classmethod
    def of(cls, spec: Spec, leading: tuple[int, ...] = ()) -> "Counts":
        """Empty counts, in the layout that suits the task."""
        return Tally.of(spec, leading).counts

    def __add__(self, other: "Counts") -> "Counts":
        moves = operator.add(self.transitions, other.transitions)
        return Counts(moves, self.rewards + other.rewards)

    def __getitem__(self, index: Array | int) -> "Counts":
        return Counts(self.transitions[index], self.rewards[index])

    @property
    def visits(self) -> Array:
        """n(s, a), [..., S, A]."""
        return Layout.of(self.transitions).row_sums(self.transitions)

    @property
    def mean_transitions(self) -> Transitions:
        """The empirical model [..., S, A, S], with a row of zeros for each unseen pair."""
        shares = weights_of(self.transitions) / self._divisor[..., None]
        return with_weights(self.transitions, shares)

    @property
    def mean_rewards(self) -> Array:
        """The empirical means [..., S, A], 0 for unseen pairs."""
        return self.rewards / self._divisor

    @property
    def _divisor(self) -> Array:
        """Weighted or faded counts may lie between 0 and 1."""
        visits = self.visits
        return jnp.where(visits > 0, visits, 1)


class Tally(Pytree):
    """Counts that grow an episode at a time. Plain float32 would stop growing at 2^24."""

    transitions: Transitions  # uint32 [..., S, A, S]
    rewards: Sum  # [..., S, A]
    by_step: bool = static(default=False)

    @classmethod
    def of(cls, spec: Spec, leading: tuple[int, ...] = (), *, dense: bool = False) -> "Tally":
        """An empty tally, in the layout that suits the task, and by step if the model is."""
        shape, slots = (*leading, *spec.pairs), spec._slots
        if dense or slots is None:
            advice = "without dense=True, counts are lists of successors if the model's table is"
            check_dense_size((*spec.pairs[-2:], spec.num_states), "dense counts", advice)
            moves = jnp.zeros((*shape, spec.num_states), jnp.uint32)
            return cls(moves, Sum.zeros(shape), spec.by_step)
        moves = jnp.zeros((*shape, cast(Array, slots.next_states).shape[-1]), jnp.uint32)
        return cls(Successors(slots, moves), Sum.zeros(shape), spec.by_step)

    def add(self, trajectory: Trajectory, slot: Array | int = 0) -> "Tally":
        """Return the tally with one more episode in it, at a slot if it has a leading axis."""
        transitions, earned = self.count(trajectory, jnp.zeros_like(self.rewards.total), slot)
        return self.replace(transitions=transitions, rewards=self.rewards.add(earned))

    def count(
        self, trajectory: Trajectory, rewards: Array, slot: Array | int
    ) -> tuple[Transitions, Array]:
        """The transitions with an episode added, and its rewards added to other sums than ours."""
        layout, moves = Layout.of(self.transitions), weights_of(self.transitions)
        states, actions, width = moves.shape[-3:]
        pairs, paid = trajectory.states * actions + trajectory.actions, trajectory.rewards
        place = table_of(self.transitions).slots_of(layout.take, pairs, trajectory.next_states)
        # Only a move that no run can make has no slot. It must not pass unseen.
        place, paid = jnp.minimum(place, width - 1), jnp.where(place < width, paid, jnp.nan)
        if self.by_step:
            slot = slot * len(pairs) + jnp.arange(len(pairs), dtype=jnp.int32)
        pairs += slot * states * actions
        moves = layout.add(moves, pairs * width + place, jnp.ones(pairs.shape, moves.dtype))
        return with_weights(self.transitions, moves), layout.add(rewards, pairs, paid)

    def slot(self, slot: Array) -> Counts:
        """The counts at one slot of a leading axis."""

        def take(table: Array) -> Array:
            cells = jnp.arange(math.prod(table.shape[1:]), dtype=jnp.int32).reshape(table.shape[1:])
            return Layout.of(self.transitions).take(table, slot * cells.size + cells)

        rewards, moves = take(self.rewards.total), take(weights_of(self.transitions))
        return Counts(with_weights(self.transitions, moves.astype(rewards.dtype)), rewards)

    @property
    def counts(self) -> Counts:
        return Counts(self.transitions.astype(self.rewards.total.dtype), self.rewards.total)


def nodes_in(state: object, kind: type[Node]) -> list[Node]:
    """The parts of a learner's state that are of a class."""
    found = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, kind))
    return [node for node in found if isinstance(node, kind)]
