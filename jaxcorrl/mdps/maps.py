"""Maps of letters, as people type and save them."""

import os
import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from jaxcorrl.base.errors import InputError
from jaxcorrl.base.files import read_text

Map = str | Sequence[str] | os.PathLike  # lines of text, a list of rows, or a text file

MAX_MAP_BYTES = 2**25


def lines_of(map: object) -> list[str]:
    if isinstance(map, os.PathLike) or (
        isinstance(map, str) and map.lower().endswith((".txt", ".map"))
    ):
        text = read_text(Path(map), f"the map {map}", MAX_MAP_BYTES, "the limit of 32 MB")
        return text.splitlines()
    if isinstance(map, str):
        return _without_indent(map.splitlines())
    try:
        return ["".join(np.asarray(row).astype(str).flat) for row in map]  # type: ignore[attr-defined]
    except TypeError:
        raise InputError(f"a map must be rows of text, got {map!r:.60}") from None


def rows_of(lines: list[str]) -> dict[int, str]:
    """Rows of one length, by the number of their line. A space has become a dot, for floor.

    Spaces around a map are only a margin if walls enclose it, or if it draws all its floor as dots.
    """
    trimmed = textwrap.dedent("\n".join(line.rstrip() for line in lines)).split("\n")
    rows = {number: row for number, row in enumerate(trimmed, 1) if row}
    if not rows:
        return rows
    has_dots, has_spaces = (mark in "".join(rows.values()) for mark in ". ")
    if has_dots and has_spaces and not any(row[1::2].strip() for row in rows.values()):
        raise InputError(
            "the map has a space after every cell, and a space is floor; remove the spaces, or "
            "write . for each that is floor"
        )
    width = len(next(iter(rows.values())))
    trimming_lost_cells = _is_rectangle(lines) and not _is_rectangle(rows.values())
    if _is_enclosed(list(rows.values())):
        may_be_short = has_spaces and not has_dots
    elif has_dots and not has_spaces and not trimming_lost_cells:
        _refuse_blank([number for number, line in enumerate(lines, 1) if line == " " * width])
        may_be_short = False
    else:
        rows = _as_written(lines)
        # Many editors remove the spaces at the end of each line.
        may_be_short = not has_dots and not any(line.endswith(" ") for line in lines)
    widths = [len(row) for row in rows.values()]
    for number, row in rows.items():
        if len(row) != widths[0] and not may_be_short:
            raise InputError(
                f"line {number} of the map has {len(row)} cells, and its first row has {widths[0]}"
                + ("; a space is a cell of floor" if " " in "".join(rows.values()) else "")
            )
    if len(rows) * (width := max(widths)) > MAX_MAP_BYTES:
        raise InputError(f"the map has over {MAX_MAP_BYTES:,} cells; use a smaller one")
    return {number: row.ljust(width).replace(" ", ".") for number, row in rows.items()}


def refuse_letters(lines: list[str], known: str, advice: str) -> None:
    """`advice` may name the first unknown `{letter}`."""
    for number, line in enumerate(lines, 1):
        if odd := re.search(f"[^{re.escape(known)} ]", line.strip(), re.IGNORECASE):
            raise InputError(
                f"line {number} of the map has {odd[0]!r} in {line[:40]!r}; "
                + advice.format(letter=odd[0])
            )


def _as_written(lines: list[str]) -> dict[int, str]:
    rows = {number: line for number, line in enumerate(lines, 1) if line}
    _refuse_blank([number for number in range(min(rows), max(rows)) if number not in rows])
    if odd := re.search(r"[^\S ]", "".join(lines)):
        raise InputError(f"the map has the blank {odd[0]!r}; remove it, or write a space for floor")
    return rows


def _refuse_blank(numbers: list[int]) -> None:
    if numbers:
        raise InputError(
            f"line {numbers[0]} of the map is blank, and could be a row of floor; delete it, or "
            "write . for each of its cells"
        )


def _is_rectangle(lines: Iterable[str]) -> bool:
    return len({len(line) for line in lines if line}) == 1


def _is_enclosed(rows: list[str]) -> bool:
    sides = "".join(row.strip()[0] + row[-1] for row in rows)
    return not (sides + rows[0].strip() + rows[-1].strip()).strip("#")


def _without_indent(lines: list[str]) -> list[str]:
    """A triple-quoted string has the indent of the code, except right after its quotes."""
    first, *others = lines or [""]
    indents = [len(line) - len(line.lstrip()) for line in others if line.strip()]
    indent = min(indents, default=0)
    is_indented = not first[:1].isspace() and "".join(others).startswith(("    ", "\t"))
    if first and (not is_indented or _is_rectangle(lines)):
        return lines
    return [first, *(line[indent:] for line in others)]
