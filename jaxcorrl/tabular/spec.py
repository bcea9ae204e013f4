"""What a learner is told about its task."""

import math

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.tabular.mdp import MDP, unit_noise
from jaxcorrl.tabular.successors import Returned, Shared


class Scales(Pytree):
    """How large things are in a model with features. Rewards are on the learners' scale."""

    low: Array  # [], the lower end of the reward range, which may be negative
    high: Array  # []
    deviation: Array  # [], a bound on that of a reward about its mean
    norm: Array  # [], the length of the longest feature vector
    theta_size: Array  # [], the root mean square of the entries of theta
    unit: Array  # [], the user's reward that learners see as 1

    @property
    def reward(self) -> Array:
        """[], the largest size of a mean reward."""
        return jnp.maximum(-self.low, self.high)


class Spec(Pytree):
    """All that a learner is told about its task."""

    num_states: int = static()
    num_actions: int = static()
    horizon: int = static()
    episodes: float = static()  # the planned T, as a float since it may pass 2^63
    num_starts: int = static()  # how many states can come first
    start: Array  # [S], the distribution of the first state
    by_step: bool = static(default=False)  # whether the model may differ by step
    noise: Array | None = None  # [], the largest deviation of reward noise, on the [0, 1] scale
    _slots: Shared | Returned | None = None  # with these, `Tally.of` keeps counts in lists
    features: Array | None = None  # [S, A, d], unless there are none or they change in each round
    dimension: int = static(default=0)  # d, or 0 without features
    scales: Scales | None = None  # None without features

    @classmethod
    def of(cls, mdp: MDP, episodes: float) -> "Spec":
        sizes = mdp.num_states, mdp.num_actions, mdp.horizon, float(episodes), mdp.num_starts
        spec = cls(*sizes, mdp.start, mdp.by_step, unit_noise(mdp))
        if mdp.features is None or mdp.linear is None:
            return spec
        low, high = mdp.linear.reward_range
        variance = (high - low) ** 2 / 4 * (mdp.bernoulli or mdp.outcomes is not None)
        variance += 0 if spec.noise is None else spec.noise**2
        unit, theta_size = mdp.reward_high, mdp.linear.theta_size / mdp.reward_high
        return spec.replace(
            features=None if mdp.has_fresh_arms else mdp.features,
            dimension=mdp.features.shape[-1],
            scales=Scales(low, high, jnp.sqrt(variance), mdp.linear.norm, theta_size, unit),
        )

    @property
    def has_fresh_arms(self) -> bool:
        return bool(self.dimension) and self.features is None

    @property
    def reward_range(self) -> tuple[Array | int, Array | int]:
        """The ends of the mean rewards as learners see them: 0 and 1, unless there are features."""
        return (0, 1) if self.scales is None else (self.scales.low, self.scales.high)

    def as_shares(self, rewards: Array) -> Array:
        """Rewards as shares of their range, for a learner that cannot take negative ones."""
        low, high = self.reward_range
        return rewards if self.scales is None else (rewards - low) / (high - low)

    @property
    def pairs(self) -> tuple[int, ...]:
        """The shape of a table of visits: (S, A), or (H, S, A) if the model differs by step."""
        pairs = self.num_states, self.num_actions
        return (self.horizon, *pairs) if self.by_step else pairs

    @property
    def num_pairs(self) -> int:
        return math.prod(self.pairs)

    @property
    def variance_ratio(self) -> Array | int:
        """How many times more samples a mean reward needs than it would without noise.

        A reward in [0, 1] has a variance of at most 1/4, so this is 1 + 4 noise^2.
        """
        return 1 if self.noise is None else 1 + 4 * self.noise**2

    def pooled(self, table: Array) -> Array:
        """A table [H, S, A] of visits in the shape of `pairs`."""
        return table if self.by_step else table.sum(0)

    def with_noise_width(self, width: Array, visits: Array, log_term: Array | float) -> Array:
        """A confidence width plus noise sqrt(2 log_term / n), which the noise passes rarely."""
        if self.noise is None:
            return width
        return width + self.noise * jnp.sqrt(2 * log_term / jnp.maximum(visits, 1))
