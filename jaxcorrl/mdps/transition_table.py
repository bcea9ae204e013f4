"""Transition tables in CSV, as robust-MDP tools and spreadsheets write them."""

import csv
import functools
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.mdps.arrays_file import warn_unread
from jaxcorrl.mdps.outcome_rows import OutcomeRows, forbidding_rows

_COLUMNS = {
    "state": ("state", "idstatefrom"),
    "action": ("action", "idaction"),
    "next_state": ("nextstate", "idstateto"),
    "probability": ("probability",),
    "reward": ("reward",),
}
_SWITCHES = {
    "done": ("done", "terminal", "terminated", "isdone", "isterminal"),
    "allowed": ("allowed",),
}
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)
WHAT_IS_READ = f"a model is read from an .npz, or from a CSV with the header {','.join(_COLUMNS)}"
_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 50
_NUMBER_START = re.compile(r"[-+\u2212]?([.,]?\d|inf$)", re.IGNORECASE)
_PERHAPS_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# Digits in threes, between spaces or before a decimal mark of the other kind.
_GROUPED = re.compile(
    r"[-+\u2212]?[1-9]\d{0,2}(?:(\s)\d{3}(?:\1\d{3})*(?:[.,]\d+)?"
    r"|([.,])\d{3}(?:\2\d{3})*(?!\2)[.,]\d+)"
)


def read_table(text: str, file: str) -> OutcomeRows:
    separator, lines, cells = _read_cells(text, file)
    state_names, by_state = _labels(cells["state"] + cells["next_state"])
    action_names, actions = _labels(cells["action"])
    states, targets = by_state.reshape(2, -1)
    chances, rewards = _numbers(separator, lines, cells)
    ends, allowed = (_truths(name, lines, cells) for name in _SWITCHES)

    _, pairs = np.unique(states * len(action_names) + actions, return_inverse=True)
    chances = checks.without_rounding(chances)
    sums = np.bincount(pairs, chances)[pairs]
    matters = np.bincount(pairs, ~allowed | forbidding_rows(pairs, chances, rewards))[pairs] == 0
    rewards = np.where(matters, rewards, -np.inf)
    if (wrong := matters & ((chances < 0) | (chances > 1 + checks.ROW_SUM_TOLERANCE))).any():
        row = wrong.argmax()
        raise InputError(
            f"line {lines[row]}: probability is {chances[row]:g}; it must be in [0, 1]"
        )
    if (wrong := matters & (abs(sums - 1) > checks.ROW_SUM_TOLERANCE)).any():
        row = wrong.argmax()
        raise InputError(
            f"line {lines[row]}: the probabilities of state {state_names[states[row]]} and action "
            f"{action_names[actions[row]]} sum to {sums[row]:.7g}; they must sum to 1"
        )
    return OutcomeRows(state_names, action_names, states, actions, targets, chances, rewards, ends)


def index_of_start(given: Any, names: tuple[str, ...]) -> Any:
    """A state's id as its index. A distribution is left as it is."""
    if given is None:
        if len(names) > 1 and not all(map(_is_counting_number, names)):
            raise InputError(
                "its states have names, so say with start= in which one episodes begin; they are "
                + ", ".join([*names[:5], "..."] if names[5:] else names)
            )
        return 0
    composed = [_composed(name) for name in names]
    if np.ndim(given):
        # The command line hands over the id (0, 1) as a tuple.
        packed = [name.replace(" ", "") for name in names]
        coordinates = str(given).replace(" ", "") if isinstance(given, tuple) else None
        return packed.index(coordinates) if coordinates in packed else given
    if isinstance(given, int | np.integer) and (saved := f"{given:.18e}") in composed:
        return composed.index(saved)  # That is how np.savetxt writes it.
    return composed.index(checks.one_of("start", _composed(_label(str(given))), composed))


def _is_counting_number(label: str) -> bool:
    try:
        return float(label) >= 0 and float(label).is_integer()
    except ValueError:
        return False


def _read_cells(text: str, file: str) -> tuple[str, list[int], dict[str, list[str]]]:
    """The separator, each row's line, and each column's cells."""
    separator, header_line, written = _find_header(text)
    header = [_heading(cell) for cell in written]
    if "idoutcome" in header:
        raise InputError(
            f"line {header_line}: the column idoutcome means many models in one file; keep one"
        )
    places: dict[str, int] = {}
    for name, spellings in (_COLUMNS | _SWITCHES).items():
        found = [index for index, heading in enumerate(header) if heading in spellings]
        if len(found) > 1 or (name in _COLUMNS and not found):
            raise InputError(
                f"line {header_line}: the header needs one column {name}, and has {len(found)} "
                f"among {', '.join(written):.200}"
            )
        places |= {name: found[0]} if found else {}
    unread = [cell for index, cell in enumerate(written) if cell and index not in places.values()]
    warn_unread(file, "columns", unread)
    lines, cells = [], {name: list[str]() for name in places}
    rows = {line: row for line, row in _rows(text, separator) if line > header_line and any(row)}
    for line, row in _without_comments(rows, places, text):
        if any(row[len(header) :]):
            raise InputError(
                f"line {line}: there are more cells than the header has; is a comma in a number?"
            )
        row += [""] * (len(header) - len(row))
        for name, place in places.items():
            if not row[place] and name != "done":
                raise InputError(f"line {line}: {name} is missing")
            cells[name].append(row[place])
        lines.append(line)
    if not lines:
        raise InputError(f"line {header_line}: there are no transitions under the header")
    return separator, lines, cells


