"""Models that are written out one outcome at a time, as in a CSV or a Gymnasium table."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular.forbidden import read_allowed
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.storage import check_slots, slots_for


class OutcomeRows(NamedTuple):
    """N outcomes of the pairs of some named states and actions."""

    state_names: Sequence[Any]
    action_names: Sequence[Any]
    states: np.ndarray  # int [N]
    actions: np.ndarray  # int [N]
    next_states: np.ndarray  # int [N]
    probabilities: np.ndarray  # [N]
    rewards: np.ndarray  # [N], with -inf for a forbidden action
    ends: np.ndarray  # bool [N], whether the episode stops paying after this outcome


def model_of(
    rows: OutcomeRows, source: str, horizon: int, start: Any, *, allowed: Any = None, **options: Any
) -> MDP:
    """The model, with one more state if an ending needs a sink. Warnings begin with `source`."""
    named, width = len(rows.state_names), len(rows.action_names)
    check_slots(named, width, 1)
    rows = rows._replace(probabilities=checks.without_rounding(rows.probabilities))
    usable, silent = _usable_pairs(rows, source, allowed)
    kept = usable[rows.states, rows.actions] & (rows.probabilities != 0)
    states, actions, targets, chances, rewards, ends = (np.asarray(x)[kept] for x in rows[2:])

    is_sink = np.bincount(states[(targets != states) | (rewards != 0)], minlength=named) == 0
    targets = np.where(ends & ~is_sink[targets], named, targets)
    if (targets == named).any():
        silent, usable = np.append(silent, True), np.vstack([usable, np.ones(width, bool)])
        start = np.append(start, 0) if np.shape(start) == (named,) else start
        if np.shape(features := options.get("features", ()))[:-1] == (named, width):
            options["features"] = np.pad(features, [(0, 1), (0, 0), (0, 0)])  # The sink is worth 0.
    stays, their_actions = np.nonzero(usable & silent[:, None])
    if len(stays) and options.get("reward_range") is not None:
        _check_holds_zero(options["reward_range"])
    states, targets = np.append(states, stays), np.append(targets, stays)
    actions, rewards = np.append(actions, their_actions), np.pad(rewards, (0, len(stays)))
    chances = np.pad(chances, (0, len(stays)), constant_values=1)

    only_means = options["random_rewards"] is False or options["bernoulli"]
    next_states, slots = slots_for(
        usable.shape, states, actions, targets, None if only_means else rewards
    )
    cells, (weights, paid) = (states, actions, slots), np.zeros((2, *next_states.shape))
    np.add.at(weights, cells, chances)
    # A slot pays the mean of its rows. Correcting one row's reward is exact if all agree.
    paid[cells] = rewards
    with np.errstate(all="ignore"):  # What is not finite is refused below, with its place.
        np.add.at(paid, cells, chances / weights[cells] * (rewards - paid[cells]))
    options |= {"allowed": usable, "by_step": False}
    return MDP.from_successors(next_states, weights, paid, horizon, start, **options)


def forbidding_rows(pairs: np.ndarray, chances: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """Which of N rows forbid their pair with -inf. One that cannot happen does so only if alone."""
    return (rewards == -np.inf) & ((chances > 0) | (np.bincount(pairs, chances)[pairs] <= 0))


def rows_of_end_states(states: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Which of N rows belong to a state whose probabilities are all 0, unless all rows do."""
    return (np.bincount(states, chances != 0)[states] == 0) & chances.any()


def _check_holds_zero(reward_range: Any) -> None:
    ends = checks.real_array("reward_range", reward_range)
    if not checks.is_traced(ends) and ends.size and not ends.min() <= 0 <= ends.max():
        raise InputError("reward_range must hold 0, which each step pays after an episode's end")


def _usable_pairs(rows: OutcomeRows, source: str, allowed: Any) -> tuple[np.ndarray, np.ndarray]:
    """The pairs [S, A] that are allowed, and the states [S] that have no row with a chance."""
    listed = np.zeros((len(rows.state_names), len(rows.action_names)), bool)
    listed[rows.states, rows.actions] = True
    given, has_no_rows = read_allowed(allowed, listed.shape), listed.sum(1) == 0
    is_end, silent = rows_of_end_states(rows.states, rows.probabilities), has_no_rows.copy()
    silent[rows.states[is_end]] = True
    usable = (listed | silent[:, None]) & given
    usable[silent & ~given.any(1)] = True
    pairs = np.ravel_multi_index((rows.states, rows.actions), listed.shape)
    usable.flat[pairs[forbidding_rows(pairs, rows.probabilities, rows.rewards) & ~is_end]] = False
    if (stuck := ~usable.any(1)).any():
        raise InputError(
            f"state {rows.state_names[stuck.argmax()]} has no allowed action; if it is an end "
            "state, make all its probabilities 0"
        )
    only_ends = np.zeros(len(silent), bool)
    only_ends[rows.next_states[rows.ends]] = True
    only_ends[rows.next_states[~rows.ends]] = False
    for filled, how in (
        (~silent & ~listed.all(1), "lack some actions, which are forbidden there"),
        (has_no_rows & ~only_ends, "have no rows of their own, so they absorb and pay 0"),
    ):
        if filled.any():
            names = [str(rows.state_names[state]) for state in np.flatnonzero(filled)[:5]]
            named = ", ".join([*names, "..."] if filled.sum() > 5 else names)
            warnings.warn(f"{source}: these states {how}: {named}", stacklevel=4)
    return usable, silent
