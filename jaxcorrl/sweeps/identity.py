"""Telling whether two experiments are the same, also in another process or a later release."""

import dataclasses
import hashlib
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from jaxcorrl.base.errors import InputError
from jaxcorrl.numerics.wide import Wide

_MAX_LISTED = 16


def digest(content: Path | bytes) -> str:
    if isinstance(content, Path):
        try:
            with content.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:16]
        except OSError as error:
            raise InputError(f"cannot read {content}: {error.strerror}") from error
    return hashlib.sha256(content).hexdigest()[:16]


def describe(value: Any) -> Any:
    """Plain JSON that differs when the value does. Files and large arrays become digests."""
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Path):
        return f"a file with digest {digest(value)}"
    if isinstance(value, dict):
        return {key: describe(each) for key, each in value.items()}
    if isinstance(value, Wide):
        return describe(float(value))
    if hasattr(value, "described"):
        return value.described
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {"class": type(value).__name__, **describe(vars(value))}
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    try:
        array = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        return [describe(each) for each in value] if isinstance(value, list | tuple) else str(value)
    if array.size > _MAX_LISTED:
        return f"an array {array.shape} with digest {digest(array.astype('<f8').tobytes())}"
    if array.ndim:
        return [describe(each) for each in array]
    number = float(array)
    return str(number) if not math.isfinite(number) else int(number) if number % 1 == 0 else number


def key_of(description: Any) -> str:
    return digest(json.dumps(description, sort_keys=True).encode())


def differences(before: Any, now: Any, place: str = "") -> list[str]:
    """Where two descriptions differ, in words."""
    if isinstance(before, dict) and isinstance(now, dict):
        pairs = {key: (before.get(key), now.get(key)) for key in before | now}
    elif isinstance(before, list) and isinstance(now, list) and len(before) == len(now) == 1:
        return differences(before[0], now[0], place)
    else:
        shown = ("not given" if x is None else f"{json.dumps(x):.200}" for x in (before, now))
        return [] if before == now else [f"{place} was {next(shown)} and is now {next(shown)}"]
    prefix = f"{place}." if place else ""
    return [line for key, pair in pairs.items() for line in differences(*pair, prefix + key)]
