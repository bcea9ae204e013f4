"""Working under a caller's settings of JAX, such as no `jit` or strict promotion of dtypes."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp

from jaxcorrl.base.checks import is_traced
from jaxcorrl.base.pytree import Tree

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def is_eager(arrays: object = None) -> bool:
    """Whether `jit` is disabled and these have values, so that a user's methods can see them."""
    if not jax.config.values["jax_disable_jit"] or is_traced(arrays):
        return False
    return not any(isinstance(leaf, jax.ShapeDtypeStruct) for leaf in jax.tree.leaves(arrays))


@contextlib.contextmanager
def settings_for(arrays: object) -> Iterator[None]:
    """Those that the package's arithmetic is written for: standard promotion and exact products.

    If the arrays are traced, `jit` is on too: nothing would show their values anyway, and without
    it a trace unrolls every loop.
    """
    with (
        jax.numpy_dtype_promotion("standard"),
        jax.default_matmul_precision("highest"),
        jax.disable_jit(is_eager(arrays)),
    ):
        yield


def entry_point(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """The function, run in the `settings_for` its arguments."""

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with settings_for((arguments, keywords)):
            return function(*arguments, **keywords)

    return call


def as_jit_would(arguments: Tree) -> Tree:
    """The arguments with arrays for their numbers, which `jit` sees to unless it is disabled."""
    return jax.tree.map(jnp.asarray, arguments) if is_eager(arguments) else arguments


def shapes_of(function: Callable, *arguments: Any) -> Any:
    """`jax.eval_shape`, except that with `jit` disabled the function is called on real arrays."""
    if not is_eager(arguments):
        return jax.eval_shape(function, *arguments)
    result = function(*as_jit_would(arguments))
    return jax.eval_shape(lambda: result)


def always_compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """The function, as one program even if `jit` is disabled. It must call no code of a user's.

    Run an operation at a time, it would compile each of them, and take many times longer.
    """
    compiled = jax.jit(function)

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if not is_eager():
            return function(*arguments, **keywords)
        with jax.disable_jit(False):
            return compiled(*arguments, **keywords)

    return call
