"""What a compilation depends on, and the shapes of the state that it plays."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.base.devices import backend, paths_for
from jaxcorrl.engines.choice import engine_named
from jaxcorrl.engines.measures import Asked, Measures
from jaxcorrl.engines.simulate import start, trace_measures, with_lists
from jaxcorrl.engines.task import diagnostics_of
from jaxcorrl.numerics.batching import plain_vmap, plain_vmap_is_on
from jaxcorrl.sweeps.identity import describe, key_of
from jaxcorrl.tabular.mdp import MDP

Arrays = dict[str, Any]  # a pytree's leaves by their paths, with keys as plain integers
_STOPS_PER_SCAN = 16  # a call for each record would leave threads waiting for the interpreter


class Players(NamedTuple):
    mdp: MDP
    learner: Any
    adversary: Adversary


@dataclasses.dataclass(frozen=True)
class OwnMeasures:
    """The user's sums and snapshots. They are known by their code, also on a worker."""

    asked: Asked = dataclasses.field(compare=False)
    identity: dict[str, dict[str, str]] = dataclasses.field(compare=False)  # empty without any
    key: str

    @classmethod
    def of(cls, asked: Asked) -> "OwnMeasures":
        identity = {
            kind: {name: describe(function) for name, function in functions.items()}
            for kind, functions in asked.items()
        }
        return cls(asked, identity, key_of(identity))


@dataclasses.dataclass(frozen=True)
class Signature:
    """All that a compilation depends on. Cells that differ only in their numbers share one."""

    structure: Any
    leaves: tuple[jax.ShapeDtypeStruct, ...]
    episodes: int
    engine: str
    code: tuple[str, ...]  # the digests of the user's
    own: OwnMeasures
    x64: bool
    backend: str  # whose code paths it takes
    plain_vmap: bool

    @classmethod
    def of(
        cls, players: Players, episodes: int, engine: str, code: tuple[str, ...], own: OwnMeasures
    ) -> "Signature":
        leaves, structure = jax.tree.flatten(players)
        types = (jax.ShapeDtypeStruct(np.shape(x), jnp.result_type(x)) for x in leaves)
        settings = jax.enable_x64.value, backend(), plain_vmap_is_on()
        return cls(structure, tuple(types), episodes, engine, code, own, *settings)

    def checked(self, engine: str) -> "Signature":
        """On an engine. It traces a run's start, where a learner refuses too large a task."""
        signature = dataclasses.replace(self, engine=engine)
        _shapes(signature)
        return signature

    @contextlib.contextmanager
    def settings(self) -> Iterator[None]:
        """Those of the sweep's caller, which another thread or process would not have."""
        with jax.enable_x64(self.x64), paths_for(self.backend), plain_vmap(self.plain_vmap):
            yield

    @property
    def players(self) -> Players:
        return self.structure.unflatten(self.leaves)

    @property
    def stops(self) -> int:
        """In one call. Extra stops leave a scan unchanged, but would change a leap's draws."""
        return _STOPS_PER_SCAN if engine_named(self.engine).stops_keep_draws else 1

    @property
    def template(self) -> Any:
        """One seed's state, with shapes and types in place of its arrays."""
        return _shapes(self)[0]

    @property
    def state(self) -> Arrays:
        """The shapes and types of one seed's state."""
        return _shapes(self)[1]

    @property
    def diagnostics(self) -> dict[str, jax.ShapeDtypeStruct]:
        return _shapes(self)[2]

    @property
    def measures(self) -> Measures | None:
        """For their shapes and what they read. A program traces its own, for its devices."""
        return _measures(dataclasses.replace(self, engine="auto")) if self.own.asked else None

    def measures_for(self, players: Players) -> Measures | None:
        return trace_measures(self.own.asked, *players, self.episodes)

    def first_state(self, players: Players, root: Array | int, seed: Array | int) -> Any:
        key = seed_key(root, seed)
        return start(key, *players, float(self.episodes), self.engine, self.measures)


def seed_key(root: Array | int, seed: Array | int) -> Array:
    """It is Threefry's whatever JAX's default, since no folder records that."""
    return jax.random.fold_in(jax.random.key(root, impl="threefry2x32"), seed)


_traced_code: dict[Any, tuple[str, ...]] = {}


def forget_stale_traces(players: Players, code: tuple[str, ...]) -> None:
    """JAX knows a class by its identity, and would not see that a function it calls has changed."""
    structure = jax.tree.structure(players)
    if code and _traced_code.get(structure) != code:
        jax.clear_caches()
        _traced_code[structure] = code


def named(state: Any) -> Arrays:
    return {
        jax.tree_util.keystr(path): jax.random.key_data(leaf) if _is_key(leaf) else leaf
        for path, leaf in jax.tree.leaves_with_path(state)
    }


def rebuilt(template: Any, arrays: Arrays) -> Any:
    def leaf_at(path: Any, like: Any) -> Array:
        array = arrays[jax.tree_util.keystr(path)]
        return jax.random.wrap_key_data(array, dtype=like.dtype) if _is_key(like) else array

    return jax.tree.map_with_path(leaf_at, template)


@functools.lru_cache(maxsize=1024)
def _shapes(signature: Signature) -> tuple[Any, Arrays, Arrays]:
    def first(players: Players) -> tuple[Any, Arrays, Arrays]:
        state = signature.first_state(players, 0, 0)
        learned = with_lists(*players, state).learner
        return state, named(state), diagnostics_of(players.learner, learned, state.followed)

    with signature.settings():
        return jax.eval_shape(first, signature.players)


@functools.lru_cache(maxsize=1024)
def _measures(signature: Signature) -> Measures | None:
    with signature.settings():
        return signature.measures_for(signature.players)


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
