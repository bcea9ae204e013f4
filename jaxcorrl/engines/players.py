"""Both kinds of learner as the scan engine sees them: one policy and its regret per episode."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.base.states import same_kind
from jaxcorrl.engines.arguments import LearnerState
from jaxcorrl.engines.phases import Mixture, empty_tally
from jaxcorrl.engines.task import Task
from jaxcorrl.learners.contract import PhasedLearner, features_for
from jaxcorrl.numerics.sampling import as_key, to_uniform
from jaxcorrl.tabular.counts import Tally, nodes_in
from jaxcorrl.tabular.layout import Layout
from jaxcorrl.tabular.rollout import Choice, Trajectory
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.successors import Successors

_LAST_EPISODE = 2**31 - 1
_MAX_COMPARED = 64


class Move(Pytree):
    """A player's policy for one episode, and what the engine knows about it."""

    choice: Choice
    regret: Array  # []
    on_target: Array | None  # []

    @classmethod
    def of(cls, task: Task, policy: Array) -> "Move":
        policy, regret = task.policy_regret(policy)
        return cls(Choice.of(policy), regret, task.on_target(policy))


class EpisodicPlayer(Pytree):
    """The player of a `Learner`, which only passes each call on."""

    learner: LearnerState

    def act(self, task: Task, stream: Array) -> tuple["EpisodicPlayer", Move]:
        shown = features_for(task.episodic_learner, task.mdp.features)
        learner, policy = task.episodic_learner.act(self.learner, as_key(stream), *shown)
        player = EpisodicPlayer(same_kind(task.learner, "act", self.learner, learner))
        return player, Move.of(task, policy)

    def update(self, task: Task, trajectory: Trajectory, stream: Array) -> "EpisodicPlayer":
        shown = features_for(task.episodic_learner, task.mdp.features)
        learner = task.episodic_learner.update(self.learner, trajectory, as_key(stream), *shown)
        return EpisodicPlayer(same_kind(task.learner, "update", self.learner, learner))


class PhasedPlayer(Pytree):
    """The player of a `PhasedLearner`. It draws each episode's policy and keeps the counts."""

    learner: LearnerState
    mixture: Mixture
    thresholds: Array  # [K - 1], the cumulative probabilities
    tally: Tally  # [K, ...] or pooled, this phase's
    recent: Array  # reward sums that `settle` has yet to add to the tally
    end: Array  # int32 [], the episode before which the engine must call `replan`
    slot: Array  # int32 [], this episode's

    @classmethod
    def start(
        cls, spec: Spec, learner: PhasedLearner, state: LearnerState, targeted: bool
    ) -> "PhasedPlayer":
        slots = learner.num_slots(state)
        tally = empty_tally(spec, learner, state)
        mixture, recent = Mixture.empty(spec, slots, targeted), tally.rewards.total
        return cls(state, mixture, jnp.zeros(slots - 1), tally, recent, jnp.int32(0), jnp.int32(0))

    def replan(self, plan: Callable, stream: Array) -> "PhasedPlayer":
        """`plan` is `next_phase` or `checked_phase`, from its argument `state` on."""
        learner, mixture, length = plan(self.learner, self.settle().tally.counts, as_key(stream))
        return self.replace(
            learner=learner,
            mixture=mixture,
            thresholds=jnp.cumsum(mixture.probabilities)[:-1],
            tally=jax.tree.map(jnp.zeros_like, self.tally),
            recent=jnp.zeros_like(self.recent),
            end=self.end + jnp.minimum(length.astype(jnp.int32), _LAST_EPISODE - self.end),
        )

    def act(self, task: Task, stream: Array) -> tuple["PhasedPlayer", Move]:
        return self.draw(stream)

    def draw(self, stream: Array) -> tuple["PhasedPlayer", Move]:
        mixture, take = self.mixture, Layout.of(self.tally.transitions).take
        drawn = _count_passed(take, self.thresholds, to_uniform(stream[0]))
        on_target = None if mixture.on_target is None else take(mixture.on_target, drawn)
        move = Move(Choice(mixture.policies, drawn), take(mixture.regrets, drawn), on_target)
        return self.replace(slot=take(mixture.slots, drawn)), move

    def update(self, task: Task, trajectory: Trajectory, stream: Array) -> "PhasedPlayer":
        return self.counted(task.phased_learner, trajectory)

    def counted(self, learner: PhasedLearner, trajectory: Trajectory) -> "PhasedPlayer":
        slot = 0 if learner.pool_slots else self.slot
        moves, recent = self.tally.count(trajectory, self.recent, slot)
        return self.replace(tally=self.tally.replace(transitions=moves), recent=recent)

    def settle(self) -> "PhasedPlayer":
        """Move the recent rewards to the compensated sums, which is too slow for every episode."""
        tally = self.tally.replace(rewards=self.tally.rewards.add(self.recent))
        return self.replace(tally=tally, recent=jnp.zeros_like(self.recent))


def layout_of(player: Pytree, states: int, actions: int) -> Layout:
    """That of the learner's counts, which are most of what an episode reads."""
    lists = nodes_in(player, Successors)
    return Layout.of(lists[0]) if lists else Layout.dense(states, actions)


def _count_passed(take: Callable, thresholds: Array, point: Array) -> Array:
    """How many of the rising thresholds lie at or below a point. Many are searched by halving."""
    if len(thresholds) <= _MAX_COMPARED:
        return jnp.sum(thresholds <= point, dtype=jnp.int32)

    def halve(passed: Array, stride: Array) -> tuple[Array, None]:
        tried = jnp.minimum(passed + stride, len(thresholds))
        return jnp.where(take(thresholds, tried - 1) <= point, tried, passed), None

    strides = 2 ** jnp.arange(len(thresholds).bit_length(), dtype=jnp.int32)
    return lax.scan(halve, jnp.int32(0), strides, reverse=True)[0]
