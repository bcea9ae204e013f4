"""A tile of seeds, and playing tiles on for a few seconds, here or on a worker."""

import dataclasses
import time
from typing import Any

import jax
import numpy as np

from jaxcorrl.engines.task import Totals
from jaxcorrl.sweeps.programs import Arrays, Players, Signature, program_for

_SECONDS_PER_CALL = 0.2


@dataclasses.dataclass
class Tile:
    """Seeds of one cell that are played side by side, and how far they have got."""

    cell: str  # its key
    first: int
    count: int  # of the seeds that matter
    size: int  # of the batch, which is padded so that a cell's tiles share a program
    played: float = 0
    records: Arrays = dataclasses.field(default_factory=dict)  # [count, so far, ...]
    state: Arrays = dataclasses.field(default_factory=dict)  # [size, ...]; empty at either end
    engine: str | None = None  # that has played it, if that is known


@dataclasses.dataclass(frozen=True)
class Job:
    """Tiles of one signature and size, at the same episode, one for each device."""

    signature: Signature
    players: list[Players]
    tiles: list[Tile]  # without their records
    devices: int
    root: int
    records: np.ndarray  # the episodes that are still to be recorded
    seconds: float
    stride: float = 1  # episodes in a call; it doubles until a call takes a while


def play(job: Job) -> tuple[list[Tile], float]:
    """The tiles after about `job.seconds`, with their new records only, and the stride."""
    with jax.enable_x64(job.signature.x64):
        program = program_for(job.signature, job.tiles[0].size, job.devices)

        def place(trees: list[Any]) -> Any:
            return program.place(trees + trees[-1:] * (job.devices - len(trees)))

        players, played, stride = place(job.players), job.tiles[0].played, job.stride
        if played:
            states = place([tile.state for tile in job.tiles])
        else:
            firsts = [np.array([job.root, tile.first], np.int32) for tile in job.tiles]
            states = program.start(players, place(firsts))
        kept: list[Arrays] = []
        reached, spent = 0, 0.0
        while reached < len(job.records) and spent < job.seconds:
            stops = _next_stops(job, reached, played + stride)
            began = time.perf_counter()
            states, totals = program.advance(players, states, stops)
            totals = jax.device_get(totals)
            seconds = time.perf_counter() - began
            if stops[-1] - played == stride and seconds < _SECONDS_PER_CALL:
                stride *= 2
            played, spent = stops[-1], spent + seconds
            if new := int(np.sum(job.records[reached:] <= played)):
                kept.append({name: x[:, :, :new] for name, x in _columns(totals).items()})
                reached += new
    records = {name: np.concatenate([row[name] for row in kept], 2) for name in (kept or [{}])[0]}
    states = {} if reached == len(job.records) else jax.device_get(states)
    return [
        dataclasses.replace(
            tile,
            played=float(played),
            engine=job.signature.engine,
            records={name: values[index, : tile.count] for name, values in records.items()},
            state={name: values[index] for name, values in states.items()},
        )
        for index, tile in enumerate(job.tiles)
    ], stride


def _next_stops(job: Job, reached: int, limit: float) -> np.ndarray:
    """The next records [stops], held back at `limit`. Their number is fixed, to compile once."""
    if job.signature.engine == "leap":
        return job.records[reached : reached + 1]
    following = job.records.take(reached + np.arange(job.signature.stops), mode="clip")
    return np.minimum(following, limit)


def _columns(totals: Totals) -> Arrays:
    return {
        "regret": totals.regret,
        "reward_corruption": totals.reward_corruption,
        "transition_corruption": totals.transition_corruption,
        "corrupted_episodes": totals.corrupted_episodes.parts.sum(-1, dtype=np.float64),
        **totals.diagnostics,
    }
