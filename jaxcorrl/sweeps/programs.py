"""The compiled programs that play a batch of tiles, and what each depends on."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.base.devices import compiler_options, host_device, paths_for
from jaxcorrl.engines.behaviour import Code
from jaxcorrl.engines.choice import engine_named
from jaxcorrl.engines.measures import MeasureFunctions, Measures
from jaxcorrl.engines.simulate import advance, start, trace_measures, with_lists
from jaxcorrl.engines.task import Totals, diagnostics_of
from jaxcorrl.engines.tracing import OPAQUE
from jaxcorrl.learners.contract import Learner, PhasedLearner
from jaxcorrl.numerics.batching import plain_vmap, plain_vmap_is_on
from jaxcorrl.numerics.wide import Wide
from jaxcorrl.tabular.mdp import MDP

Arrays = dict[str, Any]  # a pytree's leaves by their paths, with keys as plain integers
_STOPS_PER_SCAN = 16  # A call for each record would leave threads waiting for the interpreter.
_DEVICES = PartitionSpec("devices")


class Players(NamedTuple):
    mdp: MDP
    learner: Learner | PhasedLearner
    adversary: Adversary


@dataclasses.dataclass(frozen=True)
class Signature:
    """All that a compilation depends on. Cells that differ only in their numbers share one."""

    structure: Any  # of the players
    leaves: tuple[jax.ShapeDtypeStruct, ...]
    episodes: int
    x64: bool
    plain_vmap: bool
    platform: str = "cpu"  # whose code paths it takes
    engine: str = "auto"
    code: Code = dataclasses.field(default_factory=Code)
    measures_digest: str = ""
    functions: MeasureFunctions = dataclasses.field(
        default_factory=dict, compare=False
    )  # the measures'

    @classmethod
    def of(cls, players: Players, episodes: int) -> "Signature":
        """From the shapes alone, with the caller's settings."""
        leaves, structure = jax.tree.flatten(players)
        types = (jax.ShapeDtypeStruct(np.shape(x), jnp.result_type(x)) for x in leaves)
        return cls(structure, tuple(types), episodes, jax.enable_x64.value, plain_vmap_is_on())

    def with_code(self, functions: MeasureFunctions) -> "Signature":
        """With the user's classes and measures as they compute now. It traces them anew."""
        coded = self.replace(code=Code.of(*self.players, self.episodes), functions=functions)
        with coded.settings():
            measures = coded.measures_for(self.players)
        return coded.replace(measures_digest="" if measures is None else measures.digest)

    def replace(self, **changes: Any) -> "Signature":
        return dataclasses.replace(self, **changes)

    @contextlib.contextmanager
    def settings(self) -> Iterator[None]:
        """Those of the sweep's caller, which another thread or process would not have."""
        with (
            jax.disable_jit(False),
            jax.enable_x64(self.x64),
            paths_for(self.platform),
            plain_vmap(self.plain_vmap),
            self.code.in_force(),
        ):
            yield

    @property
    def has_users_code(self) -> bool:
        return bool(self.code.digest or self.measures_digest)

    @property
    def is_opaque(self) -> bool:
        """Whether the user's code calls back to the host, where no trace can follow."""
        return self.code.is_opaque or self.measures_digest.startswith(OPAQUE)

    @property
    def paths(self) -> list[str]:
        """Those of the arrays in one seed's state, in the order in which it declares them."""
        return [jax.tree_util.keystr(x) for x, _ in jax.tree.leaves_with_path(self.shapes.state)]

    @property
    def players(self) -> Players:
        """With shapes and types in place of their arrays."""
        return self.structure.unflatten(self.leaves)

    @property
    def stops(self) -> int:
        """How many one call takes. Extra stops leave a scan unchanged, but not a leap's draws."""
        return _STOPS_PER_SCAN if engine_named(self.engine).stops_keep_draws else 1

    @property
    def shapes(self) -> "SeedShapes":
        """It traces a run's start, where a learner refuses too large a task."""
        return _seed_shapes(self)

    @property
    def measures(self) -> Measures | None:
        """For their shapes and what they read. A program traces its own, for its devices."""
        return _measures(self.replace(engine="auto")) if self.functions else None

    def measures_for(self, players: Players) -> Measures | None:
        return trace_measures(self.functions, *players, self.episodes)

    def first_state(self, players: Players, root: Array | int, seed: Array | int) -> Any:
        key = seed_key(root, seed)
        return start(key, *players, float(self.episodes), self.engine, self.measures)


