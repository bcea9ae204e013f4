"""Picking part of a sweep's results by the names that its user typed."""

import collections

import numpy as np
import xarray as xr

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.results.summary import grid_axes
from jaxcorrl.sweeps.syntax import key_spelling, parse_value


def axis_named(dataset: xr.Dataset, typed: str) -> str:
    """A dimension. adversary.blank, as in the experiment file, means adversary_blank."""
    name = key_spelling(typed).replace(".", "_")
    name = "episode" if name == "episodes" else name
    return checks.one_of("axis", name, ["episode", *grid_axes(dataset)])


def select(dataset: xr.Dataset, conditions: list[str]) -> xr.Dataset:
    """Keep the values that conditions such as `adversary_blank=100` name."""
    kept = collections.defaultdict(list)
    for condition in conditions:
        typed, _, value = (part.strip() for part in condition.partition("="))
        axis = axis_named(dataset, typed)
        if axis == "episode" or not value:
            raise InputError(f"cannot read --where {condition}; write it as in learner=ucbvi")
        values = dataset[axis].values.tolist()
        if not np.issubdtype(dataset[axis].dtype, np.number):
            kept[axis].append(values.index(checks.one_of(axis, value, values)))
        elif (number := parse_value(axis, value)) in values:
            kept[axis].append(values.index(number))
        else:
            raise InputError(f"{axis} has no {value}, only {', '.join(f'{x:g}' for x in values)}")
    return dataset.isel({axis: list(dict.fromkeys(places)) for axis, places in kept.items()})
