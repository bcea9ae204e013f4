"""Tiles that go on together, and cutting them in two."""

import dataclasses
import uuid

import numpy as np

from jaxcorrl.sweeps.programs import Shape
from jaxcorrl.sweeps.tiles import Tile


@dataclasses.dataclass(eq=False)
class Batch:
    """Tiles of one signature and size, at the same episode. One call plays them all."""

    shape: Shape
    tiles: list[Tile]  # as far as they have got
    safe: list[Tile]  # as they were when their states were last in this process
    name: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)
    worker: str | None = None
    is_shelved: bool = False  # whether that worker holds its states
    stride: float = 1
    save_at: float | None = None
    save_seconds: float = 0  # that its last save took


def batches_of(tiles: list[Tile], shape: Shape) -> list[Batch]:
    parts = (tiles[first : first + shape.tiles] for first in range(0, len(tiles), shape.tiles))
    return [Batch(shape, part, part) for part in parts]


def halved(tiles: list[Tile], shape: Shape) -> tuple[list[Tile], Shape]:
    """The same seeds, for batches with half the rows, or else with tiles of half the size."""
    if shape.rows > 1:
        return tiles, shape.with_rows(-(-shape.rows // 2))
    size = -(-shape.size // 2)
    parts = [_part(tile, skip, size) for tile in tiles for skip in range(0, tile.count, size)]
    return parts, dataclasses.replace(shape, size=size)


def _part(tile: Tile, skip: int, size: int) -> Tile:
    members = np.minimum(skip + np.arange(size), tile.size - 1)
    return dataclasses.replace(
        tile,
        first=tile.first + skip,
        count=min(size, tile.count - skip),
        size=size,
        records={name: values[skip : skip + size] for name, values in tile.records.items()},
        state={name: values[members] for name, values in tile.state.items()},
    )
