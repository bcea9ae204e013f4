"""How many seeds are played side by side."""

import dataclasses
import math
import os
from collections.abc import Iterator

import jax
import numpy as np
from rich.filesize import decimal

from jaxcorrl.base.errors import InputError
from jaxcorrl.engines import scan
from jaxcorrl.engines.choice import engine_named
from jaxcorrl.sweeps import gathering, memory
from jaxcorrl.sweeps.blame import blaming
from jaxcorrl.sweeps.grid import Cell, Grid
from jaxcorrl.sweeps.pools import Pool
from jaxcorrl.sweeps.programs import Shape
from jaxcorrl.sweeps.signatures import Signature
from jaxcorrl.sweeps.tiles import Tile

_USABLE = 0.85  # of the memory; the rest is for JAX and the system
_CPU_TILE_BYTES = 2**26
_CPU_LEAP_TILE = 64
_MIN_SPLIT_TILE = 32  # a smaller tile spends most of its time between kernels
_MARGIN = 0.9  # on a size found by proportion, since each try costs a compilation
_CUTS_TRIED = 8  # ways to cut a cell's seeds into tiles, so that these fill a batch


class Tiler:
    """Fits a grid's tiles into the memory of a pool's machines, or refuses them.

    A family is the cells that share a signature. On an accelerator they share batches too.
    """

    def __init__(self, grid: Grid, pool: Pool) -> None:
        self.grid, self.pool, machine = grid, pool, pool.machine
        self.is_cpu = machine.backend == "cpu"
        stored = gathering.result_bytes(grid, gathering.layout(grid))
        stated = None if machine.is_host else grid.experiment.memory
        self.room = int(_USABLE * (stated or machine.memory))  # for all batches, on each device
        if machine.is_cpu:
            free = max(int(_USABLE * machine.memory) - stored, 0) // machine.devices
            self.room = min(self.room, free)
        self.share = self.room // ((os.cpu_count() or 1) + 1) if self.is_cpu else self.room
        self.host_room = max(int(_USABLE * memory.host_memory()) - stored, 0)
        self.width = machine.devices * pool.capacity()  # of the whole pool
        self.largest_need = 1  # of any batch that is to be played
        self._needs: dict[tuple[Signature, Shape], int] = {}
        self._most: dict[Signature, int] = {}

    def size(self, family: list[Cell], seeds: int) -> int:
        """Of the tiles for so many new seeds of each cell."""
        if not self.is_cpu:
            return self._packing(family, seeds, self._most_seeds(family, seeds))[0]
        size = _size_for_cpu(self.grid, family[0].signature, seeds)
        limit = self.share if self.grid.experiment.tile is None else self.room
        while size > 1 and (need := self.need(family[0], self._shape(family, size))) > limit:
            size = max(min(size * limit // need, size // 2), 1)
        return size

    def shape(self, family: list[Cell], seeds: int, size: int, tiles: int) -> Shape:
        """Of the batches for so many tiles of a size, where each cell has `seeds` in all."""
        if self.is_cpu:
            return self._shape(family, size)
        return self._shape(family, size, self._rows(size, tiles, self._most_seeds(family, seeds)))

    def admits(self, cell: Cell, shape: Shape) -> bool:
        """Whether a batch fits. One seed that does not is refused."""
        if (need := self.need(cell, shape)) <= self.room:
            self.largest_need = max(self.largest_need, need)
        elif shape.seeds == 1:
            raise InputError(
                f"one seed needs about {decimal(need)} of memory, and {decimal(self.room)} can be "
                f"had here; lower the horizon or the size of the model ({cell.place})"
            )
        return need <= self.room

    def need(self, cell: Cell, shape: Shape) -> int:
        """The bytes for one batch, on each device."""
        if (key := (cell.signature, shape)) not in self._needs:
            self._needs[key] = 2 * shape.seeds * memory.state_bytes(cell.signature)  # in and out
            if self._needs[key] <= self.room:
                with blaming(cell.place):
                    limits = self.share, self.room
                    self._needs[key] = self.pool.ask(None, memory.batch_bytes, *key, *limits)
        return self._needs[key]

    def _shape(self, family: list[Cell], size: int, rows: int = 1) -> Shape:
        varied, machine = _varied(family) if rows > 1 else frozenset(), self.pool.machine
        return Shape(size, rows, varied, machine.devices, machine.is_host)

    def _most_seeds(self, family: list[Cell], seeds: int) -> int:
        """That an accelerator can hold, or at least enough for the whole family."""
        if (signature := family[0].signature) not in self._most:
            each = memory.STATE_COPIES * memory.state_bytes(signature)
            most = max(min(self.room, self.host_room // self.width) // each, 1)
            most = min(most, self.grid.experiment.tile or most)
            while True:
                shape = self._shape(family, *self._packing(family, seeds, most))
                if (need := self.need(family[0], shape)) <= self.room or shape.seeds == 1:
                    break
                most = max(int(_MARGIN * shape.seeds * self.room / need), 1)
            self._most[signature] = most
        return self._most[signature]

    def _packing(self, family: list[Cell], seeds: int, most: int) -> tuple[int, int]:
        """The size and rows that take the fewest batches, with `most` seeds on a device."""

        def tiles(size: int) -> int:
            return len(family) * -(-seeds // size)

        if self.grid.experiment.tile is not None:
            size = min(most, seeds)
        else:
            even = self.width // math.gcd(len(family), self.width)  # cuts that leave no device idle
            fewest = -(-seeds // (most * even))
            sizes = (-(-seeds // (even * cuts)) for cuts in range(fewest, fewest + _CUTS_TRIED))
            size = min(sizes, key=lambda size: self._rounds(size, tiles(size), most))
        return size, self._rows(size, tiles(size), most)

    def _rounds(self, size: int, tiles: int, most: int) -> int:
        return -(-tiles // (max(most // size, 1) * self.width))

    def _rows(self, size: int, tiles: int, most: int) -> int:
        return -(-tiles // (self._rounds(size, tiles, most) * self.width))


@dataclasses.dataclass(frozen=True)
class Tilers:
    """One for a pool's devices, and one for their host."""

    devices: Tiler
    host: Tiler | None

    @classmethod
    def of(cls, grid: Grid, pool: Pool) -> "Tilers":
        return cls(Tiler(grid, pool), None if pool.host is None else Tiler(grid, pool.host))

    def of_family(self, family: list[Cell]) -> Tiler:
        return self.host if self.host and family[0].signature.backend == "cpu" else self.devices


def new_tiles(cell: Cell, size: int, first: int, stop: int) -> Iterator[Tile]:
    """Tiles for the seeds from `first` to just before `stop`."""
    for seed in range(first, stop, size):
        yield Tile(cell.key, seed, min(size, stop - seed), size)


def _size_for_cpu(grid: Grid, signature: Signature, seeds: int) -> int:
    """For `seeds` new seeds of a cell.

    Rounding may differ between sizes, so the size does not depend on how many threads, simulated
    devices or workers share the work.
    """
    if grid.experiment.tile is not None:
        return min(grid.experiment.tile, seeds)
    leaping = not engine_named(signature.engine).plays_each_episode
    with signature.settings():
        cached = _CPU_LEAP_TILE if leaping else scan.tile_size(signature.template)
    largest = min(cached, _CPU_TILE_BYTES // memory.state_bytes(signature))
    wanted = -(-2 * (os.cpu_count() or 1) // len(grid.cells))
    least = min(wanted, seeds // (1 if leaping else _MIN_SPLIT_TILE))
    return -(-seeds // max(-(-seeds // max(largest, 1)), least))


def _varied(family: list[Cell]) -> frozenset[int]:
    """The leaves of the players in which some two cells differ."""
    columns = zip(*(jax.tree.leaves(cell.players) for cell in family), strict=True)
    return frozenset(
        index
        for index, (first, *others) in enumerate(columns)
        if not all(each is first or np.array_equal(each, first) for each in others)
    )
