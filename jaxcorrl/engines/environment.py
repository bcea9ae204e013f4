"""The protocol without a learner, for a loop of the user's own."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.attacks.budget.ledger import samples_changed, total_spent
from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.engines.arguments import (
    check_adversary,
    check_key,
    check_was_played,
    in_working_precision,
    stream_from,
    with_strong_types,
    without_derivatives,
)
from jaxcorrl.engines.batching import in_layout
from jaxcorrl.engines.behaviour import Code
from jaxcorrl.engines.episode import EpisodeState, episode_bits, play_against, words_needed
from jaxcorrl.engines.players import Move
from jaxcorrl.engines.scan import MAX_STEPS
from jaxcorrl.engines.task import Task, slots_of
from jaxcorrl.engines.tracing import depends_on
from jaxcorrl.tabular.layout import Layout
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.policies import check_policy
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.successors import Shared

_ANY_STREAM = np.zeros(2, np.uint32)


class EnvironmentState(Pytree):
    """One seed's run so far. Its numbers are cumulative, as those of a `Run` are."""

    reward_corruption: Array  # [], C^r
    transition_corruption: Array  # [], C^p
    _run: EpisodeState
    _task: Task | None  # the seed's own, if the attack draws part of it or has changed
    _code: Code = static()  # the user's, when the run began
    _horizon: int = static()

    @property
    def episodes(self) -> Array:
        """int32 [], how many have been played."""
        return self._run.episode

    @property
    def regret(self) -> Array:
        """[], exact, in the clean MDP and the user's reward units."""
        return self._run.regret.total

    @property
    def corrupted_episodes(self) -> Array:
        """int32 []."""
        return self._run.corrupted

    @property
    def corrupted_samples(self) -> Array:
        """[], as in a `Run`."""
        counted = samples_changed(self._run.ledger)
        return self._horizon * self._run.corrupted.astype(float) if counted is None else counted

    @property
    def on_target(self) -> Array | None:
        """[], the episodes that followed the attack's target, if it has one."""
        return self._run.followed


