"""Playing every batch of a grid that is still to do, and saving them as they go."""

import collections
import contextlib
import dataclasses
import math
import time
import traceback
from concurrent.futures import FIRST_COMPLETED, Future, wait

import numpy as np

from jaxcorrl.base.errors import InputError
from jaxcorrl.sweeps import shelf
from jaxcorrl.sweeps.batches import Batch, batches_of
from jaxcorrl.sweeps.blame import blaming, either_of, suspects
from jaxcorrl.sweeps.gathering import Results
from jaxcorrl.sweeps.memory import is_exhaustion
from jaxcorrl.sweeps.planning import Planner
from jaxcorrl.sweeps.tiles import Job, Tile, take_back
from jaxcorrl.sweeps.tiling import Tiler
from jaxcorrl.sweeps.watching import seeds_worth

_FIRST_JOB_SECONDS = 0.05  # jobs start short and double, so that progress shows soon
_LEAST_SECONDS_BETWEEN_SAVES = 2.0
_LEAST_SECONDS_BETWEEN_SHIPMENTS = 30.0  # of a batch's states from a worker
_PLAY_PER_SAVE = 50  # seconds of play for each second of saving, at least
_LOCAL_BYTES_PER_SECOND, _NETWORK_BYTES_PER_SECOND = 2e9, 1e8  # cautious guesses


