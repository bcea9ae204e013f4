"""The clean model."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.tabular import forms
from jaxcorrl.tabular.outcomes import Outcomes
from jaxcorrl.tabular.reward_range import reward_range_of
from jaxcorrl.tabular.storage import Stored, array_module, lists_of
from jaxcorrl.tabular.successors import Successors
from jaxcorrl.tabular.transitions import Transitions, as_dense, take_listed

MAX_HORIZON = 10_000


class MDP(Pytree):
    """An episodic MDP. Build one with `from_arrays` and its kin, or from `jaxcorrl.mdps`.

    In a model that differs by step, `transitions` and `rewards` have a first axis of H steps.
    """

    transitions: Array  # [S, A, S], built when it is read if the model keeps lists; see `table`
    rewards: Array  # [S, A], means in the user's units
    start: Array  # [S], the distribution of the first state
    reward_low: Array  # [], the reward that learners and adversaries see as 0
    reward_high: Array  # [], the reward that they see as 1
    horizon: int = static()
    bernoulli: bool = static()  # if so, every reward is reward_low or reward_high, before noise
    num_starts: int = static()  # how many states can come first; it sizes the set of all policies
    state_labels: tuple[str, ...] = static(default=())  # the ids of the file that it came from
    action_labels: tuple[str, ...] = static(default=())
    noise: Array | None = None  # [], the standard deviation of Gaussian noise, in the user's units
    outcomes: Outcomes | None = None  # with `random_rewards`, what each move may pay
    range_is_stated: bool = static(default=False)  # if not, it follows the rewards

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
        reward_range: Any = None,
        noise: ArrayLike = 0,
        random_rewards: bool = False,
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
            noise: the standard deviation of Gaussian noise on each reward, in the rewards' units.
            random_rewards: pay rewards that are given by outcome as they are, not as their mean.
        """
        horizon = checks.whole("horizon", horizon, high=MAX_HORIZON)
        stored = forms.read_arrays(
            transitions, rewards, order, allowed, by_step=False, random_rewards=random_rewards
        )
        return cls._of(stored, horizon, start, bernoulli, reward_range, noise)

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
        reward_range: Any = None,
        noise: ArrayLike = 0,
        random_rewards: bool = False,
    ) -> "MDP":
        """Build a model that differs by step, from transitions [H, S, A, S] and rewards [H, S, A].

        Each step's tables may have any form that `from_arrays` takes, and one of the two may lack
        the axis of steps. `allowed` may have it. The other arguments are those of `from_arrays`.
        """
        stored = forms.read_arrays(
            transitions, rewards, order, allowed, by_step=True, random_rewards=random_rewards
        )
        return cls._of(stored, len(stored.rewards), start, bernoulli, reward_range, noise)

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
        reward_range: Any = None,
        noise: ArrayLike = 0,
        random_rewards: bool = False,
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
        stored = forms.read_lists(
            next_states,
            probabilities,
            rewards,
            horizon,
            allowed,
            by_step=by_step,
            random_rewards=random_rewards,
        )
        return cls._of(stored, horizon, start, bernoulli, reward_range, noise)

    @classmethod
    def _of(
        cls, stored: Stored, horizon: int, start: Any, bernoulli: Any, stated: Any, noise: Any
    ) -> "MDP":
        """The one place where a model's derived fields are worked out."""
        horizon = checks.whole("horizon", horizon, high=MAX_HORIZON)
        if stored.rewards.ndim == 3 and len(stored.rewards) != horizon:
            raise InputError(
                f"horizon is {horizon}, but the tables have {len(stored.rewards)} steps"
            )
        if checks.switch("bernoulli", bernoulli) and stored.outcomes is not None:
            raise InputError("give bernoulli or random_rewards, not both")
        first, num_starts = forms.read_start(start, stored.table.shape[-1])
        noise = checks.number("noise", 0 if noise is None else noise, 0, 1e30)
        low, high = reward_range_of(stored, stated)
        return cls(
            transitions=stored.table,
            rewards=jnp.asarray(stored.rewards, float),
            start=jnp.asarray(first, float),
            reward_low=low,
            reward_high=high,
            horizon=horizon,
            bernoulli=bool(bernoulli),
            num_starts=num_starts,
            noise=jnp.asarray(noise, float) if checks.is_traced(noise) or noise else None,
            outcomes=stored.outcomes,
            range_is_stated=stated is not None,
        )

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
    def layout(self) -> str:
        """How the transitions are kept: "dense" or "lists". It changes no result, in law."""
        return "lists" if isinstance(self.table, Successors) else "dense"

    def with_layout(self, layout: str) -> "MDP":
        """The same model, kept in the given layout."""
        if checks.one_of("layout", layout, ("dense", "lists")) == self.layout:
            return self
        if layout == "dense":
            return with_slots(self, as_dense)
        if checks.is_traced(self.table):
            raise InputError("traced transitions cannot be turned into lists")
        slots = jnp.asarray(lists_of(np.asarray(self.table)).next_states)
        return with_slots(self, lambda table: Successors(slots, take_listed(table, slots)))

    def rescale(self, rewards: ArrayLike) -> Array:
        """Map rewards of any shape from the user's units to the [0, 1] scale."""
        return (jnp.asarray(rewards) - self.reward_low) / (self.reward_high - self.reward_low)

    def replace(self, **changes: Any) -> Self:
        """Return the model that `from_arrays` would give, with some of its arguments changed.

        A stack of models takes each value either stacked, or once for all.
        """
        for name in changes:
            fields = [field.name for field in dataclasses.fields(self)]
            checks.one_of("field of an MDP", name, [*fields, "reward_range"])
        if np.ndim(self.start) == 0:  # no model, but a pattern such as `vmap`'s axes
            return _with_fields(self, **changes)
        if self.start.ndim > 1:  # a stack
            mapped = {name: x for name, x in changes.items() if self._is_stacked(name, x)}
            mapped = {k: jnp.asarray(x) if isinstance(x, list) else x for k, x in mapped.items()}
            return jax.vmap(lambda one, own: one.replace(**changes | own))(self, mapped)
        ends = tuple(changes.pop(name, None) for name in ("reward_low", "reward_high"))
        keeps_range = self.range_is_stated and "reward_range" not in changes
        stated = changes.pop("reward_range", None)
        if stated is None and (keeps_range or any(end is not None for end in ends)):
            old = self.reward_low, self.reward_high
            stated = [old[i] if end is None else end for i, end in enumerate(ends)]
        keeps_start = "start" not in changes
        fresh = self._of(
            self._stored(changes.pop("transitions", None), changes.pop("rewards", None)),
            changes.pop("horizon", self.horizon),
            changes.pop("start", self.start),
            changes.pop("bernoulli", self.bernoulli),
            stated,
            changes.pop("noise", self.noise),
        )
        kept: dict[str, Any] = {"num_starts": self.num_starts} if keeps_start else {}
        if (fresh.num_states, fresh.num_actions) == (self.num_states, self.num_actions):
            kept |= {"state_labels": self.state_labels, "action_labels": self.action_labels}
        return _with_fields(fresh, **kept | changes)

    def _is_stacked(self, name: str, value: Any) -> bool:
        """Whether a new value for a stack has the stack's axes."""
        ranks = {"transitions": self.table.ndim, "rewards": self.rewards.ndim}
        ranks |= dict.fromkeys(("start", "reward_range"), self.start.ndim)
        ranks |= dict.fromkeys(("noise", "reward_low", "reward_high"), self.start.ndim - 1)
        return name in ranks and np.ndim(value) >= ranks[name]

    def _stored(self, table: Any, rewards: Any) -> Stored:
        """The model's tables, checked anew with those that are given."""
        if table is None and rewards is None:
            return Stored(self.table, self.rewards, self.outcomes)
        if self.outcomes is not None:
            raise InputError(
                "a model with random_rewards cannot have a table replaced; build it anew"
            )
        if table is None and (stored := forms.with_rewards(self.table, rewards)) is not None:
            return stored
        table = self.table if table is None else table
        by_step = np.ndim(table) == 4 or (rewards is None and self.by_step)
        if rewards is None:
            steps = len(table) if np.ndim(table) == 4 and not self.by_step else 0
            module = array_module(self.rewards)
            rewards = module.stack([self.rewards] * steps) if steps else self.rewards
        return forms.read_arrays(table, rewards, "sas", None, by_step=by_step, random_rewards=False)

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
    return jnp.clip(mdp.rescale(mdp.rewards), 0, 1)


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


def _with_fields(mdp: Any, **fields: Any) -> Any:
    changed = copy.copy(mdp)
    changed._set(**fields)
    return changed
