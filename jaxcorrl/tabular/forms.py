"""Reading and checking a model's arrays, in the forms in which people hold them."""

from typing import Any

import jax
import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular.storage import Stored, check_slots, store_dense, store_lists
from jaxcorrl.tabular.successors import check_dense_size


def read_arrays(
    transitions: Any, rewards: Any, order: str, allowed: Any, *, by_step: bool, random_rewards: bool
) -> Stored:
    """The arguments of `MDP.from_arrays` or, with a first axis of steps, of `MDP.from_steps`."""
    checks.one_of("order", order, ("sas", "ass"))
    table = checks.real_array("transitions", transitions)
    if table.ndim != 3 + by_step or table.shape[-1] != table.shape[order.index("s") - 3]:
        raise InputError(
            "transitions must have shape [S, A, S], or [A, S, S] with order='ass'; "
            f"got {table.shape} with order={order!r}"
        )
    table = checks.distributions("transitions", table)
    table = table if order == "sas" else table.swapaxes(-3, -2)
    check_dense_size(table.shape, "transitions", "give them to MDP.from_successors")
    means = checks.real_array("rewards", rewards)
    if means.shape not in (table.shape[:-1], table.shape):
        raise InputError(f"rewards must have shape [S, A] = {table.shape[:-1]}, got {means.shape}")
    return store_dense(table, means, random_rewards=random_rewards)


def read_lists(
    next_states: Any, probabilities: Any, rewards: Any, allowed: Any, *, random_rewards: bool
) -> Stored:
    """The arguments of `MDP.from_successors`."""
    listed = checks.real_array("next_states", next_states)
    if listed.ndim != 3 or not listed.size:
        raise InputError(f"next_states must have shape [S, A, K], got {listed.shape}")
    chances = checks.distributions("probabilities", probabilities)
    if chances.shape[-3:] != listed.shape or chances.ndim > 4:
        raise InputError(
            f"probabilities must have the shape of next_states, {listed.shape}, got {chances.shape}"
        )
    check_slots(*chances.shape)
    if not checks.is_traced(listed):
        checks.indices("next_states", listed, len(listed), "states")
    means = checks.real_array("rewards", rewards)
    if means.shape not in (chances.shape[:-1], chances.shape):
        raise InputError(
            f"rewards must have shape [S, A] = {chances.shape[:-1]}, got {means.shape}"
        )
    return store_lists(listed, chances, means, random_rewards=random_rewards)


def read_start(start: Any, states: int) -> tuple[Any, int]:
    """The distribution [S] of the first state, and a bound on the size of its support."""
    if np.ndim(start) == 0:
        if checks.is_traced(start):
            return jax.nn.one_hot(start, states), 1
        return np.arange(states) == checks.whole("start", start, low=0, high=states - 1), 1
    first = checks.distributions("start", start)
    if first.shape != (states,):
        raise InputError(f"start must be a state or have shape ({states},), got {first.shape}")
    return first, states if checks.is_traced(first) else int(np.count_nonzero(first))
