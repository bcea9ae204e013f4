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
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.base.devices import host_device, paths_for
from jaxcorrl.engines.behaviour import Code
from jaxcorrl.engines.choice import engine_named
from jaxcorrl.engines.measures import MeasureFunctions, Measures
from jaxcorrl.engines.simulate import advance, start, trace_measures, with_lists
from jaxcorrl.engines.task import Gaps, Totals, diagnostics_of
from jaxcorrl.engines.tracing import OPAQUE
from jaxcorrl.learners.contract import Learner, PhasedLearner
from jaxcorrl.numerics.batching import plain_vmap, plain_vmap_is_on
from jaxcorrl.numerics.wide import Wide
from jaxcorrl.sweeps.compiling import compile_once
from jaxcorrl.sweeps.solving import solution_of
from jaxcorrl.tabular.mdp import MDP

Arrays = dict[str, Any]  # a pytree's leaves by their paths, with keys as plain integers
_STOPS_PER_SCAN = 16  # A call for each record would leave threads waiting for the interpreter.
_DEVICES = PartitionSpec("devices")


class Players(NamedTuple):
    mdp: MDP
    learner: Learner | PhasedLearner
    adversary: Adversary

    @property
    def own_leaves(self) -> frozenset[int]:
        """Those that a cell does not share in a CPU's batch, even if another has the same.

        They are the learner's and the attack's, but for tables of indices, which never round.
        """
        skipped = len(jax.tree.leaves(self.mdp))
        return frozenset(
            index
            for index, leaf in enumerate(jax.tree.leaves(self))
            if index >= skipped
            and (not np.shape(leaf) or jnp.issubdtype(jnp.result_type(leaf), jnp.inexact))
        )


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

    @property
    def state_bytes(self) -> int:
        return sum(array.size * array.dtype.itemsize for array in self.arrays.values())


@dataclasses.dataclass(frozen=True)
class BatchShape:
    """How a batch's tiles lie on the devices. `cpu_batches.py` says why a CPU has more ways."""

    size: int  # seeds in a tile
    rows: int = 1  # tiles on each device, which may be of different cells
    varied: frozenset[int] = frozenset()  # the players' leaves that rows do not share
    devices: int = 1
    on_host: bool = False  # on the CPU, though JAX has an accelerator
    by_seed: bool = False  # each seed has a copy of the varied leaves, and not only each row
    in_turn: bool = False  # the rows are played one after another

    @property
    def tiles(self) -> int:
        return self.devices * self.rows

    @property
    def seeds_per_device(self) -> int:
        return self.rows * self.size

    @property
    def copies(self) -> int:
        """Of each varied leaf, on a device."""
        return self.seeds_per_device if self.by_seed else self.rows


