"""The clean run."""

import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.tabular.corruption import Corruption


class NoAdversary(Adversary):
    """Corrupts nothing."""

    def corrupt(self, state: tuple[()], episode: Array) -> Corruption:
        return Corruption()

    def next_change(self, episode: Array) -> Array:
        return jnp.asarray(jnp.inf)
