"""Linear algebra on short axes, spelt out so that it vectorises over seeds."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_factor, cho_solve

_MAX_UNROLLED_TERMS = 16
_MAX_FOLDED_ENTRIES = 64
_MAX_UNROLLED_PIVOTS = 6


def contract(left: Array, right: Array, axis: int) -> Array:
    """The sum of left * right along one axis of their broadcast shape."""
    left, right = jnp.broadcast_arrays(left, right)
    if left.shape[axis] > _MAX_UNROLLED_TERMS:
        return jnp.sum(left * right, axis)
    before = (slice(None),) * (axis % left.ndim)
    terms = (left[*before, i] * right[*before, i] for i in range(left.shape[axis]))
    return functools.reduce(jnp.add, terms)


def product(rows: Array, right: Array) -> Array:
    """rows [..., N] @ right, which is [N] or [N, M]."""
    if len(right) > _MAX_UNROLLED_TERMS:
        return jnp.matmul(rows, right, precision="highest")
    if right.ndim == 2:
        return contract(rows[..., None], right, -2)
    return contract(rows, right, -1)


def fold(combine: Any, table: Array) -> Array:
    """Reduce a whole table to one number."""
    flat = table.ravel()
    if len(flat) > _MAX_FOLDED_ENTRIES:
        return combine.reduce(flat)
    return functools.reduce(combine, (flat[i] for i in range(len(flat))))


def fold_last(combine: Any, table: Array) -> Array:
    """Reduce a table along its last axis."""
    if table.shape[-1] > _MAX_UNROLLED_TERMS:
        return combine.reduce(table, -1)
    return functools.reduce(combine, (table[..., i] for i in range(table.shape[-1])))


def solve_positive(matrix: Array, right: Array) -> Array:
    """Solve for positive definite matrices [..., N, N] and right-hand sides [..., N, M]."""
    size = matrix.shape[-1]
    if size > _MAX_UNROLLED_PIVOTS:
        return cho_solve(cho_factor(matrix), right)
    rows = jnp.concatenate([matrix, right], -1)
    for pivot in range(size):  # Gauss-Jordan, dropping each column when it is done
        column, rows = rows[..., :1], rows[..., 1:]
        scaled = rows[..., pivot : pivot + 1, :] / column[..., pivot : pivot + 1, :]
        is_pivot = jnp.broadcast_to(jnp.arange(size)[:, None] == pivot, rows.shape)
        rows = jnp.where(is_pivot, scaled, rows - column * scaled)
    return rows
