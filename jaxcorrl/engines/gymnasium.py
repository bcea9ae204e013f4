"""A model under attack as a Gymnasium environment, for agents that choose one action at a time."""

import functools
import math
from collections.abc import Callable
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.envs.registration import EnvSpec
from jax import Array, lax
from jax.tree_util import PyTreeDef
from jax.typing import ArrayLike

from jaxcorrl.attacks import NoAdversary
from jaxcorrl.attacks.contract import Adversary, Composite, with_all_parts
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.jax_settings import entry_point
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.engines.arguments import check_was_played
from jaxcorrl.engines.environment import (
    Environment,
    EnvironmentState,
    code_of,
    moved_on,
    task_and_run,
)
from jaxcorrl.engines.episode import StepCarry, Steps, adapted, episode_bits, view_of, words_needed
from jaxcorrl.engines.measures import blank_fields
from jaxcorrl.engines.players import Move
from jaxcorrl.engines.tracing import depends_on
from jaxcorrl.numerics.sampling import as_key
from jaxcorrl.tabular.mdp import MDP, in_user_units, refuse_fresh_arms
from jaxcorrl.tabular.policies import check_policy
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.stepping import Visit

_MAX_SHORT_RUNS = 10  # in a row, of one episode each


def to_gymnasium(
    mdp: MDP, adversary: Adversary | None = None, *, policy: Callable[[], ArrayLike] | None = None
) -> gymnasium.Env:
    """A `gymnasium.Env` whose observation is the tuple (step, state), with rewards in user units.

    An episode terminates after H steps. `reset(seed=...)` begins a new run, with full budgets, and
    `reset()` the run's next episode. `info` has the run's `episodes`, `reward_corruption` and
    `transition_corruption`, and after a step the `gap` of its action in the clean model.

    Args:
        mdp: the clean model.
        adversary: the attack, if any.
        policy: a function that `reset` calls for the episode's policy, integers [H, S] or [S],
            which the agent must then follow. Only with it does `info` have the exact `regret`,
            and can an attack that reads the policy be played.
    """
    return AttackedEnv(mdp, adversary, policy)


class _Turn(Pytree):
    """What is fixed once an episode has begun."""

    state: EnvironmentState  # before it
    steps: Steps
    move: Move


Observation = tuple[int, int]  # as a tuple, it is a key of a dict and an index of an array
Progress = tuple[StepCarry, Trajectory]  # the trajectory is filled in so far


class AttackedEnv(gymnasium.Env):
    def __init__(
        self, mdp: MDP, adversary: Adversary | None, policy: Callable[[], ArrayLike] | None
    ) -> None:
        self._environment, self._announce = Environment(mdp, adversary), policy
        refuse_fresh_arms(mdp, "to_gymnasium")
        self._adversary = adversary or NoAdversary()
        if not (policy is None or callable(policy)):
            raise InputError(f"policy must be a function that gives a policy, got {policy!r:.80}")
        self._policy = np.zeros((mdp.horizon, mdp.num_states), np.int32)
        if policy is None and depends_on(self._attack_on, self._policy):
            raise InputError(
                f"{type(adversary).__name__} reads each episode's policy, which an agent's actions "
                "do not show; pass policy=, a function that gives it, or use jaxcorrl.Environment"
            )
        sizes = mdp.horizon + 1, mdp.num_states
        self.observation_space = gymnasium.spaces.Tuple(map(gymnasium.spaces.Discrete, sizes))
        self.action_space = gymnasium.spaces.Discrete(mdp.num_actions)
        self.spec = EnvSpec("jaxcorrl/MDP-v0", functools.partial(_made, mdp, adversary, policy))
        self._state: EnvironmentState | None = None
        self._turn: _Turn | None = None
        self._progress: Any = None
        self._fixed: Any = None  # the environment and the turn, flattened once for all steps
        self._info: dict[str, Any] = {}
        self._index = self._position = self._short_runs = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        if self._announce is not None:
            self._policy = np.asarray(check_policy(self._environment.mdp, self._announce()))
        super().reset(seed=seed)
        if self._turn is not None and self._index:  # An episode that is cut short is paid for.
            self._state = _finish(self._environment, self._turn, self._progress, is_whole=False)
            self._read(self._state)
        if self._state is None or seed is not None:
            self._refuse_many_short_runs()
            self._state = self._environment.init(as_key(jnp.asarray(self._words())))
            self._read(self._state)
        self._turn, self._progress = _begin(
            self._environment, self._state, self._words(), self._policy
        )
        self._fixed = jax.tree.flatten((self._environment, self._turn))
        self._index, self._position = 0, int(self._progress[0].state)
        return self._observation(), dict(self._info)

    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self._turn is None:
            raise gymnasium.error.ResetNeeded("no episode is under way; call reset first")
        now = np.array([self._index, self._checked(action)], np.int32)
        self._progress, numbers = _step(*self._fixed, self._progress, now)
        position, reward, gap = np.asarray(numbers)
        self._index, self._position = self._index + 1, int(position)
        if is_over := self._index == self._environment.mdp.horizon:
            self._state = _finish(self._environment, self._turn, self._progress, is_whole=True)
            self._turn = None
            self._read(self._state)
        return self._observation(), float(reward), is_over, False, self._info | {"gap": float(gap)}

    def _checked(self, action: ArrayLike) -> int:
        given, count = np.asarray(action), self._environment.mdp.num_actions
        if given.shape or given.dtype.kind not in "iu" or not 0 <= given < count:
            raise InputError(f"action must be an integer from 0 to {count - 1}, got {action!r:.80}")
        promised = self._policy[self._index, self._position]
        if self._announce is not None and given != promised:
            raise InputError(
                f"action is {given}, but the episode's policy has {promised} at step "
                f"{self._index} in state {self._position}; draw any exploration into the policy"
            )
        return int(given)

    def _observation(self) -> Observation:
        return self._index, self._position

    def _words(self) -> np.ndarray:
        return self.np_random.integers(2**32, size=2, dtype=np.uint32)

    def _read(self, state: EnvironmentState) -> None:
        check_was_played(self._adversary, state.reward_corruption, state.transition_corruption)
        names = ["episodes", "reward_corruption", "transition_corruption"]
        if self._announce is not None:
            names += ["regret"] if state.on_target is None else ["regret", "on_target"]
        self._info = {name: np.asarray(getattr(state, name)).item() for name in names}

    def _refuse_many_short_runs(self) -> None:
        self._short_runs = self._short_runs + 1 if self._info.get("episodes") == 1 else 0
        if self._short_runs >= _MAX_SHORT_RUNS and not _never_changes(self._adversary):
            raise InputError(
                "every episode begins with reset(seed=...), which starts the attack and its "
                "budgets anew; give a seed to the first reset of a run only, or make a new "
                "environment for each run of one episode"
            )

    def _attack_on(self, policy: Array) -> object:
        """All that an episode shows and leaves behind, but for what is only said of the policy."""
        environment, words = self._environment, jnp.zeros(2, jnp.uint32)
        turn, progress = _begin(environment, environment.init(jax.random.key(0)), words, policy)
        fixed = jax.tree.flatten((environment, turn))
        progress, numbers = _step(*fixed, progress, jnp.zeros(2, jnp.int32))
        _, run = task_and_run(environment, _finish(environment, turn, progress, is_whole=True))
        return numbers, run.adversary, run.ledger


