"""Running a whole batch of seeds at once, behind a function that is written for one."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.tree_util import PyTreeDef

from jaxcorrl.base.jax_settings import entry_point, is_eager
from jaxcorrl.base.pytree import Tree
from jaxcorrl.numerics.vmap_last import vmap_last

# (axes, arguments) -> results. `axes` mirrors `arguments`, with 0 for each array whose first axis
# is the seeds and None for each that they share. Every result has the seeds first.
BatchFunction = Callable[[Any, Any], Any]


@entry_point
def as_one_seed(run_batch: BatchFunction, shared: Any, own: Any) -> Any:
    """Call `run_batch` on (shared, own) as one seed; any nest of `vmap`s becomes one batch.

    `vmap` alone would run both sides of every branch for every seed, and put all seeds in one tile.
    The arrays of `own` always get an axis of seeds, those of `shared` only where they are mapped.
    """
    leaves, structure = jax.tree.flatten((shared, own))
    mapped = [False] * len(jax.tree.leaves(shared)) + [True] * len(jax.tree.leaves(own))

    def batch_of(seeds: int, mapped: list[bool]) -> Callable:
        @entry_point
        def run(*leaves: Array) -> Any:
            axes = [0 if own_axis else None for own_axis in mapped]
            # JAX names the mesh while it batches, and would otherwise reuse no earlier trace.
            with jax.sharding.use_abstract_mesh(jax.sharding.get_abstract_mesh()):
                return run_batch(*(jax.tree.unflatten(structure, each) for each in (axes, leaves)))

        if is_eager():
            return run
        call = custom_vmap(run)

        @call.def_vmap
        def merge(outer: int, batched: list[bool], *leaves: Array) -> tuple[Any, Any]:
            def flat(leaf: Array, has_outer: bool, has_inner: bool) -> Array:
                if not (has_outer or has_inner):
                    return leaf
                leaf = leaf if has_outer else leaf[None]
                leaf = leaf if has_inner else leaf[:, None]
                shape = leaf.shape[2:]
                return jnp.broadcast_to(leaf, (outer, seeds, *shape)).reshape(outer * seeds, *shape)

            either = [a or b for a, b in zip(batched, mapped, strict=True)]
            results = batch_of(outer * seeds, either)(*map(flat, leaves, batched, mapped))
            results = jax.tree.map(lambda x: x.reshape(outer, seeds, *x.shape[1:]), results)
            return results, jax.tree.map(lambda _: True, results)

        return call

    leaves = [leaf[None] if axis else leaf for leaf, axis in zip(leaves, mapped, strict=True)]
    return jax.tree.map(lambda result: result[0], batch_of(1, mapped)(*leaves))


def in_float64(function: Callable, arguments: tuple, *, seeds_last: bool) -> Any:
    """Call a one-seed function with x64 on, whatever the caller's setting, `jit` or `vmap`s.

    JAX would drop to float32 while it batches the function, so that too happens with x64 on.
    `seeds_last` batches it with `vmap_last`.
    """
    own = jax.tree.map(jnp.asarray, arguments)
    with jax.disable_jit(False):  # Only the package's own functions come here.
        return as_one_seed(
            lambda _, both: _batch_in_float64(function, seeds_last, both[1]), (), own
        )


@functools.partial(jax.jit, static_argnums=(0, 1))
def _batch_in_float64(function: Callable, seeds_last: bool, arguments: tuple) -> Any:
    with jax.enable_x64(True):
        if len(jax.tree.leaves(arguments)[0]) == 1:  # `vmap` would work out both sides of a branch.
            results = function(*jax.tree.map(lambda leaf: leaf[0], arguments))
            return jax.tree.map(lambda leaf: leaf[None], results)
        if not seeds_last:
            return jax.vmap(function)(*arguments)
        last = jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -1), arguments)
        results = vmap_last(function, (-1,) * len(last))(*last)
        return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, -1, 0), results)


def map_seeds(function: Callable, axes: Any, tree: Tree, *others: Tree) -> Tree:
    """Apply `function` to the arrays of `tree` that have an axis of seeds, and keep the rest."""

    def apply(axis: int | None, leaf: Array | None, *rest: Array) -> Array | None:
        return leaf if axis is None or leaf is None else function(leaf, *rest)

    return jax.tree.map(apply, axes, tree, *others, is_leaf=lambda node: node is None)


def in_tiles(run_tile: BatchFunction, limit: int, axes: Any, arguments: Any) -> Any:
    """Run a batch as equal tiles of at most `limit` seeds, one after another."""
    seeds = len(jax.tree.leaves(arguments)[-1])
    tiles = -(-seeds // limit)
    on_tile = functools.partial(_traced_once, run_tile, jax.tree.structure(axes))
    if tiles == 1:
        return on_tile(arguments)
    size = -(-seeds // tiles)

    def run(first: Array) -> Any:
        members = jnp.minimum(first + jnp.arange(size), seeds - 1)
        return on_tile(map_seeds(lambda leaf: leaf[members], axes, arguments))

    results = lax.map(run, size * jnp.arange(tiles))
    return jax.tree.map(lambda x: x.reshape(tiles * size, *x.shape[2:])[:seeds], results)


@functools.partial(jax.jit, static_argnums=(0, 1), inline=True)
def _traced_once(run_tile: BatchFunction, mapped: PyTreeDef, arguments: Any) -> Any:
    """Each `vmap` traces the batch anew, but its tiles often keep their shape."""
    return run_tile(mapped.unflatten([0] * mapped.num_leaves), arguments)
