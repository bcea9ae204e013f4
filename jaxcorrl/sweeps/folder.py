"""The folder that a sweep writes, and may find again."""

import contextlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import xarray as xr

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.files import PARTIAL_PREFIX, write_whole
from jaxcorrl.results.storage import RESULTS, load
from jaxcorrl.sweeps import checkpoints
from jaxcorrl.sweeps.grid import Grid
from jaxcorrl.sweeps.identity import differences

SUMMARY, PLOT, CHECKPOINT = "summary.csv", "regret.png", "checkpoint"
FILES = (RESULTS, SUMMARY, PLOT)
_MANIFEST = "experiment.json"
_WAYS_OUT = "choose another --out, or pass --overwrite"


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other processes out. The lock ends when its process does."""
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"another process is running in {folder}; wait, or choose another --out"
        ) from None
    except OSError as error:
        raise InputError(f"cannot write to --out {folder}: {error.strerror}") from error
    try:
        for pattern in (f"{PARTIAL_PREFIX}*", f"{CHECKPOINT}/{PARTIAL_PREFIX}*"):
            for left_over in folder.glob(pattern):
                shutil.rmtree(left_over)
        yield
    finally:
        lock.release()


def refuse_existing(folder: Path, names: tuple[str, ...]) -> None:
    for name in names:
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists; {_WAYS_OUT}")


def earlier_results(folder: Path, grid: Grid, overwrite: bool) -> xr.Dataset | None:
    """What the folder already holds of this experiment. Anything else in it is refused.

    With `overwrite` that is deleted instead, and so are finished results.
    """
    manifest, earlier = _read_manifest(folder), None
    if overwrite:
        for name in FILES:
            (folder / name).unlink(missing_ok=True)
        if manifest and _changes(manifest["identity"], manifest["seeds"], grid):
            clear_checkpoint(folder)
        return None
    if (folder / RESULTS).exists():
        try:
            earlier = load(folder)
        except InputError as error:
            raise InputError(f"{error}; {_WAYS_OUT}") from error
        _refuse_changes(folder, json.loads(earlier.attrs["identity"]), earlier.sizes["seed"], grid)
    else:
        refuse_existing(folder, FILES)
    if manifest:
        _refuse_changes(folder, manifest["identity"], manifest["seeds"], grid)
    return earlier


def open_checkpoint(folder: Path, grid: Grid) -> checkpoints.Checkpoints:
    (folder / CHECKPOINT).mkdir(exist_ok=True)
    manifest = {
        "format_version": checkpoints.FORMAT_VERSION,
        "seeds": grid.experiment.seeds,
        "identity": grid.identity,
    }
    write_whole(folder / CHECKPOINT / _MANIFEST, lambda path: path.write_text(json.dumps(manifest)))
    return checkpoints.Checkpoints(folder / CHECKPOINT)


def clear_checkpoint(folder: Path) -> None:
    """Delete the checkpoint's own files, and leave any others."""
    for path in (*checkpoints.files_in(folder / CHECKPOINT), folder / CHECKPOINT / _MANIFEST):
        path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        (folder / CHECKPOINT).rmdir()


def _read_manifest(folder: Path) -> dict[str, Any] | None:
    """It serves only to name a difference, so a damaged one is no loss: tiles go by digest."""
    path = folder / CHECKPOINT / _MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    checks.format_version(path, manifest["format_version"], checkpoints.FORMAT_VERSION)
    return manifest


def _changes(identity: dict[str, Any], seeds: int, grid: Grid) -> list[str]:
    fewer = [f"seeds was {seeds} and is now {grid.experiment.seeds}, but may only rise"]
    return differences(identity, grid.identity) + fewer * (grid.experiment.seeds < seeds)


def _refuse_changes(folder: Path, identity: dict[str, Any], seeds: int, grid: Grid) -> None:
    if changes := _changes(identity, seeds, grid):
        raise InputError(
            f"{folder} holds another experiment: {'; '.join(changes[:3])}; {_WAYS_OUT}"
        )
