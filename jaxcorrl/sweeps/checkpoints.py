"""The checkpoint: one file of plain arrays for each tile, finished or not."""

import collections
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.files import write_whole
from jaxcorrl.sweeps.tiles import Tile

FORMAT_VERSION = 1
_KEPT = 2  # files for each tile, so that a damaged one costs little
_NAME = re.compile(r"([0-9a-f]+)-(\d+)-(\d+)-(\d+)-(\d+)\.npz")  # cell, first, count, size, played


def files_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*.npz") if _NAME.fullmatch(path.name)]


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files: dict[str, dict[tuple[int, ...], list[Path]]] = collections.defaultdict(dict)
        found = filter(None, (_NAME.fullmatch(path.name) for path in folder.iterdir()))
        for name in sorted(found, key=lambda name: int(name[5])):
            seeds = tuple(map(int, name.group(2, 3, 4)))
            self._files[name[1]].setdefault(seeds, []).append(folder / name[0])

    def tiles(self, cell: str) -> list[Tile]:
        """The cell's tiles that have a file, in order, with nothing loaded."""
        return [Tile(cell, first, count, size) for first, count, size in sorted(self._files[cell])]

    def load(self, tile: Tile) -> tuple[Tile, list[Path]]:
        """The tile from its newest sound file, or else as given, and the damaged files."""
        paths, damaged = self._paths(tile), list[Path]()
        while paths:
            try:
                return _read(paths[-1], tile), damaged
            except InputError:
                raise
            except (EOFError, KeyError, ValueError, zipfile.BadZipFile):
                damaged.append(paths.pop())
                damaged[-1].unlink()
        return tile, damaged

    def save(self, tile: Tile) -> None:
        arrays: dict[str, Any] = {"format_version": FORMAT_VERSION, "played": tile.played}
        arrays |= {f"records/{name}": values for name, values in tile.records.items()}
        arrays |= {f"state/{name}": values for name, values in tile.state.items()}
        path = (
            self.folder / f"{tile.cell}-{tile.first}-{tile.count}-{tile.size}-{tile.played:.0f}.npz"
        )
        if path not in (paths := self._paths(tile)):
            write_whole(path, lambda partial: np.savez(partial, allow_pickle=False, **arrays))
            paths.append(path)
        while len(paths) > _KEPT:
            paths.pop(0).unlink()

    def _paths(self, tile: Tile) -> list[Path]:
        return self._files[tile.cell].setdefault((tile.first, tile.count, tile.size), [])


def _read(path: Path, tile: Tile) -> Tile:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        checks.format_version(path, int(archive["format_version"]), FORMAT_VERSION)

        def under(prefix: str) -> dict[str, np.ndarray]:
            return {k.removeprefix(prefix): archive[k] for k in archive if k.startswith(prefix)}

        played, seeds = float(archive["played"]), (tile.first, tile.count, tile.size)
        return Tile(tile.cell, *seeds, played, under("records/"), under("state/"))
