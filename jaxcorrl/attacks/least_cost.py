"""The cheapest rewards that teach a policy (Rakhsha et al. 2021), as a linear program."""

import functools
from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.attacks.stand_ins import allowed_actions
from jaxcorrl.attacks.teaching import Teaching, target_policy
from jaxcorrl.base import checks
from jaxcorrl.base.devices import host_device
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import static
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.mdp import MDP, refuse_fresh_arms, unit_range, unit_rewards
from jaxcorrl.tabular.transitions import each_step, next_states_of, weights_of

MAX_CONSTRAINTS = 50_000  # H S A
_SLACK = 1e-7  # the solver's own tolerance


class TeachCheapest(Teaching):
    """Changes the rewards as little as possible, so that a target policy is best by a margin.

    It minimises a norm of R' - R over rewards in [0, 1], subject to Q' <= V' - margin for every
    action but the target's, at every step and state. Unlike `Teach` it may also raise the target's
    rewards. R' differs by step only if the model or the target does. SciPy solves it on the host.

    Args:
        target: a policy [H, S] or [S], or one action; by default the worst action of each state.
        margin: what every deviation loses, on the [0, 1] scale.
        norm: "max" for the least C^r, with ties going to the least sum; or "sum", of |R' - R|.
    """

    _: KW_ONLY
    margin: float = 0.1
    norm: str = static(default="max")

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.one_of("norm", self.norm, ("max", "sum"))
        self._set(margin=checks.number("margin", self.margin, 0, 1))

    def check(self, mdp: MDP) -> None:
        super().check(mdp)
        refuse_fresh_arms(mdp, "TeachCheapest")
        host_device("teach-cheapest")
        if (size := mdp.horizon * mdp.num_states * mdp.num_actions) > MAX_CONSTRAINTS:
            raise InputError(
                f"TeachCheapest would solve for H S A = {size:,} constraints, over its limit of "
                f"{MAX_CONSTRAINTS:,}; teach needs no solver"
            )

    def init(self, key: Array, mdp: MDP) -> Corruption:
        low, high = unit_range(mdp)
        clean = (unit_rewards(mdp) - low) / (high - low)
        clean = each_step(clean, mdp.horizon, 2) if np.ndim(self.target) == 2 else clean
        problem = (
            next_states_of(mdp.table),
            weights_of(mdp.table),
            clean,
            target_policy(mdp, self.target),
            allowed_actions(mdp),
            self.margin / (high - low),
        )
        rewards = jax.pure_callback(
            functools.partial(_solve_once, self.norm),
            jax.ShapeDtypeStruct(clean.shape, jnp.float32),
            # As float32, since the callback's thread does not share the caller's x64 setting.
            *(jnp.asarray(array, jnp.float32) for array in problem),
            vmap_method="sequential",
        )
        is_unchanged, means = rewards == clean.astype(jnp.float32), unit_rewards(mdp)
        means = jnp.broadcast_to(means, clean.shape)
        return Corruption(rewards=jnp.where(is_unchanged, means, low + (high - low) * rewards))


def _solve_once(norm: str, *arrays: Any) -> np.ndarray:
    """A run asks again whenever it goes on from a pause."""
    return _solve(norm, *((np.shape(array), np.asarray(array).tobytes()) for array in arrays))


@functools.lru_cache(maxsize=64)
def _solve(norm: str, *stored: tuple[tuple[int, ...], bytes]) -> np.ndarray:
    """The unknowns are each reward's rise and fall, each step's largest change, and V' [H, S]."""
    from scipy import optimize, sparse

    next_states, weights, clean, policy, allowed, margin = (
        np.frombuffer(data, np.float32).reshape(shape).astype(float) for shape, data in stored
    )
    (horizon, states), actions, size = policy.shape, clean.shape[-1], clean.size
    shape, steps = (horizon, states, actions), size // (states * actions)
    rows = np.arange(np.prod(shape)).reshape(shape)

    def matrix(entries: Any, row: Any, column: Any, width: int) -> Any:
        entries, row, column = (x.ravel() for x in np.broadcast_arrays(entries, row, column))
        return sparse.csr_array((entries, (row, column.astype(int))), (row.max() + 1, width))

    # Q' - V' = R + advantage @ unknowns, with a row for each (h, s, a)
    later = (np.arange(1, horizon + 1) * states)[:, None, None, None] + next_states
    ahead = matrix(weights, rows[..., None], later, (horizon + 1) * states)[:, : horizon * states]
    ahead.eliminate_zeros()
    change, value = (
        matrix(1.0, rows, rows % size, size),
        matrix(1.0, rows, rows // actions, horizon * states),
    )
    advantage = sparse.hstack(
        [change, -change, sparse.csr_array((rows.size, steps)), ahead - value], "csr"
    )
    means, obeys = (
        np.broadcast_to(clean, shape).ravel(),
        (policy[..., None] == np.arange(actions)).ravel(),
    )
    cells, same = np.arange(size), sparse.eye_array(size)
    largest = matrix(-1.0, cells, cells // (states * actions), steps)
    within = sparse.hstack([same, same, largest, sparse.csr_array((size, horizon * states))], "csr")
    allowed = allowed.ravel() > 0  # A forbidden action is neither bound nor changed.
    highest = np.where(allowed, -means - margin * ~obeys, np.inf)
    constraints = [
        optimize.LinearConstraint(advantage, np.where(obeys, -means, -np.inf), highest),
        optimize.LinearConstraint(within, ub=0),
    ]
    free = np.full(horizon * states, np.inf)
    bounds = optimize.Bounds(
        np.r_[np.zeros(2 * size + steps), -free],
        np.r_[
            (1 - clean.ravel()) * allowed[:size],
            clean.ravel() * allowed[:size],
            np.ones(steps),
            free,
        ],
    )
    by_sum, by_max = (
        np.repeat(costs, [2 * size, steps, len(free)]) for costs in ([1.0, 0, 0], [0, 1.0, 0])
    )
    for objective in (by_max, by_sum) if norm == "max" else (by_sum,):
        found = optimize.milp(objective, constraints=constraints, bounds=bounds)
        if not found.success:  # The run then costs NaN.
            return np.full(clean.shape, np.nan, np.float32)
        constraints.append(optimize.LinearConstraint(objective, ub=found.fun + _SLACK))
    rise, fall = found.x[: 2 * size].reshape(2, *clean.shape)
    return np.clip(clean + rise - fall, 0, 1).astype(np.float32)