class SeedShapes(NamedTuple):
    """The shapes and types of what one seed holds."""

    state: Any  # as the engine has it
    arrays: Arrays  # the same, as a checkpoint has it
    diagnostics: Arrays


@dataclasses.dataclass(frozen=True)
class BatchShape:
    size: int  # seeds in a tile
    rows: int = 1  # tiles on each device, which may be of different cells
    varied: frozenset[int] = frozenset()  # the players' leaves that rows do not share
    devices: int = 1
    on_host: bool = False  # on the CPU, though JAX has an accelerator

    @property
    def tiles(self) -> int:
        return self.devices * self.rows

    @property
    def seeds_per_device(self) -> int:
        return self.rows * self.size


class Program:
    """Every argument and result has a first axis of devices, over which it is sharded.

    States and totals have [devices, rows, size, ...]. Of the players, only the varied leaves have
    an axis of rows, so a device holds one copy of whatever its cells share.
    """

    def __init__(self, signature: Signature, shape: BatchShape) -> None:
        self.signature, self.shape = signature, shape
        devices = [host_device("a run in float64")] if shape.on_host else jax.local_devices()
        self.mesh = Mesh(np.array(devices[: shape.devices]), "devices")
        self._sharding = NamedSharding(self.mesh, _DEVICES)
        self._traced: dict[str, jax.stages.Traced] = {}
        self._compiled: dict[str, jax.stages.Compiled] = {}
        self._preparing = threading.RLock()

    @contextlib.contextmanager
    def settings(self) -> Iterator[None]:
        default = self.mesh.devices[0] if self.shape.on_host else jax.default_device.value
        with self.signature.settings(), jax.default_device(default):
            yield

    def traced(self) -> dict[str, jax.stages.Traced]:
        """Its two steps, "start" and "advance", traced from the signature's shapes."""
        signature, shape = self.signature, self.shape

        def sharded(like: Any, *axes: int) -> jax.ShapeDtypeStruct:
            whole = (shape.devices, *axes, *like.shape)
            return jax.ShapeDtypeStruct(whole, like.dtype, sharding=self._sharding)

        with self._preparing, self.settings():
            if not self._traced:
                players = [
                    sharded(like, shape.rows) if index in shape.varied else sharded(like)
                    for index, like in enumerate(signature.leaves)
                ]
                states = {
                    path: sharded(like, shape.rows, shape.size)
                    for path, like in signature.shapes.arrays.items()
                }
                firsts = sharded(np.zeros(2, np.uint32), shape.rows)
                stops = sharded(Wide.of(np.zeros(signature.stops)).parts)
                self._traced = {
                    "start": self._over_batch(self._start_tile).trace(players, firsts),
                    "advance": self._over_batch(self._advance_tile).trace(players, states, stops),
                }
        return self._traced

    def compiled(self, step: str) -> jax.stages.Compiled:
        with self._preparing, self.settings():
            if step not in self._compiled:
                options = compiler_options(self.mesh.devices[0])
                self._compiled[step] = self.traced()[step].lower().compile(options)
        return self._compiled[step]

    def place(self, trees: list[Any]) -> Any:
        """One tree for each tile, on the devices as [devices, rows, ...]."""
        return jax.tree.map(lambda *leaves: self._placed(leaves), *trees)

    def place_players(self, players: list[Players]) -> list[Array]:
        """The leaves of each tile's players, on the devices."""
        return [
            self._placed(leaves, by_row=index in self.shape.varied)
            for index, leaves in enumerate(zip(*map(jax.tree.leaves, players), strict=True))
        ]

    def start(self, players: list[Array], roots_and_firsts: Array) -> Arrays:
        return self.compiled("start")(players, roots_and_firsts)

    def advance(
        self, players: list[Array], states: Arrays, stops: np.ndarray
    ) -> tuple[Arrays, Totals]:
        """The states at the last stop, and their totals [devices, rows, size, stops, ...]."""
        parts = np.broadcast_to(Wide.of(stops).parts, (self.shape.devices, len(stops), 3))
        return self.compiled("advance")(players, states, parts)

    def _placed(self, leaves: tuple, by_row: bool = True) -> Array:
        """A batch that is short of tiles repeats its last."""
        shape = self.shape
        leaves += leaves[-1:] * (shape.tiles - len(leaves))
        if not by_row:
            return jax.device_put(np.stack(leaves[:: shape.rows]), self._sharding)
        stacked = np.stack(leaves).reshape(shape.devices, shape.rows, *np.shape(leaves[0]))
        return jax.device_put(stacked, self._sharding)

    def _start_tile(self, players: Players, root_and_first: Array) -> Arrays:
        root, first = root_and_first
        seeds = first + jnp.arange(self.shape.size, dtype=first.dtype)
        first_state = functools.partial(self.signature.first_state, players, root)
        return jax.vmap(lambda seed: _by_path(first_state(seed)))(seeds)

    def _advance_tile(
        self, players: Players, states: Arrays, stops: Array
    ) -> tuple[Arrays, Totals]:
        measures = self.signature.measures_for(players)

        def advance_seed(arrays: Arrays) -> tuple[Arrays, Totals]:
            state = _from_paths(self.signature.shapes.state, arrays)
            state, totals = advance(*players, state, Wide(stops), measures)
            return _by_path(state), totals

        return jax.vmap(advance_seed)(states)

    def _over_batch(self, on_tile: Callable) -> Any:
        """`on_tile` takes the players, what is the tile's own, and what all tiles share."""

        def first(tree: Any) -> Any:
            return jax.tree.map(lambda leaf: leaf[0], tree)

        def stacked(tree: Any) -> Any:
            return jax.tree.map(lambda leaf: leaf[None], tree)

        def on_device(*shards: Any) -> Any:
            players, own, *shared = first(shards)

            def on_row(leaves: list[Array], own: Any) -> Any:
                return on_tile(self.signature.structure.unflatten(leaves), own, *shared)

            if self.shape.rows == 1:
                return stacked(stacked(on_row(players, first(own))))
            # The engines make one batch of this `vmap` and the one over seeds.
            axes = [0 if index in self.shape.varied else None for index in range(len(players))]
            return stacked(jax.vmap(on_row, (axes, 0))(players, own))

        sharded = jax.shard_map(
            on_device, mesh=self.mesh, in_specs=_DEVICES, out_specs=_DEVICES, check_vma=False
        )
        return jax.jit(sharded, in_shardings=self._sharding)