class Runner:
    """Plays batches on one pool. Their states stay where they are played until a save is due."""

    def __init__(
        self, planner: Planner, results: Results, tiler: Tiler, batches: collections.deque[Batch]
    ) -> None:
        self.planner, self.results, self.tiler, self.pool = planner, results, tiler, tiler.pool
        self.grid, self.cells, self.watcher = planner.grid, planner.cells, planner.watcher
        self.waiting = batches  # A finished one is let go, with its records.
        self.begun: list[Batch] = []
        self.running: dict[Future, Batch] = {}
        self.job_seconds = _FIRST_JOB_SECONDS

    def run(self) -> None:
        """Whatever stops it, what was played is saved."""
        try:
            while self.waiting or self.running:
                self._begin_more()
                for future in wait(self.running, 1, FIRST_COMPLETED).done:
                    self._go_on(self.running.pop(future), future)
        except (InputError, KeyboardInterrupt):
            self._save_all()
            raise

    def _begin_more(self) -> None:
        """A local pool's threads share one memory."""
        fitting = self.tiler.room // self.tiler.largest_need if self.pool.is_local else math.inf
        free = collections.Counter(self.pool.workers() if self.waiting else {})
        room = int(max(min(free.total(), fitting), 1)) - len(self.running)
        free.subtract(batch.worker for batch in self.begun if batch.worker and batch.worker in free)
        for _ in range(min(room, len(self.waiting))):
            self.begun.append(batch := self.waiting.popleft())
            if free:
                batch.worker = max(free, key=free.__getitem__)
                free[batch.worker] -= 1
            if batch.save_at is None:
                self._put_off_saving(batch)
            self._submit(batch)

    def _go_on(self, batch: Batch, future: Future) -> None:
        try:
            tiles, stride = future.result()
        except Exception as error:
            self._recover(batch, error)
            return
        self._take_in(batch, tiles, stride)
        if is_safe := batch.safe is batch.tiles:
            self._put_off_saving(batch)
        if not (is_over := self.grid.is_over(batch.tiles[0].played)):
            self._submit(batch)
        if is_safe:
            self._save(batch)
        if is_over:
            for tile in batch.tiles:
                self.results.add(tile)
            self.begun.remove(batch)

    def _submit(self, batch: Batch) -> None:
        is_due = time.monotonic() + self.job_seconds >= (batch.save_at or 0)
        job = self._job(batch, self.job_seconds, returns_states=is_due)
        self.job_seconds = min(2 * self.job_seconds, self.pool.seconds)
        self.running[self.pool.play(batch.worker, job)] = batch

    def _job(self, batch: Batch, seconds: float, *, returns_states: bool) -> Job:
        cells, records = [self.cells[tile.cell] for tile in batch.tiles], self.grid.records
        return Job(
            signature=cells[0].signature,
            shape=batch.shape,
            ticket=self._ticket(batch),
            players=None if batch.is_shelved else [cell.players for cell in cells],
            tiles=[
                dataclasses.replace(tile, records={}, state={} if batch.is_shelved else tile.state)
                for tile in batch.tiles
            ],
            root=self.grid.experiment.seed,
            records=records[records > batch.tiles[0].played],
            seconds=seconds,
            stride=batch.stride,
            returns_states=returns_states,
        )

    def _ticket(self, batch: Batch) -> shelf.Ticket:
        return shelf.Ticket(self.pool.name, batch.name)

    def _take_in(self, batch: Batch, tiles: list[Tile], stride: float) -> None:
        for before, tile in zip(batch.tiles, tiles, strict=True):
            for name, values in before.records.items():
                new = [tile.records[name]] if name in tile.records else []
                tile.records[name] = np.concatenate([values, *new], 1) if new else values
        if tiles[0].state or self.grid.is_over(tiles[0].played):
            batch.safe = tiles
        batch.stride, batch.is_shelved = stride, True
        self._move(batch, tiles)

    def _move(self, batch: Batch, tiles: list[Tile]) -> None:
        pairs, batch.tiles = zip(batch.tiles, tiles, strict=True), tiles
        for pair in pairs:
            cell = self.cells[pair[0].cell]
            before, now = (seeds_worth(tile, cell, self.grid) for tile in pair)
            self.watcher.advance(cell.label, now - before)

    def _recover(self, batch: Batch, error: Exception) -> None:
        """A lost batch goes back to its last save, and one that ran out of memory is halved."""
        self._take_back(batch)
        self._save(batch)
        tiles, shape = batch.tiles, batch.shape
        if is_exhaustion(error) and shape.seeds > 1:
            traceback.clear_frames(error.__traceback__)  # They hold arrays on the device.
            tiles, shape = self.planner.halve(tiles, shape)
            self.watcher.note(
                f"{batch.shape.seeds:,} seeds side by side ran out of memory, so they go on "
                f"{shape.seeds:,} at a time."
            )
        elif not isinstance(error, shelf.StateLost):
            if self.pool.is_local:
                self._save_all()  # first, since the search takes a while
            culprits = suspects(tiles, lambda part: self._fails(batch, part))
            with blaming(either_of(self.cells[tile.cell].place for tile in culprits)):
                raise error
        self.begun.remove(batch)
        for again in reversed(batches_of(tiles, shape)):
            again.save_at = 0  # so that it gets further even if it is lost after every job
            self.waiting.appendleft(again)

    def _fails(self, batch: Batch, tiles: list[Tile]) -> bool:
        """Whether some tiles of a batch fail without the others, in the same program."""
        trial = Batch(batch.shape, tiles, tiles, name=batch.name, stride=batch.stride)
        job = self._job(trial, 2 * self.job_seconds, returns_states=False)
        return self.pool.play(batch.worker, job).exception() is not None

    def _take_back(self, batch: Batch) -> None:
        """Bring a batch's states here, or else return it to where they last were."""
        if batch.is_shelved:
            asked = take_back, self._ticket(batch), batch.tiles[0].played, len(batch.tiles)
            with contextlib.suppress(Exception):  # The worker or its device may be gone.
                pairs = zip(batch.tiles, self.pool.ask(batch.worker, *asked), strict=True)
                batch.safe = [dataclasses.replace(tile, state=state) for tile, state in pairs]
        self._move(batch, batch.safe)
        batch.is_shelved = False

    def _save_all(self) -> None:
        """A cluster's workers may be busy or gone, so what they hold is not waited for."""
        for future in [each for each in self.running if each.done() and not each.cancelled()]:
            batch = self.running.pop(future)
            if future.exception() is None:
                self._take_in(batch, *future.result())
        for batch in self.begun:
            if self.pool.is_local and self.planner.saved is not None:
                self._take_back(batch)
            self._save(batch)

    def _save(self, batch: Batch) -> None:
        began = time.monotonic()
        if self.planner.saved is not None and batch.safe[0].played:
            for tile in batch.safe:
                self.planner.saved.save(tile)
        batch.save_seconds = time.monotonic() - began
        self._put_off_saving(batch)

    def _put_off_saving(self, batch: Batch) -> None:
        """Without a folder, states are fetched only against the loss of a worker."""
        least, speed = _LEAST_SECONDS_BETWEEN_SHIPMENTS, _NETWORK_BYTES_PER_SECOND
        if self.pool.is_local:
            least = math.inf if self.planner.saved is None else _LEAST_SECONDS_BETWEEN_SAVES
            speed = _LOCAL_BYTES_PER_SECOND
        size = len(batch.safe) * sum(values.nbytes for values in batch.safe[0].state.values())
        cost = batch.save_seconds + size / speed
        batch.save_at = time.monotonic() + max(least, _PLAY_PER_SAVE * cost)