class Program:
    """Every argument and result has a first axis of devices, over which it is sharded.

    States and totals have [devices, rows, size, ...]. Its inputs are the leaves of the players, and
    then the model's gaps. Only those that are varied have an axis of copies, so a device holds one
    of whatever its cells share.
    """

    def __init__(self, signature: Signature, shape: BatchShape) -> None:
        self.signature, self.shape = signature, shape
        devices = [host_device("a run in float64")] if shape.on_host else jax.local_devices()
        self.mesh = Mesh(np.array(devices[: shape.devices]), "devices")
        self._sharding = NamedSharding(self.mesh, _DEVICES)
        mdp = signature.players.mdp
        with self.settings():
            self.inputs = (*signature.leaves, *jax.eval_shape(Gaps.blank, mdp))
        models_vary = any(index < len(jax.tree.leaves(mdp)) for index in shape.varied)
        gaps = range(len(signature.leaves), len(self.inputs))
        self.varied = shape.varied.union(gaps if models_vary else ())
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
                inputs = [
                    sharded(like, shape.copies) if index in self.varied else sharded(like)
                    for index, like in enumerate(self.inputs)
                ]
                states = {
                    path: sharded(like, shape.rows, shape.size)
                    for path, like in signature.shapes.arrays.items()
                }
                seeds = sharded(np.zeros(2, np.uint32), shape.rows, shape.size)
                stops = sharded(Wide.of(np.zeros(signature.stops)).parts)
                self._traced = {
                    "start": self._over_batch(self._start_seed).trace(inputs, seeds),
                    "advance": self._over_batch(self._advance_seed).trace(inputs, states, stops),
                }
        return self._traced

    def compiled(self, step: str) -> jax.stages.Compiled:
        with self._preparing, self.settings():
            if step not in self._compiled:
                self._compiled[step] = compile_once(self.traced()[step], list(self.mesh.devices))
        return self._compiled[step]

    def place(self, trees: list[Any]) -> Any:
        """One tree for each tile, on the devices as [devices, rows, ...]."""
        return jax.tree.map(lambda *leaves: self._placed(self._by_row(leaves)), *trees)

    def place_inputs(self, players: list[Players]) -> list[Array]:
        """Those of each tile, on the devices."""
        shape, code, device = self.shape, self.signature.code, self.mesh.devices[0]
        models = {id(each.mdp): each.mdp for each in players}
        gaps = {key: solution_of(mdp, code, device).gaps for key, mdp in models.items()}
        rows = [jax.tree.leaves((each, gaps[id(each.mdp)])) for each in players]
        rows += rows[-1:] * (shape.tiles - len(rows))
        return [
            self._placed(self._by_row(leaves).repeat(shape.copies // shape.rows, 1))
            if index in self.varied
            else self._placed(np.stack(leaves[:: shape.rows]))
            for index, leaves in enumerate(zip(*rows, strict=True))
        ]

    def start(self, inputs: list[Array], root: int, first_seeds: list[int]) -> Arrays:
        seeds = np.add.outer(first_seeds, np.arange(self.shape.size))
        pairs = np.stack([np.full_like(seeds, root), seeds], -1).astype(np.uint32)
        return self.compiled("start")(inputs, self.place(list(pairs)))

    def advance(
        self, inputs: list[Array], states: Arrays, stops: np.ndarray
    ) -> tuple[Arrays, Totals]:
        """The states at the last stop, and their totals [devices, rows, size, stops, ...]."""
        parts = np.broadcast_to(Wide.of(stops).parts, (self.shape.devices, len(stops), 3))
        return self.compiled("advance")(inputs, states, parts)

    def _by_row(self, leaves: tuple) -> np.ndarray:
        """[devices, rows, ...]. A batch that is short of tiles repeats its last."""
        shape = self.shape
        leaves += leaves[-1:] * (shape.tiles - len(leaves))
        return np.stack(leaves).reshape(shape.devices, shape.rows, *np.shape(leaves[0]))

    def _placed(self, array: np.ndarray) -> Array:
        return jax.device_put(array, self._sharding)

    def _start_seed(self, players: Players, gaps: Gaps, root_and_seed: Array) -> Arrays:
        return _by_path(self.signature.first_state(players, *root_and_seed))

    def _advance_seed(
        self, players: Players, gaps: Gaps, arrays: Arrays, stops: Array
    ) -> tuple[Arrays, Totals]:
        state = _from_paths(self.signature.shapes.state, arrays)
        measures = self.signature.measures_for(players)
        state, totals = advance(*players, state, Wide(stops), measures, gaps)
        return _by_path(state), totals

    def _over_batch(self, on_seed: Callable) -> Any:
        """`on_seed` takes the players, the gaps, what is the seed's own, and what all share."""
        shape = self.shape

        def on_device(*shards: Any) -> Any:
            inputs, own, *shared = jax.tree.map(lambda leaf: leaf[0], shards)
            varied = {index: inputs[index] for index in sorted(self.varied)}

            def on_leaves(varied: dict[int, Array], own: Any) -> Any:
                *leaves, table, unit = (varied.get(index, x) for index, x in enumerate(inputs))
                players = self.signature.structure.unflatten(leaves)
                return on_seed(players, Gaps(table, unit), own, *shared)

            on_row = jax.vmap(on_leaves, (None, 0))
            if shape.by_seed or shape.rows == 1:
                seeds = jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2), own)
                results = jax.vmap(on_leaves)(varied, seeds)
                axes = shape.rows, shape.size
                results = jax.tree.map(lambda leaf: leaf.reshape(axes + leaf.shape[1:]), results)
            elif shape.in_turn:
                results = lax.map(lambda row: on_row(*row), (varied, own))
            else:  # The engines make one batch of this `vmap` and the one over seeds.
                results = jax.vmap(on_row)(varied, own)
            return jax.tree.map(lambda leaf: leaf[None], results)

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
