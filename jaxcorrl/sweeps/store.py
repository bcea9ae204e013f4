"""A folder as a store of cells.

Finished cells lie in results.nc, and in any results that it replaced without holding all of them.
Tiles on their way lie in the checkpoint, beside the manifest of the sweep that began them.
"""

import collections
import contextlib
import dataclasses
import functools
import itertools
import json
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import xarray as xr

from jaxcorrl.base import checks
from jaxcorrl.base.archives import DamageError, read_archive, write_archive
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.files import PARTIAL_PREFIX, write_whole
from jaxcorrl.results import storage
from jaxcorrl.results.storage import FORMAT_VERSION, RESULTS
from jaxcorrl.sweeps import migrations
from jaxcorrl.sweeps.keys import Json, Manifest, key_of
from jaxcorrl.sweeps.tiles import Tile

SUMMARY, PLOT = "summary.csv", "regret.png"
FILES = (RESULTS, SUMMARY, PLOT)
CHECKPOINT, EARLIER, REPLACEMENT = "checkpoint", "earlier", "replacement"
_WAYS_OUT = "choose another --out, or pass --overwrite"
_TILE_FILE = re.compile(r"([0-9a-f]+)-(\d+)-(\d+)-(\d+)-(\d+)\.npz")
_MANIFEST_FILE = re.compile(r"experiment(-[0-9a-f]+)?\.json")
_EARLIER_FILE = re.compile(r"results-(\d+)\.nc")
_SAVES_PER_TILE = 2  # so that a damaged one costs little
_LEASE_SECONDS = 5


@dataclasses.dataclass
class ResultsFile:
    """A file of results, whose records are read only when they are needed."""

    path: Path
    manifest: Manifest
    cells: xr.DataArray  # the name of the cell at each point
    seeds: np.ndarray
    variables: set[str]

    @classmethod
    def at(cls, path: Path) -> "ResultsFile":
        with storage.opened(path) as dataset:
            manifest, cells = migrations.account_of(dataset)
            return cls(path, manifest, cells, dataset.seed.values, set(map(str, dataset.data_vars)))

    @functools.cached_property
    def dataset(self) -> xr.Dataset:
        return storage.load(self.path)

    @functools.cached_property
    def points(self) -> dict[str, tuple[int, ...]]:
        """A point of each cell, by its name."""
        return {name: index for index, name in np.ndenumerate(self.cells.values)}

    def tiles(self, name: str, records: np.ndarray) -> list[Tile]:
        """A cell's seeds, unless another program has saved only a part of them."""
        own = self.dataset.isel(dict(zip(self.cells.dims, self.points[name], strict=True)))
        count = len(np.atleast_1d(self.seeds))
        if not (np.array_equal(self.seeds, range(count)) and np.array_equal(own.episode, records)):
            return []
        arrays = {str(k): x.values for k, x in own.items() if x.dims[:2] == ("seed", "episode")}
        runs = self.manifest.cells[name].tiles or [(0, count, 0)]  # Old formats have no size.
        return [
            Tile(
                name,
                first,
                min(stop, count) - first,
                size,
                played=records[-1],
                records={variable: values[first:stop] for variable, values in arrays.items()},
                engine=str(own.engine.item()),
            )
            for first, stop, size in runs
            if first < count
        ]

    def is_within(self, other: "ResultsFile") -> bool:
        """Whether nothing would be lost with it."""
        has_cells = self.points.keys() <= other.points.keys() and self.variables <= other.variables
        return has_cells and bool(np.isin(self.seeds, other.seeds).all())


