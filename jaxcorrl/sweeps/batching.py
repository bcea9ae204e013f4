"""Cutting the seeds that are still to play into tiles and batches that fit in memory."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from rich.filesize import decimal

from jaxcorrl.base.devices import PROFILES, paths_for
from jaxcorrl.base.errors import InputError, errors_named
from jaxcorrl.base.machines import host_memory
from jaxcorrl.engines.choice import engine_named
from jaxcorrl.sweeps.cpu_batches import cpu_shape, cpu_tile_size
from jaxcorrl.sweeps.grid import Cell, Grid
from jaxcorrl.sweeps.pools import Pool
from jaxcorrl.sweeps.programs import BatchShape, Signature, program_for
from jaxcorrl.sweeps.tiles import Tile, check_code
from jaxcorrl.tabular.spec import Spec

USABLE_SHARE = 0.85  # of the memory; the rest is for JAX and the system
_STATE_COPIES = 4  # a call's argument and result, where its job began, and one that is being saved
_LIVE_ARRAYS = 32  # a generous count of the arrays of the largest size that exist at one time


class Work(NamedTuple):
    """A cell's seeds from `first_seed` on, of which the checkpoint holds some tiles."""

    cell: Cell
    first_seed: int = 0
    tiles: tuple[Tile, ...] = ()


@dataclasses.dataclass(eq=False)
class Batch:
    """Tiles of one signature and size, at the same episode. One call plays them all."""

    signature: Signature
    shape: BatchShape
    tiles: list[Tile]
    worker: str | None = None  # that has compiled its program
    stride: float = 1  # see `Job`
    save_seconds: float = 0  # that its last save took

    @property
    def program(self) -> tuple[Signature, BatchShape, str | None]:
        """Each worker compiles its own."""
        return self.signature, self.shape, self.worker


