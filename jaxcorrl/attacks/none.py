"""The clean run."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.tabular.corruption import Corruption


class NoAdversary(Adversary):
    """Corrupts nothing."""

    def corrupt(self, state: tuple[()], episode: ArrayLike) -> Corruption:
        return Corruption()

    def next_change(self, episode: ArrayLike) -> Array:
        return jnp.asarray(jnp.inf)
