"""Which program a cell's stored tiles go on with."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from jaxcorrl.base.errors import InputError
from jaxcorrl.engines.choice import ENGINES, choose_engine
from jaxcorrl.sweeps.grid import Cell
from jaxcorrl.sweeps.placing import with_float64
from jaxcorrl.sweeps.signatures import Signature
from jaxcorrl.sweeps.tiles import Tile


def going_on(cell: Cell, tiles: list[Tile], engine: str | None) -> Cell:
    """The form of a cell that fits its stored tiles, and the `engine` of its earlier seeds.

    Work is never dropped: if no form fits, the folder is refused.
    """
    engines = {engine, *(tile.engine for tile in tiles)} - {None}
    for form in _forms(cell):
        if engines <= {form.signature.engine} and not any(_misfits(form, tile) for tile in tiles):
            return form
    names = sorted({name for tile in tiles for name in _misfits(cell, tile)}) or ["its engine"]
    raise InputError(
        f"what is saved of {cell.place} does not fit this release, in {', '.join(names[:3])}; "
        "finish it with the release that began it, or choose another --out, or pass --overwrite"
    )


def _forms(cell: Cell) -> Iterator[Cell]:
    """The cell as it would begin today, and then as an earlier release may have begun it."""
    yield cell
    signature = cell.signature
    engines = sorted(set(ENGINES) - {"auto"}, key=lambda name: name != signature.engine)
    for engine, layout in itertools.product(engines, (cell.players.mdp.layout, "dense")):
        with contextlib.suppress(InputError):
            players = cell.players._replace(mdp=cell.players.mdp.with_layout(layout))
            with with_float64():
                other = Signature.of(
                    players, signature.episodes, engine, signature.code, signature.own
                )
                choose_engine(engine, *players, signature.episodes, other.measures)
                other = other.checked(engine)
            yield dataclasses.replace(cell, players=players, signature=other)


def _misfits(cell: Cell, tile: Tile) -> set[str]:
    """The paths at which a tile's state differs in form from the cell's."""
    expected = {(name, x.shape, x.dtype) for name, x in cell.signature.state.items()}
    stored = {(name, x.shape[1:], x.dtype) for name, x in tile.state.items()}
    differing = {name for name, *_ in expected ^ stored} if stored else set()
    return differing - _uncounted(cell, tile)


def _uncounted(cell: Cell, tile: Tile) -> set[str]:
    """The paths that count followers of a target, which format 1 did not."""
    return {name for name in cell.signature.state if ".on_target" in name} - set(tile.state)


def fill_uncounted(cell: Cell, tile: Tile) -> None:
    """Give a tile of format 1 its count of followers, which is unknown and so stays NaN."""
    for name in _uncounted(cell, tile) if tile.state else ():
        like = cell.signature.state[name]
        tile.state[name] = np.full((tile.size, *like.shape), np.nan, like.dtype)
    if "on_target" in cell.signature.diagnostics and tile.records:
        tile.records.setdefault("on_target", np.full_like(tile.records["regret"], np.nan))
