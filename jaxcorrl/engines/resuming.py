"""Telling whether a run is resumed with the model, learner, attack and length it began with."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.jax_settings import always_compiled, is_eager
from jaxcorrl.engines.arguments import AnyLearner
from jaxcorrl.engines.behaviour import Code
from jaxcorrl.engines.measures import Measures
from jaxcorrl.engines.tracing import digest_of
from jaxcorrl.tabular.mdp import MDP

Inputs = tuple[MDP, AnyLearner, Adversary, Measures | None]
_NAMES = ("mdp", "learner", "adversary", "choice of sums and snapshots")


@dataclasses.dataclass(frozen=True)
class Origin:
    """All that is known about a run's inputs even when their arrays are traced."""

    episodes: float
    structures: tuple[str, ...]  # digests of each input's classes, static fields and shapes
    code: str  # the digest of the user's, where a trace can see all of it

    @classmethod
    def of(cls, inputs: Inputs, episodes: float, code: Code) -> "Origin":
        structures = tuple(
            digest_of(jax.tree.structure(each), *map(np.shape, jax.tree.leaves(each)))
            for each in inputs
        )
        return cls(float(episodes), structures, "" if code.is_opaque else code.digest)

    def check(self, earlier: "Origin") -> None:
        if earlier.episodes != self.episodes:
            raise InputError(
                f"resume does not fit: it was planned for {earlier.episodes:.16g} episodes, and "
                f"episodes is {self.episodes:.16g}; plan the whole run, and pause it with records"
            )
        for name, before, now in zip(_NAMES, earlier.structures, self.structures, strict=True):
            if before != now:
                raise _another(name)
        if earlier.code != self.code and not is_eager():
            raise _another("version of your code, or of a value that it reads")


@always_compiled
@jax.jit
def fingerprint(inputs: Inputs) -> Array:
    """A hash of every bit of each input's arrays, uint32 [4, 2]."""

    def hashed(tree: object) -> Array:
        words = jnp.concatenate([jnp.zeros(1, jnp.uint32), *map(_words, jax.tree.leaves(tree))])
        return _scrambled(words[None] ^ _salts(len(words))).sum(1, dtype=jnp.uint32)

    return jnp.stack([hashed(each) for each in inputs])


def compare_fingerprints(earlier: Array, now: Array) -> Array | bool:
    """Refuse other numbers than before. Traced code cannot raise, so it gets whether they match."""
    if checks.is_traced((earlier, now)):
        return (earlier == now).all()
    for name, before, after in zip(_NAMES, np.asarray(earlier), np.asarray(now), strict=True):
        if (before != after).any():
            raise _another(name)
    return True


def _words(leaf: Array) -> Array:
    if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        leaf = jax.random.key_data(leaf)
    return jnp.ravel(leaf.astype(jnp.float32) if leaf.dtype.itemsize < 4 else leaf).view(jnp.uint32)


def _salts(count: int) -> Array:
    """Two words [2, count] for each place, so that moving a number changes the hash."""
    return _scrambled(jnp.arange(1, 2 * count + 1, dtype=jnp.uint32)).reshape(2, count)


def _scrambled(words: Array) -> Array:
    """A permutation of uint32 in which each bit depends on all: MurmurHash3's last step."""
    words = (words ^ (words >> 16)) * np.uint32(0x85EBCA6B)
    words = (words ^ (words >> 13)) * np.uint32(0xC2B2AE35)
    return words ^ (words >> 16)


def _another(name: str) -> InputError:
    return InputError(f"resume does not fit: it was played with another {name}")
