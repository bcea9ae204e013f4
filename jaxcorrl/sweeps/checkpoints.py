"""The checkpoint: one file of plain arrays for each tile, finished or not."""

import collections
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jaxcorrl.base.archives import DamageError, read_archive, write_archive
from jaxcorrl.base.files import write_whole
from jaxcorrl.sweeps.tiles import Tile

FORMAT_VERSION = 2
_KEPT = 2  # files for each tile, so that a damaged one costs little
_NAME = re.compile(r"([0-9a-f]+)-(\d+)-(\d+)-(\d+)-(\d+)\.npz")  # cell, first, count, size, played

Stored = dict[str, np.ndarray]


def _from_format_1(arrays: Stored) -> Stored:
    """Two fields of the state have other names, and the engine is stated where it shows."""
    renamed = {}
    for name, values in arrays.items():
        name = re.sub(r"^state/\.books\.", "state/.progress.", name)
        renamed[re.sub(r"\.pace\.promised$", ".schedule.promised", name)] = values
    if state := [name for name in renamed if name.startswith("state/")]:
        leaping = any(name.startswith("state/.progress") for name in state)
        renamed["engine"] = np.asarray("leap" if leaping else "scan")
    return renamed


# Each takes a file's arrays from the format that it is listed under to the next.
_MIGRATIONS: dict[int, Callable[[Stored], Stored]] = {1: _from_format_1}


def files_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*.npz") if _NAME.fullmatch(path.name)]


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files: dict[str, dict[tuple[int, ...], list[Path]]] = collections.defaultdict(dict)
        self._adopted: set[Path] = set()
        for path in files_in(folder):
            cell, *seeds, _ = path.stem.split("-")
            self._files[cell].setdefault(tuple(map(int, seeds)), []).append(path)

    @property
    def cells(self) -> set[str]:
        """The keys of the cells that have a file."""
        return {cell for cell, tiles in self._files.items() if any(tiles.values())}

    def adopt(self, cell: str, old_key: str) -> None:
        """Count as the cell's own the files that an earlier format named by another key."""
        for seeds, paths in self._files[old_key].items():
            self._files[cell].setdefault(seeds, []).extend(paths)
            self._adopted.update(paths)

    def tiles(self, cell: str) -> list[Tile]:
        """The cell's tiles that have a file, in order, with nothing loaded."""
        return [Tile(cell, first, count, size) for first, count, size in sorted(self._files[cell])]

    def load(self, tile: Tile) -> tuple[Tile, list[Path]]:
        """The tile from its newest sound file, or else as given, and the damaged files."""
        paths, damaged = self._paths(tile), list[Path]()
        while paths:
            try:
                return _read(paths[-1], tile), damaged
            except (DamageError, FileNotFoundError):
                damaged.append(paths.pop())
                damaged[-1].unlink(missing_ok=True)
        return tile, damaged

    def save(self, tile: Tile) -> None:
        arrays: dict[str, Any] = {"played": tile.played, "engine": tile.engine}
        arrays |= {f"records/{name}": values for name, values in tile.records.items()}
        arrays |= {f"state/{name}": values for name, values in tile.state.items()}
        path = (
            self.folder / f"{tile.cell}-{tile.first}-{tile.count}-{tile.size}-{tile.played:.0f}.npz"
        )
        if path not in (paths := self._paths(tile)):
            write_whole(path, lambda partial: write_archive(partial, FORMAT_VERSION, arrays))
            paths.append(path)
        while len(paths) > _KEPT:
            if (oldest := paths.pop(0)) not in self._adopted:  # Two cells may have adopted it.
                oldest.unlink()

    def _paths(self, tile: Tile) -> list[Path]:
        """Oldest first."""
        paths = self._files[tile.cell].setdefault((tile.first, tile.count, tile.size), [])
        paths.sort(key=lambda path: int(path.stem.rpartition("-")[2]))
        return paths


def _read(path: Path, tile: Tile) -> Tile:
    written, arrays = read_archive(path, FORMAT_VERSION)
    for version in range(written, FORMAT_VERSION):
        arrays = _MIGRATIONS[version](arrays)

    def under(prefix: str) -> Stored:
        return {k.removeprefix(prefix): x for k, x in arrays.items() if k.startswith(prefix)}

    played, seeds = float(arrays["played"]), (tile.first, tile.count, tile.size)
    engine = str(arrays["engine"]) if "engine" in arrays else None
    return Tile(tile.cell, *seeds, played, under("records/"), under("state/"), engine)
