"""The compiled programs that play a batch of tiles, with as many on each device."""

import contextlib
import dataclasses
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxcorrl.engines.simulate import advance
from jaxcorrl.numerics.wide import Wide
from jaxcorrl.sweeps.signatures import (
    Arrays,
    Players,
    Signature,
    forget_stale_traces,
    named,
    rebuilt,
)

_DEVICES = PartitionSpec("devices")
_REPEATABLE = "xla_gpu_exclude_nondeterministic_ops"
_BY_SORTING = "xla_gpu_enable_scatter_determinism_expander"  # or else a scatter becomes a loop


@dataclasses.dataclass(frozen=True)
class Shape:
    """Of a batch."""

    size: int  # seeds in a tile
    rows: int = 1  # tiles on each device, which may be of different cells
    varied: frozenset[int] = frozenset()  # the players' leaves that rows do not share
    devices: int = 1
    on_host: bool = False  # on the CPU, though JAX has an accelerator

    @property
    def tiles(self) -> int:
        return self.devices * self.rows

    @property
    def seeds(self) -> int:
        """On each device."""
        return self.rows * self.size

    def with_rows(self, rows: int) -> "Shape":
        return dataclasses.replace(self, rows=rows, varied=self.varied if rows > 1 else frozenset())


class Program:
    """Every argument and result has a first axis of devices, over which it is sharded.

    States and totals have [devices, rows, size, ...]. Of the players, only the varied leaves have
    an axis of rows, so a device holds one copy of whatever its cells share.
    """

    def __init__(self, signature: Signature, shape: Shape) -> None:
        self.signature, self.shape = signature, shape
        devices = jax.local_devices(backend="cpu" if shape.on_host else None)[: shape.devices]
        self.mesh = Mesh(np.array(devices), "devices")
        self._sharding = NamedSharding(self.mesh, _DEVICES)
        self._traced: dict[str, Any] = {}
        self._compiled: dict[str, Any] = {}
        self._preparing = threading.RLock()

    @contextlib.contextmanager
    def settings(self) -> Iterator[None]:
        default = self.mesh.devices[0] if self.shape.on_host else jax.default_device.value
        with self.signature.settings(), jax.default_device(default):
            yield

    @property
    def compiler_options(self) -> dict[str, Any]:
        """A GPU would add floats in the order that its threads arrive in. This sorts them."""
        is_for_gpu = "gpu" in (self.signature.backend, self.mesh.devices[0].platform)
        is_set = _REPEATABLE in os.environ.get("XLA_FLAGS", "")
        return {_REPEATABLE: True, _BY_SORTING: True} if is_for_gpu and not is_set else {}

    def traced(self) -> dict[str, Any]:
        """Its two steps, "start" and "advance", traced from the signature's shapes."""
        signature, shape = self.signature, self.shape

        def sharded(like: Any, *axes: int) -> jax.ShapeDtypeStruct:
            whole = (shape.devices, *axes, *like.shape)
            return jax.ShapeDtypeStruct(whole, like.dtype, sharding=self._sharding)

        with self._preparing, self.settings():
            if not self._traced:
                forget_stale_traces(signature.players, signature.code)
                players = [
                    sharded(like, shape.rows) if index in shape.varied else sharded(like)
                    for index, like in enumerate(signature.leaves)
                ]
                states = {k: sharded(x, shape.rows, shape.size) for k, x in signature.state.items()}
                firsts = sharded(np.zeros(2, np.int32), shape.rows)
                stops = sharded(Wide.of(np.zeros(signature.stops)).parts)
                self._traced = {
                    "start": self._over_batch(self._start_tile).trace(players, firsts),
                    "advance": self._over_batch(self._advance_tile).trace(players, states, stops),
                }
        return self._traced

    def compiled(self, step: str) -> Any:
        with self._preparing, self.settings():
            if step not in self._compiled:
                self._compiled[step] = self.traced()[step].lower().compile(self.compiler_options)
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
    ) -> tuple[Arrays, Any]:
        """The states at the last stop, and their Totals [devices, rows, size, stops, ...]."""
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
        return jax.vmap(lambda seed: named(self.signature.first_state(players, root, seed)))(seeds)

    def _advance_tile(self, players: Players, states: Arrays, stops: Array) -> tuple[Arrays, Any]:
        measures = self.signature.measures_for(players)

        def advance_seed(arrays: Arrays) -> tuple[Arrays, Any]:
            state = rebuilt(self.signature.template, arrays)
            state, totals = advance(*players, state, Wide(stops), measures)
            return named(state), totals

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


def program_for(signature: Signature, shape: Shape) -> Program:
    """This process's one program for batches of a shape."""
    with _programs_lock:
        return _programs(signature, shape)
