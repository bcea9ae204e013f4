"""Reading and adding to a table's cells by one flat, row-major index, which XLA does fastest."""

import jax.numpy as jnp
from jax import Array

from jaxcorrl.numerics.batching import seeds_last


def take_rows(rows: Array, index: Array) -> Array:
    """Entries along the first axis, which must all exist."""
    return rows.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def take_at(table: Array, cells: Array, *, small: bool) -> Array:
    """The table's entries at the cells. `small` is `is_small` of the model."""
    return (_take_small if small else _take)(table, cells)


def add_at(table: Array, cells: Array, amounts: Array, *, small: bool) -> Array:
    """Add amounts to cells of the same shape, which may repeat."""
    return (_add_small if small else _add)(table, cells, amounts)


def _take(table: Array, cells: Array) -> Array:
    return take_rows(table.ravel(), cells)


def _add(table: Array, cells: Array, amounts: Array) -> Array:
    flat = table.ravel().at[cells].add(amounts, mode="drop", wrap_negative_indices=False)
    return flat.reshape(table.shape)


def _cells_of_seeds(cells: Array, seeds: int) -> Array:
    return cells * seeds + jnp.arange(seeds, dtype=jnp.int32)


def _take_seeds(table: Array, cells: Array) -> Array:
    return _take(table, _cells_of_seeds(cells, table.shape[-1]))


def _add_seeds(table: Array, cells: Array, amounts: Array) -> Array:
    seeds = max(array.shape[-1] for array in (table, cells, amounts))
    table = jnp.broadcast_to(table, (*table.shape[:-1], seeds))
    return _add(table, _cells_of_seeds(cells, seeds), amounts)


_take_small = seeds_last(_take, _take_seeds)
_add_small = seeds_last(_add, _add_seeds)
