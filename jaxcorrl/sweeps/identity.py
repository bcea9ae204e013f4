"""Telling whether two experiments are the same, also in another process or a later release."""

import dataclasses
import hashlib
import json
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.numerics.wide import Wide
from jaxcorrl.sweeps.contents import contents
from jaxcorrl.sweeps.fingerprints import fingerprint, is_ours

_MAX_LISTED = 16


class _Code(str):
    """The part of a description that stands for the user's code."""


def digest(content: Path | bytes) -> str:
    if isinstance(content, Path):
        try:
            with content.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:16]
        except OSError as error:
            raise InputError(f"cannot read {content}: {error.strerror}") from error
    return hashlib.sha256(content).hexdigest()[:16]


def describe(value: Any) -> Any:
    """Plain JSON that differs when the value does. Code and large arrays become digests."""
    if value is None or type(value) in (bool, int) or isinstance(value, str):
        return value
    if isinstance(value, Wide | float) or _is_real_array(value):
        return outline(value)
    if type(value) in (list, tuple):
        parts = [describe(each) for each in value]
        is_long = len(parts) > _MAX_LISTED and not code_in(parts)
        return f"a list with digest {key_of(parts)}" if is_long else parts
    if isinstance(value, Pytree):
        kind = type(value)
        code = {} if is_ours(kind) else {"its code": _Code(fingerprint(kind))}
        fields = {name: describe(each) for name, each in contents(value).items()}
        return {"its class": kind.__name__, **code, **fields}
    name = getattr(value, "__name__", type(value).__name__)
    return _Code(f"{name} with digest {fingerprint(value)}")


def code_in(description: Any) -> tuple[str, ...]:
    """The digests of the user's code in a description."""
    if isinstance(description, dict | list):
        parts = description.values() if isinstance(description, dict) else description
        return tuple(code for part in parts for code in code_in(part))
    return (str(description),) if isinstance(description, _Code) else ()


def _outlined_fields(record: Any) -> dict[str, Any]:
    if hasattr(record, "typed"):
        return record.typed
    return {"class": type(record).__name__, **contents(record)}


def outline(value: Any, fields: Callable[[Any], dict[str, Any]] = _outlined_fields) -> Any:
    """Plain JSON for labels and messages, in which code has only its name.

    Stored labels and the identities of format 1 are made of it, so its output must not change.
    `fields` opens a dataclass.
    """
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Path):
        return f"a file with digest {digest(value)}"
    if isinstance(value, dict):
        return {str(key): outline(each, fields) for key, each in value.items()}
    if isinstance(value, Wide):
        return outline(float(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return outline(fields(value), fields)
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    try:
        array = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        if isinstance(value, list | tuple):
            return [outline(each, fields) for each in value]
        return re.sub(r" at 0x[0-9a-fA-F]+", "", str(value))
    if array.size > _MAX_LISTED:
        return f"an array {array.shape} with digest {digest(array.astype('<f8').tobytes())}"
    if array.ndim:
        return [outline(each) for each in array]
    number = float(array)
    return str(number) if not math.isfinite(number) else int(number) if number % 1 == 0 else number


def key_of(description: Any) -> str:
    return digest(json.dumps(description, sort_keys=True).encode())


def changes(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """How an experiment has changed, in words. How it was typed serves only to word that."""
    old, new = ({**each, "typed": None, "built": None} for each in (before, now))
    general = differences(old, new)
    if not general and before["built"] == now["built"]:
        return []
    return (
        differences(before["typed"], now["typed"]) + general
        or list(_changed_players(before, now))
        or ["its cells differ"]
    )


def differences(before: Any, now: Any, place: str = "") -> list[str]:
    """Where two descriptions differ, in words."""
    if isinstance(before, dict) and isinstance(now, dict):
        prefix = f"{place}." if place else ""
        pairs = [(before.get(key), now.get(key), prefix + key) for key in before | now]
    elif _are_records(before) and _are_records(now) and len(before) == len(now):
        pairs = [(old, new, place) for old, new in zip(before, now, strict=True)]
    else:
        shown = ("not given" if x is None else f"{json.dumps(x):.200}" for x in (before, now))
        return [] if before == now else [f"{place} was {next(shown)} and is now {next(shown)}"]
    return list(dict.fromkeys(line for pair in pairs for line in differences(*pair)))


def _changed_players(before: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    for role, built in now["built"].items():
        for index, (old, new) in enumerate(zip(before["built"][role], built, strict=False)):
            name = now["labels"][role][index] if role in now["labels"] else None
            if lines := differences(old, new):
                name = name or now["typed"][role][index]["name"]
                yield f"the {role} {name} has changed: {', '.join(lines[:3])}"


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and (len(value) == 1 or all(isinstance(x, dict) for x in value))


def _is_real_array(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray | np.generic | jax.Array)
    return is_array and getattr(value.dtype, "kind", "O") in "biuf"
