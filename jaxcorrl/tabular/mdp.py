"""The clean model."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.jax_settings import entry_point
from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.numerics.batching import materialize_floats
from jaxcorrl.numerics.short_axes import product
from jaxcorrl.tabular import forms
from jaxcorrl.tabular.features import Linear, fitted_size, longest, read_features
from jaxcorrl.tabular.noise import for_pairs, largest_deviation, read_noise, read_tails
from jaxcorrl.tabular.outcomes import Outcomes
from jaxcorrl.tabular.replacing import replaced
from jaxcorrl.tabular.reward_range import RewardRange, reward_range_of, unshifted_range
from jaxcorrl.tabular.storage import ModelTables, Numbers, array_module, lists_of
from jaxcorrl.tabular.successors import Successors
from jaxcorrl.tabular.transitions import Transitions, as_dense, table_of, take_listed

MAX_HORIZON = 10_000
_TABLE_ARGUMENTS = ("transitions", "order", "rewards", "allowed")
_LARGEST_MEAN = 1e30

Model = TypeVar("Model", bound="MDP")


class _Draws(NamedTuple):
    """How a reward is drawn about its mean."""

    bernoulli: bool
    random_rewards: bool | None
    noise: Numbers | float
    tails: ArrayLike | None

    @classmethod
    def checked(
        cls,
        bernoulli: bool,
        random_rewards: bool | None,
        noise: ArrayLike | None,
        tails: ArrayLike | None,
    ) -> Self:
        return cls(
            checks.switch("bernoulli", bernoulli),
            None if random_rewards is None else checks.switch("random_rewards", random_rewards),
            read_noise(noise),
            read_tails(tails),
        )

    @property
    def by_outcome(self) -> bool | None:
        """Whether rewards by outcome are kept. None means that they are if they differ."""
        return False if self.bernoulli and self.random_rewards is None else self.random_rewards


class MDP(Pytree):
    """An episodic MDP. Build one with `from_arrays` and its kin, or from `jaxcorrl.mdps`.

    In a model that differs by step, `transitions` and `rewards` have a first axis of H steps.

    In a bandit with fresh arms, `features` are only a sample of one round's, and `rewards` estimate
    what a round's best arm pays on average, its second best, and so on.
    """

    transitions: Array  # [S, A, S], built when it is read if the model keeps lists; see `table`
    rewards: Array  # [S, A], means in the user's units
    start: Array  # [S], the distribution of the first state
    reward_low: Array  # [], the reward that learners and adversaries see as 0
    reward_high: Array  # [], the reward that they see as 1
    horizon: int = static()
    bernoulli: bool = static()  # if so, every reward is at an end of the reward range, before noise
    num_starts: int = static()  # how many states can come first; it sizes the set of all policies
    state_labels: tuple[str, ...] = static(default=())  # the ids of the file that it came from
    action_labels: tuple[str, ...] = static(default=())
    noise: Array | None = None  # [] or shaped as `rewards`, its scale in the user's units
    outcomes: Outcomes | None = None  # what each move may pay; None if a pair pays its mean
    range_is_stated: bool = static(default=False)  # if not, it follows the rewards
    allowed: Array | None = None  # bool [S, A] or [H, S, A]; None if no action is forbidden
    random_rewards: bool | None = static(default=None)  # as it was given, for `replace`
    tails: Array | None = None  # [], Student's degrees of freedom; None if the noise is Gaussian
    features: Array | None = None  # [S, A, d], which learners are told
    linear: Linear | None = None  # None unless there are features

    @classmethod
    def from_arrays(
        cls,
        transitions: Any,
        rewards: Any,
        horizon: int,
        start: ArrayLike = 0,
        *,
        bernoulli: bool = False,
        order: str = "sas",
        allowed: ArrayLike | None = None,
        reward_range: RewardRange | None = None,
        noise: ArrayLike = 0,
        tails: ArrayLike | None = None,
        features: ArrayLike | None = None,
        random_rewards: bool | None = None,
    ) -> "MDP":
        """Check the tables and build the model. The arrays may be traced.

        A table that is mostly zeros is kept as lists of successors.

        Args:
            transitions: [S, A, S], or as `order` says. Its matrices may be `scipy.sparse`.
            rewards: means [S, A] in any units, or [S] by state, or by outcome in the shape and
                order of `transitions`. -inf forbids an action.
            horizon: steps in an episode.
            start: the first state, or its distribution [S].
            bernoulli: draw each reward from the two ends of the reward range.
            order: the axes of `transitions`: "sas", "ass" for [A, S, S], or "ssa" for [S, S, A].
                The next state is always the later S.
            allowed: booleans [S, A]. A forbidden action acts as the state's first allowed one.
            reward_range: (low, high), the rewards that learners and adversaries see as 0 and 1.
                By default it is the rewards' own range. It is (0, 1) if that holds them, and they
                are Bernoulli means or reach 0.2.
            noise: the standard deviation of Gaussian noise on each reward, in the rewards' units:
                one number, or one for each pair, [S, A].
            tails: degrees of freedom, above 1. The noise is then `noise` times Student's t.
            features: [S, A, d], which learners are told. Rewards are then never shifted: learners
                and adversaries see them divided by their largest size, or as they are if that size
                is from 0.2 to 1.
            random_rewards: rewards that are given by outcome are paid as given, unless this is
                false or `bernoulli` is set. Then only each pair's mean is kept. If it is true, the
                model keeps its outcomes even if none differ, so that it stacks with any other.
        """
        horizon = checks.whole("horizon", horizon, high=MAX_HORIZON)
        draws = _Draws.checked(bernoulli, random_rewards, noise, tails)
        tables = forms.read_arrays(
            transitions, rewards, order, allowed, by_step=False, random_rewards=draws.by_outcome
        )
        return cls(**_fields(tables, horizon, start, reward_range, draws, features))

    @classmethod
    def from_steps(
        cls,
        transitions: Any,
        rewards: Any,
        start: ArrayLike = 0,
        *,
        bernoulli: bool = False,
        order: str = "sas",
        allowed: ArrayLike | None = None,
        reward_range: RewardRange | None = None,
        noise: ArrayLike = 0,
        tails: ArrayLike | None = None,
        features: ArrayLike | None = None,
        random_rewards: bool | None = None,
    ) -> "MDP":
        """Build a model that differs by step, from transitions [H, S, A, S] and rewards [H, S, A].

        Each step's tables may have any form that `from_arrays` takes, and one of the two may lack
        the axis of steps. `allowed` may have it. The other arguments are those of `from_arrays`.
        """
        draws = _Draws.checked(bernoulli, random_rewards, noise, tails)
        tables = forms.read_arrays(
            transitions, rewards, order, allowed, by_step=True, random_rewards=draws.by_outcome
        )
        return cls(**_fields(tables, len(tables.rewards), start, reward_range, draws, features))

    @classmethod
    def from_successors(
        cls,
        next_states: ArrayLike,
        probabilities: ArrayLike,
        rewards: ArrayLike,
        horizon: int,
        start: ArrayLike = 0,
        *,
        bernoulli: bool = False,
        allowed: ArrayLike | None = None,
        reward_range: RewardRange | None = None,
        noise: ArrayLike = 0,
        tails: ArrayLike | None = None,
        features: ArrayLike | None = None,
        random_rewards: bool | None = None,
        by_step: bool | None = None,
    ) -> "MDP":
        """Build a model from each pair's list of successors, with no dense table on the way.

        A first axis of H steps on `probabilities` or `rewards` makes a model that differs by step,
        and `next_states` may follow `probabilities`. The other arguments are `from_arrays`'s.

        Args:
            next_states: integers [S, A, K]. A state may be listed twice.
            probabilities: [S, A, K], with 0 for padding.
            rewards: [S, A], or [S] by state, or [S, A, K] by outcome.
            by_step: whether rewards are [H, S, A] or by outcome, where their shape fits both.
        """
        horizon = checks.whole("horizon", horizon, high=MAX_HORIZON)
        draws = _Draws.checked(bernoulli, random_rewards, noise, tails)
        tables = forms.read_lists(
            next_states,
            probabilities,
            rewards,
            horizon,
            allowed,
            by_step=by_step,
            random_rewards=draws.by_outcome,
        )
        return cls(**_fields(tables, horizon, start, reward_range, draws, features))

    @property
    def table(self) -> Transitions:
        """The transitions as they are kept: the array, or `Successors`."""
        return vars(self)["transitions"]

    @property
    def num_states(self) -> int:
        return self.rewards.shape[-2]

    @property
    def num_actions(self) -> int:
        return self.rewards.shape[-1]

    @property
    def by_step(self) -> bool:
        """Whether the model differs by step."""
        return self.rewards.ndim - self.start.ndim == 2

    @property
    def has_fresh_arms(self) -> bool:
        """Whether it is a linear bandit whose arms are drawn anew in each round."""
        return self.linear is not None and self.linear.theta is not None

    @property
    def layout(self) -> str:
        """How the transitions are kept: "dense" or "lists". It changes no result, in law."""
        return table_of(self.table).layout

    def with_layout(self, layout: str) -> "MDP":
        """The same model, kept in the given layout."""
        if checks.one_of("layout", layout, ("dense", "lists")) == self.layout:
            return self
        if layout == "dense":
            return with_slots(self, as_dense)
        if checks.is_traced(self.table):
            raise InputError("traced transitions cannot be turned into lists")
        slots = jnp.asarray(lists_of(np.asarray(self.table)).next_states)
        return with_slots(
            self, lambda table: Successors(slots, take_listed(as_dense(table), slots))
        )

    @entry_point
    def rescale(self, rewards: ArrayLike) -> Array:
        """Map rewards of any shape from the user's units to the learners' scale, usually [0, 1]."""
        return (jnp.asarray(rewards) - self.reward_low) / (self.reward_high - self.reward_low)

    def replace(self, **changes: Any) -> Self:
        """Return the model that `from_arrays` would give, with some of its arguments changed.

        All that is not named stays, such as the forbidden actions and a stated reward range. A
        stack of models takes each value either stacked, or once for all.
        """
        fields = [field.name for field in dataclasses.fields(self)]
        for name in changes:
            checks.one_of("field of an MDP", name, [*fields, "reward_range", "order"])
        if np.ndim(self.start) == 0:  # This is no model, but a pattern such as `vmap`'s axes.
            return _with_fields(self, **changes)
        if self.start.ndim > 1:
            mapped = {name: x for name, x in changes.items() if self._is_stacked(name, x)}
            mapped = {k: jnp.asarray(x) if isinstance(x, list) else x for k, x in mapped.items()}
            return jax.vmap(lambda one, own: one.replace(**changes | own))(self, mapped)

        if self.has_fresh_arms:
            return _fresh_replaced(self, changes)
        draws = _Draws.checked(*(changes.pop(x, getattr(self, x)) for x in _Draws._fields))
        given = {name: changes.pop(name) for name in _TABLE_ARGUMENTS if name in changes}
        wants_outcomes = self.random_rewards is False and draws.random_rewards is not False
        if wants_outcomes and "rewards" not in given:
            raise InputError("the model has kept only its means; give rewards with random_rewards")
        old = ModelTables(self.table, self.rewards, self.outcomes, self.allowed)
        tables = replaced(old, given, draws.by_outcome)
        if draws.by_outcome is False:
            tables = tables._replace(outcomes=None)
        ends = tuple(changes.pop(name, None) for name in ("reward_low", "reward_high"))
        keeps_range = self.range_is_stated and "reward_range" not in changes
        stated = changes.pop("reward_range", None)
        if stated is None and (keeps_range or any(end is not None for end in ends)):
            own = self.reward_low, self.reward_high
            if self.linear is not None:
                own = tuple(self.linear.reward_range * self.reward_high)
            stated = [own[i] if end is None else end for i, end in enumerate(ends)]
        horizon, start = changes.pop("horizon", self.horizon), changes.pop("start", None)
        features = changes.pop("features", self.features)
        first = self.start if start is None else start
        fresh = _fields(tables, horizon, first, stated, draws, features)
        if start is None:
            del fresh["num_starts"]  # A traced distribution no longer shows it.
        if tables.rewards.shape[-2:] != self.rewards.shape[-2:]:
            fresh |= {"state_labels": (), "action_labels": ()}
        return _with_fields(self, **fresh | changes)

    def _is_stacked(self, name: str, value: Any) -> bool:
        """Whether a new value for a stack has the stack's axes."""
        ranks = {"transitions": self.table.ndim}
        ranks |= dict.fromkeys(("rewards", "allowed"), self.rewards.ndim)
        ranks |= dict.fromkeys(("start", "reward_range"), self.start.ndim)
        ranks |= dict.fromkeys(("tails", "reward_low", "reward_high"), self.start.ndim - 1)
        ranks["features"] = self.start.ndim + 2
        if name == "noise":
            return np.ndim(value) in (self.start.ndim - 1, self.rewards.ndim)
        return name in ranks and np.ndim(value) >= ranks[name]

    def __repr__(self) -> str:
        return f"MDP({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


