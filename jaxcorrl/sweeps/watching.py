"""Following a sweep's progress."""

import numpy as np

from jaxcorrl.engines.choice import engine_named
from jaxcorrl.sweeps.grid import Cell, Grid
from jaxcorrl.sweeps.tiles import Tile


class Watcher:
    """Hears how a sweep is going. This one says nothing."""

    def advance(self, label: str, seeds: float, restored: bool = False) -> None:
        """A learner has got so many seeds' worth further, or was found that far."""

    def note(self, message: str) -> None: ...


def seeds_worth(tile: Tile, cell: Cell, grid: Grid) -> float:
    """The work that a tile has behind it."""
    if not engine_named(cell.signature.engine).plays_each_episode:
        return tile.count * float(np.mean(grid.records <= tile.played))
    return tile.count * tile.played / grid.records[-1]
