"""What the engines ask of an adversary."""

import abc
import contextlib
import math
from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree, added, static
from jaxcorrl.base.states import same_kind
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.successors import Successors
from jaxcorrl.tabular.transitions import next_states_of

KINDS = ("blind", "policy", "step")  # by what they see, the weakest first
MEASURES = ("worst", "visited")


class Adversary(Pytree, abc.ABC):
    """An attack, written for one seed. Subclasses become frozen dataclasses and pytrees.

    It sees the clean model and past episodes, and never the policy that it is about to meet. The
    engine measures what each `Corruption` costs, and weakens it to fit the budgets. With
    `measure="worst"` a step costs the largest change over all pairs, and with "visited" only the
    change at the pair that the learner visits.

    An adversary that ignores history should also define `next_change(episode)`: the first later
    episode whose corruption may differ, or infinity. Its `update` is then never called, and the
    leap engine can run it. Until that episode, the engines may go on playing what they measured.
    """

    _: KW_ONLY
    reward_budget: Any = math.inf  # the most C^r that it may spend
    transition_budget: Any = math.inf  # the most C^p
    measure: str = added(was="worst", static=True)

    def __post_init__(self) -> None:
        checks.one_of("measure", self.measure, MEASURES)
        self._set(
            reward_budget=checks.number("reward_budget", self.reward_budget, low=0),
            transition_budget=checks.number("transition_budget", self.transition_budget, low=0),
        )

    def check(self, mdp: MDP) -> None:
        """Raise a ValueError if the attack does not fit the model. It is called before any work."""

    def init(self, key: Array, mdp: MDP) -> Any:
        """Return the first state, any pytree of arrays."""
        return ()

    @abc.abstractmethod
    def corrupt(self, state: Any, episode: Array) -> Corruption:
        """Return the corruption of an episode.

        Episodes count from 0, as int32 in the scan engine and as float64 in the leap engine.
        """

    def update(self, state: Any, policy: Array, trajectory: Trajectory) -> Any:
        """Return the state after an episode of policy [H, S]."""
        return state

    def target_actions(self, mdp: MDP) -> Array | None:
        """Return the actions that it wants the learner to take, bool [S, A] or [H, S, A], or None.

        Runs then record `on_target`, the number of episodes in which the learner did.
        """
        return None

    def reach(self, state: Any, mdp: MDP) -> Array | None:
        """Return the next states [S, A, N] that its targets may add to the clean model's, or None.

        It is called on the first state, to make room in lists of successors. By default they are
        those of the first target, and every state if that is dense. A target that leaves its reach
        is not played, and costs NaN.
        """
        target = asked_by(mdp, self, state, jnp.int32(0)).transitions
        if target is None or isinstance(target, Successors):
            return None if target is None else target.next_states
        return next_states_of(jnp.asarray(target))


class Sighting(Pytree):
    """What an adversary that sees the policy is shown."""

    policy: Array  # int [H, S]
    regret: Array  # [], of one episode of it in the clean model, in the user's units


class PolicyAdversary(Adversary):
    """An attack that also sees the episode's policy, before it chooses the model."""

    @abc.abstractmethod
    def corrupt(self, state: Any, episode: Array, policy: Array) -> Corruption:  # type: ignore[override]
        """Return the corruption of an episode in which policy [H, S] is about to be played."""

    def respond(self, state: Any, episode: Array, policy: Array, regret: Array) -> Corruption:
        """What the engine calls. Override it to use the policy's regret, which it has at hand."""
        return self.corrupt(state, episode, policy)


class Step(Pytree):
    """One step of an episode, after its outcome is drawn and before the learner sees it."""

    episode: Array  # int32 [], from 0
    index: Array  # int32 [], h, from 0
    state: Array  # int32 []
    action: Array  # int32 []
    reward: Array  # [], as drawn, on the [0, 1] scale
    next_state: Array  # int32 []
    policy: Array  # int32 [H, S], the episode's
    key: Array  # for the adversary's own draws


class StepAdversary(Adversary):
    """An attack that sees each step, and may change its reward and its next state.

    It pays |change of reward|, and 2 for a changed next state, from which the episode then goes on.
    Beyond a budget a reward's change is cut down to fit, and a next state's is dropped. Rewards are
    not clipped to [0, 1].
    """

    _: KW_ONLY
    measure: str = static(default="visited")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.measure != "visited":
            raise InputError("measure must be 'visited' for an attack that changes single steps")

    @abc.abstractmethod
    def tamper(self, state: Any, step: Step) -> tuple[Any, Step]:
        """Return the state, and the step to show: `step.replace(reward=..., next_state=...)`."""

    def corrupt(self, state: Any, episode: Array) -> Corruption:
        """It leaves the model alone."""
        return Corruption()

    def reach(self, state: Any, mdp: MDP) -> Array | None:
        """As for an `Adversary`. By default every state, if `tamper` replaces `next_state`."""
        return jnp.arange(mdp.num_states)[None, None] if self.changes(state, mdp)[1] else None

    def changes(self, state: Any, mdp: MDP) -> tuple[bool, bool]:
        """Whether `tamper` replaces the reward, and the next state."""
        first, policy = jnp.int32(0), _any_policy(mdp)
        step = Step(first, first, first, first, jnp.zeros(()), first, policy, jax.random.key(0))
        shown = self.checked_tamper(state, step)[1]
        return shown.reward is not step.reward, shown.next_state is not step.next_state

    def checked_tamper(self, state: Any, step: Step) -> tuple[Any, Step]:
        """`tamper`, with its results refused if they have the wrong form."""
        result, name = self.tamper(state, step), f"{type(self).__name__}.tamper"
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Step)):
            raise InputError(f"{name} must return its state and a step, got {result!r:.80}")
        reward, next_state = result[1].reward, result[1].next_state
        is_state = jnp.issubdtype(jnp.result_type(next_state), jnp.integer)
        if jnp.ndim(reward) or jnp.ndim(next_state) or not is_state:
            raise InputError(f"{name} must give one reward, and one integer as the next state")
        shown = step.replace(
            reward=reward if reward is step.reward else jnp.asarray(reward, step.reward.dtype),
            next_state=next_state
            if next_state is step.next_state
            else jnp.asarray(next_state, jnp.int32),
        )
        return same_kind(self, "tamper", state, result[0]), shown


