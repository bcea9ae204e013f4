"""Typed text as the value of a parameter, in the type that the parameter takes."""

import ast
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np

from jaxcorrl.base.errors import InputError
from jaxcorrl.base.files import read_text

Kind = Literal["any", "switch", "text", "state", "map"]

MAX_TEXT_BYTES = 2**26
_WORDS: dict[str, Any] = {"true": True, "false": False}
_WORDS |= {word: float(word) for word in ("inf", "-inf", "nan")}
_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True)
_SWITCHES |= dict.fromkeys(("false", "no", "off", "0"), False)
_BEFORE_A_PARAMETER = re.compile(r"[,;](?=\s*[\w-]+\s*=)(?![^\[{]*[\]}])")  # outside brackets
_MAP_FILE = re.compile(r"(?i)@(?!.*\.npy$).+|.+\.(txt|map)")
_ITEM = re.compile(r"[^][(),\s](?:[^][(),]*[^][(),\s])?")


def key_spelling(text: str) -> str:
    return text.strip().lower().replace("-", "_")


def split_parameters(text: str) -> dict[str, str]:
    """The text of each value in `key=value,...`."""
    parameters: dict[str, str] = {}
    for item in filter(str.strip, _BEFORE_A_PARAMETER.split(text.strip(" ,;"))):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not (key and equals and value):
            raise InputError(f"cannot read {item!r}; write parameters as name=value")
        if (key := key_spelling(key)) in parameters:
            raise InputError(f"{key} is given twice in {text!r}")
        parameters[key] = value
    return parameters


def kinds_of(factory: Callable) -> dict[str, Kind]:
    """What each parameter takes, by its annotation or, without one, its default."""

    def kind(parameter: inspect.Parameter) -> Kind:
        written = parameter.annotation
        if written is parameter.empty:
            return "switch" if isinstance(parameter.default, bool) else "any"
        # An annotation may be a string, so all are read as text.
        text = written if isinstance(written, str) else inspect.formatannotation(written)
        types = set(re.findall(r"(\w+)(?![\w.])", text))
        if types - {"None", "Optional"} == {"bool"}:
            return "switch"
        if types - {"None", "Optional", "Mapping", "PathLike"} == {"str"}:
            return "text"
        return "any"

    return {name: kind(each) for name, each in inspect.signature(factory).parameters.items()}


def parse_value(name: str, text: str, base: Path = Path(), kind: Kind = "any") -> Any:
    """A number, true or false, a [list], an array as @file, or else the text itself.

    A parameter of another `kind` may keep text that looks like one of those, such as the id 1e3.
    Files are looked for from the folder `base`.
    """
    if kind == "map":
        return _map(name, text, base)
    text = text.strip()
    if text.lower() == "none" and kind != "state":  # Many annotations leave None out.
        return None
    if kind == "switch":
        if text.lower() not in _SWITCHES:
            raise InputError(f"{name} must be true or false, got {text!r}")
        return _SWITCHES[text.lower()]
    is_index_or_file = re.fullmatch(r"0|[1-9]\d*|@.+\.\w+", text)
    if kind == "text" or (kind == "state" and not is_index_or_file):
        return text[1:-1] if re.fullmatch("'[^']*'|\"[^\"]*\"", text) else text
    if text.startswith("@"):
        return _read_array(name, base / text[1:])
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if "," in text and not text.startswith(("[", "(")):
        raise InputError(
            f"cannot read {name}={text}; write a list as [1,2], and a number as 0.5 or 1000"
        )
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return _loose_list(name, text, base) if text.startswith("[") else text


def _loose_list(name: str, text: str, base: Path) -> Any:
    """A list whose quotes a shell has removed, or one with only spaces, as NumPy prints it."""

    def parsed(item: Any) -> Any:
        return parse_value(name, item, base) if isinstance(item, str) else [*map(parsed, item)]

    with_commas = text if "," in text else re.sub(r"(?<=[^\s[])\s+(?=[^\s\]])", ",", text)
    try:
        return parsed(ast.literal_eval(_ITEM.sub(lambda item: repr(item[0]), with_commas)))
    except (SyntaxError, ValueError):
        return text


def _map(name: str, text: str, base: Path) -> Any:
    """A file's path, a list of rows, or lines of text, in which every space is kept."""
    bare = text.strip()
    if _MAP_FILE.fullmatch(bare):
        return base / bare.removeprefix("@")
    if bare.lower() == "none" or re.match(r"""@|[\[(\s]*['"]|\[\s*\[""", bare):
        return parse_value(name, bare, base)
    if "\n" in text:
        return text
    rows = bare.strip("[]")
    return re.split(r",\s+" if rows.count(",") == rows.count(", ") else ",", rows)


def _read_array(name: str, path: Path) -> np.ndarray:
    """A .npy file, or text with a number or a row of numbers on each line."""
    if path.suffix.lower() != ".npy":
        text = read_text(path, f"{name}: {path}", MAX_TEXT_BYTES, "64 MB; save it as .npy")
        return _table_of_numbers(text, f"{name}: {path}")
    try:
        with path.open("rb") as file:
            return np.lib.format.read_array(file)
    except (OSError, ValueError) as error:
        raise InputError(f"{name}: cannot read {path} as a .npy file: {error}") from error


def _table_of_numbers(text: str, source: str) -> np.ndarray:
    """Comments are left out, and so is a heading. One row, or one column, gives a list."""
    rows: list[list[float]] = []
    lines = [line.partition("#")[0].strip().rstrip(",;") for line in text.splitlines()]
    for number, line in enumerate(lines, 1):
        if not line or (not rows and not re.search(r"(?i)\d|\b(inf|nan?|n/a)\b", line)):
            continue
        if re.fullmatch(r"-?\d+,\d+", line):
            raise InputError(
                f"{source}, line {number}: {line} could be one number or two; write a decimal "
                "point, or a space after the comma"
            )
        cells = re.split(r"\s*,\s*" if "," in line else r"\s*;\s*|\s+", line)
        try:
            rows.append([float(cell.strip('"').replace("\N{MINUS SIGN}", "-")) for cell in cells])
        except ValueError:
            raise InputError(
                f"{source}, line {number}: cannot read {line[:40]!r} as numbers such as 0.5; "
                "put # before a title"
            ) from None
        if len(rows[-1]) != len(rows[0]):
            raise InputError(
                f"{source}, line {number}: there are {len(cells)} numbers, and the first row has "
                f"{len(rows[0])}"
            )
    if not rows:
        raise InputError(f"{source} holds no numbers")
    return np.atleast_1d(np.squeeze(rows))
