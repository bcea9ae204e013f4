"""Playing an experiment's seeds in tiles, on every core, with progress reported as it goes."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcorrl.engines import scan
from jaxcorrl.engines.simulate import advance, start
from jaxcorrl.engines.task import Totals
from jaxcorrl.sweeps.experiment import Cell, Experiment
from jaxcorrl.tabular.wide import Wide

_ACCELERATOR_TILE_BYTES = 2**30
_CPU_TILE_BYTES = 2**26
_CPU_LEAP_TILE = 64
_MIN_SPLIT_TILE = 32  # a smaller tile spends most of its time between kernels
_SECONDS_PER_CALL = 0.2  # the least; short enough for a live progress bar and for Ctrl-C

Report = Callable[[str, float], None]  # a cell's label, and the share of its work just done


def play(
    experiment: Experiment, cells: list[Cell], records: np.ndarray, report: Report
) -> list[Totals]:
    """Each cell's records, as NumPy arrays [seeds, R, ...].

    Seed i is `simulate` with the key `fold_in(key(experiment.seed), i)`.
    """
    workers = _cores() if jax.default_backend() == "cpu" else 1
    stopping = threading.Event()
    with ThreadPoolExecutor(workers) as pool:
        try:
            players = [_TilePlayer(experiment, cell, workers) for cell in cells]
            # Compilations go first, so that no tile waits on one that has no thread to run it.
            programs = [pool.submit(player.compile) for player in players]
            tiles = [
                [
                    pool.submit(player.play, program, first, records, report, stopping)
                    for first in range(0, experiment.seeds, player.size)
                ]
                for player, program in zip(players, programs, strict=True)
            ]
            return [_join([tile.result() for tile in row], 0, experiment.seeds) for row in tiles]
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)


class _TilePlayer:
    """Plays one cell's tiles. The last is padded to the same size, so that all share a program."""

    def __init__(self, experiment: Experiment, cell: Cell, workers: int) -> None:
        self.experiment, self.cell = experiment, cell
        self.players = (cell.mdp, cell.learner, cell.adversary)
        seeds = experiment.seeds
        tiles = max(-(-seeds // self._largest_tile()), min(workers, seeds // _MIN_SPLIT_TILE))
        self.size = -(-seeds // tiles)
        self.start = jax.jit(jax.vmap(self._start_seed, (0, None)))

    def compile(self) -> Callable:
        states = self.start.eval_shape(jnp.arange(self.size), self.players)
        step = jax.jit(jax.vmap(advance, (None, None, None, 0, None)))
        return step.lower(*self.players, states, Wide.of([1])).compile()

    def play(
        self,
        program: Future,
        first: int,
        records: np.ndarray,
        report: Report,
        stopping: threading.Event,
    ) -> Totals:
        step, leaping = program.result(), self.cell.engine == "leap"
        players = jax.device_put(self.players)
        states = self.start(first + jnp.arange(self.size), self.players)
        share = min(self.size, self.experiment.seeds - first) / self.experiment.seeds
        kept, played, stride = [], 0.0, 1.0
        for record in records:
            while played < record:
                if stopping.is_set():
                    raise InterruptedError
                # Extra stops leave a scan unchanged, but would change a leap's draws.
                stop = record if leaping else min(record, played + stride)
                began = time.perf_counter()
                states, totals = step(*players, states, Wide.of([stop]))
                totals = jax.device_get(totals)
                if stop - played == stride and time.perf_counter() - began < _SECONDS_PER_CALL:
                    stride *= 2
                done = 1 / len(records) if leaping else (stop - played) / records[-1]
                report(self.cell.label, share * done)
                played = stop
            kept.append(totals)
        return _join(kept, 1, len(records))

    def _start_seed(self, index: jax.Array, players: Any) -> Any:
        key = jax.random.fold_in(jax.random.key(self.experiment.seed), index)
        mdp, learner, adversary = players
        return start(
            key, mdp, learner, adversary, float(self.experiment.episodes), self.cell.engine
        )

    def _largest_tile(self) -> int:
        state = jax.eval_shape(self._start_seed, 0, self.players)
        seed_bytes = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))
        if jax.default_backend() != "cpu":
            return max(_ACCELERATOR_TILE_BYTES // seed_bytes, 1)
        leaping = self.cell.engine == "leap"
        cached = _CPU_LEAP_TILE if leaping else scan.tile_size(self.cell.mdp, self.cell.learner)
        return max(min(cached, _CPU_TILE_BYTES // seed_bytes), 1)


def _join(parts: list[Totals], axis: int, length: int) -> Totals:
    return jax.tree.map(lambda *xs: np.concatenate(xs, axis).take(range(length), axis), *parts)


def _cores() -> int:
    """The cores that this process may use, which on a cluster are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
