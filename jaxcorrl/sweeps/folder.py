"""The folder that a run writes."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from jaxcorrl._checks import InputError

RESULTS, SUMMARY, PLOT = FILES = "results.nc", "summary.csv", "regret.png"


def claim(folder: Path, overwrite: bool) -> None:
    """Make the folder, and find out before the run whether its results could be written."""
    for name in FILES:
        if not overwrite and (folder / name).exists():
            raise InputError(f"{folder / name} exists; choose another --out, or pass --overwrite")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write to --out {folder}: {error.strerror}") from error


def destination(folder: Path, overwrite: bool) -> Path:
    """The folder itself or, if another run has filled it in the meantime, a new one inside it."""
    if not overwrite and any((folder / name).exists() for name in FILES):
        return Path(tempfile.mkdtemp(prefix="run-", dir=folder))
    return folder


def write(path: Path, writer: Callable[[Path], object]) -> None:
    """Write a file whole or not at all."""
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
        partial = Path(scratch, path.name)
        writer(partial)
        partial.replace(path)
