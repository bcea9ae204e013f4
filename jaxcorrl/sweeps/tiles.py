"""A tile of seeds, and playing a batch of tiles on for a few seconds, here or on a worker."""

import dataclasses
import time

import jax
import numpy as np

from jaxcorrl.engines.choice import engine_named
from jaxcorrl.engines.task import Totals
from jaxcorrl.sweeps import shelf
from jaxcorrl.sweeps.programs import Program, Shape, program_for
from jaxcorrl.sweeps.signatures import Arrays, Players, Signature

_SECONDS_PER_CALL = 0.2


@dataclasses.dataclass
class Tile:
    """Seeds of one cell that are played side by side, and how far they have got."""

    cell: str  # its key
    first: int
    count: int  # of the seeds that matter
    size: int  # with padding, so that a cell's tiles share a program
    played: float = 0
    records: Arrays = dataclasses.field(default_factory=dict)  # [count, so far, ...]
    state: Arrays = dataclasses.field(default_factory=dict)  # [size, ...]; empty at either end
    engine: str | None = None  # that has played it, if that is known


@dataclasses.dataclass(frozen=True)
class Job:
    """A batch: tiles of one signature and size, at the same episode."""

    signature: Signature
    shape: Shape
    ticket: shelf.Ticket
    players: list[Players] | None  # of each tile, or None if they and the states are on the shelf
    tiles: list[Tile]  # without their records
    root: int
    records: np.ndarray  # the episodes that are still to be recorded
    seconds: float
    stride: float = 1  # episodes in a call; it doubles until a call takes a while
    returns_states: bool = True


def play(job: Job) -> tuple[list[Tile], float]:
    """The tiles after about `job.seconds`, with their new records only, and the stride."""
    own_shelf = shelf.shelf_of(job.ticket.sweep)
    program, count = program_for(job.signature, job.shape), len(job.tiles)
    with program.settings():
        players, states = _begin(job, program)
        played, stride = job.tiles[0].played, job.stride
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
                kept.append({name: x[:, :, :, :new] for name, x in _columns(totals).items()})
                reached += new
    records = {name: np.concatenate([row[name] for row in kept], 3) for name in (kept or [{}])[0]}
    is_finished = reached == len(job.records)
    returned = _by_tile(states if job.returns_states and not is_finished else {}, count)
    if is_finished:
        shelf.discard(job.ticket)
    else:
        own_shelf[job.ticket.batch] = shelf.Held(float(played), players, states)
    return [
        dataclasses.replace(
            tile,
            played=float(played),
            engine=job.signature.engine,
            records={name: values[: tile.count] for name, values in own.items()},
            state=state,
        )
        for tile, own, state in zip(job.tiles, _by_tile(records, count), returned, strict=True)
    ], stride


def take_back(ticket: shelf.Ticket, played: float, count: int) -> list[Arrays]:
    """The states of a batch's tiles, which leave the shelf."""
    try:
        return _by_tile(shelf.look_up(ticket, played).states, count)
    finally:
        shelf.discard(ticket)


def _begin(job: Job, program: Program) -> tuple[list[jax.Array], Arrays]:
    """The players and the states, on the devices."""
    if job.players is None:
        held = shelf.look_up(job.ticket, job.tiles[0].played)
        return held.players, held.states
    players = program.place_players(job.players)
    if job.tiles[0].played:
        return players, program.place([tile.state for tile in job.tiles])
    firsts = [np.array([job.root, tile.first], np.int32) for tile in job.tiles]
    return players, program.start(players, program.place(firsts))


def _by_tile(arrays: Arrays, count: int) -> list[Arrays]:
    """On the host, from [devices, rows, ...]."""
    arrays = jax.device_get(arrays)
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


def _columns(totals: Totals) -> Arrays:
    return {
        "regret": totals.regret,
        "reward_corruption": totals.reward_corruption,
        "transition_corruption": totals.transition_corruption,
        "corrupted_episodes": totals.corrupted_episodes.parts.sum(-1, dtype=np.float64),
        **totals.diagnostics,
        **totals.sums,
        **totals.snapshots,
    }
