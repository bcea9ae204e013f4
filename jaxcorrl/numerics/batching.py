"""Batching rules that make one-seed kernels fast under `vmap`.

`vmap` puts seeds on the first axis, which leaves a CPU to vectorise over a handful of states.
A small model runs several times faster with seeds on the last axis and its own axes unrolled.
A large one is better served by the matrix products that plain `vmap` gives.
"""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxcorrl.base.devices import device_profile, materialize
from jaxcorrl.base.jax_settings import entry_point
from jaxcorrl.base.pytree import Tree
from jaxcorrl.numerics.cells import take_rows

_plain_vmap = jax.make_user_context(os.environ.get("JAXCORRL_PLAIN_VMAP", "0") != "0")


def plain_vmap(on: bool = True) -> AbstractContextManager:
    """Within this context, on this thread, all is batched by plain `jax.vmap`.

    That is slower, and gives the same results in law. The environment variable
    `JAXCORRL_PLAIN_VMAP=1` does the same for a whole process, sweeps included.
    """
    return _plain_vmap(on)


def plain_vmap_is_on() -> bool:
    return _plain_vmap.value


def rarely(needed: Array, change: Callable[[Tree], Tree], state: Tree) -> Tree:
    """The state, changed if that is needed. Under `vmap` it is free unless some seed needs it.

    `lax.cond` would there work out both sides for every seed.
    """
    return lax.while_loop(
        lambda carry: carry[0], lambda carry: (jnp.array(False), change(carry[1])), (needed, state)
    )[1]


def materialize_words(words: Tree) -> Tree:
    """The same uint32 arrays, written to memory. XLA would repeat Threefry in each reader.

    A CPU drops the barrier, so there they pass a loop that never runs: no square is 2 modulo 2^32.
    """
    if device_profile().keeps_barriers:
        return materialize(words)
    some = jax.tree.leaves(words)[0].ravel()[0]
    return rarely(some * some == 2, lambda same: jax.tree.map(jnp.invert, same), words)


def materialize_floats(numbers: Array) -> Array:
    """`materialize_words` for an array of floats, of either precision."""
    if device_profile().keeps_barriers:
        return materialize(numbers)
    some = lax.bitcast_convert_type(numbers.ravel()[0].astype(jnp.float32), jnp.uint32)
    return rarely(some * some == 2, jnp.negative, numbers)


def computed_once(table: Array) -> Array:
    """The same array, as the result of one kernel on a CPU, however many others read it.

    XLA would repeat the last steps of its arithmetic in each reader, but it never repeats a gather.
    """
    return table if device_profile().keeps_barriers else take_rows(table, jnp.arange(len(table)))


def seeds_last(plain: Callable, unrolled: Callable) -> Callable:
    """Return `plain`, with a rule that runs it with seeds on the last axis under `vmap`.

    Args:
        plain: the kernel for one seed. It must not close over traced values.
        unrolled: the same function of arrays with one more, last, axis: the seeds, or length 1
            for an array that they share.
    """
    kernel = custom_vmap(entry_point(plain))

    @kernel.def_vmap
    @entry_point
    def rule(seeds: int, batched: list[Any], *arguments: Any) -> tuple[Any, Any]:
        def move(array: jax.Array, mapped: bool) -> jax.Array:
            return jnp.moveaxis(array, 0, -1) if mapped else jnp.asarray(array)[..., None]

        results = jax.tree.map(
            lambda array: jnp.broadcast_to(jnp.moveaxis(array, -1, 0), (seeds, *array.shape[:-1])),
            unrolled(*jax.tree.map(move, arguments, tuple(batched))),
        )
        return results, jax.tree.map(lambda _: True, results)

    # custom_vmap has no reverse mode, so derivatives come from the plain kernel.
    differentiable = jax.custom_jvp(lambda *arguments: kernel(*arguments))
    differentiable.defjvp(lambda primals, tangents: jax.jvp(plain, primals, tangents))
    return differentiable
