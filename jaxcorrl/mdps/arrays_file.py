"""Models in an .npz file."""

import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.mdps.renaming import Names, advice_for, read_names
from jaxcorrl.tabular.axes import differs_by_step, transition_axes
from jaxcorrl.tabular.dense import MAX_DENSE_ENTRIES
from jaxcorrl.tabular.mdp import MDP

_STARTS = ("start", "initial_state_distrib", "isd")
_ARRAYS = ("transitions", "rewards", "start", "allowed", "features", "next_states", "probabilities")
_WHAT_IS_READ = "an .npz holds transitions and rewards, or next_states, probabilities and rewards"


def warn_unread(file: str, what: str, names: list[str]) -> None:
    """Name the arrays or columns of a file that have no effect."""
    if names:
        discounts = any(x in name.lower() for name in names for x in ("discount", "gamma", "beta"))
        why = "; episodes have a fixed horizon and no discount" if discounts else ""
        warnings.warn(f"{file}: these {what} are not read: {', '.join(names)}{why}", stacklevel=4)


def read_arrays(path: Path, names: Names | None, *, has_start: bool) -> dict[str, Any]:
    """The file's arrays, under the names of the arguments that they are."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            assert archive.zip is not None
            if any(x.file_size > 8.1 * MAX_DENSE_ENTRIES for x in archive.zip.infolist()):
                raise InputError(
                    f"it holds over the limit of {MAX_DENSE_ENTRIES:,} transition entries; "
                    "use fewer states, or next_states and probabilities"
                )
            sources = _sources(list(archive), read_names(names, _ARRAYS))
            unread = [name for name in archive if name not in sources.values()]
            if not has_start and "start" not in sources:
                _refuse_unread_start(archive, unread)
            warn_unread(path.name, "arrays", unread)
            return {argument: archive[name] for argument, name in sources.items()}
    except InputError:
        raise
    except (EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"it is not an .npz of plain arrays ({error})") from error


def model_of_arrays(
    arrays: dict[str, Any], horizon: int | None, order: str, by_step: bool | None, **options: Any
) -> MDP:
    is_dense = "transitions" in arrays
    table, rewards = arrays["transitions" if is_dense else "probabilities"], arrays["rewards"]
    if is_dense:
        pairs = transition_axes(table.shape, order, by_step=table.ndim > 3).arranged(table).shape
    else:
        checks.one_of("order for lists of successors", order, ["sas"])
        pairs = table.shape
    steps = None
    if differs_by_step(table.shape, rewards.shape, pairs[-3:-1], horizon, by_step):
        steps = len(table if table.ndim == 4 else rewards)
    if steps is None and horizon is None:
        raise InputError("it needs a horizon, such as --horizon 20")
    if steps is not None and horizon not in (None, steps):
        raise InputError(f"horizon is {horizon}, but the tables have {steps} steps")
    if not is_dense:
        options |= {"horizon": steps or horizon, "by_step": by_step}
        return MDP.from_successors(**arrays, **options)
    if steps is None:
        return MDP.from_arrays(**arrays, horizon=horizon or 0, order=order, **options)
    return MDP.from_steps(**arrays, order=order, **options)


def _refuse_unread_start(archive: np.lib.npyio.NpzFile, unread: list[str]) -> None:
    """A distribution under a name of the user's own is probably the start, so 0 is no default."""
    for name in unread:
        try:
            array = checks.distributions(name, archive[name])
        except ValueError:
            continue
        if array.ndim == 1 and len(array) > 1:
            raise InputError(
                f"its array {name} may be the first state's distribution; if it is, add "
                f"{name}:start to names=[...], and if not, give start"
            )


def _sources(stored: list[str], meanings: dict[str, str]) -> dict[str, str]:
    """The array that gives each argument. `meanings` says what the user's own names stand for."""
    by_lower_case = {name.lower(): name for name in stored}
    given = {
        name if name in stored else by_lower_case.get(name.lower(), name): meant
        for name, meant in meanings.items()
    }
    renamed = {meant: checks.one_of("array in names,", x, stored) for x, meant in given.items()}
    if len(renamed) < len(given):
        raise InputError("names gives two arrays the same meaning")
    names = {name.lower(): name for name in stored if name not in given} | renamed
    has_lists = "transitions" not in names and {"next_states", "probabilities"} & set(names)
    needed = [*(["next_states", "probabilities"] if has_lists else ["transitions"]), "rewards"]
    if missing := [name for name in needed if name not in names]:
        raise InputError(
            f"it has no array {missing[0]!r}, only {', '.join(stored)}; {_WHAT_IS_READ}. Say "
            f"which of yours they are with {advice_for(missing)}"
        )
    found = {name: names[name] for name in (*needed, "allowed", "features") if name in names}
    starts = [names[name] for name in _STARTS if name in names]
    return found | {"start": starts[0]} if starts else found
