"""What a learner is told about its task."""

import math

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.tabular.mdp import MDP, on_unit_scale
from jaxcorrl.tabular.successors import Returned, Shared


class Spec(Pytree):
    """All that a learner is told about its task."""

    num_states: int = static()
    num_actions: int = static()
    horizon: int = static()
    episodes: float = static()  # the planned T, as a float since it may pass 2^63
    num_starts: int = static()  # how many states can come first
    start: Array  # [S], the distribution of the first state
    by_step: bool = static(default=False)  # whether the model may differ by step
    noise: Array | None = None  # [], the deviation of Gaussian reward noise, on the [0, 1] scale
    _slots: Shared | Returned | None = None  # with these, `Tally.of` keeps counts in lists

    @classmethod
    def of(cls, mdp: MDP, episodes: float) -> "Spec":
        sizes = mdp.num_states, mdp.num_actions, mdp.horizon, float(episodes), mdp.num_starts
        noise = None if mdp.noise is None else on_unit_scale(mdp, mdp.noise)
        return cls(*sizes, mdp.start, mdp.by_step, noise)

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
