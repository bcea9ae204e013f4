"""MDPs from the user's own files."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.mdps.arrays_file import model_of_arrays, read_arrays
from jaxcorrl.mdps.labels import index_of_start
from jaxcorrl.mdps.outcome_rows import model_of
from jaxcorrl.mdps.renaming import Names
from jaxcorrl.mdps.transition_table import WHAT_IS_READ, read_table
from jaxcorrl.tabular.mdp import MAX_HORIZON, MDP
from jaxcorrl.tabular.reward_range import RewardRange
from jaxcorrl.tabular.storage import ever_used, lists_of
from jaxcorrl.tabular.successors import Successors

MAX_CSV_BYTES = 2**28
_SINK = "(ended)"


def from_file(
    path: str | os.PathLike,
    horizon: int | None = None,
    *,
    start: Any = None,
    bernoulli: bool = False,
    order: str = "sas",
    allowed: ArrayLike | None = None,
    reward_range: RewardRange | None = None,
    noise: ArrayLike = 0,
    tails: ArrayLike | None = None,
    features: ArrayLike | None = None,
    random_rewards: bool | None = None,
    by_step: bool | None = None,
    names: Names | None = None,
) -> MDP:
    """Read an .npz of arrays, or a CSV with one transition in each row.

    An .npz holds `transitions` and `rewards`, or `next_states`, `probabilities` and `rewards`, and
    perhaps `allowed`, `start` and `features`. The CSV's columns are state, action, next_state,
    probability and reward, and perhaps done and allowed. Its ids are sorted, and kept as the MDP's
    `state_labels` and `action_labels`. A warning says what was filled in, and what was not read.

    The arguments not listed here are those of `MDP.from_arrays`.

    Args:
        path: the file.
        horizon: steps in an episode. Arrays that differ by step have their own.
        start: the first state, as the file calls it, or its distribution [S]. By default it is
            the .npz's own, or else the state with the lowest number. Named states need it.
        by_step: whether an .npz's rewards are [H, S, A] or by outcome, where their shape fits both.
        names: what the file's own columns or arrays stand for, as in `{"tx_mat": "transitions"}`.
    """
    path = Path(path)
    horizon = None if horizon is None else checks.whole("horizon", horizon, high=MAX_HORIZON)
    options: dict[str, Any] = {"bernoulli": bernoulli, "reward_range": reward_range}
    options |= {"noise": noise, "tails": tails, "random_rewards": random_rewards}
    try:
        if path.suffix.lower() != ".npz":
            if by_step:
                raise InputError("only an .npz can differ by step")
            return _from_table(
                path, horizon, start, names, allowed=allowed, features=features, **options
            )
        given = {"start": start, "allowed": allowed, "features": features}
        arrays = read_arrays(path, names, has_start=start is not None) | {
            name: x for name, x in given.items() if x is not None
        }
        mdp = model_of_arrays(arrays, horizon, order, by_step, **options)
        if "start" not in arrays:
            _check_default_start(mdp, "0", mdp.num_states)
        return mdp
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        if path.suffix.lower() in (".csv", ".tsv", ".txt", ""):
            raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
        raise InputError(f"{path} is a binary {path.suffix} file; {WHAT_IS_READ}") from error
    except InputError as error:
        joint = "," if str(error).startswith("line ") else ":"
        raise InputError(f"{path}{joint} {error}") from error


def _from_table(
    path: Path, horizon: int | None, start: Any, names: Names | None, **options: Any
) -> MDP:
    if path.stat().st_size > MAX_CSV_BYTES:
        raise InputError("it is over the limit of 256 MB; save the model as .npz")
    rows = read_table(path.read_text("utf-8-sig"), path.name, names)
    if horizon is None:
        raise InputError("it needs a horizon, such as --horizon 20")
    states = tuple(rows.state_names)
    mdp = model_of(rows, path.name, horizon, index_of_start(start, states), **options)
    if start is None:
        _check_default_start(mdp, states[0], len(states))
    sink = (_SINK,) * (mdp.num_states - len(states))
    return mdp.replace(state_labels=states + sink, action_labels=tuple(rows.action_names))


def _check_default_start(mdp: MDP, name: str, count: int) -> None:
    """Refuse to start in the first of a file's `count` states if no other could be reached."""
    lists = mdp.table if isinstance(mdp.table, Successors) else lists_of(np.asarray(mdp.table))
    reached = np.asarray(lists.next_states)[0][ever_used(lists.weights)[0]]
    sink = count  # An added sink comes after the file's own states.
    if count > 1 and np.isin(reached, (0, sink)).all():
        raise InputError(
            f"its first state, {name}, leads to no other, so give the state in which episodes "
            f"begin as start; start={name} keeps that one"
        )
