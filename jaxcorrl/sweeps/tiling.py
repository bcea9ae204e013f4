"""How many seeds are played side by side."""

import dataclasses
import os
from collections.abc import Iterator

import jax

from jaxcorrl.engines import scan
from jaxcorrl.sweeps.grid import Cell, Grid
from jaxcorrl.sweeps.programs import Signature
from jaxcorrl.sweeps.tiles import Tile

WORKSPACE = 8  # a run needs about this many times the memory of its state
_CPU_TILE_BYTES = 2**26
_CPU_LEAP_TILE = 64
_MIN_SPLIT_TILE = 32  # a smaller tile spends most of its time between kernels


@dataclasses.dataclass(frozen=True)
class Machine:
    """Where tiles are played."""

    backend: str
    kind: str
    devices: int
    memory: int  # bytes on each accelerator

    @classmethod
    def here(cls) -> "Machine":
        devices = jax.local_devices()
        memory = (devices[0].memory_stats() or {}).get("bytes_limit", 2**33)
        return cls(jax.default_backend(), devices[0].device_kind, len(devices), memory)


def state_bytes(signature: Signature) -> int:
    """Of one seed."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in signature.state.values())


def tile_size(grid: Grid, cell: Cell, machine: Machine, seeds: int) -> int:
    """For `seeds` new seeds of a cell.

    Rounding may differ between sizes, so on a CPU the size does not depend on how many threads,
    simulated devices or workers share the work.
    """
    if grid.experiment.tile is not None:
        return min(grid.experiment.tile, seeds)
    each = state_bytes(cell.signature)
    if machine.backend == "cpu":
        leaping = cell.signature.engine == "leap"
        cached = _CPU_LEAP_TILE if leaping else scan.tile_size(*cell.players[:2])
        largest = min(cached, _CPU_TILE_BYTES // each)
        wanted = -(-2 * (os.cpu_count() or 1) // len(grid.cells))
        least = min(wanted, seeds // (1 if leaping else _MIN_SPLIT_TILE))
        tiles = max(-(-seeds // max(largest, 1)), least)
    else:
        largest = max(machine.memory // (2 * WORKSPACE * each), 1)
        tiles = -(-seeds // (largest * machine.devices)) * machine.devices
    return -(-seeds // tiles)


def new_tiles(cell: Cell, size: int, first: int, stop: int) -> Iterator[Tile]:
    """Tiles for the seeds from `first` to just before `stop`."""
    for seed in range(first, stop, size):
        yield Tile(cell.key, seed, min(size, stop - seed), size)
