"""One variable of a sweep's results, picked out by the names that its user types."""

import functools
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar, Union

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.results.derived import derived_from
from jaxcorrl.results.storage import load
from jaxcorrl.results.text import label_of, whole_number

if TYPE_CHECKING:
    from jaxcorrl.results.runs import Runs

Results = Union[xr.Dataset, xr.DataArray, str, os.PathLike, "Runs"]
Names = str | Sequence[str] | None
Where = Mapping[str, ArrayLike] | None
Labelled = TypeVar("Labelled", xr.Dataset, xr.DataArray)
_MOST_LISTED = 12
_ROUNDING = 1e-7  # of a float32, in which very long runs report their records
_SYNONYMS = {
    "episodes": "episode",
    "learners": "learner",
    "mdps": "mdp",
    "model": "mdp",
    "models": "mdp",
    "mdp_horizon": "horizon",
}


def opened(results: Results) -> xr.Dataset | xr.DataArray:
    if isinstance(results, str | os.PathLike):
        return load(results)
    if isinstance(results, xr.Dataset | xr.DataArray):
        return results
    from jaxcorrl.results.runs import as_results  # Stored results are read without the engines.

    return as_results(results)


def variable_of(results: Results, name: str) -> xr.DataArray:
    """Numbers over `seed` and any other dimensions. An array stands for itself."""
    values = opened(results)
    if isinstance(values, xr.Dataset):
        derived = derived_from(values)
        checks.one_of("variable", name, [*map(str, values.data_vars), *derived])
        values = values[name] if name in values else derived[name](values).rename(name)
    if values.dtype.kind not in "biuf":
        raise InputError(f"the variable {values.name} does not hold numbers")
    if empty := [axis for axis, size in values.sizes.items() if size == 0]:
        raise InputError(f"the results have no {empty[0]} left")
    if "seed" not in values.dims:
        values = values.expand_dims("seed")
    # After `.sel(learner="ucb")`, the learner can still be named.
    values = values.expand_dims([axis for axis in values.coords if values[axis].ndim == 0])
    values = values.assign_coords({axis: values[axis] for axis in values.dims})
    for axis in values.dims:
        if (twice := values.get_index(axis).duplicated()).any():
            raise InputError(
                f"the results have the {axis} {label_of(values[axis].values[twice][0])} twice; "
                "give each its own label or number"
            )
    return values.reset_coords(drop=True)


def axis_named(values: xr.Dataset | xr.DataArray, typed: str) -> str:
    """A dimension. adversary.blank, as in an experiment, means adversary_blank."""
    axes = [str(axis) for axis in values.dims if axis != "seed"]
    if typed in axes:
        return typed
    name = str(typed).strip().lower().replace("-", "_").replace(".", "_")
    name = _SYNONYMS.get(name, name)
    return checks.one_of("axis", name, axes)


def axes_named(values: xr.DataArray, typed: Names) -> list[str]:
    if typed is None:
        return []
    names = typed if isinstance(typed, list | tuple) else [str(typed)]
    return [axis_named(values, name) for name in names]


def averaged_axis(values: xr.DataArray, typed: str | None) -> str | None:
    """The axis that `over` names."""
    if typed is None:
        return None
    if not isinstance(typed, str):
        raise InputError(f'over must name one axis, such as "mdp" or "mdp.seed"; got {typed!r}')
    if typed.strip().lower() in ("seed", "seeds"):
        raise InputError('seeds are always averaged; for models drawn from a seed, over="mdp.seed"')
    if (axis := axis_named(values, typed)) in ("episode", "learner"):
        raise InputError(f'over must name a sample, such as "mdp"; the {axis}s are none')
    if values.sizes[axis] < 2:
        raise InputError(f"over needs at least two values of {axis}, and there is one")
    return axis


def other_axes(values: xr.DataArray, named: Sequence[str | None]) -> list[str]:
    """The dimensions that were not named, and that still tell cells apart."""
    if twice := [axis for axis in named if axis and named.count(axis) > 1]:
        raise InputError(f"the axis {twice[0]} is named twice")
    return [str(x) for x, size in values.sizes.items() if size > 1 and x not in (*named, "seed")]


