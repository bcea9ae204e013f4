"""Finding what a store holds of each cell, and the form in which that goes on."""

import collections
import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxcorrl.base.errors import InputError, errors_named
from jaxcorrl.engines.choice import ENGINES
from jaxcorrl.sweeps.batching import needs_host
from jaxcorrl.sweeps.grid import Cell, Grid, on_engine
from jaxcorrl.sweeps.keys import Maker, current_releases
from jaxcorrl.sweeps.migrations import FIRST_MAKER, name_in_format_1, with_todays_state
from jaxcorrl.sweeps.pools import Pool
from jaxcorrl.sweeps.programs import BatchShape, Signature
from jaxcorrl.sweeps.store import Store
from jaxcorrl.sweeps.tiles import Job, Tile

_REPLAY_SECONDS = 10  # for all the cells of a sweep, though each is played to one record at least
_REPLAYED_SEEDS = 32
_LEAST_AGREEING = 0.9  # Another release may round differently, and so break a tie the other way.
_ROUNDING = 1e-4


class Holding(NamedTuple):
    """What a store holds of a cell."""

    cell: Cell  # under its stored name, on its stored engine
    finished: tuple[Tile, ...] = ()  # its first seeds, from a file of results
    saved: tuple[Tile, ...] = ()  # later seeds, from the checkpoint
    makers: tuple[Maker, ...] = ()
    was_replayed: bool = False  # to learn that it is the same cell

    @property
    def first_seed(self) -> int:
        """The first that no file of results holds."""
        return self.finished[-1].stop if self.finished else 0


class Finder:
    """Matches a grid's cells with a store's.

    A cell is found by its key. Failing that it is found by its request, if the difference can be
    an upgrade's. Where that leaves the user's code in doubt, replaying stored seeds settles it.
    """

    def __init__(
        self, grid: Grid, store: Store, open_pool: Callable[[], Pool], note: Callable[[str], None]
    ) -> None:
        self.grid, self.store, self.open_pool, self.note = grid, store, open_pool, note
        self.by_key: dict[str, str] = {}
        self.by_request: dict[str, dict[str, None]] = collections.defaultdict(dict)
        self.makers: dict[str, dict[Maker, None]] = collections.defaultdict(dict)
        self.traced_today: set[str] = set()
        for manifest in store.manifests:
            for name, stored in manifest.cells.items():
                if store.has(name):
                    self.by_key.setdefault(stored.key, name)
                    self.by_request[stored.request][name] = None
                    self.makers[name] |= dict.fromkeys(stored.makers)
            if manifest.releases == current_releases():
                self.traced_today |= manifest.cells.keys()
        self.has_format_1 = any(not manifest.descriptions for manifest in store.manifests)

    def holdings(self) -> dict[str, Holding]:
        """By the cells' keys."""
        names = {key: self.by_key.get(key, key) for key in self.grid.cells}
        taken = {name for name in names.values() if self.store.has(name)}
        holdings = {}
        for key, cell in self.grid.cells.items():
            if self.store.has(names[key]):
                holdings[key] = self._load(cell, names[key], is_same_code=True)
            else:
                holdings[key] = self._begun_otherwise(cell, taken) or Holding(cell)
                taken.add(holdings[key].cell.name)
        return holdings

    def _begun_otherwise(self, cell: Cell, taken: set[str]) -> Holding | None:
        signature = cell.signature
        if signature.is_opaque:
            return None
        names, is_in_doubt = list(self.by_request[cell.request]), signature.has_users_code
        if not names and self.has_format_1 and not self.grid.measures:
            name = name_in_format_1(cell, self.grid)
            names = [name] if self.store.has(name) else []
            self.makers[name][FIRST_MAKER] = None
            is_in_doubt |= any(each.entry.may_be_drawn for each in cell.origins)
        names = [name for name in names if name not in taken]
        if not is_in_doubt:
            return self._load(cell, names[0]) if names else None
        agreeing = []
        for name in set(names) - self.traced_today:
            try:
                holding = self._load(cell, name)
            except _Misfit:
                continue
            if self._replays_alike(holding):
                agreeing.append(holding._replace(was_replayed=True))
        return agreeing[0] if len(agreeing) == 1 else None

    def _load(self, cell: Cell, name: str, is_same_code: bool = False) -> Holding:
        def on_damage(path: Path) -> None:
            self.note(f"{path} was damaged, so its part is played again.")

        seeds = self.grid.experiment.seeds
        finished = [
            x for x in self.store.finished_tiles(name, self.grid.records) if x.first < seeds
        ]
        first_seed = finished[-1].stop if finished else 0
        saved = self.store.saved_tiles(name, range(first_seed, seeds), on_damage)
        if is_same_code and cell.signature.code.digest:
            saved = [_with_todays_paths(tile, cell.signature) for tile in saved]
        form = _fitting_form(dataclasses.replace(cell, name=name), [*finished, *saved])
        saved = [with_todays_state(tile, form.signature) for tile in saved]
        return Holding(form, tuple(finished), tuple(saved), tuple(self.makers[name]))

    def _replays_alike(self, holding: Holding) -> bool:
        """Whether the start of some stored seeds comes out as it is stored."""
        cell, tiles = holding.cell, (*holding.finished, *holding.saved)
        if not tiles:
            return False
        tile = max(tiles, key=lambda tile: tile.played)
        measures = [name for each in self.grid.measures.values() for name in each]
        names = ["regret", "reward_corruption", "transition_corruption", *measures]
        if tile.records:
            stored = {name: tile.records[name] for name in names}
            records = self.grid.records[self.grid.records <= tile.played]
        else:
            stored = {"regret": tile.state[".regret.total"][: tile.count, None]}
            records = np.array([tile.played])
        size = min(tile.size or tile.count, _REPLAYED_SEEDS)
        again = self._replayed(
            cell, Tile(cell.name, tile.first, min(tile.count, size), size), records
        )
        agrees = np.ones(again.count, bool)
        for name, before in stored.items():
            now = again.records[name]
            if now.ndim != before.ndim or np.greater(now.shape, before.shape).any():
                return False
            before = before[tuple(map(slice, now.shape))].astype(float)
            close = np.isclose(now.astype(float), before, _ROUNDING, 0, equal_nan=True)
            agrees &= close.reshape(again.count, -1).all(1)
        return bool(agrees.mean() >= _LEAST_AGREEING)

    def _replayed(self, cell: Cell, tile: Tile, records: np.ndarray) -> Tile:
        with contextlib.ExitStack() as stack, errors_named(cell.place):
            pool = stack.enter_context(self.open_pool())
            if needs_host(cell, pool.machine.profile.platform):
                pool = stack.enter_context(pool.host())
            signature = cell.signature.replace(platform=pool.machine.profile.platform)
            shape = BatchShape(tile.size, on_host=pool.machine.is_host)
            job_for = functools.partial(Job, signature, shape, [cell.players])
            root, seconds = self.grid.experiment.seed, _REPLAY_SECONDS / len(self.grid.cells)
            stride = 1.0
            while not tile.records:
                job = job_for([tile], root, records, seconds, stride)
                [tile], stride = pool.play(None, job).result()
        return tile