def _never_changes(attack: Adversary) -> bool:
    """Whether each of its episodes is like the first, so that starting anew makes no difference."""
    return attack.has_fixed_schedule and all(
        min(each.reward_budget, each.transition_budget, each.sample_budget) == math.inf
        and (isinstance(each, Composite) or each.next_change(jnp.int32(0)) == math.inf)
        for each in with_all_parts(attack)
    )


def _made(*arguments: Any, render_mode: None = None) -> AttackedEnv:
    return AttackedEnv(*arguments)


@jax.jit
@entry_point
def _begin(
    environment: Environment, state: EnvironmentState, words: Array, policy: Array
) -> tuple[_Turn, Progress]:
    task, run = task_and_run(environment, state)
    _, bits = episode_bits(words_needed(task), words, run.episode)
    with code_of(state).in_force():
        move = Move.of(task, policy)
        steps = Steps.begin(task, bits, run.episode, run, view_of(task, move))
    blank = blank_fields(task.mdp)["trajectory"]
    return _Turn(state, steps, move), (steps.first(run.adversary), blank)


@functools.partial(jax.jit, static_argnames="structure")
@entry_point
def _step(
    leaves: list[Array], structure: PyTreeDef, progress: Progress, now: Array
) -> tuple[Progress, Array]:
    """From the step's index and action [2], with the next state, reward and gap [3]."""
    environment, turn = structure.unflatten(leaves)
    task, _ = task_and_run(environment, turn.state)
    (carry, trajectory), (index, action) = progress, now
    visit = Visit(task.mdp, index, carry.state, action)
    words = jax.tree.map(lambda rows: rows[index], turn.steps.words)
    with code_of(turn.state).in_force():
        carry, seen = turn.steps.play(task, carry, visit, words)
    trajectory = jax.tree.map(
        lambda column, new: lax.dynamic_update_index_in_dim(column, new, index, 0),
        trajectory,
        seen,
    )
    # Scaling there and back would turn a reward of -1 into -0.99999994.
    is_mean = seen.rewards == visit.mean()
    reward = jnp.where(is_mean, visit.look(task.mdp.rewards), in_user_units(task.mdp, seen.rewards))
    gap = task.gap_unit * visit.look(task.gaps)
    return (carry, trajectory), jnp.stack([seen.next_states, reward, gap])


@functools.partial(jax.jit, static_argnames="is_whole")
@entry_point
def _finish(
    environment: Environment, turn: _Turn, progress: Progress, is_whole: bool
) -> EnvironmentState:
    task, run = task_and_run(environment, turn.state)
    own, costs = turn.steps.outcome(run.adversary, progress[0])
    if is_whole:
        with code_of(turn.state).in_force():
            own = adapted(task, own, turn.steps.policy, progress[1])
    return moved_on(turn.state, task, run.recorded(own, turn.move, costs))
