"""The batches that a grid still needs, from its checkpoint or new."""

import collections
import functools
import itertools
from collections.abc import Iterator

from jaxcorrl.sweeps.batches import Batch, batches_of, halved
from jaxcorrl.sweeps.checkpoints import Checkpoints
from jaxcorrl.sweeps.grid import Cell, Grid
from jaxcorrl.sweeps.placing import families
from jaxcorrl.sweeps.pools import Pool
from jaxcorrl.sweeps.programs import Shape
from jaxcorrl.sweeps.resuming import fill_uncounted, going_on
from jaxcorrl.sweeps.tiles import Tile
from jaxcorrl.sweeps.tiling import Tiler, Tilers, new_tiles
from jaxcorrl.sweeps.watching import Watcher, seeds_worth


class Planner:
    """Every cell is read and checked here, before any is played."""

    def __init__(self, grid: Grid, saved: Checkpoints | None, watcher: Watcher) -> None:
        self.grid, self.saved, self.watcher = grid, saved, watcher
        self.finished: list[Tile] = []  # those that the checkpoint holds
        self.cells: dict[str, Cell] = {}  # by key, in the form in which they are played

    def plan(
        self, pool: Pool, first_seed: int, engines: dict[str, str]
    ) -> dict[Tiler, collections.deque[Batch]]:
        """For the seeds from `first_seed` on. `engines` has, by cell, that of the earlier seeds."""
        stored = {cell.key: list(self._stored(cell.key, first_seed)) for cell in self.grid.cells}
        forms = [
            self._restore(cell, stored[cell.key], first_seed, engines.get(cell.key))
            for cell in self.grid.cells
        ]
        tilers = Tilers.of(self.grid, pool)
        queues: dict[Tiler, list[list[Batch]]] = collections.defaultdict(list)
        for family in families(forms, pool.machine.backend):
            self.cells |= {cell.key: cell for cell in family}
            tiler = tilers.of_family(family)
            queues[tiler] += self._queues(tiler, family, stored, first_seed)
        return {tiler: _interleaved(own, tiler.pool.capacity()) for tiler, own in queues.items()}

    def halve(self, tiles: list[Tile], shape: Shape) -> tuple[list[Tile], Shape]:
        """`halved`, with any new tiles saved in place of the old."""
        parts, smaller = halved(tiles, shape)
        if self.saved is not None and smaller.size < shape.size and tiles[0].played:
            # The first part hides the whole when a checkpoint is read, so it is written last.
            for part in reversed(parts):
                self.saved.save(part)
        return parts, smaller

    def _restore(self, cell: Cell, stored: list[Tile], first_seed: int, engine: str | None) -> Cell:
        cell = going_on(cell, stored, engine)
        self.watcher.advance(cell.label, first_seed, restored=True)
        for tile in stored:
            fill_uncounted(cell, tile)
            self.watcher.advance(cell.label, seeds_worth(tile, cell, self.grid), restored=True)
            if self.grid.is_over(tile.played):
                self.finished.append(tile)
        return cell

    def _queues(
        self, tiler: Tiler, family: list[Cell], stored: dict[str, list[Tile]], first_seed: int
    ) -> Iterator[list[Batch]]:
        """A family's batches, by their size and episode."""
        seeds = self.grid.experiment.seeds
        new_size = functools.cache(lambda: tiler.size(family, seeds - first_seed))
        by_size: dict[int, list[Tile]] = collections.defaultdict(list)
        for cell in family:
            covered = first_seed
            for tile in (*stored[cell.key], None):
                if covered < (stop := seeds if tile is None else tile.first):
                    by_size[new_size()] += new_tiles(cell, new_size(), covered, stop)
                if tile is not None:
                    by_size[tile.size].append(tile)
                    covered = tile.first + tile.count
        for size, every in by_size.items():
            by_episode = collections.defaultdict(list)
            for tile in every:
                if not self.grid.is_over(tile.played):
                    by_episode[tile.played].append(tile)
            for tiles in by_episode.values():
                # Finished tiles count, so that a resumed sweep has the same program and rounding.
                shape = tiler.shape(family, seeds - first_seed, size, len(every))
                while not tiler.admits(family[0], shape):
                    tiles, shape = self.halve(tiles, shape)
                yield batches_of(tiles, shape)

    def _stored(self, key: str, covered: int) -> Iterator[Tile]:
        """The checkpoint's tiles for the seeds from `covered` on."""
        if self.saved is None:
            return
        for blank in self.saved.tiles(key):
            if covered <= blank.first <= self.grid.experiment.seeds - blank.count:
                tile, damaged = self.saved.load(blank)
                for path in damaged:
                    self.watcher.note(f"{path} was damaged, so its part is played again.")
                covered = tile.first + tile.count
                yield tile


def _interleaved(queues: list[list[Batch]], capacity: int) -> collections.deque[Batch]:
    """Programs are taken a few at a time, so that idle threads compile them side by side."""
    few = min(capacity, 16)
    return collections.deque(
        batch
        for first in range(0, len(queues), few)
        for batches in itertools.zip_longest(*queues[first : first + few])
        for batch in batches
        if batch is not None
    )
