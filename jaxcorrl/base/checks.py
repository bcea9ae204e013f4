"""Checks of user input. Shapes are always checked; values only where they are not traced."""

import difflib
import math
import numbers
import reprlib
from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxcorrl.base.errors import InputError

ROW_SUM_TOLERANCE = 1e-5
ROUNDING = 5e-7  # how far below 0 float32 may leave a probability such as 1 - p - q


def is_traced(value: object) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def as_jax(value: Any, dtype: DTypeLike = float) -> jax.Array:
    """`jnp.asarray`, but NumPy converts what is not traced, since JAX would compile a program."""
    if not is_traced(value) and not isinstance(value, jax.Array):
        value = np.array(value, jnp.result_type(dtype))
    return jnp.asarray(value, dtype)


def one_of(what: str, value: object, options: Collection[str]) -> str:
    """Return `value` if it is an option, or else refuse it and name the nearest."""
    if isinstance(value, str) and value in options:
        return value
    by_lower_case = {option.lower(): option for option in options}
    nearest = difflib.get_close_matches(str(value).lower(), by_lower_case, n=1)
    if nearest:
        raise InputError(f"unknown {what} {value!r}; did you mean {by_lower_case[nearest[0]]!r}?")
    advice = f"choose from {', '.join(options)}" if options else "there are none"
    raise InputError(f"unknown {what} {value!r}; {advice}")


def switch(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be true or false, got {value!r}")
    return bool(value)


def number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, strict: bool = False
) -> Any:
    """Return a scalar in [low, high], or in (low, high) if `strict`, as a float."""
    if np.ndim(value) != 0:
        raise InputError(f"{name} must be one number, got an array of shape {np.shape(value)}")
    if is_traced(value):
        return jnp.asarray(value, float)
    if not isinstance(value, numbers.Real | np.ndarray | jax.Array) or isinstance(value, bool):
        raise InputError(f"{name} must be a number, got {value!r}")
    if not (low < float(value) < high if strict else low <= float(value) <= high):
        ends = f"{_in_full(low)}, {_in_full(high)}"
        interval = f"({ends})" if strict else f"[{ends}]"
        raise InputError(f"{name} must be in {interval}, got {_in_full(float(value))}")
    return float(value)


def _in_full(value: float) -> str:
    """Rounded, a number that is just past a limit would read as the limit."""
    return f"{value:g}" if float(f"{value:g}") == value else repr(value).removesuffix(".0")


def whole(name: str, value: Any, low: float = 1, high: float = math.inf) -> int:
    """Return a whole number that is known before compilation. 1e6 is one."""
    if is_traced(value):
        raise InputError(f"{name} fixes a shape, so it cannot be traced by jit or vmap")
    if not number(name, value, low, high).is_integer():
        raise InputError(f"{name} must be a whole number, got {value}")
    return int(value)


def real_array(name: str, value: Any, *, finite: bool = True) -> Any:
    """Return numbers as a float64 NumPy array, or traced ones as a JAX array."""
    if is_traced(value):
        return jnp.asarray(value, float)
    if isinstance(value, np.ndarray) and value.dtype.kind == "c":
        raise InputError(f"{name} must hold real numbers, got {value.dtype}")
    if np.ma.is_masked(value):
        raise InputError(f"{name} has masked entries; give them a value with .filled()")
    try:
        boxed = isinstance(value, np.ndarray) and value.dtype == object
        array = np.asarray(value.tolist() if boxed else value, np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must be a rectangular array of numbers, got {reprlib.repr(value)}"
        ) from None
    if finite:
        refuse_entry(name, array, ~np.isfinite(array), "it must be finite")
    return array


def unit_interval(name: str, value: Any, advice: str = "") -> Any:
    """Return an array whose entries lie in [0, 1]."""
    array = real_array(name, value)
    if not is_traced(array):
        refuse_entry(name, array, (array < 0) | (array > 1), f"it must be in [0, 1]{advice}")
    return array


def distributions(name: str, value: Any) -> Any:
    """Return an array [..., N] whose rows are probability distributions."""
    array = without_rounding(real_array(name, value))
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{name} must hold probabilities, got shape {array.shape}")
    if is_traced(array):
        return array
    refuse_entry(name, array, array < 0, "a probability cannot be negative")
    sums = array.sum(-1)
    refuse_entry(name, sums, abs(sums - 1) > ROW_SUM_TOLERANCE, "it must sum to 1", verb="sums to")
    return normalised(array)


def without_rounding(chances: Any) -> Any:
    """Probabilities, with 0 for any that rounding has made negative."""
    rounded = (chances < 0) & (chances >= -ROUNDING)
    if is_traced(chances):
        return jnp.where(rounded, 0, chances)
    return np.where(rounded, 0, chances) if rounded.any() else chances


def normalised(rows: np.ndarray) -> np.ndarray:
    """Rows [..., N] divided by their sums, unless those are 0."""
    sums = rows.sum(-1, keepdims=True)
    # Rows that float32 cannot improve stay as they are, so a copy of a model equals the model.
    return rows / np.where((abs(sums - 1) > np.finfo(np.float32).eps) & (sums > 0), sums, 1)


def indices(name: str, array: Any, count: int, what: str) -> Any:
    """Return an array of numbers, each of which names one of `count` things, as int32."""
    if not is_traced(array):
        wrong = (array < 0) | (array >= count) | (array % 1 != 0)
        refuse_entry(name, array, wrong, f"{what} are integers from 0 to {count - 1}")
    return as_jax(array, jnp.int32)


def format_version(file: object, version: int, newest: int) -> None:
    """Refuse a file from a later release."""
    if version > newest:
        raise InputError(
            f"{file} has format version {version}, and this release reads up to {newest}; "
            "upgrade jaxcorrl"
        )


def refuse_entry(
    name: str, array: np.ndarray, wrong: np.ndarray, reason: str, verb: str = "is"
) -> None:
    """Raise for the first entry of `array` where `wrong` holds."""
    if wrong.any():
        index = np.unravel_index(wrong.argmax(), wrong.shape)
        place = f"[{', '.join(map(str, index))}]" if index else ""
        raise InputError(f"{name}{place} {verb} {array[index]:.7g}; {reason}")