def _without_comments(
    rows: dict[int, list[str]], places: dict[str, int], text: str
) -> Iterator[tuple[int, list[str]]]:
    """The rows, with their lines, less the comments. An id may begin with #, as a comment does."""
    if not any(row[0].startswith("#") for row in rows.values()):
        yield from rows.items()
        return
    written, states = text.split("\n"), {places["state"], places["next_state"]}
    columns = states if 0 in states else {0}
    ids = {
        row[place]
        for row in rows.values()
        for place in columns
        if place < len(row) and (place or not row[0].startswith("#"))
    }
    for line, row in rows.items():
        first = row[0]
        if not first.startswith("#"):
            yield line, row
            continue
        if any("\n" in cell for cell in row):
            raise InputError(f"line {line}: a quote in a comment before it is never closed")
        numbers = [row[x] for x in (places["probability"], places["reward"]) if 0 < x < len(row)]
        if not any(map(_NUMBER_START.match, numbers)):
            continue
        is_spaced, hides_an_id = first[1:2].isspace(), first[1:].strip() in ids
        if written[line - 1].startswith('"') or first in ids or not (is_spaced or hides_an_id):
            yield line, row
        elif not (is_spaced and hides_an_id):
            raise InputError(
                f"line {line}: {first!r} could begin a comment or a transition; delete the line, "
                "or put the id in quotes"
            )


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, [cell.strip() for cell in row]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from error


def _find_header(text: str) -> tuple[str, int, list[str]]:
    """The line that names most columns, with the separator under which it does."""
    known = {spelling for spellings in _COLUMNS.values() for spelling in spellings}
    top = "\n".join(text.split("\n", _MAX_TITLE_LINES)[:_MAX_TITLE_LINES])
    candidates = [(mark, line, row) for mark in _SEPARATORS for line, row in _rows(top, mark)]

    def named(candidate: tuple[str, int, list[str]]) -> int:
        return len(known.intersection(map(_heading, candidate[2])))

    candidates.sort(key=lambda candidate: "".join(candidate[2]).startswith("#"))
    best = max(candidates, key=named, default=("", 0, []))
    if named(best) < 2:
        first = top.strip().partition("\n")[0]
        raise InputError(f"line 1: there is no header, only {first[:60]!r}; {WHAT_IS_READ}")
    return best


def _heading(cell: str) -> str:
    return re.sub(r"^#|[\s_-]", "", cell.lower())  # NumPy writes a header as a comment.


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _label(text: str) -> str:
    """An id. Spreadsheets may write the whole number 3 as 3.0."""
    whole = re.fullmatch(r"(-?\d+)[.,]00?", text)
    return whole[1] if whole else text


def _labels(cells: list[str]) -> tuple[tuple[str, ...], np.ndarray]:
    """The sorted ids, and each cell's index among them. An accent may be typed in either form."""
    typed = {cell: _label(cell) for cell in set(cells)}
    shortest_last = sorted(set(typed.values()), key=lambda label: (len(label), label), reverse=True)
    spellings = {_composed(label): label for label in shortest_last}
    try:
        labels = sorted(spellings.values(), key=lambda label: (float(label), label))
    except ValueError:
        labels = sorted(spellings.values())
    places = {_composed(label): index for index, label in enumerate(labels)}
    by_cell = {cell: places[_composed(label)] for cell, label in typed.items()}
    return tuple(labels), np.array([by_cell[cell] for cell in cells])


def _truths(name: str, lines: list[int], cells: dict[str, list[str]]) -> np.ndarray:
    """A column of true and false. Without it nothing is done, and everything is allowed."""
    if name not in cells:
        return np.full(len(lines), name == "allowed")

    def truth(cell: str) -> bool:
        if (word := _label(cell.lower()) or "false") not in _TRUTHS:
            raise InputError(f"{name} is {cell!r:.40}; it must be true or false")
        return _TRUTHS[word]

    return _parsed(truth, lines, cells[name])


def _parsed(parse: Callable[[str], Any], lines: list[int], cells: list[str]) -> np.ndarray:
    """A column's values. Each distinct cell is read once."""
    values = {}
    for cell in dict.fromkeys(cells):
        try:
            values[cell] = parse(cell)
        except InputError as error:
            raise InputError(f"line {lines[cells.index(cell)]}: {error}") from None
    return np.array([values[cell] for cell in cells])


def _ungrouped(cell: str) -> str:
    """A number without those separators of thousands that cannot be a decimal mark."""
    found = _GROUPED.fullmatch(cell)
    return cell.replace(found[1] or found[2], "") if found else cell


def _numbers(separator: str, lines: list[int], cells: dict[str, list[str]]) -> list[np.ndarray]:
    """The probabilities and the rewards, under the one decimal mark that the file shows."""
    plain = [
        *set(cells["probability"]),
        *(_ungrouped(x) for x in set(cells["reward"]) if not _PERHAPS_THOUSANDS.fullmatch(x)),
    ]
    marks = {mark for mark in ".," if any(mark in cell for cell in plain)}
    marks = marks or ({"."} if separator == "," else set())

    def number(name: str, cell: str) -> float:
        bare = _ungrouped(cell)
        used = {mark for mark in ".," if mark in bare}
        if used - marks or (len(marks) > 1 and "," in used):
            raise InputError(
                f"{name} {cell} is ambiguous; use one decimal mark throughout, and "
                "no thousands separators"
            )
        bare = bare.replace(",", ".").replace("\N{MINUS SIGN}", "-").removesuffix("%")
        try:
            value = float(Fraction(bare) if "/" in bare else bare)
        except (ValueError, ArithmeticError):
            value = np.nan
        if not math.isfinite(value) and (name, value) != ("reward", -math.inf):
            raise InputError(f"{name} is {cell!r:.40}; it must be a finite number")
        return value / 100 if cell.endswith("%") else value

    return [
        _parsed(functools.partial(number, name), lines, cells[name])
        for name in ("probability", "reward")
    ]
