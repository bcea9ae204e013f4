"""Transition tables in CSV, as robust-MDP tools and spreadsheets write them."""

import csv
import dataclasses
import io
import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular.successors import check_dense_size

_COLUMNS = {
    "state": ("state", "idstatefrom"),
    "action": ("action", "idaction"),
    "next_state": ("nextstate", "idstateto"),
    "probability": ("probability",),
    "reward": ("reward",),
}
_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 50
_PERHAPS_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclasses.dataclass(frozen=True)
class Table:
    transitions: np.ndarray  # [S, A, S]
    rewards: np.ndarray  # [S, A], each pair's mean
    states: tuple[str, ...]
    actions: tuple[str, ...]

    def start(self, given: Any) -> Any:
        """A state's id as its index. A distribution is left as it is."""
        if given is None or np.ndim(given):
            return 0 if given is None else given
        return self.states.index(checks.one_of("start", _label(str(given)), self.states))


def read_table(text: str, file: str) -> Table:
    separator, lines, cells = _read_cells(text)
    states = _sorted_labels(cells["state"] + cells["next_state"])
    actions = _sorted_labels(cells["action"])
    check_dense_size((len(states), len(actions), len(states)), "the model", "use fewer states")
    origin, action, target = (
        _indices(cells[name], labels)
        for name, labels in (("state", states), ("action", actions), ("next_state", states))
    )
    chances, earned = _numbers(separator, lines, cells)
    if (wrong := (chances < 0) | (chances > 1)).any():
        row = wrong.argmax()
        raise InputError(
            f"line {lines[row]}: probability is {chances[row]:g}; it must be in [0, 1]"
        )

    transitions = np.zeros((len(states), len(actions), len(states)))
    rewards, listed = np.zeros(transitions.shape[:2]), np.zeros(transitions.shape[:2], bool)
    np.add.at(transitions, (origin, action, target), chances)
    np.add.at(rewards, (origin, action), chances * earned)
    listed[origin, action] = True
    sums = transitions.sum(-1)[origin, action]
    if (wrong := abs(sums - 1) > checks.ROW_SUM_TOLERANCE).any():
        row = wrong.argmax()
        raise InputError(
            f"line {lines[row]}: the probabilities of state {states[origin[row]]} and action "
            f"{actions[action[row]]} sum to {sums[row]:.7g}; they must sum to 1"
        )

    # A copy keeps V*. A free self-loop would not, where rewards are negative.
    like = (
        np.arange(len(states))[:, None],
        np.where(listed, range(len(actions)), listed.argmax(1)[:, None]),
    )
    transitions, rewards = transitions[like], rewards[like]
    silent = ~listed.any(1)
    transitions[silent] = np.eye(len(states))[silent, None]
    for filled, how in (
        (~silent & ~listed.all(1), "lack some actions, which copy the state's first"),
        (silent, "have no rows of their own, so they absorb and pay 0"),
    ):
        if filled.any():
            named = ", ".join(np.array(states)[filled][:5]) + ", ..." * bool(filled.sum() > 5)
            warnings.warn(f"{file}: these states {how}: {named}", stacklevel=3)
    return Table(transitions, rewards, states, actions)


def _read_cells(text: str) -> tuple[str, list[int], dict[str, list[str]]]:
    """The separator, each row's line, and each column's cells."""
    separator, header_line, header = _find_header(text)
    if "idoutcome" in header:
        raise InputError(
            f"line {header_line}: the column idoutcome means many models in one file; keep one"
        )
    places = {}
    for name, spellings in _COLUMNS.items():
        found = [index for index, heading in enumerate(header) if heading in spellings]
        if len(found) != 1:
            raise InputError(
                f"line {header_line}: the header needs one column {name}, and has {len(found)}"
            )
        places[name] = found[0]
    lines, cells = [], {name: list[str]() for name in _COLUMNS}
    for line, row in _rows(text, separator):
        if line <= header_line or not any(row) or row[0].startswith("#"):
            continue
        if any(row[len(header) :]):
            raise InputError(
                f"line {line}: there are more cells than the header has; is a comma in a number?"
            )
        for name, place in places.items():
            if place >= len(row) or not row[place]:
                raise InputError(f"line {line}: {name} is missing")
            cells[name].append(row[place])
        lines.append(line)
    if not lines:
        raise InputError(f"line {header_line}: there are no transitions under the header")
    return separator, lines, cells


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
    candidates = [
        (separator, line, [re.sub(r"[\s_-]", "", cell.lower()) for cell in row])
        for separator in _SEPARATORS
        for line, row in _rows(top, separator)
    ]
    best = max(candidates, key=lambda each: len(known.intersection(each[2])), default=("", 0, []))
    if len(known.intersection(best[2])) < 2:
        raise InputError(f"line 1: there is no header, such as {','.join(_COLUMNS)}")
    return best


def _label(text: str) -> str:
    """An id. Spreadsheets may write the whole number 3 as 3.0."""
    whole = re.fullmatch(r"(-?\d+)[.,]00?", text)
    return whole[1] if whole else text


def _sorted_labels(cells: list[str]) -> tuple[str, ...]:
    labels = {_label(cell) for cell in set(cells)}
    try:
        return tuple(sorted(labels, key=lambda label: (float(label), label)))
    except ValueError:
        return tuple(sorted(labels))


def _indices(cells: list[str], labels: tuple[str, ...]) -> np.ndarray:
    places = {label: index for index, label in enumerate(labels)}
    by_cell = {cell: places[_label(cell)] for cell in set(cells)}
    return np.array([by_cell[cell] for cell in cells])


def _numbers(separator: str, lines: list[int], cells: dict[str, list[str]]) -> list[np.ndarray]:
    """The probabilities and the rewards, under the one decimal mark that the file shows."""
    plain = [
        *cells["probability"],
        *(x for x in cells["reward"] if not _PERHAPS_THOUSANDS.fullmatch(x)),
    ]
    marks = {mark for mark in ".," if any(mark in cell for cell in plain)}
    marks = marks or ({"."} if separator == "," else set())

    def number(name: str, line: int, cell: str) -> float:
        used = {mark for mark in ".," if mark in cell}
        if used - marks or (len(marks) > 1 and "," in used):
            raise InputError(
                f"line {line}: {name} {cell} is ambiguous; use one decimal mark throughout, and "
                "no thousands separators"
            )
        try:
            value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-").removesuffix("%"))
        except ValueError:
            value = np.nan
        if not np.isfinite(value):
            raise InputError(f"line {line}: {name} is {cell!r:.40}; it must be a finite number")
        return value / 100 if cell.endswith("%") else value

    return [
        np.array([number(name, *pair) for pair in zip(lines, cells[name], strict=True)])
        for name in ("probability", "reward")
    ]