def cell_axes(dataset: xr.Dataset) -> list[str]:
    """The dimensions that tell a sweep's cells apart."""
    return [str(axis) for axis in dataset.regret.dims if axis not in ("seed", "episode")]


def narrowed(values: Labelled, where: Where) -> Labelled:
    """Keep one value, or a list of them in its order, of each axis in `where`."""
    if not isinstance(where, Mapping | None):
        raise InputError(f'where must be like {{"adversary.reward_budget": 100}}, got {where!r}')
    for typed, wanted in (where or {}).items():
        axis = axis_named(values, typed)
        listed = np.array(wanted, object).ravel().tolist()
        if not listed:
            raise InputError(f"where keeps no value of {axis}")
        find = _nearest_record if axis == "episode" else place_of
        places = list(map(functools.partial(find, values[axis]), listed))
        values = values.isel({axis: list(dict.fromkeys(places))})
    return values


def place_of(axis: xr.DataArray, wanted: str | float) -> int:
    """Where a label or a number is along an axis. A number may be given as text."""
    labels = axis.values.tolist()
    if axis.dtype.kind not in "iuf":
        names = list(map(str, labels))
        return names.index(checks.one_of(str(axis.name), str(wanted), names))
    if (number := _as_number(wanted)) in labels:
        return labels.index(number)
    if len(near := np.flatnonzero(np.isclose(labels, number, rtol=1e-9, atol=0))) == 1:
        return int(near[0])
    raise InputError(f"{axis.name} has no {wanted}, only {_listed(map(label_of, labels))}")


def at_the_end(values: xr.DataArray, named: Sequence[str], where: Where) -> xr.DataArray:
    """What `where` keeps, at the last episode unless episodes were named."""
    values = narrowed(values, where)
    if "episode" not in values.dims or "episode" in (
        *named,
        *axes_named(values, list(where or ())),
    ):
        return values
    return values.isel(episode=[int(values.episode.values.argmax())])


def in_cells(array: xr.DataArray | float, values: xr.DataArray) -> xr.DataArray:
    """The part of an array, over some axes of the results, that lies in the cells of `values`."""
    array = xr.DataArray(array)
    return array.sel({axis: values[axis] for axis in array.dims}).reset_coords(drop=True)


def warn_of_gaps(values: xr.DataArray, *, may_lack: bool = True) -> None:
    """Seeds without a number are never skipped, since they are seldom typical ones.

    A cell that has none at all `may_lack` the variable, as a learner lacks another's diagnostic.
    """
    broken = (values.isnull() | (abs(values) == np.inf)).any("seed")
    if may_lack and values.name != "regret" and values.notnull().any():
        broken &= values.notnull().any("seed")
    if broken.any():
        first = broken.isel(dict(zip(broken.dims, np.argwhere(broken.values)[0], strict=True)))
        place = ", ".join(f"{axis} {label_of(first[axis].item())}" for axis in broken.dims)
        warnings.warn(
            f"{values.name or 'the variable'} is missing or not finite for some seeds in "
            f"{int(broken.sum()):,} of {broken.size:,} places, which are left without an "
            f"estimate; the first is {place}",
            stacklevel=3,
        )


def _nearest_record(records: xr.DataArray, wanted: str | float) -> int:
    """Records are log-spaced by default, so a round number is seldom one of them."""
    episode, last = _as_number(wanted), float(records.max())
    if not 0 < episode <= last * (1 + _ROUNDING):
        raise InputError(f"episode has no {wanted}; the records go up to {whole_number(last)}")
    place = int(abs(records.values - episode).argmin())
    if abs((found := float(records[place])) - episode) > _ROUNDING * episode:
        warnings.warn(
            f"episode {whole_number(episode)} was not recorded, so the nearest record is taken, "
            f"{whole_number(found)}",
            stacklevel=5,
        )
    return place


def _as_number(wanted: str | float) -> float:
    try:
        return float(wanted)
    except (TypeError, ValueError):
        return np.nan


def _listed(labels: Iterable[str]) -> str:
    every = list(labels)
    shown = every if len(every) <= _MOST_LISTED else [*every[: _MOST_LISTED - 1], "...", every[-1]]
    return ", ".join(shown)