CompositeState = tuple[MDP, tuple[Any, ...]]


class Composite(Adversary):
    """Each part keeps to its own budgets, in its own measure, and the whole to the composite's.

    The whole is measured at the visited pairs if any part is.
    """

    attacks: Any
    in_turn: ClassVar[bool] = False  # whether each part waits until those before it are over

    def __post_init__(self) -> None:
        super().__post_init__()
        parts = self.attacks if isinstance(self.attacks, list | tuple) else ()
        if not parts or not all(isinstance(part, Adversary) for part in parts):
            raise InputError(f"attacks must be a list of adversaries, got {self.attacks!r:.80}")
        self._set(attacks=tuple(parts))
        if any(part.measure == "visited" for part in parts):
            self._set(measure="visited")

    def check(self, mdp: MDP) -> None:
        for part in self.attacks:
            part.check(mdp)

    def init(self, key: Array, mdp: MDP) -> CompositeState:
        keys = jax.random.split(key, len(self.attacks))
        return mdp, tuple(part.init(own, mdp) for part, own in zip(self.attacks, keys, strict=True))

    def update(
        self, state: CompositeState, policy: Array, trajectory: Trajectory
    ) -> CompositeState:
        pairs = zip(self.attacks, state[1], strict=True)
        return state[0], tuple(
            own if is_oblivious(part) else part.update(own, policy, trajectory)
            for part, own in pairs
        )

    def target_actions(self, mdp: MDP) -> Array | None:
        """Those of the first part that has some."""
        targets = (part.target_actions(mdp) for part in self.attacks)
        return next((target for target in targets if target is not None), None)

    def reach(self, state: CompositeState, mdp: MDP) -> Array | None:
        pairs = zip(self.attacks, state[1], strict=True)
        lists = [
            jnp.broadcast_to(reach, (mdp.num_states, mdp.num_actions, reach.shape[-1]))
            for part, own in pairs
            if (reach := part.reach(own, mdp)) is not None
        ]
        return jnp.concatenate(lists, -1) if lists else None


def parts_of(adversary: Adversary) -> tuple[Adversary, ...]:
    """The attacks that a composite is made of, or none."""
    return adversary.attacks if isinstance(adversary, Composite) else ()


def is_oblivious(adversary: Adversary) -> bool:
    """Whether the adversary's schedule is fixed in advance."""
    if parts := parts_of(adversary):
        return all(is_oblivious(part) for part in parts)
    return hasattr(adversary, "next_change") and kind_of(adversary) == "blind"


def is_foreseeable(adversary: Adversary) -> bool:
    """Whether its costs, too, are fixed in advance."""
    return is_oblivious(adversary) and adversary.measure == "worst"


def kind_of(adversary: Adversary) -> str:
    """One of KINDS. A composite is of the strongest kind among its parts."""
    if parts := parts_of(adversary):
        return max(map(kind_of, parts), key=KINDS.index)
    if isinstance(adversary, StepAdversary):
        return "step"
    return "policy" if isinstance(adversary, PolicyAdversary) else "blind"


def asked_by(
    mdp: MDP, adversary: Adversary, state: Any, episode: Array, sighting: Sighting | None = None
) -> Corruption:
    """What it asks for, shown only what its kind may see. Without a sighting only shapes count."""
    if not isinstance(adversary, PolicyAdversary):
        return adversary.corrupt(state, episode)
    sighting = sighting or Sighting(_any_policy(mdp), jnp.zeros(()))
    return adversary.respond(state, episode, sighting.policy, sighting.regret)


def touches(mdp: MDP, adversary: Adversary, state: Any) -> tuple[bool, bool]:
    """Whether it may spend C^r, and C^p."""
    if parts := parts_of(adversary):
        each = [touches(mdp, part, own) for part, own in zip(parts, state[1], strict=True)]
        return any(rewards for rewards, _ in each), any(moves for _, moves in each)
    if isinstance(adversary, StepAdversary):
        return adversary.changes(state, mdp)
    target = asked_by(mdp, adversary, state, jnp.int32(0))
    return target.rewards is not None, target.transitions is not None


def _any_policy(mdp: MDP) -> Array:
    return jnp.zeros((mdp.horizon, mdp.num_states), jnp.int32)


@contextlib.contextmanager
def as_episode(episode: Any) -> Iterator[Array]:
    """Give a Python or NumPy number as an engine would, with x64 on meanwhile if it needs that."""
    if isinstance(episode, Array):
        yield episode
    elif episode < 2**31 - 1:
        yield jnp.int32(episode)
    else:
        with jax.enable_x64(True):
            yield jnp.float64(float(episode))
