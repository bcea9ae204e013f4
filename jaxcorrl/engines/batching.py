"""The scan engine's layout of seeds, under a `vmap` of the user's own."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap

from jaxcorrl.base.jax_settings import is_eager
from jaxcorrl.tabular.layout import Layout


def in_layout(layout: Layout, function: Callable) -> Callable:
    """The function, with `layout.vmap` as its batching rule. It must close over no array."""
    if not layout.unrolled or is_eager():
        return function
    batched = custom_vmap(function)

    @batched.def_vmap
    def rule(seeds: int, is_mapped: list[Any], *arguments: Any) -> tuple[Any, Any]:
        marks = tuple(is_mapped)
        last = jax.tree.map(lambda x, m: jnp.moveaxis(x, 0, -1) if m else x, arguments, marks)
        results = layout.vmap(function, jax.tree.map(lambda m: -1 if m else None, marks))(*last)
        results = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), results)
        return results, jax.tree.map(lambda _: True, results)

    return batched