class Batcher:
    """Fits a sweep's tiles into the memory of one pool, or refuses them.

    A family is the cells that may share a batch. They have one signature and, on a CPU, one model.
    """

    def __init__(self, grid: Grid, pool: Pool, reserved: int, save: Callable[[Tile], None]) -> None:
        """`reserved` is the bytes that the results will take, and `save` stores a tile."""
        self.experiment, self.pool, self.save, machine = grid.experiment, pool, save, pool.machine
        self._fixed_rows = grid.rows
        self._checked: set[Signature] = set()  # whose code a worker has been asked about
        stated = None if machine.is_host else grid.experiment.memory
        self.room = int(USABLE_SHARE * (stated or machine.memory))  # on each device
        if machine.is_cpu:
            free = max(int(USABLE_SHARE * machine.memory) - reserved, 0)
            self.room = min(self.room, free // machine.device_count)
        self._host_room = max(int(USABLE_SHARE * host_memory()) - reserved, 0)
        self._devices = machine.device_count * pool.capacity()  # of the whole pool
        self.needs: dict[tuple[Signature, BatchShape], int] = {}  # in bytes, on each device

    def batches(self, works: Iterable[Work], last_record: float) -> list[Batch]:
        """Programs are taken a few at a time, so that idle threads compile them side by side."""
        queues = [
            queue for family in self._families(works) for queue in self._queues(family, last_record)
        ]
        few = min(self.pool.capacity(), 16)
        return [
            batch
            for first in range(0, len(queues), few)
            for batches in itertools.zip_longest(*queues[first : first + few])
            for batch in batches
            if batch is not None
        ]

    def fitted(self, whole: Batch, place: str, is_too_large: bool = False) -> list[Batch]:
        """Batches for all the tiles of `whole`, halved until they fit. One seed may not."""
        signature, shape, tiles = whole.signature, whole.shape, whole.tiles
        while is_too_large or (need := self._need(signature, shape, place)) > self.room:
            if shape.rows > 1:
                rows = -(-shape.rows // 2)
                varied = shape.varied if rows > 1 or shape.by_seed else frozenset()
                shape = dataclasses.replace(shape, rows=rows, varied=varied)
            elif shape.size > 1:
                tiles = [half for tile in tiles for half in tile.halves()]
                shape = dataclasses.replace(shape, size=tiles[0].size)
            else:
                raise InputError(
                    f"one seed needs about {decimal(need)} of memory, and {decimal(self.room)} can "
                    f"be had here; lower the horizon or the size of the model ({place})"
                )
            is_too_large = False
        if shape.size < whole.shape.size and tiles[0].played:
            # Once the first part of a tile is saved, it is read in place of the whole tile.
            for tile in reversed(tiles):
                self.save(tile)
        firsts = range(0, len(tiles), shape.tiles)
        return [Batch(signature, shape, tiles[first : first + shape.tiles]) for first in firsts]

    def _families(self, works: Iterable[Work]) -> Iterable[list[Work]]:
        families = collections.defaultdict(list)
        for work in works:
            model = work.cell.origins[0].digest if self.pool.machine.profile.tiles_fit_cache else ""
            families[work.cell.signature, model].append(work)
        return families.values()

    def _queues(self, family: list[Work], last_record: float) -> Iterator[list[Batch]]:
        """A family's batches, by their size and episode."""
        machine, cell = self.pool.machine, family[0].cell
        signature = cell.signature.replace(platform=machine.profile.platform)
        is_known = self.pool.is_local or signature.is_opaque or signature in self._checked
        if signature.has_users_code and not is_known:
            self._checked.add(signature)
            with errors_named(cell.place):
                self.pool.ask(check_code, signature)
        new_size = self._tile_size(signature, len(family))
        by_size: dict[int, list[Tile]] = collections.defaultdict(list)
        for work in family:
            for tile in _all_tiles(work, self.experiment.seeds, new_size):
                by_size[tile.size].append(tile)
        for size, every in by_size.items():
            # Finished tiles count, so that a resumed sweep has the same program and rounding.
            shape = self._shape(signature, [work.cell for work in family], size, len(every))
            by_episode = collections.defaultdict(list)
            for tile in every:
                if tile.played < last_record:
                    by_episode[tile.played].append(tile)
            for tiles in by_episode.values():
                yield self.fitted(Batch(signature, shape, tiles), cell.place)

    def _tile_size(self, signature: Signature, cells: int) -> int:
        seeds = self.experiment.seeds
        if self.experiment.tile is not None:
            return min(self.experiment.tile, seeds)
        if self.pool.machine.profile.tiles_fit_cache:
            return cpu_tile_size(signature, seeds)
        even = self._devices // math.gcd(cells, self._devices)  # cuts that leave no device idle
        return -(-seeds // (even * -(-seeds // (even * self._most_seeds(signature)))))

    def _shape(self, signature: Signature, cells: list[Cell], size: int, tiles: int) -> BatchShape:
        machine = self.pool.machine
        if machine.profile.tiles_fit_cache:
            shape = cpu_shape(signature, size, tiles, self.experiment.tile, self._fixed_rows)
        else:
            shape = BatchShape(size, self._rows(signature, size, tiles))
        varied = shape.varied.union(_varied(cells) if shape.rows > 1 else ())
        return dataclasses.replace(
            shape, varied=varied, devices=machine.device_count, on_host=machine.is_host
        )

    def _rows(self, signature: Signature, size: int, tiles: int) -> int:
        """The fewest with which an accelerator plays so many tiles in the fewest rounds."""
        rounds = -(-tiles // (max(self._most_seeds(signature) // size, 1) * self._devices))
        return -(-tiles // (rounds * self._devices))

    def _most_seeds(self, signature: Signature) -> int:
        """Whose states an accelerator and its host can hold. Their program may need more room."""
        room = min(self.room, self._host_room // self._devices)
        most = max(room // (_STATE_COPIES * signature.shapes.state_bytes), 1)
        return min(most, self.experiment.tile or most)

    def _need(self, signature: Signature, shape: BatchShape, place: str) -> int:
        if (signature, shape) not in self.needs:
            with errors_named(place):
                ample = self.room // self.pool.capacity() if self.pool.is_local else self.room
                need = self.pool.ask(batch_bytes, signature, shape, ample, self.room)
            self.needs[signature, shape] = need
        return self.needs[signature, shape]


def needs_host(cell: Cell, platform: str) -> bool:
    """Whether a cell needs float64 on a device that lacks it."""
    if PROFILES[platform].has_float64:
        return False
    signature, (mdp, learner, adversary) = cell.signature, cell.players
    with paths_for(platform):
        try:
            learner.check(Spec.of(mdp, signature.episodes))
        except InputError:
            return True
        return signature.x64 or bool(engine_named(signature.engine).obstacle(learner, adversary))


def batch_bytes(signature: Signature, shape: BatchShape, ample: int, room: int) -> int:
    """What one device needs for a batch, or any number over `room` if it cannot fit.

    Compiling is slow, so the compiler is asked only if a generous bound from the shapes of the
    traced program is over `ample`.
    """
    states = shape.seeds_per_device * signature.shapes.state_bytes
    if 2 * states > room:
        return 2 * states
    program = program_for(signature, shape)
    largest = max(_largest_array(traced.jaxpr) for traced in program.traced().values())
    held = _STATE_COPIES * states + sum(
        _bytes(leaf) * (shape.copies if index in program.varied else 1)
        for index, leaf in enumerate(program.inputs)
    )
    if (bound := held + _LIVE_ARRAYS * largest) <= ample:
        return bound
    try:
        uses: list[Any] = [program.compiled(step).memory_analysis() for step in program.traced()]
    except Exception as error:
        if not is_exhaustion(error):
            raise
        return 2 * room
    if None in uses:
        return held + largest
    return (_STATE_COPIES - 2) * states + max(
        use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes
        for use in uses
    )


def is_exhaustion(error: BaseException) -> bool:
    """JAX raises no class of its own when memory runs out."""
    return isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error)


def _all_tiles(work: Work, seeds: int, size: int) -> Iterator[Tile]:
    """The stored tiles, and new ones of a size for the seeds between and after them."""
    covered = work.first_seed
    for stored in (*work.tiles, None):
        stop = seeds if stored is None else stored.first
        for first in range(covered, stop, size):
            yield Tile(work.cell.name, first, min(size, stop - first), size)
        if stored is not None:
            yield stored
            covered = stored.stop


def _varied(cells: list[Cell]) -> frozenset[int]:
    """The leaves of the players in which some two cells differ."""
    columns = zip(*(jax.tree.leaves(cell.players) for cell in cells), strict=True)
    return frozenset(
        index
        for index, (first, *others) in enumerate(columns)
        if not all(each is first or np.array_equal(each, first) for each in others)
    )


def _bytes(array: Any) -> int:
    return math.prod(array.shape) * array.dtype.itemsize if hasattr(array, "shape") else 0


def _largest_array(program: Any) -> int:
    """In bytes, in a traced program and all that it calls."""
    largest, waiting, seen = 0, [program], set()
    while waiting:
        for equation in waiting.pop().eqns:
            largest = max([largest, *(_bytes(result.aval) for result in equation.outvars)])
            for inner in jax.tree.leaves(list(equation.params.values())):
                if hasattr(inner, "eqns") and id(inner) not in seen:
                    seen.add(id(inner))
                    waiting.append(inner)
    return largest
