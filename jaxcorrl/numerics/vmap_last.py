"""A `vmap` that keeps seeds on the last axis throughout.

`jax.vmap(..., in_axes=-1)` moves them back to the front at the first broadcast, and a CPU then
vectorises over a handful of states. This walks the traced program instead. Array arithmetic simply
gets one more axis, loops are rebuilt around it, and every other operation is handed to `jax.vmap`.
So is the whole function, if it uses mutable arrays or a form of loop that this does not know.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend import core

_ELEMENTWISE = frozenset(
    """abs add and ceil clamp convert_element_type div eq exp floor ge gt integer_pow le log log1p
    lt max min mul ne neg not or pow rem rsqrt select_n shift_left shift_right_logical sign sqrt
    square sub xor""".split()  # noqa: SIM905
)

# These operations are rebuilt from parameters that a new release of JAX may rename.
_PARAMETERS_READ = {
    "jit": {"jaxpr"},
    "scan": {"jaxpr", "length", "reverse", "unroll"},
    "while": {"cond_jaxpr", "body_jaxpr"},
    "broadcast_in_dim": {"broadcast_dimensions"},
}

Variable = core.Var | core.Literal
Value = tuple[Array, bool]  # an array, and whether its last axis is the seeds


class _CannotFollow(Exception):
    """The traced program has an operation that only `jax.vmap` of the whole can batch."""


def vmap_last(function: Callable, in_axes: Sequence[Any]) -> Callable:
    """As `jax.vmap(function, in_axes, out_axes=-1)`, where each of `in_axes` is -1 or None."""

    def mapped_function(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        marks = jax.tree.map(
            lambda axis, subtree: [axis is not None] * len(jax.tree.leaves(subtree)),
            tuple(in_axes),
            arguments,
            is_leaf=lambda node: node is None,
        )
        values = list(zip(leaves, jax.tree.leaves(marks), strict=True))
        seeds = next(leaf.shape[-1] for leaf, mapped in values if mapped)
        one_seed = jax.tree.unflatten(
            structure, [x[..., 0] if mapped else x for x, mapped in values]
        )
        program, results = jax.make_jaxpr(function, return_shape=True)(*one_seed)
        try:
            outputs = [_spread(value, seeds) for value in _run(program, values, seeds)]
        except _CannotFollow as error:
            warnings.warn(
                f"the fast layout cannot follow {error}; plain vmap is used, which is slower",
                stacklevel=2,
            )
            return jax.vmap(function, tuple(in_axes), -1)(*arguments)
        return jax.tree.unflatten(jax.tree.structure(results), outputs)

    return mapped_function


def _spread(value: Value, seeds: int) -> Array:
    array, mapped = value
    return array if mapped else _stretched(value, (*np.shape(array), seeds))


def _stretched(value: Value, shape: tuple[int, ...]) -> Array:
    """An operand in a result's shape, whose last axis is the seeds."""
    array, mapped = value
    if np.shape(array) == shape:
        return array
    own = range(np.ndim(array) - mapped)
    return lax.broadcast_in_dim(array, shape, (*own, len(shape) - 1) if mapped else own)


