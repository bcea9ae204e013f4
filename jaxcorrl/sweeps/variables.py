"""The user's sums and snapshots as variables of a dataset."""

import re
from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcorrl.base.errors import InputError
from jaxcorrl.engines.measures import is_real
from jaxcorrl.sweeps.grid import Grid

Layout = dict[str, tuple[tuple[int, ...], Any]]  # each variable's shape in one record, and type

_NAME = re.compile(r"[^\W_][^/\\]*(?<! )")  # netCDF's rules, and no separator of a path
_AXIS = re.compile(r".*_axis\d+")
_MAX_NAME_BYTES = 200


def own_axes(name: str, rank: int) -> list[str]:
    """The dimensions of a variable that is an array in each record."""
    return [f"{name}_axis{index}" for index in range(rank)]


def own_layout(grid: Grid, taken: Collection[str]) -> Layout:
    """Refuses one that cannot be stored, or whose name is taken."""
    variables: Layout = {}
    signatures = dict.fromkeys(cell.signature for cell in grid.cells)
    for kind, functions in grid.own.asked.items():
        for name in functions:
            place = f"{kind}[{name!r}]"
            if not (_NAME.fullmatch(name) and name.isprintable()) or (
                len(name.encode()) > _MAX_NAME_BYTES
            ):
                raise InputError(
                    f"{place:.80} cannot be stored: a name begins with a letter or digit, has at "
                    f"most {_MAX_NAME_BYTES} bytes, and has no slash, line break or final space"
                )
            found = [getattr(each.measures, kind)[name].shapes for each in signatures]
            shape, dtype = _common_form(place, found)
            # The summary takes it for the number of episodes that followed a target.
            is_misread = name == "on_target" and (kind != "sums" or shape != ())
            if name in taken or name in variables or _AXIS.fullmatch(name) or is_misread:
                raise InputError(f"{place} has a name that the results already use; rename it")
            variables[name] = shape, dtype
    return variables


def _common_form(place: str, found: list[Any]) -> tuple[tuple[int, ...], np.dtype]:
    """A shape and type that hold every cell's. Smaller arrays are filled up with NaN."""
    if not all(isinstance(each, jax.ShapeDtypeStruct) and is_real(each) for each in found):
        raise InputError(
            f"{place} must give one array of real numbers or booleans in a sweep; use jnp.stack, "
            "or give each part a name of its own"
        )
    shapes = sorted({each.shape for each in found}, key=len)
    if len(shapes[0]) != len(shapes[-1]):
        raise InputError(
            f"{place} must have the same number of axes in every cell, and has the shapes "
            f"{shapes[0]} and {shapes[-1]}"
        )
    if not all(np.prod(shape) for shape in shapes):
        raise InputError(f"{place} gives an empty array")
    dtypes = [
        jnp.promote_types(x.dtype, np.float32) if jnp.issubdtype(x.dtype, jnp.floating) else x.dtype
        for x in found
    ]
    dtype = np.result_type(*dtypes, *[np.float32] * (len(shapes) > 1))
    return tuple(map(max, zip(*shapes, strict=True))), dtype
