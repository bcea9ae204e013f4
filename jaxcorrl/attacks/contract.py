"""What the engines ask of an adversary. Each kind is a class, which says what it is shown."""

import abc
import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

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

AttackState = Any  # a pytree of arrays, in the form that each attack chooses


class PolicyView(Pytree):
    """What an adversary that sees the policy is shown."""

    policy: Array  # int [H, S]
    regret: Array  # [], of one episode of it in the clean model, in the user's units

    @classmethod
    def blank(cls, mdp: MDP) -> "PolicyView":
        return cls(jnp.zeros((mdp.horizon, mdp.num_states), jnp.int32), jnp.zeros(()))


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


def blank_step(mdp: MDP) -> Step:
    zero, view = jnp.int32(0), PolicyView.blank(mdp)
    return Step(zero, zero, zero, zero, jnp.zeros(()), zero, view.policy, jax.random.key(0))


class Adversary(Pytree, abc.ABC):
    """An attack, written for one seed. Subclasses become frozen dataclasses and pytrees.

    It sees the clean model and past episodes, and never the policy that it is about to meet. The
    engine measures what each `Corruption` costs, and weakens it to fit the budgets. With
    `measure="worst"` a step costs the largest change over all pairs, and with "visited" only the
    change at the pair that the learner visits.
    """

    _: KW_ONLY
    reward_budget: float | Array = math.inf  # the most C^r that it may spend
    transition_budget: float | Array = math.inf  # the most C^p
    measure: str = added(was="worst", static=True)
    sample_budget: float | Array = added(was=math.inf)  # the most steps that it may change

    def __post_init__(self) -> None:
        checks.one_of("measure", self.measure, MEASURES)
        self._set(
            reward_budget=checks.number("reward_budget", self.reward_budget, low=0),
            transition_budget=checks.number("transition_budget", self.transition_budget, low=0),
            sample_budget=checks.number("sample_budget", self.sample_budget, low=0),
        )
        is_limited = not checks.is_traced(self.sample_budget) and self.sample_budget < math.inf
        if is_limited and self.measure != "visited":
            raise InputError(
                "sample_budget counts the steps that are changed where the learner goes, so it "
                "needs measure='visited'"
            )

    def check(self, mdp: MDP) -> None:
        """Raise a ValueError if the attack does not fit the model. It is called before any work."""

    def init(self, key: Array, mdp: MDP) -> AttackState:
        """Return the first state, any pytree of arrays.

        The arrays that no method changes, such as the model's, are kept once for all seeds.
        """
        return ()

    @abc.abstractmethod
    def corrupt(self, state: AttackState, episode: Array) -> Corruption:
        """Return the corruption of an episode.

        Episodes count from 0, as int32 in the scan engine and as float64 in the leap engine.
        """

    def update(self, state: AttackState, policy: Array, trajectory: Trajectory) -> AttackState:
        """Return the state after an episode of policy [H, S]."""
        return state

    def next_change(self, episode: Array) -> ArrayLike:
        """Return the first later episode whose corruption may differ, or infinity.

        Override it only in an attack that ignores history. That gives it a fixed schedule: its
        `update` is never called, and the leap engine can run it. Until that episode, the engines
        may go on playing what they measured.
        """
        return episode + 1

    def target_actions(self, mdp: MDP) -> Array | None:
        """Return the actions that it wants the learner to take, bool [S, A] or [H, S, A], or None.

        Runs then record `on_target`, the number of episodes in which the learner did.
        """
        return None

    def reach(self, state: AttackState, mdp: MDP) -> Array | None:
        """Return the next states [S, A, N] that its targets may add to the clean model's, or None.

        It is called on the first state, to make room in lists of successors. By default they are
        those of the first target, and every state if that is dense. A target that leaves its reach
        cannot be played.
        """
        target = first_corruption(mdp, self, state).transitions
        if target is None or isinstance(target, Successors):
            return None if target is None else target.next_states
        return next_states_of(jnp.asarray(target))

    # The engines know the kinds apart by the members below. An attack need not override them.

    @property
    def adversary_kind(self) -> str:
        """What it sees beside the past: "blind" for nothing, "policy" or "step"."""
        return "blind"

    @property
    def has_fixed_schedule(self) -> bool:
        """Whether it is blind, and overrides `next_change`."""
        is_announced = type(self).next_change is not Adversary.next_change
        return is_announced and self.adversary_kind == "blind"

    def fitted(self, state: AttackState, mdp: MDP) -> "Adversary":
        """The attack that is played, if its timetable depends on what its targets cost."""
        return self

    def corruption_for(self, state: AttackState, episode: Array, view: PolicyView) -> Corruption:
        """Call `corrupt`, with no more of the view than its kind may see."""
        return self.corrupt(state, episode)

    def after_step(self, state: AttackState, step: Step) -> tuple[AttackState, Step]:
        """The state once a step has been drawn, and the step that it asks to show."""
        return state, step

    def may_spend(self, state: AttackState, mdp: MDP) -> tuple[bool, bool]:
        """Whether it corrupts rewards, and whether it corrupts transitions."""
        target = first_corruption(mdp, self, state)
        return target.rewards is not None, target.transitions is not None


