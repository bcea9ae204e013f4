"""Playing batches to their end on one pool, and saving them after each job."""

import collections
import dataclasses
import time
import traceback
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait

import jax
import numpy as np

from jaxcorrl.base.errors import InputError, errors_named
from jaxcorrl.engines.choice import engine_named
from jaxcorrl.sweeps.batching import Batch, Batcher, is_exhaustion
from jaxcorrl.sweeps.grid import Cell, Grid
from jaxcorrl.sweeps.progress import Progress
from jaxcorrl.sweeps.tiles import Job, Tile

_FIRST_JOB_SECONDS = 0.05  # Jobs start short and double, so that progress shows soon.
_PLAY_PER_SAVE = 50  # seconds of play for each second of moving and saving states, at least
_SECONDS_TO_STOP = 1  # A job stops within a call, unless it is compiling.
_MOST_NAMED = 3


class Runner:
    """Keeps a pool busy with the batches of a grid. Each finished tile goes to `gather`."""

    def __init__(
        self, grid: Grid, batcher: Batcher, gather: Callable[[Tile], None], progress: Progress
    ) -> None:
        self.grid, self.batcher, self.pool, self.save = grid, batcher, batcher.pool, batcher.save
        self.gather, self.progress = gather, progress
        self.cells = {cell.name: cell for cell in grid.cells.values()}
        self.waiting: collections.deque[Batch] = collections.deque()
        self.running: dict[Future, Batch] = {}
        self.warm_up_seconds = _FIRST_JOB_SECONDS
        self.compiled: set[tuple] = set()  # each `Batch.program` that has finished a job

    def run(self, batches: list[Batch]) -> None:
        """Whatever stops it, what was played is saved."""
        self.waiting.extend(batches)
        batches.clear()  # A finished batch is then freed, with its records.
        try:
            while self.waiting or self.running:
                self._begin_more()
                self._say_what_compiles()
                for future in wait(self.running, 1, FIRST_COMPLETED).done:
                    self._go_on(self.running.pop(future), future)
            self._say_what_compiles()
        except (InputError, KeyboardInterrupt):
            self._stop()
            raise

    def _begin_more(self) -> None:
        if not self.waiting:
            return
        free = collections.Counter(self.pool.workers())
        most = max(free.total(), 1)
        if self.pool.is_local:  # Its threads share one memory.
            room = self.batcher.room
            largest = max(need for need in self.batcher.needs.values() if need <= room)
            most = min(most, room // largest)
        free.subtract(x.worker for x in self.running.values() if x.worker and x.worker in free)
        for _ in range(min(most - len(self.running), len(self.waiting))):
            batch = self.waiting.popleft()
            if free:
                batch.worker = max(free, key=free.__getitem__)
                free[batch.worker] -= 1
            self._submit(batch)

    def _say_what_compiles(self) -> None:
        new = [batch for batch in self.running.values() if batch.program not in self.compiled]
        self.progress.compiling({self.cells[x.cell].label for batch in new for x in batch.tiles})

    def _submit(self, batch: Batch) -> None:
        self.running[self.pool.play(batch.worker, self._job(batch))] = batch
        self.warm_up_seconds *= 2

    def _job(self, batch: Batch) -> Job:
        players = [self.cells[tile.cell].players for tile in batch.tiles]
        moved = jax.tree.leaves((players[0], [tile.state for tile in batch.tiles]))
        size = sum(getattr(array, "nbytes", 0) for array in moved)
        overhead = batch.save_seconds + size / self.pool.bytes_per_second
        warm_up = self.warm_up_seconds if batch.program in self.compiled else _FIRST_JOB_SECONDS
        return Job(
            signature=batch.signature,
            shape=batch.shape,
            players=players,
            tiles=[dataclasses.replace(tile, records={}) for tile in batch.tiles],
            root=self.grid.experiment.seed,
            records=self.grid.records[self.grid.records > batch.tiles[0].played],
            seconds=min(warm_up, max(self.pool.job_seconds, _PLAY_PER_SAVE * overhead)),
            stride=batch.stride,
        )

    def _go_on(self, batch: Batch, future: Future) -> None:
        if isinstance(error := future.exception(), Exception):
            self._recover(batch, error)
            return
        self.compiled.add(batch.program)
        before = self._take_in(batch, future)
        if not (is_over := batch.tiles[0].played >= self.grid.records[-1]):
            self._submit(batch)
        self._save(batch)
        for old, new in zip(before, batch.tiles, strict=True):
            cell = self.cells[new.cell]
            done = [seeds_played(tile, cell, self.grid.records) for tile in (old, new)]
            self.progress.advance(cell.label, done[1] - done[0])
            if is_over:
                self.gather(new)

    def _take_in(self, batch: Batch, future: Future) -> list[Tile]:
        """Move a batch on to where its job ended, and return its tiles as they were."""
        before, (later, batch.stride) = batch.tiles, future.result()
        batch.tiles = [old.followed_by(new) for old, new in zip(before, later, strict=True)]
        return before

    def _save(self, batch: Batch) -> None:
        began = time.monotonic()
        for tile in batch.tiles:
            self.save(tile)
        batch.save_seconds = time.monotonic() - began

    def _stop(self) -> None:
        """Save what the running jobs have played. A cluster's workers are not waited for."""
        self.pool.stop()
        begun = [future for future in self.running if not future.cancelled()]
        for future in wait(begun, _SECONDS_TO_STOP if self.pool.is_local else 0).done:
            if not future.cancelled() and future.exception() is None:
                self._take_in(batch := self.running[future], future)
                self._save(batch)

    def _recover(self, batch: Batch, error: Exception) -> None:
        """A batch that ran out of memory is halved. Any other error is raised, with its cell."""
        if not (is_exhaustion(error) and batch.shape.seeds_per_device > 1):
            failed = self._failing(batch, batch.tiles)
            with errors_named(_either_of([self.cells[tile.cell].place for tile in failed])):
                raise error
        traceback.clear_frames(error.__traceback__)  # They hold arrays on the device.
        place = self.cells[batch.tiles[0].cell].place
        halves = self.batcher.fitted(batch, place, is_too_large=True)
        self.waiting.extendleft(reversed(halves))
        self.progress.note(
            f"{batch.shape.seeds_per_device:,} seeds side by side ran out of memory, so they go on "
            f"{halves[0].shape.seeds_per_device:,} at a time."
        )

    def _failing(self, batch: Batch, tiles: list[Tile]) -> list[Tile]:
        """Of tiles that fail together, those of as few cells as halving finds to fail alone."""
        names = list(dict.fromkeys(tile.cell for tile in tiles))
        middle = len(names) // 2
        for half in (set(names[:middle]), set(names[middle:])) if middle else ():
            part = [tile for tile in tiles if tile.cell in half]
            job = self._job(dataclasses.replace(batch, tiles=part))
            longer = dataclasses.replace(job, seconds=2 * job.seconds)
            if self.pool.play(batch.worker, longer).exception() is not None:
                return self._failing(batch, part)
        return tiles


def seeds_played(tile: Tile, cell: Cell, records: np.ndarray) -> float:
    """The work that a tile has behind it, counted in whole runs."""
    if not engine_named(cell.signature.engine).plays_each_episode:
        return tile.count * float(np.mean(records <= tile.played))
    return tile.count * tile.played / records[-1]


def _either_of(places: list[str]) -> str:
    listed = list(dict.fromkeys(places))
    if len(listed) > _MOST_NAMED + 1:
        listed[_MOST_NAMED:] = [f"one of {len(listed) - _MOST_NAMED:,} cells like them"]
    return ", or ".join(listed)
