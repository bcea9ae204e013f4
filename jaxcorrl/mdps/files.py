"""MDPs from the user's own files."""

import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.mdps.transition_table import read_table
from jaxcorrl.tabular.mdp import MAX_HORIZON, MDP
from jaxcorrl.tabular.successors import MAX_DENSE_ENTRIES

MAX_CSV_BYTES = 2**28


def from_file(
    path: str | os.PathLike,
    horizon: int,
    *,
    start: Any = None,
    bernoulli: bool = False,
    order: str = "sas",
) -> MDP:
    """Read an .npz of `transitions` and `rewards`, or a CSV with one transition in each row.

    The CSV's columns are state, action, next_state, probability and reward, or idstatefrom,
    idaction, idstateto, probability and reward. Its ids are sorted, and kept as the MDP's
    `state_labels` and `action_labels`. A warning says when something missing was filled in.

    Args:
        path: the file.
        horizon: steps in an episode.
        start: the first state, as the file calls it, or its distribution [S]. By default it is
            the .npz's own `start`, or else the first state.
        bernoulli: as in `MDP.from_arrays`.
        order: the axes of an .npz's transitions, as in `MDP.from_arrays`.
    """
    path, horizon = Path(path), checks.whole("horizon", horizon, high=MAX_HORIZON)
    try:
        if path.suffix.lower() == ".npz":
            arrays = _read_arrays(path) | ({} if start is None else {"start": start})
            return MDP.from_arrays(**arrays, horizon=horizon, bernoulli=bernoulli, order=order)
        if path.stat().st_size > MAX_CSV_BYTES:
            raise InputError("it is over the limit of 256 MB; save the model as .npz")
        table = read_table(path.read_text("utf-8-sig"), path.name)
        first = table.start(start)
        mdp = MDP.from_arrays(table.transitions, table.rewards, horizon, first, bernoulli=bernoulli)
        return mdp.replace(state_labels=table.states, action_labels=table.actions)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    except InputError as error:
        joint = "," if str(error).startswith("line ") else ":"
        raise InputError(f"{path}{joint} {error}") from error


def _read_arrays(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            assert archive.zip is not None
            unpacked = sum(entry.file_size for entry in archive.zip.infolist())
            if unpacked > 9 * MAX_DENSE_ENTRIES:
                raise InputError(
                    f"it holds over the limit of {MAX_DENSE_ENTRIES:,} transition entries; "
                    "use fewer states"
                )
            names = {name.lower(): name for name in archive}
            if missing := [name for name in ("transitions", "rewards") if name not in names]:
                raise InputError(f"it has no array {missing[0]!r}, only {', '.join(archive)}")
            return {k: archive[names[k]] for k in ("transitions", "rewards", "start") if k in names}
    except InputError:
        raise
    except (EOFError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"it is not an .npz of plain arrays ({error})") from error