_programs, _programs_lock = functools.lru_cache(maxsize=32)(Program), threading.Lock()


def program_for(signature: Signature, shape: BatchShape) -> Program:
    """This process's one program for batches of a shape."""
    with _programs_lock:
        return _programs(signature, shape)


def seed_key(root: Array | int, seed: Array | int) -> Array:
    """It is Threefry's whatever JAX's default, since no folder records that."""
    return jax.random.fold_in(jax.random.key(root, impl="threefry2x32"), seed)


@functools.lru_cache(maxsize=1024)
def _seed_shapes(signature: Signature) -> SeedShapes:
    def first(players: Players) -> SeedShapes:
        state = signature.first_state(players, 0, 0)
        learned = with_lists(*players, state).learner
        diagnostics = diagnostics_of(players.learner, learned, state.followed)
        return SeedShapes(state, _by_path(state), diagnostics)

    with signature.settings():
        return jax.eval_shape(first, signature.players)


@functools.lru_cache(maxsize=1024)
def _measures(signature: Signature) -> Measures | None:
    with signature.settings():
        return signature.measures_for(signature.players)


def _by_path(state: Any) -> Arrays:
    return {
        jax.tree_util.keystr(path): jax.random.key_data(leaf) if _is_key(leaf) else leaf
        for path, leaf in jax.tree.leaves_with_path(state)
    }


def _from_paths(shapes: Any, arrays: Arrays) -> Any:
    def leaf_at(path: Any, like: Any) -> Array:
        array = arrays[jax.tree_util.keystr(path)]
        return jax.random.wrap_key_data(array, dtype=like.dtype) if _is_key(like) else array

    return jax.tree.map_with_path(leaf_at, shapes)


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
