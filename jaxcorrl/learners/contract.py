"""What the engines ask of a learner."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.base.errors import InputError
from jaxcorrl.base.jax_settings import entry_point
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.dense import check_dense_size
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.transitions import Transitions

KNOWN = "known"  # a parameter with this value is filled in by the run


class Phase(Pytree):
    """A mixture of policies, from which each of the next `length` episodes draws its own."""

    policies: Array  # int [K, H, S]; the number of slots K never changes
    weights: Array  # [K], non-negative and in any scale; 0 for an unused slot
    length: ArrayLike  # [], rounded up, and at least 1; infinity for the rest of the run


class _Algorithm(Pytree, abc.ABC):
    ignores_feedback: ClassVar[bool] = False  # if so, it needs no features to play fresh arms

    def __init_subclass__(cls) -> None:
        """Users call the methods of built-in learners from their own loops, in their settings."""
        super().__init_subclass__()
        if cls.__module__.startswith("jaxcorrl."):
            for name in {"init", "act", "update", "plan", "diagnostics"} & set(vars(cls)):
                setattr(cls, name, entry_point(vars(cls)[name]))

    @property
    def reads_features(self) -> bool:
        """Whether `act` and `update` take the episode's features, as a `FeatureLearner`'s do."""
        return False

    def check(self, spec: Spec) -> None:
        """Raise a ValueError if the task does not suit it. It is called before any work."""

    @abc.abstractmethod
    def init(self, key: Array, spec: Spec) -> Any:
        """Return the first state, any pytree of arrays whose shapes and dtypes then stay fixed."""

    def diagnostics(self, state: Any) -> dict[str, Array]:
        """Named scalars or small arrays, to store with each record."""
        return {}

    def fill_known(
        self, transitions: Transitions, horizon: int, corruption: Callable[[], Array]
    ) -> Self:
        """Return the learner that `init` is called on, with its "known" parameters filled in.

        It is for algorithms whose guarantee assumes such knowledge; others leave it alone.

        Args:
            transitions: the clean model's `table`.
            horizon: H.
            corruption: gives the most C^r and C^p [2] that the run can meet.
        """
        return self


class Learner(_Algorithm):
    """An algorithm that chooses a policy for every episode, written for one seed.

    Subclasses become frozen dataclasses and pytrees, whose fields are their hyperparameters.
    """

    @abc.abstractmethod
    def act(self, state: Any, key: Array) -> tuple[Any, Array]:
        """Return the state and the next episode's policy, integers [H, S]."""

    def update(self, state: Any, trajectory: Trajectory, key: Array) -> Any:
        """Return the state after an episode, whose rewards are on the [0, 1] scale."""
        return state


class FeatureLearner(Learner):
    """A `Learner` that is shown each episode's features [S, A, d]. A bandit's are `features[0]`.

    Its rewards are never shifted, so they stay linear in the features if the model's are.
    """

    @property
    def reads_features(self) -> bool:
        return True

    @abc.abstractmethod
    def act(self, state: Any, key: Array, features: Array) -> tuple[Any, Array]:  # type: ignore[override]
        """Return the state and the next episode's policy, integers [H, S]."""

    @abc.abstractmethod
    def update(self, state: Any, trajectory: Trajectory, key: Array, features: Array) -> Any:  # type: ignore[override]
        """Return the state after an episode, given the same features as `act` was."""


class PhasedLearner(_Algorithm):
    """An algorithm that commits to a mixture of policies for many episodes at a time.

    It needs only counts back, so the leap engine can run it for 10^12 episodes and more.
    """

    pool_slots: ClassVar[bool] = False  # if so, `plan` gets its counts summed over the slots

    @abc.abstractmethod
    def plan(self, state: Any, counts: Counts, key: Array) -> tuple[Any, Phase]:
        """Return the state and the next phase, given the last one's counts (at first, zeros).

        The counts have a leading axis of K slots, unless `pool_slots` is set. They are dense,
        unless the state holds counts from `Counts.of(spec)`, whose layout they then share.
        """

    @abc.abstractmethod
    def num_slots(self, state: Any) -> int:
        """K, which the first call of `plan` needs before there is a phase to read it from."""


def features_for(learner: Learner | PhasedLearner, features: Array | None) -> tuple[Any, ...]:
    """What follows the key in a call of the learner's `act` or `update`."""
    return (features,) if learner.reads_features else ()


def check_fit(learner: Learner | PhasedLearner, spec: Spec) -> None:
    """Refuse a task that does not suit the learner."""
    name = type(learner).__name__
    if learner.reads_features and not spec.dimension:
        raise InputError(
            f"{name} needs features, and this MDP has none; use linear-bandit or linear-mdp, or "
            "give the model features [S, A, d]"
        )
    if spec.has_fresh_arms and not (learner.reads_features or learner.ignores_feedback):
        raise InputError(
            f"{name} knows an arm by its number, and this bandit draws new arms in each round; use "
            "a learner that reads features, such as oful, or give the bandit an array of arms"
        )
    learner.check(spec)


def is_phased(learner: Learner | PhasedLearner) -> bool:
    return isinstance(learner, PhasedLearner)


def refuse_if_too_large(learner: Learner | PhasedLearner, shape: tuple[int, ...]) -> None:
    """For a learner that needs a dense table [..., S, A, S] whatever the model's layout."""
    advice = "ucbvi and barbar-rl-cover keep lists of successors"
    check_dense_size(shape, f"{type(learner).__name__} keeps dense tables", advice)


def unless_nan(policy: Array, statistics: Array) -> Array:
    """The policy or, if what it rests on holds a NaN, the action -1, whose regret is NaN."""
    return jnp.where(jnp.isnan(statistics).any(), -1, policy)


def must_be_told(name: str, value: ArrayLike | str) -> ArrayLike:
    """Return a parameter, which must no longer be KNOWN."""
    if isinstance(value, str):
        raise InputError(f"only a run can fill in {name}={KNOWN!r}; to call init, pass the {name}")
    return value
