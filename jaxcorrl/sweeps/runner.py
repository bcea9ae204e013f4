"""Playing every tile of a grid that is still to do, and saving them as they go."""

import collections
import dataclasses
import itertools
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait

import numpy as np

from jaxcorrl.sweeps.checkpoints import Checkpoints
from jaxcorrl.sweeps.gathering import Results
from jaxcorrl.sweeps.grid import Cell, Grid
from jaxcorrl.sweeps.pools import Pool
from jaxcorrl.sweeps.tiles import Job, Tile
from jaxcorrl.sweeps.tiling import new_tiles, tile_size

_FIRST_JOB_SECONDS = 0.05  # jobs start short and double, so that progress shows soon
_LEAST_SECONDS_BETWEEN_SAVES = 2.0
_PLAY_PER_SAVE = 50  # seconds of play for each second of saving, at least


class Watcher:
    """Hears how a sweep is going. This one says nothing."""

    def advance(self, label: str, seeds: float, restored: bool = False) -> None:
        """A learner has got so many seeds' worth further, or was found that far."""

    def note(self, message: str) -> None: ...


@dataclasses.dataclass
class _TileGroup:
    """Tiles that go on together, one on each device."""

    tiles: list[Tile]
    stride: float = 1
    save_at: float = 0


class Runner:
    def __init__(
        self, grid: Grid, results: Results, pool: Pool, saved: Checkpoints | None, watcher: Watcher
    ) -> None:
        self.grid, self.results, self.pool = grid, results, pool
        self.saved, self.watcher = saved, watcher
        self.cells = {cell.key: cell for cell in grid.cells}
        self.job_seconds = _FIRST_JOB_SECONDS

    def run(self, first_seed: int) -> None:
        """Play the seeds from `first_seed` on. Whatever stops it, what was played is saved."""
        waiting, running = self._groups(first_seed), dict[Future, _TileGroup]()
        try:
            while True:
                for group in itertools.islice(waiting, max(self.pool.capacity() - len(running), 0)):
                    group.save_at = time.monotonic() + _LEAST_SECONDS_BETWEEN_SAVES
                    running[self._submit(group)] = group
                if not running:
                    return
                for future in wait(running, 1, FIRST_COMPLETED).done:
                    group = running[future]
                    self._take_in(group, *future.result())
                    if not self._is_finished(group.tiles[0]):
                        running[self._submit(group)] = group
                    del running[future]
        except KeyboardInterrupt:
            for group in running.values():
                self._save(group)
            raise

    def _submit(self, group: _TileGroup) -> Future:
        cells, records = [self.cells[tile.cell] for tile in group.tiles], self.grid.records
        job = Job(
            signature=cells[0].signature,
            players=[cell.players for cell in cells],
            tiles=[dataclasses.replace(tile, records={}) for tile in group.tiles],
            devices=self.pool.machine.devices,
            root=self.grid.experiment.seed,
            records=records[records > group.tiles[0].played],
            seconds=self.job_seconds,
            stride=group.stride,
        )
        self.job_seconds = min(2 * self.job_seconds, self.pool.seconds)
        return self.pool.submit(job)

    def _take_in(self, group: _TileGroup, tiles: list[Tile], stride: float) -> None:
        for before, tile in zip(group.tiles, tiles, strict=True):
            for name, values in before.records.items():
                new = [tile.records[name]] if name in tile.records else []
                tile.records[name] = np.concatenate([values, *new], 1)
            self.watcher.advance(self.cells[tile.cell].label, self._done(tile) - self._done(before))
        group.tiles, group.stride = tiles, stride
        if self._is_finished(tiles[0]) or time.monotonic() >= group.save_at:
            self._save(group)
        for tile in filter(self._is_finished, tiles):
            self.results.add(tile)

    def _save(self, group: _TileGroup) -> None:
        began = time.monotonic()
        if self.saved is not None and group.tiles[0].played:
            for tile in group.tiles:
                self.saved.save(tile)
        now = time.monotonic()
        group.save_at = now + max(_LEAST_SECONDS_BETWEEN_SAVES, _PLAY_PER_SAVE * (now - began))

    def _is_finished(self, tile: Tile) -> bool:
        return tile.played >= self.grid.records[-1]

    def _done(self, tile: Tile) -> float:
        """The seeds' worth of work that a tile has behind it."""
        records = self.grid.records
        if self.cells[tile.cell].signature.engine == "leap":
            return tile.count * float(np.mean(records <= tile.played))
        return tile.count * tile.played / records[-1]

    def _groups(self, first_seed: int) -> Iterator[_TileGroup]:
        alike = collections.defaultdict(list)
        for cell in self.grid.cells:
            for tile in self._unfinished(cell, first_seed):
                alike[cell.signature, tile.size, tile.played].append(tile)
        width = self.pool.machine.devices
        rows = [
            [tiles[first : first + width] for first in range(0, len(tiles), width)]
            for tiles in alike.values()
        ]
        # Programs are taken a few at a time, so that idle threads compile them side by side.
        for first in range(0, len(rows), few := min(self.pool.capacity(), 16)):
            for groups in itertools.zip_longest(*rows[first : first + few]):
                yield from (_TileGroup(tiles) for tiles in groups if tiles)

    def _unfinished(self, cell: Cell, first_seed: int) -> Iterator[Tile]:
        """The cell's tiles, from the checkpoint or new. Finished ones go to the results."""
        seeds, covered = self.grid.experiment.seeds, first_seed
        size = tile_size(self.grid, cell, self.pool.machine, seeds - first_seed)
        self.watcher.advance(cell.label, first_seed, restored=True)
        for tile in self.saved.tiles(cell.key) if self.saved else ():
            if tile.first < covered or tile.first + tile.count > seeds:
                continue
            yield from new_tiles(cell, size, covered, tile.first)
            tile, covered = self._restored(cell, tile), tile.first + tile.count
            self.watcher.advance(cell.label, self._done(tile), restored=True)
            if self._is_finished(tile):
                self.results.add(tile)
            else:
                yield tile
        yield from new_tiles(cell, size, covered, seeds)

    def _restored(self, cell: Cell, blank: Tile) -> Tile:
        assert self.saved is not None
        tile, damaged = self.saved.load(blank)
        for path in damaged:
            self.watcher.note(f"{path} was damaged, so its part is played again.")
        expected = {name: (x.shape, x.dtype) for name, x in cell.signature.state.items()}
        if tile.state and expected != {k: (x.shape[1:], x.dtype) for k, x in tile.state.items()}:
            self.watcher.note(f"The state of {cell.label} has changed form, so a tile starts anew.")
            return blank
        return tile
