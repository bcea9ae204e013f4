"""Tracing a function anew, and reading its program: what it depends on, and what it computes."""

import contextlib
import functools
import hashlib
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var
from jax.interpreters.partial_eval import dce_jaxpr

from jaxcorrl.base.jax_settings import entry_point, settings_for

OPAQUE = "opaque-"  # begins the digest of a result that a trace cannot account for
_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "custom_vmap_call", "remat2")

# JAX knows a function by its identity, and does not see that a global or a helper has changed.
# This value is in the key of each of its caches.
_cache_key = jax.make_user_context("")


@contextlib.contextmanager
def run_context(cache_key: str) -> Iterator[None]:
    """Trace with exact products and standard promotion, and reuse only traces with this key."""
    with _cache_key(cache_key), settings_for(None):
        yield


def fresh_context() -> contextlib.AbstractContextManager[None]:
    """A `run_context` in which no earlier trace is reused, not even of a nested `jit`."""
    return run_context(uuid.uuid4().hex)


def in_run_context(function: Callable) -> Callable:
    """The function in the present `run_context`, even if an outer `vmap` traces it later."""
    return run_context(_cache_key.value)(function)


def inputs_read(program: ClosedJaxpr) -> list[bool]:
    """For each input, whether any result may depend on its value."""
    return dce_jaxpr(program.jaxpr, True)[1]


def depends_on(function: Callable, argument: Any) -> bool:
    return any(inputs_read(jax.make_jaxpr(entry_point(function))(argument)))


def digest_of(*parts: object) -> str:
    """The same text in every process. It is opaque if any part is."""
    texts = [without_addresses(str(part)) for part in parts]
    mark = OPAQUE if any(text.startswith(OPAQUE) for text in texts) else ""
    return mark + hashlib.sha256("\0".join(texts).encode()).hexdigest()[:32]


def never_stale(digest: str) -> str:
    """The digest itself or, if it is opaque, one that equals no other."""
    return OPAQUE + uuid.uuid4().hex if digest.startswith(OPAQUE) else digest


def without_addresses(text: str) -> str:
    return re.sub(r" at 0x\w+", "", text)


def digest_of_array(value: Any) -> str:
    if isinstance(value, jax.core.Tracer):
        return OPAQUE
    if jnp.issubdtype(jnp.result_type(value), jax.dtypes.prng_key):
        with jax.ensure_compile_time_eval():
            return digest_of(value.dtype, digest_of_array(jax.random.key_data(value)))
    array = np.asarray(value)
    return digest_of(array.dtype, array.shape, hashlib.sha256(array.tobytes()).hexdigest())


def digest_of_program(program: ClosedJaxpr, inputs: Sequence[str]) -> tuple[str, str]:
    """Digests of a program's results and of its side effects, such as `jax.debug.print`.

    A value's digest is that of its operation and its operands, and `inputs` names those that it
    starts from. So the names and order of statements do not count, nor does code that is not used.
    """
    effects: list[str] = []
    live = dce_jaxpr(program.jaxpr, True, instantiate=True)[0]
    results = _results(live, program.consts, inputs, effects)
    return digest_of(*results), digest_of(*effects)


def _results(
    jaxpr: Jaxpr, constants: Sequence[Any], inputs: Sequence[str], effects: list[str]
) -> list[str]:
    """The digest of each result, and then of each input that the program may write to."""
    known = dict(zip(jaxpr.constvars, map(digest_of_array, constants), strict=True))
    known.update(zip(jaxpr.invars, inputs, strict=True))

    def read(variable: Var | Literal) -> str:
        if isinstance(variable, Literal):
            return digest_of_array(np.asarray(variable.val, variable.aval.dtype))  # type: ignore[attr-defined]
        return known[variable]

    for equation in jaxpr.eqns:
        operands = [read(variable) for variable in equation.invars]
        written = [*equation.outvars, *_references(equation.invars)]
        known.update(zip(written, _applied(equation, operands, effects), strict=True))
    return [read(variable) for variable in (*jaxpr.outvars, *_references(jaxpr.invars))]


def _applied(equation: JaxprEqn, operands: list[str], effects: list[str]) -> list[str]:
    name, parameters = equation.primitive.name, equation.params
    if name in _CALLS:
        (called,) = (each for each in parameters.values() if isinstance(each, ClosedJaxpr | Jaxpr))
        return _results(*_opened(called), operands, effects)
    types = [_type_of(variable) for variable in equation.outvars]
    if name == "convert_element_type" and types == [_type_of(equation.invars[0])]:
        return operands
    settings = [
        digest_of(key, _parameter(value, effects))
        for key, value in sorted(parameters.items())
        if "sharding" not in key and key != "weak_type"
    ]
    is_hidden = "callback" in parameters and not _is_our_callback(parameters["callback"])
    whole = digest_of(OPAQUE if is_hidden else "", name, *types, *settings, *operands)
    if equation.effects:
        effects.append(whole)
    count = len(equation.outvars) + len(_references(equation.invars))
    return [digest_of(whole, index) for index in range(count)]


def _parameter(value: Any, effects: list[str]) -> str:
    if isinstance(value, ClosedJaxpr | Jaxpr):
        jaxpr, constants = _opened(value)
        inputs = [f"operand {index}" for index in range(len(jaxpr.invars))]
        return digest_of(*_results(jaxpr, constants, inputs, effects))
    if isinstance(value, tuple | list):
        return digest_of(*(_parameter(each, effects) for each in value))
    if isinstance(value, np.ndarray | jax.Array):
        return digest_of_array(value)
    # A function here is a rule for a transformation, or is given as a program too.
    return "" if callable(value) and not isinstance(value, type) else repr(value)


def _opened(program: ClosedJaxpr | Jaxpr) -> tuple[Jaxpr, Sequence[Any]]:
    return (program.jaxpr, program.consts) if isinstance(program, ClosedJaxpr) else (program, ())


def _type_of(variable: Any) -> str:
    return f"{variable.aval.dtype}{variable.aval.shape}"


def _references(variables: Sequence[Any]) -> list[Var]:
    return [variable for variable in variables if isinstance(variable.aval, jax.ref.AbstractRef)]


def _is_our_callback(callback: Any) -> bool:
    function = getattr(callback, "callback_func", None)
    return isinstance(function, functools.partial) and is_ours(function.func)


def is_ours(definition: Callable) -> bool:
    """Whether a class or a function is jaxcorrl's own."""
    return str(getattr(definition, "__module__", "")).partition(".")[0] == "jaxcorrl"