class Store:
    """Opening one only reads. It writes within `locked`.

    With `overwrite` it sees nothing that the folder holds. It works in a folder within, and the old
    files go only once the new results are complete.
    """

    def __init__(self, folder: Path, overwrite: bool = False) -> None:
        self.folder, self._home = folder, folder / REPLACEMENT if overwrite else folder
        self._lease: filelock.SoftFileLease | None = None
        self._unwritten: Manifest | None = None
        self.has_committed = False
        self._read()

    @property
    def defaults(self) -> dict[str, Json]:
        """Those with which its cells were begun. See `Defaults`."""
        return dict(collections.ChainMap(*(each.defaults for each in self.manifests)))

    @property
    def manifests(self) -> list[Manifest]:
        return [*(each.manifest for each in self.results), *self._begun.values()]

    @property
    def current(self) -> ResultsFile | None:
        """The folder's results.nc."""
        return next((x for x in self.results if x.path == self.folder / RESULTS), None)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with locked(self.folder) as self._lease:
            _clear_half_written(self._home / CHECKPOINT)
            self._read()
            if self._home == self.folder and self.current is None:
                refuse_existing(self.folder, FILES)
            yield

    def has(self, name: str) -> bool:
        return any(self._saves[name].values()) or any(name in x.points for x in self.results)

    def finished_tiles(self, name: str, records: np.ndarray) -> list[Tile]:
        """A cell's first seeds, from the results that have most of them."""
        holders = [each for each in self.results if name in each.points]
        holders.sort(key=lambda each: -each.seeds.size)
        return next(filter(None, (each.tiles(name, records) for each in holders)), [])

    def saved_tiles(self, name: str, seeds: range, on_damage: Callable[[Path], None]) -> list[Tile]:
        """The checkpoint's tiles of a cell that begin among these seeds, without overlaps."""
        tiles, covered = [], seeds.start
        for (first, count, size), paths in sorted(self._saves[name].items()):
            while paths and covered <= first < seeds.stop:
                try:
                    tiles.append(_read_tile(paths[-1], Tile(name, first, count, size)))
                    covered = first + count
                except (DamageError, FileNotFoundError):
                    on_damage(paths[-1])
                    paths.pop().unlink(missing_ok=True)
        return tiles

    def begin(self, manifest: Manifest) -> None:
        """Name the sweep whose tiles are saved from now on. It is written with the first."""
        self._unwritten = manifest

    def save(self, tile: Tile) -> None:
        self._check_lease()
        folder = self._home / CHECKPOINT
        if self._unwritten is not None:
            folder.mkdir(parents=True, exist_ok=True)
            _write_manifest(folder, self._unwritten)
            self._unwritten = None
        arrays: dict[str, Any] = {"played": tile.played}
        arrays |= {} if tile.engine is None else {"engine": tile.engine}
        arrays |= {f"records/{name}": values for name, values in tile.records.items()}
        arrays |= {f"state/{path}": values for path, values in tile.state.items()}
        path = folder / f"{tile.cell}-{tile.first}-{tile.count}-{tile.size}-{tile.played:.0f}.npz"
        paths = self._saves[tile.cell].setdefault((tile.first, tile.count, tile.size), [])
        if tile.played and path not in paths:
            write_whole(path, lambda partial: write_archive(partial, FORMAT_VERSION, arrays))
            paths.append(path)
        while len(paths) > _SAVES_PER_TILE:
            paths.pop(0).unlink(missing_ok=True)

    def commit(self, dataset: xr.Dataset) -> Path | None:
        """Make it the folder's results, and say where the last ones are kept if they hold more.

        In this order, a stop at any moment loses nothing and leaves no summary of other results.
        """
        self._check_lease()
        staged, target = self._home / CHECKPOINT / RESULTS, self.folder / RESULTS
        staged.parent.mkdir(parents=True, exist_ok=True)
        storage.save(dataset, staged.parent)
        self._check_lease()
        self._read()
        new, kept = ResultsFile.at(staged), None
        for name in (SUMMARY, PLOT):
            (self.folder / name).unlink(missing_ok=True)
        if self.current is not None and not self.current.is_within(new):
            (self.folder / EARLIER).mkdir(exist_ok=True)
            numbers = [number for number, _ in _earlier_files(self.folder)]
            kept = target.replace(
                self.folder / EARLIER / f"results-{max(numbers, default=0) + 1}.nc"
            )
        staged.replace(target)
        self.has_committed = True
        self.tidy(new)
        return kept

    def tidy(self, results: ResultsFile) -> None:
        """Delete what results.nc has made needless, which with `overwrite` is all the rest."""
        if self._home != self.folder:
            needless = [path for _, path in _earlier_files(self.folder)]
            for folder, kind in itertools.product(
                (self.folder, self._home), (_TILE_FILE, _MANIFEST_FILE)
            ):
                needless += _files(folder / CHECKPOINT, kind)
        else:
            earlier = [each for each in self.results if each is not self.current]
            needless = [each.path for each in earlier if each.is_within(results)]
            unfinished = set()
            for name, tiles in self._saves.items():
                for (first, count, _), paths in tiles.items():
                    if name in results.points and first + count <= results.seeds.size:
                        needless += paths
                    elif paths:
                        unfinished.add(name)
            # The manifest of format 1 lists no cells, so it stays while any tile does.
            needless += [
                path
                for path in _files(self.folder / CHECKPOINT, _MANIFEST_FILE)
                if not unfinished
                or (path in self._begun and _lists_none(self._begun[path], unfinished))
            ]
        for path in needless:
            path.unlink(missing_ok=True)
        for folder in (self._home / CHECKPOINT, self.folder / CHECKPOINT, self.folder / EARLIER):
            with contextlib.suppress(OSError):  # It stays if it holds anything else.
                folder.rmdir()
        with contextlib.suppress(OSError):
            (self.folder / REPLACEMENT).rmdir()

    def _read(self) -> None:
        self.results: list[ResultsFile] = []
        if (self._home / RESULTS).exists():
            try:
                self.results.append(ResultsFile.at(self._home / RESULTS))
            except InputError as error:
                raise InputError(f"{error}; {_WAYS_OUT}") from error
        for _, path in _earlier_files(self._home):
            with contextlib.suppress(InputError):  # Nothing would replace it, so it is let be.
                self.results.append(ResultsFile.at(path))
        manifests = {x: _read_manifest(x) for x in _files(self._home / CHECKPOINT, _MANIFEST_FILE)}
        self._begun = {path: each for path, each in manifests.items() if each is not None}
        # By cell and by a tile's first seed, count and size, its files from the oldest on.
        self._saves: dict[str, dict[tuple[int, ...], list[Path]]] = collections.defaultdict(dict)
        paths = _files(self._home / CHECKPOINT, _TILE_FILE)
        for path in sorted(paths, key=lambda path: int(path.stem.rpartition("-")[2])):
            name, *seeds, _ = path.stem.split("-")
            self._saves[name].setdefault(tuple(map(int, seeds)), []).append(path)

    def _check_lease(self) -> None:
        if self._lease is not None and self._lease.compromise is not None:
            raise InputError(
                f"another process took over {self.folder} while this one stood still; what was "
                "saved is kept, so run the same command again once that one has ended"
            )


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[filelock.SoftFileLease]:
    """Make the folder, and keep other processes out, on any machine and any file system.

    The holder renews a marker file. One that is no longer renewed is taken over.
    """
    lease = filelock.SoftFileLease(folder / ".running", lease_duration=_LEASE_SECONDS)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lease.acquire(timeout=_LEASE_SECONDS + 1)
    except filelock.Timeout:
        raise InputError(
            f"another process is running in {folder}; wait, or choose another --out"
        ) from None
    except OSError as error:
        raise InputError(f"cannot write to --out {folder}: {error.strerror}") from error
    try:
        _clear_half_written(folder)
        yield lease
    finally:
        lease.release()


