"""What a claim's file provides, and what it is given."""

import dataclasses
import tomllib
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from jaxcorrl.claims.verdicts import Fit
from jaxcorrl.results.intervals import mean_and_band
from jaxcorrl.results.tables import Table

Fields = dict[str, Any]  # as in an experiment file


@dataclasses.dataclass(frozen=True)
class Addition:
    """A claim of our own on the same data. Its verdict is kept apart from that on the source's."""

    claim: str
    fits: list[Fit]


@dataclasses.dataclass(frozen=True)
class Finding:
    """What a claim's `measure` gives."""

    data: pd.DataFrame  # what the claim's `figure` draws
    fits: list[Fit]
    setup: str
    remarks: str = ""  # Markdown, for under the fits
    table: Table | None = None  # to show in place of the fits, with a column "Verdict"
    addition: Addition | None = None


@dataclasses.dataclass(frozen=True)
class Lab:
    """Where a claim runs its experiments."""

    folder: Path
    quick: bool
    play: Callable[[Path, Fields], xr.Dataset]  # completes a sweep in a folder
    audit: Callable[[Path, Fields], xr.Dataset]  # completes an audit in a folder

    def fields(self, name: str) -> Fields:
        """The keys of `experiments/NAME.toml`, with those of a quick run in their place."""
        return _read(name) | (_read("quick").get(name, {}) if self.quick else {})

    def sweep(self, name: str, part: str = "", **changes: object) -> xr.Dataset:
        return self.play(self.folder / name / part, self.fields(name) | changes)


def band_table(values: xr.DataArray, name: str) -> pd.DataFrame:
    """A row for each cell, with the mean over seeds and its 95% interval."""
    columns = dict(zip(("mean", "low", "high"), mean_and_band(values), strict=True))
    table = xr.Dataset(columns).to_dataframe().reset_index()
    return table.assign(seeds=values.sizes["seed"], measure=name)


def _read(name: str) -> Fields:
    file = resources.files(__package__) / "experiments" / f"{name}.toml"
    return tomllib.loads(file.read_text("utf-8"))
