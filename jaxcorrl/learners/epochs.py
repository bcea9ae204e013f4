"""What the BARBAR family shares: a listed set of policies, and gaps that halve by epoch."""

from dataclasses import KW_ONLY

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.pytree import Word
from jaxcorrl.learners.contract import PhasedLearner
from jaxcorrl.learners.presets import Presets
from jaxcorrl.tabular.policies import POLICY_SETS, check_policies, policy_columns
from jaxcorrl.tabular.spec import Spec


def halved(times: Array) -> Array:
    """2^-times, exactly."""
    return jnp.asarray(0.5 ** np.arange(127), float)[times]


def next_gaps(values: Array, lower_bounds: Array, epoch: Array) -> Array:
    """The gaps [N] after epoch m: max(2^-m, the best lower bound - value)."""
    return jnp.maximum(lower_bounds.max() - values, halved(epoch))


class ListingLearner(Presets, PhasedLearner):
    """A learner over a list of policies."""

    _: KW_ONLY
    policies: ArrayLike | str = "all"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            policies=Word(checks.one_of("policy set", self.policies, POLICY_SETS))
            if isinstance(self.policies, str)
            else checks.real_array("policies", self.policies)
        )

    def check(self, spec: Spec) -> None:
        if not isinstance(self.policies, str):
            check_policies(self.policies, spec)

    def _columns(self, spec: Spec) -> Array:
        """The policies, as integers [H, S, N]."""
        if isinstance(self.policies, str):
            return policy_columns(spec, self.policies)
        return jnp.moveaxis(check_policies(self.policies, spec), 0, -1)
