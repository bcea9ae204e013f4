"""The file that holds a sweep's dataset."""

import os
from pathlib import Path

import xarray as xr

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.files import write_whole

FORMAT_VERSION = 1
RESULTS = "results.nc"


def load(folder: str | os.PathLike) -> xr.Dataset:
    """Open the results of a sweep, from its folder or its results.nc."""
    path = Path(folder) / RESULTS if Path(folder).is_dir() else Path(folder)
    if not path.exists():
        raise InputError(f"there is no {path}; an unfinished sweep goes on if it is run again")
    try:
        dataset = xr.load_dataset(path, engine="h5netcdf")
        version = int(dataset.attrs["format_version"])
    except (KeyError, OSError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not the result of a sweep") from error
    checks.format_version(path, version, FORMAT_VERSION)
    return dataset


def save(dataset: xr.Dataset, folder: Path) -> None:
    packed = {"zlib": True, "complevel": 1, "shuffle": True}
    encoding = {name: packed for name, values in dataset.items() if "seed" in values.dims}
    # In memory first, since HDF5 does not recover from a full disk.
    content = dataset.to_netcdf(engine="h5netcdf", encoding=encoding)
    write_whole(folder / RESULTS, lambda path: path.write_bytes(content))
