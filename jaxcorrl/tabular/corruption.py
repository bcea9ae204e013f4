"""One episode's corruption, and what it costs."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.base.checks import ROW_SUM_TOLERANCE
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.tabular.mdp import MDP, unit_rewards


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


def cost(mdp: MDP, corruption: Corruption) -> tuple[Array, Array]:
    """The episode's c^r and c^p, or NaN where the corrupted model would not be an MDP.

    c^r = sum_h max_{s,a} |R_h - R| and c^p = sum_h max_{s,a} ||P_h - P||_1.
    """

    def total(distance: Array, valid: Array, strength: ArrayLike) -> Array:
        by_step = jnp.broadcast_to(distance.max((-2, -1)), (mdp.horizon,))
        valid = valid.all() & (strength >= 0) & (strength <= 1)  # type: ignore[operator]
        return jnp.where(valid, strength * by_step.sum(), jnp.nan)

    reward_cost = transition_cost = jnp.zeros((), mdp.transitions.dtype)
    if (rewards := corruption.rewards) is not None:
        distance = jnp.abs(rewards - unit_rewards(mdp))
        # Rescaling the same table twice may round differently, which is no corruption.
        distance = jnp.where(distance <= jnp.finfo(rewards.dtype).eps * rewards, 0, distance)
        valid = jnp.abs(rewards - 0.5) <= 0.5 + ROW_SUM_TOLERANCE
        reward_cost = total(distance, valid, corruption.reward_strength)
    if (rows := corruption.transitions) is not None:
        distance = jnp.abs(rows - mdp.transitions).sum(-1)
        valid = (jnp.abs(rows.sum(-1) - 1) <= 2 * ROW_SUM_TOLERANCE) & (rows >= 0).all(-1)
        transition_cost = total(distance, valid, corruption.transition_strength)
    return reward_cost, transition_cost


def blend(clean: Array, target: Array, strength: ArrayLike) -> Array:
    """The mixture, exactly `clean` at strength 0 and exactly `target` at 1."""
    return jnp.where(strength == 0, clean, (1 - strength) * clean + strength * target)
