"""Playing every tile of a grid that is still to do, and saving them as they go."""

import collections
import dataclasses
import itertools
import math
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait

import numpy as np

from jaxcorrl.base.errors import InputError
from jaxcorrl.sweeps.blame import blaming
from jaxcorrl.sweeps.checkpoints import Checkpoints
from jaxcorrl.sweeps.gathering import Results
from jaxcorrl.sweeps.grid import Grid
from jaxcorrl.sweeps.pools import Pool
from jaxcorrl.sweeps.resuming import going_on
from jaxcorrl.sweeps.tiles import Job, Tile
from jaxcorrl.sweeps.tiling import Tiler, new_tiles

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
        self.tiler = Tiler(grid, pool.machine)
        self.largest_need = 1  # of any tile, in bytes

    def run(self, first_seed: int) -> None:
        """Play the seeds from `first_seed` on. Whatever stops it, what was played is saved."""
        waiting, running = self._groups(first_seed), dict[Future, _TileGroup]()
        try:
            while True:
                for group in itertools.islice(waiting, max(self._capacity() - len(running), 0)):
                    group.save_at = time.monotonic() + _LEAST_SECONDS_BETWEEN_SAVES
                    running[self._submit(group)] = group
                if not running:
                    return
                for future in wait(running, 1, FIRST_COMPLETED).done:
                    group = running[future]
                    places = (self.cells[tile.cell].place for tile in group.tiles)
                    with blaming(", or ".join(dict.fromkeys(places))):
                        tiles, stride = future.result()
                    self._take_in(group, tiles, stride)
                    if not self._is_finished(group.tiles[0]):
                        running[self._submit(group)] = group
                    del running[future]
        except (InputError, KeyboardInterrupt):
            for group in running.values():
                self._save(group)
            raise

    def _capacity(self) -> int:
        """How many jobs may be under way. A local pool's threads share one memory."""
        fitting = self.tiler.room // self.largest_need if self.pool.is_local else math.inf
        return int(min(self.pool.capacity(), max(fitting, 1)))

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
        """Every cell is read and checked here, before any is played."""
        alike = collections.defaultdict(list)
        for key in self.cells:
            for tile in self._unfinished(key, first_seed):
                cell = self.cells[key]
                self.largest_need = max(self.largest_need, self.tiler.need(cell, tile.size))
                alike[cell.signature, tile.size, tile.played].append(tile)
        width = self.pool.machine.devices
        rows = [
            [tiles[first : first + width] for first in range(0, len(tiles), width)]
            for tiles in alike.values()
        ]
        # Programs are taken a few at a time, so that idle threads compile them side by side.
        few = min(self.pool.capacity(), 16)
        return (
            _TileGroup(tiles)
            for first in range(0, len(rows), few)
            for groups in itertools.zip_longest(*rows[first : first + few])
            for tiles in groups
            if tiles
        )

    def _unfinished(self, key: str, first_seed: int) -> Iterator[Tile]:
        """A cell's tiles, from the checkpoint or new. Finished ones go to the results."""
        seeds, covered = self.grid.experiment.seeds, first_seed
        stored = list(self._stored(key, first_seed))
        cell = self.cells[key] = going_on(self.cells[key], stored, self.results.engines.get(key))
        self.results.engines[key] = cell.signature.engine
        self.watcher.advance(cell.label, first_seed, restored=True)

        def new(first: int, stop: int) -> Iterator[Tile]:
            if first < stop:
                yield from new_tiles(cell, self.tiler.size(cell, seeds - first_seed), first, stop)

        for tile in stored:
            yield from new(covered, tile.first)
            covered = tile.first + tile.count
            self.watcher.advance(cell.label, self._done(tile), restored=True)
            if self._is_finished(tile):
                self.results.add(tile)
            else:
                yield tile
        yield from new(covered, seeds)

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