class PolicyAdversary(Adversary):
    """An attack that also sees the episode's policy, before it chooses the model."""

    @abc.abstractmethod
    def corrupt(self, state: AttackState, episode: Array, policy: Array) -> Corruption:  # type: ignore[override]
        """Return the corruption of an episode in which policy [H, S] is about to be played."""

    def respond(
        self, state: AttackState, episode: Array, policy: Array, regret: Array
    ) -> Corruption:
        """What the engine calls. Override it to use the policy's regret, which it has at hand."""
        return self.corrupt(state, episode, policy)

    @property
    def adversary_kind(self) -> str:
        return "policy"

    def corruption_for(self, state: AttackState, episode: Array, view: PolicyView) -> Corruption:
        return self.respond(state, episode, view.policy, view.regret)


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
    def tamper(self, state: AttackState, step: Step) -> tuple[AttackState, Step]:
        """Return the state, and the step to show: `step.replace(reward=..., next_state=...)`."""

    def corrupt(self, state: AttackState, episode: Array) -> Corruption:
        """It leaves the model alone."""
        return Corruption()

    def reach(self, state: AttackState, mdp: MDP) -> Array | None:
        """As for an `Adversary`. By default every state, if `tamper` replaces `next_state`."""
        return jnp.arange(mdp.num_states)[None, None] if self.may_spend(state, mdp)[1] else None

    @property
    def adversary_kind(self) -> str:
        return "step"

    def after_step(self, state: AttackState, step: Step) -> tuple[AttackState, Step]:
        """Call `tamper`, and refuse results of the wrong form."""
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

    def may_spend(self, state: AttackState, mdp: MDP) -> tuple[bool, bool]:
        step = blank_step(mdp)
        shown = self.after_step(state, step)[1]
        return shown.reward is not step.reward, shown.next_state is not step.next_state


CompositeState = tuple[MDP, tuple[AttackState, ...]]


