"""Reading and adding to a table's cells by one flat, row-major index, which XLA does fastest.

The functions `by_seed` take arrays with one more, last, axis: the seeds, or 1 where they share it.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.base.errors import InputError

MAX_CELLS = 2**31 - 1


def check_cells(table: Array) -> None:
    """Refuse a table whose flat index would wrap."""
    if table.size > MAX_CELLS:
        raise InputError(
            f"a batch of seeds has a table of {table.size:,} cells, over the limit of "
            f"{MAX_CELLS:,}; map over fewer seeds at a time"
        )


def take_rows(rows: Array, index: Array | int) -> Array:
    """Entries along the first axis, which must all exist."""
    return rows.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def take_unsigned(rows: Array, index: Array) -> Array:
    """`take_rows` of [N, M] by an unsigned index, which XLA need check against one bound only."""
    axes = lax.GatherDimensionNumbers((index.ndim,), (0,), (0,))
    return lax.gather(rows, index[..., None], axes, (1, rows.shape[1]), mode="promise_in_bounds")


def take_lanes(table: Array, rows: Array) -> Array:
    """table[rows[i, seed], seed], of a table [N, seeds]."""
    return take_by_seed(table, rows.astype(jnp.int32))


def take(table: Array, cells: Array) -> Array:
    check_cells(table)
    return take_rows(table.ravel(), cells)


def add(table: Array, cells: Array, amounts: Array) -> Array:
    check_cells(table)
    flat = table.ravel().at[cells].add(amounts, mode="drop", wrap_negative_indices=False)
    return flat.reshape(table.shape)


def take_by_seed(table: Array, cells: Array) -> Array:
    return take(table, _cells_of_seeds(cells, table.shape[-1]))


def add_by_seed(table: Array, cells: Array, amounts: Array) -> Array:
    seeds = max(array.shape[-1] for array in (table, cells, amounts))
    table = jnp.broadcast_to(table, (*table.shape[:-1], seeds))
    return add(table, _cells_of_seeds(cells, seeds), amounts)


def _cells_of_seeds(cells: Array, seeds: int) -> Array:
    lanes = jnp.expand_dims(jnp.arange(seeds, dtype=jnp.int32), range(cells.ndim - 1))
    return cells * seeds + lanes
