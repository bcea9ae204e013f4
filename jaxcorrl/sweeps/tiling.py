"""How many seeds are played side by side."""

import dataclasses
import os
from collections.abc import Iterator

import jax
from rich.filesize import decimal

from jaxcorrl.base.errors import InputError
from jaxcorrl.engines import scan
from jaxcorrl.sweeps import gathering, memory
from jaxcorrl.sweeps.blame import blaming
from jaxcorrl.sweeps.grid import Cell, Grid
from jaxcorrl.sweeps.programs import Signature
from jaxcorrl.sweeps.tiles import Tile

_WORKSPACE = 8  # a run needs about this many times the memory of its state
_USABLE = 0.85  # of the memory; the rest is for JAX and the system
_CPU_TILE_BYTES = 2**26
_CPU_LEAP_TILE = 64
_MIN_SPLIT_TILE = 32  # a smaller tile spends most of its time between kernels


@dataclasses.dataclass(frozen=True)
class Machine:
    """Where tiles are played."""

    backend: str
    kind: str
    devices: int
    memory: int  # bytes on each accelerator, or those that the CPU's cores share

    @classmethod
    def here(cls) -> "Machine":
        devices, backend = jax.local_devices(), jax.default_backend()
        stats = devices[0].memory_stats() or {}
        size = memory.host_memory() if backend == "cpu" else stats.get("bytes_limit", 2**33)
        return cls(backend, devices[0].device_kind, len(devices), size)


class Tiler:
    """Fits a grid's tiles into a machine's memory, or refuses them."""

    def __init__(self, grid: Grid, machine: Machine) -> None:
        self.grid, self.machine = grid, machine
        self.room = self.share = int(_USABLE * machine.memory)  # for all tiles, and for each
        if machine.backend == "cpu":
            stored = gathering.result_bytes(grid, gathering.layout(grid))
            self.room = max(self.room - stored, 0) // machine.devices
            self.share = self.room // ((os.cpu_count() or 1) + 1)
        self._needs: dict[tuple[Signature, int], int] = {}

    def size(self, cell: Cell, seeds: int) -> int:
        """Of the tiles for so many new seeds."""
        size = _preferred_size(self.grid, cell, self.machine, seeds)
        limit = self.share if self.grid.experiment.tile is None else self.room
        while size > 1 and (need := self._need(cell, size)) > limit:
            size = max(min(size * limit // need, size // 2), 1)
        self.need(cell, size)
        return size

    def need(self, cell: Cell, size: int) -> int:
        """The bytes for one tile, which is refused if there are fewer."""
        if (need := self._need(cell, size)) > self.room:
            tile = "one seed" if size == 1 else f"a saved tile of {size:,} seeds"
            raise InputError(
                f"{tile} needs about {decimal(need)} of memory, and {decimal(self.room)} can be "
                f"had here; lower the horizon or the size of the model ({cell.place})"
            )
        return need

    def _need(self, cell: Cell, size: int) -> int:
        if (key := (cell.signature, size)) not in self._needs:
            self._needs[key] = 2 * size * memory.state_bytes(cell.signature)  # before and after
            if self._needs[key] <= self.room:
                devices = min(self.machine.devices, jax.local_device_count())
                with blaming(cell.place):
                    self._needs[key] = memory.tile_bytes(*key, devices, self.share)
        return self._needs[key]


def _preferred_size(grid: Grid, cell: Cell, machine: Machine, seeds: int) -> int:
    """For `seeds` new seeds of a cell.

    Rounding may differ between sizes, so on a CPU the size does not depend on how many threads,
    simulated devices or workers share the work.
    """
    if grid.experiment.tile is not None:
        return min(grid.experiment.tile, seeds)
    each = memory.state_bytes(cell.signature)
    if machine.backend == "cpu":
        leaping = cell.signature.engine == "leap"
        cached = _CPU_LEAP_TILE if leaping else scan.tile_size(cell.signature.template)
        largest = min(cached, _CPU_TILE_BYTES // each)
        wanted = -(-2 * (os.cpu_count() or 1) // len(grid.cells))
        least = min(wanted, seeds // (1 if leaping else _MIN_SPLIT_TILE))
        tiles = max(-(-seeds // max(largest, 1)), least)
    else:
        largest = max(machine.memory // (2 * _WORKSPACE * each), 1)
        tiles = -(-seeds // (largest * machine.devices)) * machine.devices
    return -(-seeds // tiles)


def new_tiles(cell: Cell, size: int, first: int, stop: int) -> Iterator[Tile]:
    """Tiles for the seeds from `first` to just before `stop`."""
    for seed in range(first, stop, size):
        yield Tile(cell.key, seed, min(size, stop - seed), size)
