"""Holding a user's methods to the state that they began with."""

import jax
import jax.numpy as jnp

from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Tree


def same_kind(owner: object, method: str, before: Tree, after: Tree) -> Tree:
    """Return the state that a method gave, or refuse it in words that a loop's error lacks."""
    after = jax.tree.map(jnp.asarray, after)
    if _kind(before) == _kind(after):
        return after
    import chex  # It names the difference, and is slow to import.

    try:
        chex.assert_trees_all_equal_shapes_and_dtypes(before, after)
    except AssertionError as error:
        raise InputError(
            f"{type(owner).__name__}.{method} must keep the structure, shapes and dtypes of its "
            f"state: {' '.join(str(error).split())}"
        ) from None
    return after


def _kind(state: object) -> object:
    leaves, structure = jax.tree.flatten(state)
    return structure, [(jnp.shape(leaf), jnp.result_type(leaf)) for leaf in leaves]
