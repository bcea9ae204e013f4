"""One episode's corruption."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.tabular.mdp import MDP


class Corruption(Pytree):
    """A target model and how far to move towards it. A target left out is not corrupted.

    The episode's model is (1 - strength) * clean + strength * target, for rewards and for
    transitions separately.
    """

    rewards: Array | None = None  # [S, A] or [H, S, A], means on the [0, 1] scale
    transitions: Array | None = None  # [S, A, S] or [H, S, A, S]
    reward_strength: ArrayLike = 1.0  # in [0, 1]
    transition_strength: ArrayLike = 1.0  # in [0, 1]


def check_shapes(mdp: MDP, corruption: Corruption) -> Corruption:
    """Refuse targets that do not fit the model, and give all arrays the model's precision."""
    dtype = mdp.transitions.dtype

    def fitted(name: str, target: Array | None, clean: Array) -> Array | None:
        by_step = (mdp.horizon, *clean.shape)
        if target is not None and jnp.shape(target) not in (clean.shape, by_step):
            raise InputError(
                f"the adversary's {name} have shape {jnp.shape(target)}; "
                f"this MDP needs {clean.shape}, or {by_step} to differ by step"
            )
        return None if target is None else jnp.asarray(target, dtype)

    return Corruption(
        fitted("rewards", corruption.rewards, mdp.rewards),
        fitted("transitions", corruption.transitions, mdp.transitions),
        jnp.asarray(corruption.reward_strength, dtype),
        jnp.asarray(corruption.transition_strength, dtype),
    )


def blend(clean: Array, target: Array, strength: ArrayLike) -> Array:
    """The mixture, exactly `clean` at strength 0 and exactly `target` at 1."""
    return jnp.where(strength == 0, clean, (1 - strength) * clean + strength * target)