# The field keeps the table in its own layout, and reads back dense.
MDP.transitions = property(  # type: ignore[assignment]
    lambda mdp: as_dense(mdp.table), lambda mdp, table: mdp._set(transitions=table)
)


def with_slots(mdp: MDP, change: Callable[[Transitions], Transitions]) -> MDP:
    """The same model, after `change` has given its table other slots."""
    outcomes = mdp.outcomes and mdp.outcomes.moved(mdp.table, change)
    return _with_fields(mdp, transitions=change(mdp.table), outcomes=outcomes)


def in_reward_units(mdp: MDP, unit: Array) -> MDP:
    """The same model with its mean rewards divided by a unit, for values and gaps alone."""
    return _with_fields(mdp, rewards=mdp.rewards / unit)


def unit_rewards(mdp: MDP) -> Array:
    """Mean rewards [S, A] or [H, S, A] as learners and adversaries see them."""
    means = mdp.rescale(mdp.rewards)
    return means if mdp.has_fresh_arms else jnp.clip(means, *unit_range(mdp))


def unit_range(mdp: MDP) -> tuple[Array | int, Array | int]:
    """The ends of the reward range on that scale: 0 and 1, unless the model has features."""
    return (0, 1) if mdp.linear is None else (*mdp.linear.reward_range,)