def _run(program: core.ClosedJaxpr, arguments: Sequence[Value], seeds: int) -> list[Value]:
    jaxpr = program.jaxpr
    known: dict[core.Var, Value] = dict(zip(jaxpr.invars, arguments, strict=True))
    known.update(
        {v: (const, False) for v, const in zip(jaxpr.constvars, program.consts, strict=True)}
    )

    def read(variable: Variable) -> Value:
        return (variable.val, False) if isinstance(variable, core.Literal) else known[variable]

    for equation in jaxpr.eqns:
        _check_form(equation)
        results = _apply(equation, [read(variable) for variable in equation.invars], seeds)
        known.update(zip(equation.outvars, results, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def _shape(variable: Variable) -> tuple[int, ...]:
    """A token, which only orders side effects, has no shape of its own."""
    return getattr(variable.aval, "shape", ())


def _check_form(equation: core.JaxprEqn) -> None:
    name = equation.primitive.name
    if not _PARAMETERS_READ.get(name, set()) <= equation.params.keys():
        raise _CannotFollow(f"the form of `{name}` in JAX {jax.__version__}")
    variables = (*equation.invars, *equation.outvars)
    if any(isinstance(variable.aval, jax.ref.AbstractRef) for variable in variables):
        raise _CannotFollow("mutable arrays (`jax.new_ref`)")


def _apply(equation: core.JaxprEqn, inputs: list[Value], seeds: int) -> list[Value]:
    primitive, parameters = equation.primitive, equation.params
    arrays = [array for array, _ in inputs]

    def bind(*operands: Array) -> Sequence[Array]:
        with equation.ctx.manager:
            results = primitive.bind(*operands, **primitive.get_bind_params(parameters))
        return results if primitive.multiple_results else [results]

    if not any(mapped for _, mapped in inputs):
        return [(result, False) for result in bind(*arrays)]
    if primitive.name == "jit":
        return _run(parameters["jaxpr"], inputs, seeds)
    if primitive.name in ("scan", "while"):
        loop = _scan if primitive.name == "scan" else _while
        return [(result, True) for result in loop(equation, inputs, seeds)]

    shape = (*_shape(equation.outvars[0]), seeds) if equation.outvars else ()
    if primitive.name in _ELEMENTWISE:
        results = bind(*(_stretched(value, shape) for value in inputs))
    elif primitive.name == "broadcast_in_dim":
        axes = (*parameters["broadcast_dimensions"], len(shape) - 1)
        results = [lax.broadcast_in_dim(arrays[0], shape, axes)]
    elif primitive.name == "squeeze" or (
        primitive.name == "reshape" and parameters.get("dimensions") is None
    ):
        results = [lax.reshape(arrays[0], shape)]
    elif primitive.name == "concatenate":
        results = bind(*(_spread(value, seeds) for value in inputs))
    else:
        results = jax.vmap(bind, tuple(-1 if mapped else None for _, mapped in inputs), -1)(*arrays)
    return [(result, True) for result in results]


def _run_mapped(
    program: core.ClosedJaxpr,
    before: list[Value],
    mapped: list[Array],
    after: list[Value],
    seeds: int,
) -> list[Array]:
    """Run a loop's program, whose carry always has the seeds, and give every result the seeds."""
    arguments = [*before, *((array, True) for array in mapped), *after]
    return [_spread(value, seeds) for value in _run(program, arguments, seeds)]


def _scan(equation: core.JaxprEqn, inputs: list[Value], seeds: int) -> list[Array]:
    parameters = equation.params
    body = parameters["jaxpr"]

    def unsliced(outer: Sequence[Variable], inner: Sequence[Variable]) -> int:
        return sum(len(_shape(a)) == len(_shape(b)) for a, b in zip(outer, inner, strict=True))

    carried = unsliced(equation.outvars, body.jaxpr.outvars)
    split = unsliced(equation.invars, body.jaxpr.invars)
    constants, first, rows = (
        inputs[: split - carried],
        inputs[split - carried : split],
        inputs[split:],
    )

    def step(carry: list[Array], row: list[Array]) -> tuple[list[Array], list[Array]]:
        marked = [(array, mapped) for array, (_, mapped) in zip(row, rows, strict=True)]
        results = _run_mapped(body, constants, carry, marked, seeds)
        return results[:carried], results[carried:]

    last, stacked = lax.scan(
        step,
        [_spread(value, seeds) for value in first],
        [array for array, _ in rows],
        **{name: parameters[name] for name in ("length", "reverse", "unroll")},
    )
    return last + stacked


def _while(equation: core.JaxprEqn, inputs: list[Value], seeds: int) -> list[Array]:
    """Go on until every seed is done, and leave those that are done unchanged."""
    test, body = equation.params["cond_jaxpr"], equation.params["body_jaxpr"]
    split = len(inputs) - len(equation.outvars)
    tested = len(test.jaxpr.invars) - len(equation.outvars)

    def with_test(carry: list[Array]) -> tuple[list[Array], Array]:
        return carry, _run_mapped(test, inputs[:tested], carry, [], seeds)[0]

    def step(state: tuple[list[Array], Array]) -> tuple[list[Array], Array]:
        carry, going = state
        stepped = _run_mapped(body, inputs[tested:split], carry, [], seeds)
        return with_test([jnp.where(going, *pair) for pair in zip(stepped, carry, strict=True)])

    first = with_test([_spread(value, seeds) for value in inputs[split:]])
    return lax.while_loop(lambda state: state[1].any(), step, first)[0]