class Environment(Pytree):
    """A model under attack, as pure functions for one seed. Use `jit`, `vmap` and `scan` on them.

    It is the scan engine's own episode, so the same key and policies give `simulate`'s numbers.

    Args:
        mdp: the clean model.
        adversary: the attack, of any kind, or None.
    """

    mdp: MDP
    adversary: Adversary | None = None
    _task: Task = dataclasses.field(init=False, repr=False)
    _differs_by_seed: bool = static(init=False)
    _code: Code = static(init=False)  # the user's, when the task was made

    def __post_init__(self) -> None:
        adversary = check_adversary(self.mdp, self.adversary)
        task_of = functools.partial(_task_of, *without_derivatives((self.mdp, adversary)))
        code = Code.of(self.mdp, None, adversary, 1)
        with code.in_force():
            task, differs = task_of(_ANY_STREAM), depends_on(task_of, _ANY_STREAM)
        self._set(adversary=adversary, _task=task, _differs_by_seed=differs, _code=code)

    def spec(self, episodes: float) -> Spec:
        """What a learner's `init` is told, for a run of a planned length.

        A large model's counts are lists of successors, as in `simulate`, if the environment was
        built outside `jit` and `vmap`. Otherwise they are dense.
        """
        episodes = checks.whole("episodes", episodes, high=MAX_STEPS // self.mdp.horizon)
        return Spec.of(in_working_precision(self.mdp), episodes).replace(_slots=self._slots)

    def init(self, key: Array) -> EnvironmentState:
        """The state before the first episode. It carries all the randomness of the run."""
        code = Code.of(self.mdp, None, self.adversary, 1)
        with code.in_force():
            return _init(self, check_key(key), code)

    def features(self, state: EnvironmentState) -> Array:
        """Those of the episode that `play` plays next, [S, A, d]. Fresh arms are known only so."""
        if self.mdp.features is None:
            raise InputError("this MDP has no features")
        with state._code.in_force():
            return _features(self, state)

    def play(
        self, state: EnvironmentState, policy: ArrayLike
    ) -> tuple[EnvironmentState, Trajectory]:
        """Play one episode of a policy, integers [H, S] or [S].

        The trajectory is what a learner sees: corrupted, and with rewards on the [0, 1] scale.
        Under `jit`, an action that does not exist makes the regret NaN.
        """
        if not isinstance(state, EnvironmentState):
            raise InputError(f"state must come from init or play, got {type(state).__name__}")
        if jnp.ndim(state.episodes):
            raise InputError("state must be one seed's; use jax.vmap for many")
        if checks.is_traced(policy):
            policy = jnp.asarray(policy)
            if not jnp.issubdtype(policy.dtype, jnp.integer):
                raise InputError(f"policy must hold integers, got {policy.dtype}")
        with state._code.in_force():
            state, trajectory = _play(self, state, check_policy(self.mdp, policy))
        check_was_played(self._task.adversary, state.reward_corruption, state.transition_corruption)
        return state, trajectory

    @functools.cached_property
    def _slots(self) -> Shared | None:
        """The slots of a learner's counts. They outlive any trace, so they cannot be traced."""
        if checks.is_traced(self._task.mdp):
            return None
        with self._code.in_force():
            task_of = functools.partial(_task_of, self.mdp, self._task.adversary)
            if self._differs_by_seed and depends_on(lambda x: task_of(x).mdp, _ANY_STREAM):
                return None
        return slots_of(self._task.mdp)


def code_of(state: EnvironmentState) -> Code:
    return state._code


def task_and_run(environment: Environment, state: EnvironmentState) -> tuple[Task, EpisodeState]:
    """A seed's run as the engine's own code takes it."""
    return state._task or environment._task, state._run


def moved_on(state: EnvironmentState, task: Task, run: EpisodeState) -> EnvironmentState:
    """The state after the episode that `run` has just recorded."""
    spent = total_spent(task.adversary, run.ledger.total, task.gaps.dtype)
    # Past this the clock would wrap, and the draws repeat. Traced code cannot raise.
    regret = jnp.where(run.episode < MAX_STEPS, task.reported(run.regret.total, spent), jnp.nan)
    run = run.replace(episode=run.episode + 1, regret=run.regret.replace(total=regret))
    return state.replace(reward_corruption=spent[0], transition_corruption=spent[1], _run=run)


@jax.jit
def _task_of(mdp: MDP, adversary: Adversary, stream: Array) -> Task:
    return Task.of(stream, in_working_precision(mdp), None, adversary)


@functools.partial(jax.jit, static_argnames="code")
def _init(environment: Environment, key: Array, code: Code) -> EnvironmentState:
    stream, adversary = stream_from(key), environment._task.adversary
    is_own = environment._differs_by_seed or code != environment._code
    task = _task_of(environment.mdp, adversary, stream) if is_own else None
    run = EpisodeState.first(
        task or environment._task, stream, in_working_precision(environment.mdp)
    )
    zero, horizon = jnp.zeros(()), environment.mdp.horizon
    return with_strong_types(EnvironmentState(zero, zero, run, task, code, horizon))


@jax.jit
def _features(environment: Environment, state: EnvironmentState) -> Array | None:
    task, run = task_and_run(environment, state)
    return task.in_episode(run.stream, run.episode).mdp.features


@jax.jit
def _play(
    environment: Environment, state: EnvironmentState, policy: Array
) -> tuple[EnvironmentState, Trajectory]:
    task, run = task_and_run(environment, state)
    task = task.in_episode(run.stream, run.episode)
    draw = in_layout(Layout.of(task.mdp.table), functools.partial(episode_bits, words_needed(task)))
    _, bits = draw(run.stream, run.episode)
    run, trajectory, _ = play_against(task, bits, run.episode, run, Move.of(task, policy))
    return moved_on(state, task, run), trajectory
