"""The compiled programs that play tiles of seeds, one tile on each device."""

import dataclasses
import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.engines.choice import engine_named
from jaxcorrl.engines.simulate import advance, start, with_lists
from jaxcorrl.engines.task import diagnostics_of
from jaxcorrl.numerics.wide import Wide
from jaxcorrl.tabular.mdp import MDP

Arrays = dict[str, Any]  # a pytree's leaves by their paths, with keys as plain integers
_STOPS_PER_SCAN = 16  # a call for each record would leave threads waiting for the interpreter
_TILES = PartitionSpec("tiles")


class Players(NamedTuple):
    mdp: MDP
    learner: Any
    adversary: Adversary


@dataclasses.dataclass(frozen=True)
class Signature:
    """All that a compilation depends on. Cells that differ only in their numbers share one."""

    structure: Any
    leaves: tuple[jax.ShapeDtypeStruct, ...]
    episodes: int
    engine: str
    x64: bool
    code: tuple[str, ...]  # the digests of the user's

    @classmethod
    def of(cls, players: Players, episodes: int, engine: str, code: tuple[str, ...]) -> "Signature":
        """It traces a run's start, which is where a learner refuses a task that is too large."""
        leaves, structure = jax.tree.flatten(players)
        types = (jax.ShapeDtypeStruct(np.shape(x), jnp.result_type(x)) for x in leaves)
        signature = cls(structure, tuple(types), episodes, engine, jax.enable_x64.value, code)
        _shapes(signature)
        return signature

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


class Program:
    """Every argument and result has a first axis of tiles, which is sharded over the devices."""

    def __init__(self, signature: Signature, size: int, devices: int) -> None:
        self.signature, self.size = signature, size
        self.mesh = Mesh(np.array(jax.local_devices()[:devices]), "tiles")
        self._traced: dict[str, Any] = {}
        self._compiled: dict[str, Any] = {}
        self._preparing = threading.RLock()

    def traced(self) -> dict[str, Any]:
        """Its two steps, "start" and "advance", traced from the signature's shapes."""
        signature, sharding = self.signature, NamedSharding(self.mesh, _TILES)

        def tiles(like: Any, *shape: int) -> jax.ShapeDtypeStruct:
            whole = (self.mesh.size, *shape, *like.shape)
            return jax.ShapeDtypeStruct(whole, like.dtype, sharding=sharding)

        with self._preparing, jax.enable_x64(signature.x64):
            if not self._traced:
                forget_stale_traces(signature.players, signature.code)
                players = jax.tree.map(tiles, signature.players)
                states = {name: tiles(like, self.size) for name, like in signature.state.items()}
                firsts = tiles(np.zeros(2, np.int32))
                stops = tiles(Wide.of(np.zeros(signature.stops)).parts)
                self._traced = {
                    "start": self._sharded(self._start_tile).trace(players, firsts),
                    "advance": self._sharded(self._advance_tile).trace(players, states, stops),
                }
        return self._traced

    def compiled(self, step: str) -> Any:
        with self._preparing, jax.enable_x64(self.signature.x64):
            if step not in self._compiled:
                self._compiled[step] = self.traced()[step].lower().compile()
        return self._compiled[step]

    def place(self, trees: list[Any]) -> Any:
        """Put one tree on each device."""
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
        return jax.device_put(stacked, NamedSharding(self.mesh, _TILES))

    def start(self, players: Players, roots_and_firsts: Array) -> Arrays:
        return self.compiled("start")(players, roots_and_firsts)

    def advance(self, players: Players, states: Arrays, stops: np.ndarray) -> tuple[Arrays, Any]:
        """The states at the last stop, and their Totals at each [tiles, seeds, stops, ...]."""
        parts = np.broadcast_to(Wide.of(stops).parts, (self.mesh.size, len(stops), 3))
        return self.compiled("advance")(players, states, parts)

    def _start_tile(self, players: Players, root_and_first: Array) -> Arrays:
        root, first = root_and_first

        def start_seed(index: Array) -> Arrays:
            key = jax.random.fold_in(jax.random.key(root), index)
            return _named(_start(self.signature, key, players))

        return jax.vmap(start_seed)(first + jnp.arange(self.size, dtype=first.dtype))

    def _advance_tile(self, players: Players, states: Arrays, stops: Array) -> tuple[Arrays, Any]:
        def advance_seed(arrays: Arrays) -> tuple[Arrays, Any]:
            state = _rebuilt(_shapes(self.signature)[0], arrays)
            state, totals = advance(*players, state, Wide(stops))
            return _named(state), totals

        return jax.vmap(advance_seed)(states)

    def _sharded(self, on_tile: Callable) -> Any:
        def on_device(*shards: Any) -> Any:
            results = on_tile(*jax.tree.map(lambda leaf: leaf[0], shards))
            return jax.tree.map(lambda leaf: leaf[None], results)

        sharded = jax.shard_map(
            on_device, mesh=self.mesh, in_specs=_TILES, out_specs=_TILES, check_vma=False
        )
        return jax.jit(sharded, in_shardings=NamedSharding(self.mesh, _TILES))


_traced_code: dict[Any, tuple[str, ...]] = {}
_programs, _programs_lock = functools.lru_cache(maxsize=32)(Program), threading.Lock()


def program_for(signature: Signature, size: int, devices: int) -> Program:
    """This process's one program for tiles of a size."""
    with _programs_lock:
        return _programs(signature, size, devices)


def forget_stale_traces(players: Players, code: tuple[str, ...]) -> None:
    """JAX knows a class by its identity, and would not see that a function it calls has changed."""
    structure = jax.tree.structure(players)
    if code and _traced_code.get(structure) != code:
        jax.clear_caches()
        _traced_code[structure] = code


def _start(signature: Signature, key: Array, players: Players) -> Any:
    return start(key, *players, float(signature.episodes), signature.engine)


@functools.lru_cache(maxsize=1024)
def _shapes(signature: Signature) -> tuple[Any, Arrays, Arrays]:
    def first(players: Players) -> tuple[Any, Arrays, Arrays]:
        state = _start(signature, jax.random.key(0), players)
        return (
            state,
            _named(state),
            diagnostics_of(players.learner, with_lists(*players, state).learner, state.followed),
        )

    with jax.enable_x64(signature.x64):
        return jax.eval_shape(first, signature.players)


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _named(state: Any) -> Arrays:
    return {
        jax.tree_util.keystr(path): jax.random.key_data(leaf) if _is_key(leaf) else leaf
        for path, leaf in jax.tree.leaves_with_path(state)
    }


def _rebuilt(template: Any, arrays: Arrays) -> Any:
    def leaf_at(path: Any, like: Any) -> Array:
        array = arrays[jax.tree_util.keystr(path)]
        return jax.random.wrap_key_data(array, dtype=like.dtype) if _is_key(like) else array

    return jax.tree.map_with_path(leaf_at, template)
