"""The file that holds a sweep's dataset."""

import contextlib
import hashlib
import io
import os
from collections.abc import Iterator
from pathlib import Path

import xarray as xr

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.files import write_whole

FORMAT_VERSION = 3  # of a sweep's folder: its results and its checkpoint
RESULTS = "results.nc"
# This and the digest follow the netCDF data, where readers ignore them. So they can be checked
# before HDF5, which damage can crash or hang, sees a byte.
_SEAL = b"\njaxcorrl sha256 "
_DIGEST_LENGTH = 64


def load(folder: str | os.PathLike) -> xr.Dataset:
    """Open the results of a sweep, from its folder or its results.nc."""
    path = Path(folder) / RESULTS if Path(folder).is_dir() else Path(folder)
    if not path.exists():
        raise InputError(f"there is no {path}; an unfinished sweep goes on if it is run again")
    with opened(path) as dataset, _damage_named(path):
        return dataset.load()


@contextlib.contextmanager
def opened(path: Path) -> Iterator[xr.Dataset]:
    """The checked results in a file, whose arrays are unpacked when they are read."""
    content = path.read_bytes()
    body = content[: -len(_SEAL) - _DIGEST_LENGTH]
    # Files of format 1 have no seal, nor have those that another program has saved again.
    if content.startswith(_SEAL, len(body)) and content != _sealed(body):
        raise InputError(f"{path} is damaged: it does not match its checksum")
    with _damage_named(path):
        dataset = xr.open_dataset(io.BytesIO(content), engine="h5netcdf")
    with dataset:
        with _damage_named(path):
            version = int(dataset.attrs["format_version"])
        checks.format_version(path, version, FORMAT_VERSION)
        yield dataset


@contextlib.contextmanager
def _damage_named(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # HDF5 raises errors of many kinds.
        raise InputError(f"{path} is damaged, or is not the result of a sweep") from error


def save(dataset: xr.Dataset, folder: Path) -> None:
    packed = {"zlib": True, "complevel": 1, "shuffle": True}
    encoding = {name: packed for name, values in dataset.items() if "seed" in values.dims}
    # In memory first, since HDF5 does not recover from a full disk.
    content = dataset.to_netcdf(engine="h5netcdf", encoding=encoding)
    write_whole(folder / RESULTS, lambda path: path.write_bytes(_sealed(bytes(content))))


def _sealed(body: bytes) -> bytes:
    return body + _SEAL + hashlib.sha256(body).hexdigest().encode()
