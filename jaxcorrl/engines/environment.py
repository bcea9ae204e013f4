"""The protocol without a learner, for a loop of the user's own."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.attacks import budget
from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.engines.arguments import (
    check_adversary,
    check_key,
    in_working_precision,
    stream_from,
    with_strong_types,
    without_derivatives,
)
from jaxcorrl.engines.batching import in_layout
from jaxcorrl.engines.episodes import Standing, episode_bits, play_against, words_needed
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


class EnvironmentState(Pytree):
    """One seed's run so far. Its numbers are cumulative, as those of a `Run` are."""

    reward_corruption: Array  # [], C^r
    transition_corruption: Array  # [], C^p
    _standing: Standing
    _task: Task | None  # the seed's own, if the attack draws its schedule or its reach

    @property
    def episodes(self) -> Array:
        """int32 [], how many have been played."""
        return self._standing.episode

    @property
    def regret(self) -> Array:
        """[], exact, in the clean MDP and the user's reward units."""
        return self._standing.regret.total

    @property
    def corrupted_episodes(self) -> Array:
        """int32 []."""
        return self._standing.corrupted

    @property
    def on_target(self) -> Array | None:
        """[], the episodes that followed the attack's target, if it has one."""
        return self._standing.followed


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

    def __post_init__(self) -> None:
        adversary = check_adversary(self.mdp, self.adversary)
        task_of = functools.partial(_task_of, *without_derivatives((self.mdp, adversary)))
        stream = jnp.zeros(2, jnp.uint32)
        self._set(
            adversary=adversary, _task=task_of(stream), _differs_by_seed=depends_on(task_of, stream)
        )

    def spec(self, episodes: float) -> Spec:
        """What a learner's `init` is told, for a run of a planned length.

        A large model's counts are lists of successors, as in `simulate`, if the environment was
        built outside `jit` and `vmap`. Otherwise they are dense.
        """
        episodes = checks.whole("episodes", episodes, high=MAX_STEPS // self.mdp.horizon)
        return Spec.of(in_working_precision(self.mdp), episodes).replace(_slots=self._slots)

    def init(self, key: Array) -> EnvironmentState:
        """The state before the first episode. It carries all the randomness of the run."""
        return _init(self, check_key(key))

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
        return _play(self, state, check_policy(self.mdp, policy))

    @functools.cached_property
    def _slots(self) -> Shared | None:
        """Those in a learner's state outlive any trace, so they cannot be traced."""
        if self._differs_by_seed or checks.is_traced(self._task.mdp):
            return None
        return slots_of(self._task.mdp)


def opened(environment: Environment, state: EnvironmentState) -> tuple[Task, Standing]:
    """A seed's run as the engine's own code takes it."""
    return state._task or environment._task, state._standing


def closed(state: EnvironmentState, task: Task, standing: Standing) -> EnvironmentState:
    """The state after the episode that `standing` has just booked."""
    # Past this the clock would wrap, and the draws repeat. Traced code cannot raise.
    regret = jnp.where(standing.episode < MAX_STEPS, standing.regret.total, jnp.nan)
    standing = standing.replace(
        episode=standing.episode + 1, regret=standing.regret.replace(total=regret)
    )
    spent = budget.spent(task.adversary, standing.ledger.total, task.gaps.dtype)
    return EnvironmentState(spent[0], spent[1], standing, state._task)


@jax.jit
def _task_of(mdp: MDP, adversary: Adversary, stream: Array) -> Task:
    return Task.of(stream, in_working_precision(mdp), None, adversary)


@jax.jit
def _init(environment: Environment, key: Array) -> EnvironmentState:
    stream, adversary = stream_from(key), environment._task.adversary
    task = _task_of(environment.mdp, adversary, stream) if environment._differs_by_seed else None
    standing = Standing.first(stream, in_working_precision(environment.mdp), adversary)
    return with_strong_types(EnvironmentState(jnp.zeros(()), jnp.zeros(()), standing, task))


@jax.jit
def _play(
    environment: Environment, state: EnvironmentState, policy: Array
) -> tuple[EnvironmentState, Trajectory]:
    task, standing = opened(environment, state)
    draw = in_layout(Layout.of(task.mdp.table), functools.partial(episode_bits, words_needed(task)))
    _, bits = draw(standing.stream, standing.episode)
    standing, trajectory, _ = play_against(
        task, bits, standing.episode, standing, Move.of(task, policy)
    )
    return closed(state, task, standing), trajectory