def refuse_existing(folder: Path, names: tuple[str, ...]) -> None:
    for name in names:
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists; {_WAYS_OUT}")


def _clear_half_written(folder: Path) -> None:
    for path in folder.glob(f"{PARTIAL_PREFIX}*"):
        shutil.rmtree(path)


def _files(folder: Path, kind: re.Pattern[str]) -> list[Path]:
    return sorted(path for path in folder.glob("*") if kind.fullmatch(path.name))


def _earlier_files(folder: Path) -> list[tuple[int, Path]]:
    """With their numbers, from the newest down."""
    paths = _files(folder / EARLIER, _EARLIER_FILE)
    return sorted(((int(path.stem.partition("-")[2]), path) for path in paths), reverse=True)


def _lists_none(manifest: Manifest, names: set[str]) -> bool:
    return bool(manifest.cells) and names.isdisjoint(manifest.cells)


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    content = {"format_version": FORMAT_VERSION, "identity": manifest.model_dump(mode="json")}
    text = json.dumps(content | {"checksum": (checksum := key_of(content))})
    write_whole(folder / f"experiment-{checksum}.json", lambda path: path.write_text(text))


def _read_manifest(path: Path) -> Manifest | None:
    """None if it is damaged. Its tiles are then still found by their keys."""
    try:
        content = dict(json.loads(path.read_bytes()))
        checksum, version = content.pop("checksum", None), int(content["format_version"])
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        return None
    checks.format_version(path, version, FORMAT_VERSION)
    if version > 1 and checksum != key_of(content):
        return None
    try:  # Format 1 has no checksum.
        return migrations.manifest_from(version, content["identity"])
    except (AttributeError, KeyError, TypeError, ValueError):
        return None


def _read_tile(path: Path, blank: Tile) -> Tile:
    arrays = migrations.tile_arrays(*read_archive(path, FORMAT_VERSION))

    def under(prefix: str) -> dict[str, np.ndarray]:
        return {k.removeprefix(prefix): x for k, x in arrays.items() if k.startswith(prefix)}

    return dataclasses.replace(
        blank,
        played=float(arrays["played"]),
        records=under("records/"),
        state=under("state/"),
        engine=str(arrays["engine"]) if "engine" in arrays else None,
    )
