"""The clean model."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree, static

MAX_TRANSITION_ENTRIES = 2**27
MAX_HORIZON = 10_000


def check_size(states: int, actions: int) -> None:
    """Refuse a model whose dense table is too large, before anyone builds it."""
    if states * actions * states > MAX_TRANSITION_ENTRIES:
        raise InputError(
            f"{states:,} states and {actions:,} actions need {states * actions * states:,} "
            f"transition entries, over the limit of {MAX_TRANSITION_ENTRIES:,}; use fewer states"
        )


class MDP(Pytree):
    """An episodic MDP. Build one with `MDP.from_arrays` or from `jaxcorrl.mdps`."""

    transitions: Array  # [S, A, S]
    rewards: Array  # [S, A], means in the user's units
    start: Array  # [S], the distribution of the first state
    reward_low: Array  # [], the reward that learners and adversaries see as 0
    reward_high: Array  # [], the reward that they see as 1
    horizon: int = static()
    bernoulli: bool = static()  # if so, every reward is reward_low or reward_high
    num_starts: int = static()  # how many states can come first; it sizes the set of all policies
    state_labels: tuple[str, ...] = static(default=())  # the ids of the file that it came from
    action_labels: tuple[str, ...] = static(default=())

    @classmethod
    def from_arrays(
        cls,
        transitions: ArrayLike,
        rewards: ArrayLike,
        horizon: int,
        start: ArrayLike = 0,
        *,
        bernoulli: bool = False,
        order: str = "sas",
    ) -> "MDP":
        """Check the tables and build the model. The arrays may be traced.

        Args:
            transitions: [S, A, S], or [A, S, S] with `order="ass"`.
            rewards: [S, A] mean rewards, in any units.
            horizon: steps in an episode.
            start: the first state, or its distribution [S].
            bernoulli: draw each reward from the two ends of the reward range.
            order: the axes of `transitions`. With S = A no shape check could tell.
        """
        horizon = checks.whole("horizon", horizon, high=MAX_HORIZON)
        checks.one_of("order", order, ("sas", "ass"))
        table = checks.real_array("transitions", transitions)
        if table.ndim != 3 or table.shape[2] != table.shape[order.index("s")]:
            raise InputError(
                "transitions must have shape [S, A, S], or [A, S, S] with order='ass'; "
                f"got {table.shape} with order={order!r}"
            )
        states, actions = table.shape[2], table.shape[order.index("a")]
        check_size(states, actions)
        table = checks.distributions("transitions", table)
        means = checks.real_array("rewards", rewards)
        if means.shape != (states, actions):
            raise InputError(
                f"rewards must have shape [S, A] = {(states, actions)}, got {means.shape}"
            )
        first, num_starts = _start_distribution(start, states)
        means = jnp.asarray(means, float)
        low, high = _reward_range(jax.lax.stop_gradient(means))
        return cls(
            transitions=jnp.asarray(table if order == "sas" else table.swapaxes(0, 1), float),
            rewards=means,
            start=jnp.asarray(first, float),
            reward_low=low,
            reward_high=high,
            horizon=horizon,
            bernoulli=checks.switch("bernoulli", bernoulli),
            num_starts=num_starts,
        )

    @property
    def num_states(self) -> int:
        return self.transitions.shape[-1]

    @property
    def num_actions(self) -> int:
        return self.transitions.shape[-2]

    def rescale(self, rewards: ArrayLike) -> Array:
        """Map rewards of any shape from the user's units to the [0, 1] scale."""
        return (jnp.asarray(rewards) - self.reward_low) / (self.reward_high - self.reward_low)


def unit_rewards(mdp: MDP) -> Array:
    """Mean rewards [S, A] as learners and adversaries see them."""
    return jnp.clip(mdp.rescale(mdp.rewards), 0, 1)


def in_user_units(mdp: MDP, total: Array, steps: int = 1) -> Array:
    """Map a sum of `steps` rewards on the [0, 1] scale back to the user's units."""
    return total * (mdp.reward_high - mdp.reward_low) + steps * mdp.reward_low


def _reward_range(rewards: Array) -> tuple[Array, Array]:
    """[0, 1] if that holds all rewards, or else the least range that holds them and 0."""
    low, high = jnp.minimum(rewards.min(), 0), jnp.maximum(rewards.max(), 0)
    return low, jnp.where((low == 0) & (high <= 1), 1, high)


def _start_distribution(start: ArrayLike, states: int) -> tuple[Any, int]:
    """The distribution [S] of the first state, and a bound on the size of its support."""
    if np.ndim(start) == 0:
        if checks.is_traced(start):
            return jax.nn.one_hot(start, states), 1
        return np.arange(states) == checks.whole("start", start, low=0, high=states - 1), 1
    first = checks.distributions("start", start)
    if first.shape != (states,):
        raise InputError(f"start must be a state or have shape ({states},), got {first.shape}")
    return first, states if checks.is_traced(first) else int(np.count_nonzero(first))