def playable_range(mdp: MDP) -> tuple[Array | float, Array | float]:
    """The least and the largest mean that an attack may ask for, on that scale."""
    if mdp.linear is None or mdp.bernoulli:
        return unit_range(mdp)
    return (-_LARGEST_MEAN, _LARGEST_MEAN) if mdp.has_fresh_arms else (-1, 1)


def unit_noise(mdp: MDP) -> Array | None:
    """[], the deviation of the noisiest pair on that scale, if there is noise."""
    if mdp.noise is None:
        return None
    return on_unit_scale(mdp, largest_deviation(mdp.noise, mdp.tails))


def with_arms(mdp: MDP, stream: Array) -> MDP:
    """One round of a bandit with fresh arms, drawn from a stream [2]."""
    assert mdp.linear is not None
    assert mdp.linear.theta is not None
    assert mdp.features is not None
    arms = mdp.linear.arms(stream, mdp.features)
    means = materialize_floats(product(arms, mdp.linear.theta))
    return _with_fields(mdp, features=arms, rewards=means)


def with_fresh_arms(typical: MDP, linear: Linear, means: Array) -> MDP:
    """A bandit of fixed arms as one that draws them, whose rewards keep the user's units."""
    return _with_fields(typical, linear=linear, rewards=means, reward_high=checks.as_jax(1))


