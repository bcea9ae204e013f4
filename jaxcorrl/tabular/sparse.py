"""Tables that are held as `scipy.sparse` matrices, read without making them dense."""

from typing import Any, NamedTuple

import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular.storage import slots_for


class Entries(NamedTuple):
    """The N entries of a table that are not 0, each once."""

    shape: tuple[int, ...]
    indices: tuple[np.ndarray, ...]  # [N] for each axis
    values: np.ndarray  # [N]

    def transpose(self, axes: list[int]) -> "Entries":
        shape = tuple(self.shape[axis] for axis in axes)
        return Entries(shape, tuple(self.indices[axis] for axis in axes), self.values)

    def sum(self, axis: int) -> np.ndarray:
        kept = [other for other in range(len(self.shape)) if other != axis % len(self.shape)]
        shape, indices, values = self.transpose(kept)
        sums = np.zeros(shape)
        np.add.at(sums, indices, values)
        return sums

    def dense(self) -> np.ndarray:
        array = np.zeros(self.shape)
        array[self.indices] = self.values
        return array

    def lists(self) -> tuple[np.ndarray, np.ndarray]:
        """The next states [S, A, K] and the weights [..., S, A, K] of a table [..., S, A, S]."""
        next_states, slots = slots_for(self.shape[:-1], *self.indices[-3:])
        weights = np.zeros((*self.shape[:-1], next_states.shape[-1]))
        weights[*self.indices[:-1], slots] = self.values
        return next_states, weights

    def at(self, next_states: np.ndarray) -> np.ndarray:
        """The values [..., S, A, K] of a table [..., S, A, S] at next states [S, A, K]."""
        places = np.ravel_multi_index(self.indices, self.shape)
        order = np.argsort(places)
        places, values = np.append(places[order], -1), np.append(self.values[order], 0)
        rows = np.arange(np.prod(self.shape[:-1])).reshape(*self.shape[:-1], 1)
        wanted = rows * self.shape[-1] + next_states
        found = np.searchsorted(places[:-1], wanted)
        return np.where(places[found] == wanted, values[found], 0)


def holds_sparse(value: Any, depth: int = 2) -> bool:
    """Whether it is a sparse matrix, or a list of them, or a list of such lists."""
    if hasattr(value, "tocoo"):
        return True
    boxed = isinstance(value, np.ndarray) and value.dtype == object and value.ndim > 0
    nested = depth > 0 and (boxed or isinstance(value, list | tuple))
    return nested and any(holds_sparse(part, depth - 1) for part in value)


def entries_of(name: str, value: Any) -> Entries:
    if not holds_sparse(value):
        array = checks.real_array(name, value, finite=False)
        if checks.is_traced(array) or not array.ndim:
            raise InputError(f"{name} mixes sparse matrices with numbers or traced arrays")
        return Entries(array.shape, np.nonzero(array), array[array != 0])
    if hasattr(value, "tocoo"):
        matrix = value.tocoo(copy=True)
        matrix.sum_duplicates()
        values = checks.real_array(name, matrix.data, finite=False)
        indices = tuple(axis[values != 0].astype(np.int64) for axis in matrix.coords)
        return Entries(matrix.shape, indices, values[values != 0])
    shapes, places, parts = zip(*(entries_of(name, part) for part in value), strict=True)
    if len(set(shapes)) > 1:
        raise InputError(f"the matrices of {name} must have one shape, got {sorted(set(shapes))}")
    first = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    others = map(np.concatenate, zip(*places, strict=True))
    return Entries((len(parts), *shapes[0]), (first, *others), np.concatenate(parts))
