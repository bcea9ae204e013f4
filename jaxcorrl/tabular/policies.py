"""Checking policies, and listing sets of them."""

import math
from typing import Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError

MAX_POLICIES = 2**20
MAX_POLICY_ENTRIES = 2**27
POLICY_SETS = ("all", "stationary")


class Shaped(Protocol):
    """What an MDP and a learner's Spec have in common."""

    @property
    def num_states(self) -> int: ...
    @property
    def num_actions(self) -> int: ...
    @property
    def horizon(self) -> int: ...
    @property
    def num_starts(self) -> int: ...
    @property
    def start(self) -> Array: ...


def check_policy(
    model: Shaped, policy: ArrayLike, *, stochastic: bool = False, name: str = "policy"
) -> Array:
    """Return int32 actions [H, S] or, if allowed and given, action probabilities [H, S, A]."""
    shape = (model.horizon, model.num_states)
    array = checks.real_array(name, policy)
    if checks.is_traced(array) and jnp.issubdtype(getattr(policy, "dtype", float), jnp.integer):
        array = policy
    if stochastic and array.shape == (*shape, model.num_actions):
        return jnp.asarray(checks.distributions(name, array), float)
    if array.shape not in (shape, shape[1:]):
        other = f", or [H, S, A] = {(*shape, model.num_actions)}" if stochastic else ""
        raise InputError(f"{name} must have shape [H, S] = {shape}{other}; got {array.shape}")
    return jnp.broadcast_to(_as_actions(name, array, model), shape)


def check_policies(policies: ArrayLike, model: Shaped) -> Array:
    """Return a user's policies [N, H, S] as int32."""
    shape = (model.horizon, model.num_states)
    array = checks.real_array("policies", policies)
    if array.shape[1:] != shape or len(array) == 0:
        raise InputError(
            f"policies must have shape [N, H, S] = (N, {shape[0]}, {shape[1]}), got {array.shape}"
        )
    _check_count("policies", len(array), 1, model)
    return _as_actions("policies", array, model)


def policy_set(model: Shaped, kind: str = "all") -> Array:
    """List deterministic policies, as integers [N, H, S].

    Args:
        model: an MDP, or a learner's Spec.
        kind: "all" for every step-dependent policy, leaving out the choices at states that cannot
            come first; "stationary" for those that ignore the step.
    """
    return jnp.moveaxis(policy_columns(model, kind), -1, 0).astype(jnp.int32)


def policy_columns(model: Shaped, kind: str) -> Array:
    """`policy_set` as [H, S, N], the layout in which whole sets are replayed."""
    states, actions, horizon = model.num_states, model.num_actions, model.horizon
    if checks.one_of("policy set", kind, POLICY_SETS) == "stationary":
        choices = states
        digit = jnp.broadcast_to(jnp.arange(states), (horizon, states))
    else:
        choices = model.num_starts + (horizon - 1) * states
        first = jnp.clip(jnp.cumsum(model.start > 0) - 1, 0, model.num_starts - 1)
        later = model.num_starts + jnp.arange((horizon - 1) * states).reshape(-1, states)
        digit = jnp.concatenate([first[None], later])
    _check_count(f"the policy set {kind!r}", actions, choices, model)
    # Policy n takes the digits of n in base A. NumPy lists them once, when the program is traced.
    dtype = np.int8 if actions <= 127 else np.int32
    index = np.arange(actions**choices)
    digits = np.stack(
        [(index // actions**place % actions).astype(dtype) for place in range(choices)]
    )
    return jnp.asarray(digits)[digit]


def nan_unless_playable(result: Array, model: Shaped, policy: Array) -> Array:
    """The result, or NaN if a traced policy [H, S] has an action that does not exist."""
    return jnp.where(((policy >= 0) & (policy < model.num_actions)).all(), result, jnp.nan)


def _as_actions(name: str, array: Array | np.ndarray, model: Shaped) -> Array:
    """Actions as int32. A traced NaN or fraction cannot be refused, so it becomes -1."""
    if checks.is_traced(array) and jnp.issubdtype(array.dtype, jnp.floating):
        array = jnp.where(array == jnp.floor(array), array, -1)
    return checks.indices(name, array, model.num_actions, "actions")


def _check_count(what: str, base: int, exponent: int, model: Shaped) -> None:
    limit = min(MAX_POLICIES, MAX_POLICY_ENTRIES // (model.horizon * model.num_states))
    if exponent * math.log2(base) > 64 or base**exponent > limit:
        count = f"{base:,}" if exponent == 1 else f"{base}^{exponent}"
        raise InputError(
            f"{what} has {count} members, over the limit of {limit:,}; "
            "the learner barbar-rl-cover (BarbarRLCover) needs no list of policies"
        )
