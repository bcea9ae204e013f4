"""Plain arrays in an .npz file, with a format version and a checksum."""

import hashlib
import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError

_FIRST_WITH_CHECKSUM = 2
_LEAST_ENTRY_BYTES = 46  # An entry of a zip file's directory is at least this long.


class DamageError(InputError):
    """A file is not as it was written."""


def write_archive(file: Path | BinaryIO, version: int, arrays: Mapping[str, ArrayLike]) -> None:
    entries = {name: np.asarray(value) for name, value in arrays.items()}
    entries["format_version"] = np.asarray(version)
    np.savez(file, allow_pickle=False, checksum=_checksum(entries), **entries)


def read_archive(path: Path, newest: int) -> tuple[int, dict[str, np.ndarray]]:
    """The file's format version and its arrays."""
    content = path.read_bytes()
    try:
        arrays = _unpacked(content)
        version = int(arrays["format_version"])
    except MemoryError:
        raise
    except Exception as error:  # A damaged zip file raises errors of many kinds.
        raise DamageError(f"{path} is damaged, or was not written by jaxcorrl") from error
    checks.format_version(path, version, newest)
    checksum = str(arrays.pop("checksum", ""))
    if version < 1 or (version >= _FIRST_WITH_CHECKSUM and checksum != _checksum(arrays)):
        raise DamageError(f"{path} is damaged: it does not match its checksum")
    del arrays["format_version"]
    return version, arrays


def _unpacked(content: bytes) -> dict[str, np.ndarray]:
    with np.lib.npyio.NpzFile(io.BytesIO(content)) as archive:
        assert archive.zip is not None
        # Format 1 has no checksum of the whole. A damaged length in its directory could swallow the
        # entries that follow, and NumPy may stop reading short of an entry's own CRC.
        remarks = (entry.extra + entry.comment for entry in archive.zip.infolist())
        if max(map(len, remarks)) >= _LEAST_ENTRY_BYTES or archive.zip.testzip():
            raise zipfile.BadZipFile
        return dict(archive)


def _checksum(arrays: Mapping[str, np.ndarray]) -> str:
    total = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        total.update(f"{name} {array.dtype.str} {array.shape}".encode())
        total.update(array.tobytes())
    return total.hexdigest()
