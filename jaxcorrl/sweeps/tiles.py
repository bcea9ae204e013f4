"""A tile of seeds, and the job that plays a batch of tiles on for a few seconds."""

import dataclasses
import time
from collections.abc import Callable

import jax
import numpy as np

from jaxcorrl.base.errors import InputError
from jaxcorrl.engines.choice import engine_named
from jaxcorrl.engines.task import Totals
from jaxcorrl.sweeps.programs import Arrays, BatchShape, Players, Signature, program_for

_SECONDS_PER_CALL = 0.2


@dataclasses.dataclass(frozen=True)
class Tile:
    """Seeds of one cell that are played side by side, and how far they have got."""

    cell: str  # the cell's name
    first: int
    count: int  # of the seeds that matter
    size: int  # with padding, so that a cell's tiles share a program
    played: float = 0
    records: Arrays = dataclasses.field(default_factory=dict)  # [count, so far, ...]
    state: Arrays = dataclasses.field(default_factory=dict)  # [size, ...]; empty at either end
    engine: str | None = None  # that has played it, if that is known

    @property
    def stop(self) -> int:
        """The seed after its last."""
        return self.first + self.count

    def followed_by(self, later: "Tile") -> "Tile":
        """The tile that a job gave back, with this one's records before its own."""
        records = self.records | later.records
        for name in self.records.keys() & later.records.keys():
            records[name] = np.concatenate([self.records[name], later.records[name]], 1)
        return dataclasses.replace(later, records=records)

    def halves(self) -> list["Tile"]:
        """The same seeds in tiles of half the size."""
        size = -(-self.size // 2)

        def part(skip: int) -> Tile:
            members = np.minimum(skip + np.arange(size), self.size - 1)
            return dataclasses.replace(
                self,
                first=self.first + skip,
                count=min(size, self.count - skip),
                size=size,
                records={name: values[skip : skip + size] for name, values in self.records.items()},
                state={path: values[members] for path, values in self.state.items()},
            )

        return [part(skip) for skip in range(0, self.count, size)]


@dataclasses.dataclass(frozen=True)
class Job:
    """Tiles of one signature and size, at the same episode, with all that playing them takes.

    It goes to a thread or a worker whole, so a job that is lost can be played again anywhere.
    """

    signature: Signature
    shape: BatchShape
    players: list[Players]  # of each tile
    tiles: list[Tile]  # without their records
    root: int
    records: np.ndarray  # the episodes that are still to be recorded
    seconds: float
    stride: float = 1  # episodes in a call, which doubles until a call takes a while


def play(job: Job, is_stopped: Callable[[], bool] = bool) -> tuple[list[Tile], float]:
    """The tiles after about `job.seconds`, with their new records only, and the stride."""
    program, count = program_for(job.signature, job.shape), len(job.tiles)
    with program.settings():
        inputs = program.place_inputs(job.players)
        played, stride = job.tiles[0].played, job.stride
        if played:
            states = program.place([tile.state for tile in job.tiles])
        else:
            states = program.start(inputs, job.root, [tile.first for tile in job.tiles])
        program.compiled("advance")  # Compiling must not count as play.
        chunks: list[Arrays] = []
        reached, spent = 0, 0.0
        while reached < len(job.records) and spent < job.seconds and not is_stopped():
            stops = _next_stops(job, reached, played + stride)
            began = time.perf_counter()
            states, totals = program.advance(inputs, states, stops)
            totals = jax.device_get(totals)
            seconds = time.perf_counter() - began
            if stops[-1] - played == stride and seconds < _SECONDS_PER_CALL:
                stride *= 2
            played, spent = stops[-1], spent + seconds
            if new := int(np.sum(job.records[reached:] <= played)):
                chunks.append({name: x[:, :, :, :new] for name, x in _variables(totals).items()})
                reached += new
    names = chunks[0] if chunks else {}
    records = {name: np.concatenate([chunk[name] for chunk in chunks], 3) for name in names}
    paths = job.signature.paths if reached < len(job.records) else []
    left = _by_tile({path: states[path] for path in paths}, count)
    return [
        dataclasses.replace(
            tile,
            played=float(played),
            engine=job.signature.engine,
            records={name: values[: tile.count] for name, values in own.items()},
            state=state,
        )
        for tile, own, state in zip(job.tiles, _by_tile(records, count), left, strict=True)
    ], stride


def check_code(signature: Signature) -> None:
    """Refuse a worker on which the user's code computes something else than where it was sent."""
    here = signature.with_code(signature.functions)
    is_same = here.code.digest == signature.code.digest
    if not (is_same and here.measures_digest == signature.measures_digest):
        raise InputError(
            "your code computes something else on a worker than here: it reads a flag, a file or "
            "a random number that differs there, or the worker has another release of JAX or "
            "jaxcorrl; pass such values as fields"
        )


def _by_tile(arrays: Arrays, count: int) -> list[Arrays]:
    """On the host, from [devices, rows, ...]."""
    arrays = dict(zip(arrays, jax.device_get(list(arrays.values())), strict=True))
    return [
        {name: values[divmod(index, values.shape[1])] for name, values in arrays.items()}
        for index in range(count)
    ]


def _next_stops(job: Job, reached: int, limit: float) -> np.ndarray:
    """The next records [stops], held back at `limit`. Their number is fixed, to compile once."""
    if not engine_named(job.signature.engine).stops_keep_draws:
        return job.records[reached : reached + 1]
    following = job.records.take(reached + np.arange(job.signature.stops), mode="clip")
    return np.minimum(following, limit)


def _variables(totals: Totals) -> Arrays:
    return {
        "regret": totals.regret,
        "reward_corruption": totals.reward_corruption,
        "transition_corruption": totals.transition_corruption,
        "corrupted_episodes": totals.corrupted_episodes.parts.sum(-1, dtype=np.float64),
        **totals.diagnostics,
        **totals.sums,
        **totals.snapshots,
    }