class Composite(Adversary):
    """Each part keeps to its own budgets, in its own measure, and the whole to the composite's.

    The whole is of the strongest kind among its parts, and is measured at the visited pairs if any
    part is.
    """

    attacks: Sequence[Adversary]
    in_turn: ClassVar[bool] = False  # whether each part waits until those before it are over

    def __post_init__(self) -> None:
        parts = self.attacks if isinstance(self.attacks, list | tuple) else ()
        if not parts or not all(isinstance(part, Adversary) for part in parts):
            raise InputError(f"attacks must be a list of adversaries, got {self.attacks!r:.80}")
        self._set(attacks=tuple(parts))
        checks.one_of("measure", self.measure, MEASURES)
        if any(part.measure == "visited" for part in parts):
            self._set(measure="visited")
        super().__post_init__()

    def with_states(self, state: CompositeState) -> Iterator[tuple[Adversary, AttackState]]:
        """Each part, and its own state."""
        return zip(self.attacks, state[1], strict=True)

    def check(self, mdp: MDP) -> None:
        for part in self.attacks:
            part.check(mdp)

    def init(self, key: Array, mdp: MDP) -> CompositeState:
        keys = jax.random.split(key, len(self.attacks))
        return mdp, tuple(part.init(own, mdp) for part, own in zip(self.attacks, keys, strict=True))

    def update(
        self, state: CompositeState, policy: Array, trajectory: Trajectory
    ) -> CompositeState:
        return state[0], tuple(
            after_episode(part, own, policy, trajectory) for part, own in self.with_states(state)
        )

    def target_actions(self, mdp: MDP) -> Array | None:
        """Those of the first part that has some."""
        targets = (part.target_actions(mdp) for part in self.attacks)
        return next((target for target in targets if target is not None), None)

    def reach(self, state: CompositeState, mdp: MDP) -> Array | None:
        lists = [
            jnp.broadcast_to(reach, (mdp.num_states, mdp.num_actions, reach.shape[-1]))
            for part, own in self.with_states(state)
            if (reach := part.reach(own, mdp)) is not None
        ]
        return jnp.concatenate(lists, -1) if lists else None

    @property
    def adversary_kind(self) -> str:
        return max((part.adversary_kind for part in self.attacks), key=KINDS.index)

    @property
    def has_fixed_schedule(self) -> bool:
        return all(part.has_fixed_schedule for part in self.attacks)

    def fitted(self, state: CompositeState, mdp: MDP) -> Adversary:
        parts = [part.fitted(own, mdp) for part, own in self.with_states(state)]
        is_same = all(new is old for new, old in zip(parts, self.attacks, strict=True))
        return self if is_same else self.replace(attacks=parts)

    def after_step(self, state: CompositeState, step: Step) -> tuple[CompositeState, Step]:
        """As if no part had a budget or had to wait. The engines keep the real accounts."""
        states = []
        for part, own in self.with_states(state):
            after, step = part.after_step(own, step)
            states.append(after)
        return (state[0], tuple(states)), step

    def may_spend(self, state: CompositeState, mdp: MDP) -> tuple[bool, bool]:
        each = [part.may_spend(own, mdp) for part, own in self.with_states(state)]
        return any(rewards for rewards, _ in each), any(moves for _, moves in each)


def parts_of(adversary: Adversary) -> tuple[Adversary, ...]:
    """The attacks that a composite is made of, or none."""
    return tuple(adversary.attacks) if isinstance(adversary, Composite) else ()


def with_all_parts(adversary: Adversary) -> list[Adversary]:
    """The attack and its parts at every depth, each composite before its own."""
    return [adversary, *(each for part in parts_of(adversary) for each in with_all_parts(part))]


def has_fixed_costs(adversary: Adversary) -> bool:
    """Whether what each episode costs is settled before the run."""
    return adversary.has_fixed_schedule and adversary.measure == "worst"


def first_corruption(mdp: MDP, adversary: Adversary, state: AttackState) -> Corruption:
    """What it asks for in the first episode, against an arbitrary policy."""
    return adversary.corruption_for(state, jnp.int32(0), PolicyView.blank(mdp))


def after_episode(
    adversary: Adversary, state: AttackState, policy: Array, trajectory: Trajectory
) -> AttackState:
    """Call `update`, unless the schedule is fixed, and refuse a state of another form."""
    if adversary.has_fixed_schedule:
        return state
    return same_kind(adversary, "update", state, adversary.update(state, policy, trajectory))


@contextlib.contextmanager
def as_episode(episode: Array | float) -> Iterator[Array]:
    """Give a Python or NumPy number as an engine would, with x64 on meanwhile if it needs that."""
    if isinstance(episode, Array):
        yield episode
    elif episode < 2**31 - 1:
        yield jnp.int32(episode)
    else:
        with jax.enable_x64(True):
            yield jnp.float64(float(episode))