def refuse_fresh_arms(mdp: object, what: str) -> None:
    if getattr(mdp, "has_fresh_arms", False):
        raise InputError(
            f"{what} needs a fixed model, and this bandit draws new arms in each round; give "
            "linear_bandit an array of arms"
        )


def unit_outcomes(mdp: MDP) -> Outcomes:
    """The outcomes of a model that has them, on that scale."""
    assert mdp.outcomes is not None
    return mdp.outcomes.replace(deviations=on_unit_scale(mdp, mdp.outcomes.deviations))


def on_unit_scale(mdp: MDP, difference: Array) -> Array:
    """A difference of rewards, such as the noise, on the [0, 1] scale."""
    return difference / (mdp.reward_high - mdp.reward_low)


def in_user_units(mdp: MDP, total: Array, steps: int = 1) -> Array:
    """Map a sum of `steps` rewards on the [0, 1] scale back to the user's units."""
    return total * (mdp.reward_high - mdp.reward_low) + steps * mdp.reward_low


def _fields(
    tables: ModelTables,
    horizon: int,
    start: ArrayLike,
    stated: RewardRange | None,
    draws: _Draws,
    features: ArrayLike | None,
) -> dict[str, Any]:
    """The one place where a model's derived fields are worked out. `stated` is a reward range."""
    horizon = checks.whole("horizon", horizon, high=MAX_HORIZON)
    if tables.rewards.ndim == 3 and len(tables.rewards) != horizon:
        raise InputError(f"horizon is {horizon}, but the tables have {len(tables.rewards)} steps")
    if draws.bernoulli and tables.outcomes is not None:
        raise InputError("give bernoulli or random_rewards, not both")
    first, num_starts = forms.read_start(start, tables.table.shape[-1])
    noise, linear = for_pairs(draws.noise, tables), None
    loudest = array_module(noise).max(noise) if np.ndim(noise) else noise
    if features is None:
        low, high = reward_range_of(tables, stated, loudest, bernoulli=draws.bernoulli)
    else:
        features = read_features(features, tables)
        high, ends = unshifted_range(tables, stated, loudest, bernoulli=draws.bernoulli)
        low = checks.as_jax(0)
        linear = Linear(ends, longest(features), fitted_size(features, tables.rewards))
    return {
        "transitions": tables.table,
        "rewards": checks.as_jax(tables.rewards),
        "start": checks.as_jax(first),
        "reward_low": low,
        "reward_high": high,
        "horizon": horizon,
        "bernoulli": draws.bernoulli,
        "num_starts": num_starts,
        **_noise_fields(noise, draws.tails),
        "features": None if features is None else checks.as_jax(features),
        "linear": linear,
        "outcomes": tables.outcomes,
        "range_is_stated": stated is not None,
        "allowed": None if tables.allowed is None else checks.as_jax(tables.allowed, bool),
        "random_rewards": draws.random_rewards,
    }


def _noise_fields(noise: ArrayLike, tails: ArrayLike | None) -> dict[str, Array | None]:
    if not (checks.is_traced(noise) or np.any(noise)):
        if tails is not None:
            raise InputError("tails shapes the noise, and there is none; give noise too")
        return {"noise": None, "tails": None}
    return {"noise": checks.as_jax(noise), "tails": None if tails is None else checks.as_jax(tails)}


def _fresh_replaced(mdp: Model, changes: dict[str, Any]) -> Model:
    """`replace` for a bandit with fresh arms, in which all but the noise follows from the arms."""
    if changes.pop("horizon", 1) != 1:
        raise InputError("a bandit's horizon is 1")
    noise = read_noise(changes.pop("noise", mdp.noise))
    tails = read_tails(changes.pop("tails", mdp.tails))
    for name in changes:
        refuse_fresh_arms(mdp, f"replacing {name}")
    noise = for_pairs(noise, ModelTables(mdp.table, mdp.rewards))
    return _with_fields(mdp, **_noise_fields(noise, tails))


def _with_fields(mdp: Model, **fields: object) -> Model:
    changed = copy.copy(mdp)
    changed._set(**fields)
    return changed
