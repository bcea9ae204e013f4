"""Parameters as people type them, as in `states=3,small_reward=0.1`."""

import ast
import math
import re
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np

from jaxcorrl.base.errors import InputError

_WORDS = {"true": True, "false": False, "none": None, "inf": math.inf, "nan": math.nan}
_BEFORE_A_PARAMETER = re.compile(r"[,;](?=\s*[\w-]+\s*=)")
_MAP = re.compile(r"(?is)(?=.*s)(?=.*g)[sg#.\s]+")
_MAP_FILE = re.compile(r"(?i)@(?!.*\.npy$).+|.+\.(txt|map)")


def key_spelling(text: str) -> str:
    return text.strip().lower().replace("-", "_")


def toml_advice(text: str, error: str) -> str:
    """What to mend in a file. A word processor's spaces, quotes and dashes look like plain ones."""
    if place := re.search(r"line (\d+), column (\d+)", error):
        mark = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not mark.isascii():
            name = unicodedata.name(mark, "character").lower()
            return f"that is a {name} (U+{ord(mark):04X}); retype it in a plain-text editor"
    return 'write key = value, with text in "quotes", 0.5 for a half, and # before a title'


def parse_parameters(text: str, base: Path) -> dict[str, Any]:
    """Read `key=value,...`. Files are looked for from the folder `base`."""
    parameters: dict[str, Any] = {}
    for item in filter(str.strip, _BEFORE_A_PARAMETER.split(text.strip(" ,;"))):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not (key and equals and value):
            raise InputError(f"cannot read {item!r}; write parameters as name=value")
        if (key := key_spelling(key)) in parameters:
            raise InputError(f"{key} is given twice in {text!r}")
        parameters[key] = value if key == "file" else parse_value(key, value, base)
    return parameters


def parse_value(name: str, text: str, base: Path = Path()) -> Any:
    """A number, true or false, a [list], an array as @file.npy, or else the text itself.

    A grid's map may also be its rows, as text or in a list without quotes, or a text file.
    """
    if name in ("map", "mdp.map"):
        if _MAP_FILE.fullmatch(text.strip()):
            return base / text.strip().removeprefix("@")
        if _MAP.fullmatch(rows := text.strip("[]").replace(",", "\n")):
            return [row.strip() for row in rows.split("\n")] if text.startswith("[") else text
    text = text.strip()
    if text.startswith("@"):
        try:
            with open(base / text[1:], "rb") as file:
                return np.lib.format.read_array(file)
        except (OSError, ValueError) as error:
            raise InputError(f"{name}: cannot read {text[1:]} as a .npy file: {error}") from error
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if "," in text and not text.startswith(("[", "(")):
        raise InputError(
            f"cannot read {name}={text}; write a list as [1,2], and a number as 0.5 or 1000"
        )
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return text