class _Misfit(InputError):
    """What is saved of a cell cannot go on in any form."""


def _fitting_form(cell: Cell, tiles: list[Tile]) -> Cell:
    """The cell as it would begin today, or else on the engine and layout that its tiles have."""
    engines = {tile.engine for tile in tiles} - {None}
    for form in _forms(cell):
        if engines <= {form.signature.engine} and not any(_misfits(form, tile) for tile in tiles):
            return form
    paths = sorted({path for tile in tiles for path in _misfits(cell, tile)}) or ["its engine"]
    raise _Misfit(
        f"what is saved of {cell.place} does not fit this release, in {', '.join(paths[:3])}; "
        "finish it with the release that began it, or choose another --out, or pass --overwrite"
    )


def _forms(cell: Cell) -> Iterator[Cell]:
    yield cell
    signature, mdp = cell.signature, cell.players.mdp
    engines = sorted(set(ENGINES) - {"auto"}, key=lambda name: name != signature.engine)
    for engine, layout in itertools.product(engines, (mdp.layout, "dense")):
        with contextlib.suppress(InputError):
            players = cell.players._replace(mdp=mdp.with_layout(layout))
            other = Signature.of(players, signature.episodes).with_code(signature.functions)
            other = on_engine(other, players, engine)
            yield dataclasses.replace(cell, players=players, signature=other)


def _misfits(cell: Cell, tile: Tile) -> set[str]:
    """The paths at which a tile's state differs in form from the cell's."""
    tile = with_todays_state(tile, cell.signature)
    expected = {(path, x.shape, x.dtype) for path, x in cell.signature.shapes.arrays.items()}
    stored = {(path, x.shape[1:], x.dtype) for path, x in tile.state.items()}
    return {path for path, *_ in expected ^ stored} if stored else set()


def _with_todays_paths(tile: Tile, signature: Signature) -> Tile:
    """Code that computes the same has the same arrays in its state, though under other names."""
    if len(tile.state) != len(paths := signature.paths) or set(tile.state) == set(paths):
        return tile
    return dataclasses.replace(tile, state=dict(zip(paths, tile.state.values(), strict=True)))
