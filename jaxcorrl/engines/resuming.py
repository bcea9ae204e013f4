"""Telling whether a run is resumed with the model, learner, attack and length it began with."""

import dataclasses
import itertools
import re
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError

_ROLES = ("mdp", "learner", "adversary", "choice of sums and snapshots")  # if there are any
_TOLERANCE = 1e-5  # the same model may round differently when it is built under `jit`


@dataclasses.dataclass(frozen=True)
class Origin:
    """What tracing cannot hide about a run, which its state keeps as a static field."""

    episodes: float
    kinds: tuple[str, ...]  # the classes and static fields of each of the roles

    @classmethod
    def of(cls, players: tuple[Any, ...], episodes: float) -> "Origin":
        kinds = (re.sub(r" at 0x\w+", "", str(jax.tree.structure(each))) for each in players)
        return cls(float(episodes), tuple(kinds))

    def check(self, earlier: "Origin | None") -> None:
        if earlier is None:
            return
        if earlier.episodes != self.episodes:
            raise InputError(
                f"resume does not fit: it was planned for {earlier.episodes:.16g} episodes, and "
                f"episodes is {self.episodes:.16g}; plan the whole run, and pause it with records"
            )
        for role, before, now in itertools.zip_longest(_ROLES, earlier.kinds, self.kinds):
            if before != now:
                raise _another(role)


@jax.jit
def fingerprint(players: tuple[Any, ...]) -> tuple[Array, ...]:
    """For each of the roles, a weighted mean [N] of each of its arrays."""

    def mean(leaf: Any) -> Array:
        if jnp.issubdtype(jnp.result_type(leaf), jax.dtypes.prng_key):
            leaf = jax.random.key_data(leaf)
        values = jnp.clip(jnp.nan_to_num(jnp.ravel(leaf).astype(jnp.float32)), -1e30, 1e30)
        weights = jnp.sin(jnp.arange(1, values.size + 1, dtype=jnp.float32)) ** 2
        return jnp.sum((jnp.abs(values) + values / 2) * weights / max(values.size, 1))

    return tuple(
        jnp.array([mean(leaf) for leaf in jax.tree.leaves(each)], jnp.float32) for each in players
    )


def compare_fingerprints(earlier: tuple[Array, ...], now: tuple[Array, ...]) -> Array | bool:
    """Refuse other numbers than before. Traced code cannot raise, so it gets whether they match."""
    matches: Array | bool = True
    for role, before, after in zip(_ROLES, earlier, now, strict=False):
        if before.shape != after.shape:
            raise _another(role)
        if checks.is_traced((before, after)):
            matches &= jnp.allclose(before, after, _TOLERANCE, 0)
        elif not np.allclose(before, after, _TOLERANCE, 0):
            raise _another(role)
    return matches


def _another(role: str) -> InputError:
    return InputError(f"resume does not fit: it was played with another {role}")
