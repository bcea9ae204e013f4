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
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.successors import Successors
from jaxcorrl.tabular.transitions import next_states_of


class Adversary(Pytree, abc.ABC):
    """An attack, written for one seed. Subclasses become frozen dataclasses and pytrees.

    It sees the clean model and past episodes, and never the policy that it is about to meet. The
    engine measures what each `Corruption` costs, and weakens it to fit the budgets.

    An adversary that ignores history should also define `next_change(episode)`: the first later
    episode whose corruption may differ, or infinity. Its `update` is then never called, and the
    leap engine can run it. Until that episode, the engines may go on playing what they measured.
    """

    _: KW_ONLY
    reward_budget: Any = math.inf  # the most C^r that it may spend
    transition_budget: Any = math.inf  # the most C^p

    def __post_init__(self) -> None:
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

    def reach(self, state: Any) -> Array | None:
        """Return the next states [S, A, N] that its targets may add to the clean model's, or None.

        It is called on the first state, to make room in lists of successors. By default they are
        those of the first target, and every state if that is dense. A target that leaves its reach
        is not played, and costs NaN.
        """
        target = self.corrupt(state, jnp.int32(0)).transitions
        if target is None or isinstance(target, Successors):
            return None if target is None else target.next_states
        return next_states_of(jnp.asarray(target))


CompositeState = tuple[MDP, tuple[Any, ...]]


class Composite(Adversary):
    """Each part keeps to its own budgets, and the whole to the composite's."""

    attacks: Any
    in_turn: ClassVar[bool] = False  # whether each part waits until those before it are over

    def __post_init__(self) -> None:
        super().__post_init__()
        parts = self.attacks if isinstance(self.attacks, list | tuple) else ()
        if not parts or not all(isinstance(part, Adversary) for part in parts):
            raise InputError(f"attacks must be a list of adversaries, got {self.attacks!r:.80}")
        self._set(attacks=tuple(parts))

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
        return state[0], tuple(part.update(own, policy, trajectory) for part, own in pairs)

    def reach(self, state: CompositeState) -> Array | None:
        mdp, pairs = state[0], zip(self.attacks, state[1], strict=True)
        lists = [
            jnp.broadcast_to(reach, (mdp.num_states, mdp.num_actions, reach.shape[-1]))
            for part, own in pairs
            if (reach := part.reach(own)) is not None
        ]
        return jnp.concatenate(lists, -1) if lists else None


def parts_of(adversary: Adversary) -> tuple[Adversary, ...]:
    """The attacks that a composite is made of, or none."""
    return adversary.attacks if isinstance(adversary, Composite) else ()


def is_oblivious(adversary: Adversary) -> bool:
    """Whether the adversary's schedule is fixed in advance."""
    if parts := parts_of(adversary):
        return all(is_oblivious(part) for part in parts)
    return hasattr(adversary, "next_change")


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
