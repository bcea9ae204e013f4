"""One episode's corruption."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.tabular.mdp import MDP, playable_range
from jaxcorrl.tabular.successors import Successors
from jaxcorrl.tabular.transitions import Transitions, as_dense, each_step, in_slots_of, weights_of


class Corruption(Pytree):
    """A target model and how far to move towards it. A target left out is not corrupted.

    The episode's model is (1 - strength) * clean + strength * target, for rewards and for
    transitions separately.
    """

    rewards: Array | None = None  # [S, A] or [H, S, A], means on the [0, 1] scale
    transitions: Transitions | None = None  # [S, A, S] or [H, S, A, S], dense or `Successors`
    reward_strength: ArrayLike = 1.0  # in [0, 1]
    transition_strength: ArrayLike = 1.0  # in [0, 1]

    @property
    def weights(self) -> Array | None:
        """Those of the transitions, [..., S, A, W]; after `check_shapes`, in the model's slots."""
        return None if self.transitions is None else weights_of(self.transitions)


def check_shape(
    name: str, target: Transitions | None, shape: tuple[int, ...], horizon: int
) -> None:
    if target is not None and np.shape(target) not in (shape, (horizon, *shape)):
        raise InputError(
            f"the adversary's {name} have shape {np.shape(target)}; "
            f"this MDP needs {shape}, or {(horizon, *shape)} to differ by step"
        )


def refuse_unplayable(name: str, means: ArrayLike, mdp: MDP, advice: str) -> None:
    """Refuse target means on the learners' scale that the model cannot pay, unless traced."""
    if not checks.is_traced((means, mdp.linear)):
        with jax.ensure_compile_time_eval():
            low, high = map(float, playable_range(mdp))
        means = np.asarray(means)
        wrong = (means < low - checks.ROUNDING) | (means > high + checks.ROUNDING)
        checks.refuse_entry(name, means, wrong, f"it must be in [{low:g}, {high:g}]{advice}")


def check_shapes(mdp: MDP, corruption: Corruption) -> Corruption:
    """Refuse targets that do not fit the model, and give all arrays the model's precision.

    The transitions come back as weights in the slots of the model's table.
    """
    dtype, pairs = mdp.rewards.dtype, (mdp.num_states, mdp.num_actions)

    def fitted(name: str, target: Transitions | None, shape: tuple[int, ...]) -> Array | None:
        if target is None:
            return None
        check_shape(name, target, shape, mdp.horizon)
        table = target if isinstance(target, Successors) else jnp.asarray(target)
        table = table.astype(dtype)
        weights = as_dense(table) if shape == pairs else in_slots_of(mdp.table, table)
        return each_step(weights, mdp.horizon, len(shape)) if mdp.by_step else weights

    return Corruption(
        fitted("rewards", corruption.rewards, pairs),
        fitted("transitions", corruption.transitions, (*pairs, mdp.num_states)),
        jnp.asarray(corruption.reward_strength, dtype),
        jnp.asarray(corruption.transition_strength, dtype),
    )


def blend(clean: Array, target: Array, strength: ArrayLike) -> Array:
    """The mixture, exactly `clean` at strength 0 and exactly `target` at 1."""
    return jnp.where(strength == 0, clean, (1 - strength) * clean + strength * target)
