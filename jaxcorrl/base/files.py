"""Writing a file whole or not at all."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

PARTIAL_PREFIX = ".partial-"


def write_whole(path: Path, writer: Callable[[Path], object]) -> None:
    """Have `writer` fill a file of the same name elsewhere, and then move that into place."""
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=path.parent) as scratch:
        partial = Path(scratch, path.name)
        writer(partial)
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
