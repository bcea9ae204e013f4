"""Any learner with `act` and `update`, batched as in the scan engine, for a user's own loop."""

import functools
from collections.abc import Callable
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.engines.arguments import (
    LearnerState,
    check_class,
    with_strong_types,
)
from jaxcorrl.engines.batching import in_layout
from jaxcorrl.engines.phases import checked_phase
from jaxcorrl.engines.players import PhasedPlayer, layout_of
from jaxcorrl.engines.replanning import replan_ended
from jaxcorrl.learners.contract import Learner, PhasedLearner, check_fit
from jaxcorrl.numerics.batching import plain_vmap, rarely
from jaxcorrl.numerics.sampling import random_bits, stream_of
from jaxcorrl.numerics.seeds import as_one_seed
from jaxcorrl.tabular.counts import nodes_in
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.successors import WITHHELD, Shared, lend
from jaxcorrl.tabular.transitions import Transitions

_EPISODES_PER_SETTLING = 32


def as_learner(phased: PhasedLearner | Learner) -> Learner:
    """A `Learner` that plays the given one with the same law as `simulate` does.

    For a phased learner it keeps each phase's counts, calls `plan` when the phase is over, and
    draws each episode's policy. A `Learner` only gains the engine's speed under `vmap`. In either
    case the given learner's own state is `state.learner`.
    """
    check_class("the learner", phased, PhasedLearner, Learner)
    if isinstance(phased, _Wrapper):
        return phased
    return Unphased(phased) if isinstance(phased, PhasedLearner) else Batched(phased)


class _Wrapper(Learner):
    learner: Any

    @property
    def reads_features(self) -> bool:
        return self.learner.reads_features

    def check(self, spec: Spec) -> None:
        check_fit(self.learner, spec)

    def fill_known(
        self, transitions: Transitions, horizon: int, corruption: Callable[[], Array]
    ) -> Self:
        return self.replace(learner=self.learner.fill_known(transitions, horizon, corruption))

    def diagnostics(self, state: Any) -> dict[str, Array]:
        return self.learner.diagnostics(state.learner)

    def _first(self, key: Array, spec: Spec) -> Any:
        self.check(spec)
        return with_strong_types(self.learner.init(key, spec))


class BatchedState(Pytree):
    learner: Any
    sizes: tuple[int, int] = static()  # S, A


class Batched(_Wrapper):
    def init(self, key: Array, spec: Spec) -> BatchedState:
        return BatchedState(self._first(key, spec), (spec.num_states, spec.num_actions))

    def act(self, state: BatchedState, key: Array, *features: Array) -> tuple[BatchedState, Array]:
        own, policy = self._call("act", state, key, *features)
        return state.replace(learner=own), policy

    def update(
        self, state: BatchedState, trajectory: Trajectory, key: Array, *features: Array
    ) -> BatchedState:
        return state.replace(learner=self._call("update", state, trajectory, key, *features))

    def _call(self, method: str, state: BatchedState, *arguments: Any) -> Any:
        def call(learner: Learner, lists: Array | None, own: Any, *arguments: Any) -> Any:
            return lend(getattr(learner, method)(lend(own, Shared(lists)), *arguments), WITHHELD)

        slots, batched = _slots_in(state), in_layout(layout_of(state, *state.sizes), call)
        own = lend(state.learner, WITHHELD)
        return lend(batched(self.learner, slots.next_states, own, *arguments), slots)


class UnphasedState(Pytree):
    player: PhasedPlayer
    episode: Array  # int32 [], how many it has seen

    @property
    def learner(self) -> LearnerState:
        return self.player.learner


class Unphased(_Wrapper):
    """A phase's tables stay with seeds first, since moving them would cost more than an episode."""

    def init(self, key: Array, spec: Spec) -> UnphasedState:
        player = PhasedPlayer.start(spec, self.learner, self._first(key, spec), targeted=False)
        return UnphasedState(player, jnp.int32(0))

    def act(self, state: UnphasedState, key: Array) -> tuple[UnphasedState, Array]:
        stream, slots = stream_of(key), _slots_in(state)
        shared, own = (self.learner, slots.next_states), lend(state, WITHHELD)
        player = lend(as_one_seed(_replan_batch, shared, (own, stream)), slots)
        with plain_vmap():
            player, move = player.draw(random_bits(stream, 1, 1))
        # A phase that cannot be played gives no action, and so a regret of NaN.
        policy = jnp.where(jnp.isnan(move.regret), -1, move.choice.policy)
        return state.replace(player=player), policy

    def update(self, state: UnphasedState, trajectory: Trajectory, key: Array) -> UnphasedState:
        with plain_vmap():
            player = state.player.counted(self.learner, trajectory)
        episode = state.episode + 1
        due = episode % _EPISODES_PER_SETTLING == 0
        return UnphasedState(rarely(due, PhasedPlayer.settle, player), episode)


def _replan_batch(axes: Any, arguments: Any) -> PhasedPlayer:
    shared, (states, streams) = arguments

    def replan(shared: Any, stream: Array, player: PhasedPlayer) -> PhasedPlayer:
        (learner, lists), shape = shared, player.mixture.policies.shape[1:]
        plan = functools.partial(checked_phase, learner, shape)
        return lend(lend(player, Shared(lists)).replan(plan, random_bits(stream, 0, 2)), WITHHELD)

    return replan_ended(replan, 0, axes[0], shared, states.episode, streams, states.player)


def _slots_in(state: Any) -> Shared:
    """A batching rule is traced later, so it must get them as an argument."""
    return next(iter(nodes_in(state, Shared)), WITHHELD)
