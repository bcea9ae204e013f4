"""Numbers with float64's precision that pass through `jit` unharmed while x64 is off."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.base import checks
from jaxcorrl.base.pytree import Pytree

MAX_EXACT_EPISODE = 2**53
_MAX_INT32 = 2**31 - 1
_FLOAT32_BITS = np.uint64(2**64 - 2**29)  # the part of a float64 that a float32 holds


class Wide(Pytree):
    """An array held as three float32 parts, whose exact sum it is."""

    parts: Array  # float32 [..., 3]

    @classmethod
    def of(cls, value: Any) -> "Wide":
        """Split NumPy numbers or a traced array. Infinity is kept."""
        if not checks.is_traced(value):
            return cls(_split(np, np.asarray(value, np.float64)))
        if jnp.issubdtype(value.dtype, jnp.integer):
            low = value % 2**16
            return cls(jnp.stack([value - low, low, 0 * low], -1).astype(jnp.float32))
        return cls(_split(jnp, value))

    def to(self, dtype: Any) -> Array:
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


def episode_number(name: str, value: Any, low: int = 0, *, finite: bool = False) -> Wide:
    """Check a number of episodes in an attack's schedule. Infinity means for ever."""
    if isinstance(value, Wide):
        return value
    checked = checks.number(name, value, low)
    if checks.is_traced(value):
        return Wide.of(value if jnp.issubdtype(value.dtype, jnp.integer) else jnp.round(value))
    if finite or checked != math.inf:
        checks.whole(name, value, low, MAX_EXACT_EPISODE)
    return Wide.of(checked)


def _split(xp: Any, value: Any) -> Any:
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
