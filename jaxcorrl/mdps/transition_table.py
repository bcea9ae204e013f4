"""Transition tables in CSV, as robust-MDP tools and spreadsheets write them."""

import csv
import functools
import io
import math
import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.mdps.arrays_file import warn_unread
from jaxcorrl.mdps.headings import COLUMNS, SWITCHES, columns_in, places_in
from jaxcorrl.mdps.labels import label_of, sorted_labels
from jaxcorrl.mdps.outcome_rows import OutcomeRows, forbidding_rows, rows_of_end_states
from jaxcorrl.mdps.renaming import Names, advice_for, read_names

_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)
WHAT_IS_READ = f"a model is read from an .npz, or from a CSV with the header {','.join(COLUMNS)}"
_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 50
_NUMBER_START = re.compile(r"[-+\u2212]?([.,]?\d|inf$)", re.IGNORECASE)
_PERHAPS_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# Digits in threes, between spaces or before a decimal mark of the other kind.
_GROUPED = re.compile(
    r"[-+\u2212]?[1-9]\d{0,2}(?:(\s)\d{3}(?:\1\d{3})*(?:[.,]\d+)?"
    r"|([.,])\d{3}(?:\2\d{3})*(?!\2)[.,]\d+)"
)


def read_table(text: str, file: str, names: Names | None) -> OutcomeRows:
    separator, lines, cells = _read_cells(text, file, read_names(names, [*COLUMNS, *SWITCHES]))
    state_names, by_state = sorted_labels(cells["state"] + cells["next_state"])
    action_names, actions = sorted_labels(cells["action"])
    states, targets = by_state.reshape(2, -1)
    chances, rewards = _numbers(separator, lines, cells)
    ends, allowed = (_truths(name, lines, cells) for name in SWITCHES)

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
    matters &= ~rows_of_end_states(states, chances)
    if (wrong := matters & (abs(sums - 1) > checks.ROW_SUM_TOLERANCE)).any():
        row = wrong.argmax()
        raise InputError(
            f"line {lines[row]}: the probabilities of state {state_names[states[row]]} and action "
            f"{action_names[actions[row]]} sum to {sums[row]:.7g}; they must sum to 1"
            + ("" if sums[row] else ", or delete these rows to forbid the action")
        )
    return OutcomeRows(state_names, action_names, states, actions, targets, chances, rewards, ends)


def _read_cells(
    text: str, file: str, meanings: dict[str, str]
) -> tuple[str, list[int], dict[str, list[str]]]:
    """The separator, each row's line, and each column's cells."""
    separator, header_line, header = _find_header(text, meanings)
    try:
        places = places_in(header, meanings)
    except InputError as error:
        raise InputError(f"line {header_line}: {error}") from None
    unread = [cell for index, cell in enumerate(header) if cell and index not in places.values()]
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


def _find_header(text: str, meanings: dict[str, str]) -> tuple[str, int, list[str]]:
    """The line that names most columns, with the separator under which it does."""
    top = "\n".join(text.split("\n", _MAX_TITLE_LINES)[:_MAX_TITLE_LINES])
    candidates = [(mark, line, row) for mark in _SEPARATORS for line, row in _rows(top, mark)]

    def named(candidate: tuple[str, int, list[str]]) -> int:
        return len(set(COLUMNS) & set(columns_in(candidate[2], meanings)))

    candidates.sort(key=lambda candidate: "".join(candidate[2]).startswith("#"))
    best = max(candidates, key=named, default=("", 0, []))
    if named(best) < 2:
        first = top.strip().partition("\n")[0]
        is_map = re.fullmatch(r"\S+", first) and not set(first) & set(_SEPARATORS)
        advice = f"Other headings need {advice_for(COLUMNS)}"
        advice = "A map is read by gridworld:map=FILE" if is_map else advice
        raise InputError(
            f"line 1: there is no header, only {first[:60]!r}; {WHAT_IS_READ}. {advice}"
        )
    return best


def _truths(name: str, lines: list[int], cells: dict[str, list[str]]) -> np.ndarray:
    """A column of true and false. Without it nothing is done, and everything is allowed."""
    if name not in cells:
        return np.full(len(lines), name == "allowed")

    def truth(cell: str) -> bool:
        if (word := label_of(cell.lower()) or "false") not in _TRUTHS:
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
