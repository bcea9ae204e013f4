"""The folder that a sweep writes, and may find again."""

import contextlib
import json
from pathlib import Path
from typing import Any

import xarray as xr

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.files import write_whole
from jaxcorrl.results.storage import RESULTS, load
from jaxcorrl.sweeps import checkpoints, format_1, identity
from jaxcorrl.sweeps.grid import Grid
from jaxcorrl.sweeps.resuming import going_on

SUMMARY, PLOT, CHECKPOINT = "summary.csv", "regret.png", "checkpoint"
FILES = (RESULTS, SUMMARY, PLOT)
_MANIFEST = "experiment.json"
_WAYS_OUT = "choose another --out, or pass --overwrite"


def refuse_existing(folder: Path, names: tuple[str, ...]) -> None:
    for name in names:
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists; {_WAYS_OUT}")


def earlier_results(folder: Path, grid: Grid, overwrite: bool) -> xr.Dataset | None:
    """What the folder already holds of this experiment. Anything else in it is refused.

    With `overwrite` that is deleted instead, and so are finished results.
    """
    if overwrite:
        for name in FILES:
            (folder / name).unlink(missing_ok=True)
        try:
            _check_checkpoint(folder, grid)
            saved = _saved_tiles(folder, grid)
            for cell in grid.cells:
                going_on(cell, [saved.load(tile)[0] for tile in saved.tiles(cell.key)], None)
        except InputError:
            clear_checkpoint(folder)
        return None
    earlier = None
    if (folder / RESULTS).exists():
        try:
            earlier = load(folder)
        except InputError as error:
            raise InputError(f"{error}; {_WAYS_OUT}") from error
        version, stored = earlier.attrs["format_version"], json.loads(earlier.attrs["identity"])
        _refuse(folder, _changes(version, stored, earlier.sizes["seed"], grid))
    else:
        refuse_existing(folder, FILES)
    _check_checkpoint(folder, grid)
    return earlier


def open_checkpoint(folder: Path, grid: Grid) -> checkpoints.Checkpoints:
    (folder / CHECKPOINT).mkdir(exist_ok=True)
    manifest = {
        "format_version": checkpoints.FORMAT_VERSION,
        "seeds": grid.experiment.seeds,
        "identity": grid.identity,
    }
    text = json.dumps(manifest | {"checksum": identity.key_of(manifest)})
    write_whole(folder / CHECKPOINT / _MANIFEST, lambda path: path.write_text(text))
    return _saved_tiles(folder, grid)


def clear_checkpoint(folder: Path) -> None:
    """Delete the checkpoint's own files, and leave any others."""
    for path in (*checkpoints.files_in(folder / CHECKPOINT), folder / CHECKPOINT / _MANIFEST):
        path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        (folder / CHECKPOINT).rmdir()


def _saved_tiles(folder: Path, grid: Grid) -> checkpoints.Checkpoints:
    saved = checkpoints.Checkpoints(folder / CHECKPOINT)
    if saved.cells - {cell.key for cell in grid.cells}:
        for cell in grid.cells:
            saved.adopt(cell.key, format_1.cell_key(cell, grid))
    return saved


def _check_checkpoint(folder: Path, grid: Grid) -> None:
    """Refuse tiles of another experiment. Without a sound manifest, their names must tell."""
    if not (found := checkpoints.Checkpoints(folder / CHECKPOINT).cells):
        return
    if manifest := _read_manifest(folder / CHECKPOINT / _MANIFEST):
        _refuse(folder, _changes(*manifest, grid))
    elif others := found - {cell.key for cell in grid.cells}:
        if others - {format_1.cell_key(cell, grid) for cell in grid.cells}:
            _refuse(folder, [f"its {CHECKPOINT} has other cells, and no sound {_MANIFEST}"])
        _refuse(folder, format_1.obstacles(grid))


def _read_manifest(path: Path) -> tuple[int, dict[str, Any], int] | None:
    """Its format version, identity and seeds, unless it is missing or damaged."""
    try:
        manifest = dict(json.loads(path.read_bytes()))
        checksum, version = manifest.pop("checksum", None), int(manifest["format_version"])
        found = version, dict(manifest["identity"]), int(manifest["seeds"])
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        return None
    checks.format_version(path, version, checkpoints.FORMAT_VERSION)
    return found if version == 1 or checksum == identity.key_of(manifest) else None


def _changes(version: int, stored: dict[str, Any], seeds: int, grid: Grid) -> list[str]:
    fewer = [f"seeds was {seeds} and is now {grid.experiment.seeds}, but may only rise"]
    found = (
        format_1.changes(stored, grid) if version == 1 else identity.changes(stored, grid.identity)
    )
    return found + fewer * (grid.experiment.seeds < seeds)


def _refuse(folder: Path, changes: list[str]) -> None:
    if changes:
        raise InputError(
            f"{folder} holds another experiment: {'; '.join(changes[:3])}; {_WAYS_OUT}"
        )
