"""Reading a user's text, and writing a file whole or not at all."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from jaxcorrl.base.errors import InputError

PARTIAL_PREFIX = ".partial-"


def read_text(path: Path, name: str, most_bytes: int, too_large: str) -> str:
    """`name` is what messages call the file, and `too_large` ends the one about its size."""
    try:
        if path.stat().st_size > most_bytes:
            raise InputError(f"{name} is over {too_large}")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 text; save it as that") from error


def write_whole(path: Path, writer: Callable[[Path], object]) -> None:
    """Have `writer` fill a file of the same name elsewhere, and then move that into place."""
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=path.parent) as scratch:
        partial = Path(scratch, path.name)
        writer(partial)
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
