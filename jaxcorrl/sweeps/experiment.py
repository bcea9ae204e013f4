"""What a sweep is asked to do, as its user wrote it."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pydantic

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.files import read_text
from jaxcorrl.engines import leap
from jaxcorrl.engines.choice import ENGINES
from jaxcorrl.engines.records import DEFAULT_RECORDS
from jaxcorrl.sweeps.values import key_spelling, parse_value
from jaxcorrl.tabular.mdp import MAX_HORIZON

FORMAT_VERSION = 1
MAX_FILE_BYTES = 2**26
MAX_CELLS = 20_000
# A small number is more likely to mean megabytes or gigabytes than bytes.
_BYTES = pydantic.TypeAdapter[int](Annotated[pydantic.ByteSize, pydantic.Field(ge=10**5)])
_SYNONYMS = {"mdps": "mdp", "learner": "learners", "adversaries": "adversary"}

DEMONSTRATION = {
    "mdp": "riverswim:states=3,small_reward=0.1",
    "learners": ["ucbvi", "barbar-rl"],
    "adversary": "observation-free:blank=1000,lure=1000,target=[0,0]",
    "horizon": 4,
    "episodes": 1_000_000,
}


def _whole(low: float, high: float) -> Any:
    def check(value: Any, info: pydantic.ValidationInfo) -> int:
        name = str(info.field_name)
        number = parse_value(name, value) if isinstance(value, str) else value
        return checks.whole(name, number, low, high)

    return pydantic.BeforeValidator(check)


class Experiment(pydantic.BaseModel, frozen=True, extra="forbid"):
    """Every learner against every adversary on every MDP, at every point of the sweep."""

    mdp: Any
    learners: list[Any] = ["ucbvi", "barbar-rl-cover"]
    adversary: Any = "none"
    horizon: Annotated[int | None, _whole(1, MAX_HORIZON)] = None
    episodes: Annotated[int, _whole(1, leap.MAX_EPISODES)] = 10_000
    seeds: Annotated[int, _whole(1, 2**28)] = 64
    seed: Annotated[int, _whole(0, 2**32 - 1)] = 0
    engine: str = "auto"
    records: Any = DEFAULT_RECORDS
    tile: Annotated[int | None, _whole(1, 2**24)] = None
    memory: int | None = None  # bytes for the tiles on each device
    sweep: dict[str, list[Any]] = {}
    format_version: Annotated[int, _whole(1, 2**31)] = FORMAT_VERSION

    @pydantic.field_validator("mdp", "learners", "adversary", mode="before")
    @classmethod
    def _listed(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        if not isinstance(value, list | tuple):
            return [value] if info.field_name == "learners" else value
        if not value:
            raise InputError(f"{info.field_name} is an empty list")
        return list(value)

    @pydantic.field_validator("engine", mode="before")
    @classmethod
    def _known_engine(cls, value: Any) -> str:
        return checks.one_of("engine", str(value).strip().lower(), ENGINES)

    @pydantic.field_validator("memory", mode="before")
    @classmethod
    def _in_bytes(cls, value: Any) -> int:
        try:
            return _BYTES.validate_python(parse_value("memory", str(value)))
        except ValueError:
            raise InputError(
                f"memory must be a size with its unit, such as 40GB or 1.5GiB, got {value!r}"
            ) from None

    @pydantic.field_validator("sweep", mode="before")
    @classmethod
    def _flattened(cls, table: Any) -> dict[str, list[Any]]:
        """TOML reads adversary.blank as a table within the table."""
        if not isinstance(table, Mapping):
            raise InputError("sweep must be a table, with lines such as adversary.blank = [0, 100]")
        flat: dict[str, list[Any]] = {}
        for outer, inner in table.items():
            nested = isinstance(inner, Mapping)
            for key, values in inner.items() if nested else [(outer, inner)]:
                name = key_spelling(f"{outer}.{key}" if nested else key)
                listed = isinstance(values, list | tuple | range) or getattr(values, "ndim", 0) > 0
                if not listed or not len(values) or name in flat:
                    raise InputError(f"sweep: {name} must be given once, as a list of values")
                if len(values) > MAX_CELLS:
                    raise InputError(
                        f"sweep: {name} has {len(values):,} values, and a grid at most "
                        f"{MAX_CELLS:,} cells; sweep fewer values"
                    )
                flat[name] = np.asarray(values).tolist() if hasattr(values, "ndim") else [*values]
        return flat

    @pydantic.field_validator("format_version")
    @classmethod
    def _readable(cls, version: int) -> int:
        checks.format_version("the experiment", version, FORMAT_VERSION)
        return version


def make_experiment(file: Path | None, changes: Mapping[str, Any]) -> Experiment:
    """The experiment in a file, if there is one, with some fields replaced."""
    text = "" if file is None else _read(file)

    def refusal(key: str, message: str) -> InputError:
        found = re.search(rf"(?im)^[ \t\[\"']*{re.escape(key).replace('_', '[-_]')}\b", text)
        if found is None or key in changes:
            return InputError(message)
        return InputError(f"{file}, line {text.count(chr(10), 0, found.start()) + 1}: {message}")

    try:
        written = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file}: {error}; {toml_advice(text, str(error))}") from error
    fields: dict[str, Any] = {}
    for source in (written, changes):
        seen = set()
        for typed, value in source.items():
            key = _SYNONYMS.get(key_spelling(typed), key_spelling(typed))
            try:
                if checks.one_of("key", key, Experiment.model_fields) in seen:
                    raise InputError(f"{key} is given twice")
            except InputError as error:
                raise refusal(key_spelling(typed), str(error)) from None
            seen.add(key)
            fields |= {} if value is None else {key: value}
    try:
        return Experiment(**fields)
    except pydantic.ValidationError as invalid:
        fault = invalid.errors()[0]
        key, cause = str(fault["loc"][0]), fault.get("ctx", {}).get("error")
        raise refusal(key, str(cause or f"{key}: {fault['msg'].lower()}")) from None


def _read(file: Path) -> str:
    return read_text(file, str(file), MAX_FILE_BYTES, "64 MB; give large arrays as @file.npy")


def toml_advice(text: str, error: str) -> str:
    """What to mend in a file. A word processor's spaces, quotes and dashes look like plain ones."""
    if place := re.search(r"line (\d+), column (\d+)", error):
        mark = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not mark.isascii():
            name = unicodedata.name(mark, "character").lower()
            return f"that is a {name} (U+{ord(mark):04X}); retype it in a plain-text editor"
    return 'write key = value, with text in "quotes", 0.5 for a half, and # before a title'
