"""Numbers with float64's precision that pass through `jit` unharmed while x64 is off."""

import math
import numbers
import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree

MAX_EXACT_EPISODE = 2**53
_MAX_INT32 = 2**31 - 1
_FLOAT32_BITS = np.uint64(2**64 - 2**29)  # the part of a float64 that a float32 holds


class Wide(Pytree):
    """An array held as three float32 parts, whose exact sum it is."""

    parts: Array  # float32 [..., 3]

    @classmethod
    def of(cls, value: Any) -> Self:
        """Split NumPy numbers or a traced array. Infinity is kept."""
        if not checks.is_traced(value):
            return cls(_split(np, np.asarray(value, np.float64)))
        if jnp.issubdtype(value.dtype, jnp.integer) and value.dtype.itemsize == 8:
            value = value.astype(jnp.float64)
        if jnp.issubdtype(value.dtype, jnp.integer):
            low = value % 2**16
            return cls(jnp.stack([value - low, low, 0 * low], -1).astype(jnp.float32))
        return cls(_split(jnp, value))

    def to(self, dtype: DTypeLike) -> Array:
        """The value in `dtype`. As int32 it stops at the largest one."""
        if jnp.issubdtype(dtype, jnp.integer):
            whole = jnp.asarray(self.parts).astype(dtype).sum(-1, dtype=dtype)
            return jnp.where(self.parts[..., 0] >= 2.0**31, _MAX_INT32, whole)
        parts = self.parts.astype(dtype)
        return parts[..., 0] + parts[..., 1] + parts[..., 2]

    def __float__(self) -> float:
        return float(np.asarray(self.parts, np.float64).sum())

    def __repr__(self) -> str:
        if isinstance(self.parts, np.ndarray) and self.parts.ndim == 1:
            return f"{float(self):.16g}"
        return f"Wide({self.parts})"


def _plain(number: Any) -> Any:
    return number.value if isinstance(number, EpisodeNumber) else number


def _on_values(operation: Callable) -> Callable:
    return lambda *operands: operation(*map(_plain, operands))


def _reflected(operation: Callable) -> Callable:
    return lambda number, other: operation(other, number.value)


@numbers.Real.register
class EpisodeNumber(Wide):
    """A whole number of episodes or infinity, which reads, compares and computes as that number."""

    @property
    def value(self) -> Any:
        """A Python number; or an array, if it is traced or stacked."""
        if checks.is_traced(self):
            return self.to(jnp.result_type(float))
        total = np.asarray(self.parts, np.float64).sum(-1)
        if total.ndim:
            return total
        return int(total) if np.isfinite(total) else float(total)

    __eq__, __bool__ = _on_values(operator.eq), _on_values(bool)
    __lt__, __le__ = _on_values(operator.lt), _on_values(operator.le)
    __gt__, __ge__ = _on_values(operator.gt), _on_values(operator.ge)
    __int__, __index__ = _on_values(int), _on_values(operator.index)
    __ne__, __format__ = _on_values(operator.ne), _on_values(format)
    __add__, __radd__ = _on_values(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _on_values(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _on_values(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = _on_values(operator.truediv), _reflected(operator.truediv)
    __floordiv__, __rfloordiv__ = _on_values(operator.floordiv), _reflected(operator.floordiv)
    __mod__, __rmod__ = _on_values(operator.mod), _reflected(operator.mod)

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return repr(self.value) if hasattr(self.parts, "dtype") else super().__repr__()

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.value, dtype)

    def __jax_array__(self) -> Array:
        value = self.value
        return jnp.asarray(float(value) if isinstance(value, int) and value > _MAX_INT32 else value)

    @property
    def ndim(self) -> int:
        return self.parts.ndim - 1


def episode_number(name: str, value: Any, low: int = 0, *, finite: bool = False) -> EpisodeNumber:
    """Check a number of episodes in an attack's schedule. Infinity means for ever."""
    if isinstance(value, EpisodeNumber) and (checks.is_traced(value) or value.ndim):
        return value
    value = _plain(value)
    checked = checks.number(name, value, low)
    if checks.is_traced(value):
        whole = value if jnp.issubdtype(value.dtype, jnp.integer) else jnp.round(value)
        return EpisodeNumber.of(whole)
    if (finite or checked != math.inf) and checks.whole(name, value, low) > MAX_EXACT_EPISODE:
        raise InputError(f"{name} must be in [{low}, 2^53], got {value}")
    return EpisodeNumber.of(checked)


def _split(xp: ModuleType, value: Any) -> Any:
    """Parts [..., 3] of a float array, with `xp` being NumPy or jax.numpy."""
    if value.dtype != np.float64:
        return xp.stack([value, xp.zeros_like(value), xp.zeros_like(value)], -1)

    def head(number: Any) -> Any:
        # A mask, because XLA may drop a round trip through float32 as needless.
        return (number.view(np.uint64) & _FLOAT32_BITS).view(np.float64)

    finite = xp.where(xp.isfinite(value), value, 0)
    rest = xp.asarray(finite - head(finite))
    first = xp.where(xp.isfinite(value), head(finite), value)
    return xp.stack([first, head(rest), rest - head(rest)], -1).astype(np.float32)
