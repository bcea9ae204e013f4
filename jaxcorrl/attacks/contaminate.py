"""Outliers in the place of some rewards (Huber 1964)."""

from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.attacks.contract import Step, StepAdversary
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.numerics.sampling import as_key, random_bits, stream_of, to_uniform
from jaxcorrl.tabular.mdp import MDP

LARGEST_OUTLIER = 1e12  # on the learners' scale; sums and squares of it still fit float32

Ends = tuple[Array, Array]  # the rewards that learners see as 0 and 1


class Contaminate(StepAdversary):
    """Replaces each reward, with chance `rate`, by an outlier.

    One outlier can use up any C^r, so limit it with `sample_budget`.

    Args:
        rate: the chance, for each step.
        outlier: in the model's own units: a number, [low, high] for a uniform draw, or a function
            of a JAX key that draws one. Learners see none that is larger in size than 10^12.
    """

    _: KW_ONLY
    rate: float = 0.05
    outlier: Any = -100.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(rate=checks.number("rate", self.rate, 0, 1), outlier=_read(self.outlier))

    def init(self, key: Array, mdp: MDP) -> Ends:
        return mdp.reward_low, mdp.reward_high

    def tamper(self, state: Ends, step: Step) -> tuple[Ends, Step]:
        words, (low, high) = random_bits(stream_of(step.key), 0, 3), state
        if callable(self.outlier):
            outlier = self.outlier(as_key(words[1:]))
        elif jnp.ndim(self.outlier):
            share = to_uniform(words[1])
            outlier = (1 - share) * self.outlier[0] + share * self.outlier[1]
        else:
            outlier = self.outlier
        shown = jnp.clip((outlier - low) / (high - low), -LARGEST_OUTLIER, LARGEST_OUTLIER)
        is_replaced = to_uniform(words[0]) < self.rate
        return state, step.replace(reward=jnp.where(is_replaced, shown, step.reward))


def _read(outlier: Any) -> Any:
    """A function as a pytree, or numbers that fit float32."""
    if callable(outlier):
        is_pytree = isinstance(outlier, jax.tree_util.Partial)
        return outlier if is_pytree else jax.tree_util.Partial(outlier)
    numbers = checks.real_array("outlier", outlier, finite=False)
    if numbers.shape not in ((), (2,)):
        raise InputError(
            f"outlier must be a number, [low, high] or a function of a key, got {outlier!r:.80}"
        )
    if checks.is_traced(numbers):
        return numbers
    checks.refuse_entry("outlier", numbers, np.isnan(numbers), "it must be a number")
    numbers = np.clip(numbers, -1e38, 1e38)
    return numbers if numbers.ndim else float(numbers)
