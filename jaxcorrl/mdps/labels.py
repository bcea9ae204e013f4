"""The ids that a CSV gives its states and actions, and which of them `start` names."""

import re
import unicodedata
from typing import Any

import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError


def label_of(text: str) -> str:
    """An id. Spreadsheets may write the whole number 3 as 3.0."""
    whole = re.fullmatch(r"(-?\d+)[.,]00?", text)
    return whole[1] if whole else text


def sorted_labels(cells: list[str]) -> tuple[tuple[str, ...], np.ndarray]:
    """The sorted ids, and each cell's index among them. An accent may be typed in either form."""
    typed = {cell: label_of(cell) for cell in set(cells)}
    shortest_last = sorted(set(typed.values()), key=lambda label: (len(label), label), reverse=True)
    spellings = {_composed(label): label for label in shortest_last}
    try:
        labels = sorted(spellings.values(), key=lambda label: (float(label), label))
    except ValueError:
        labels = sorted(spellings.values())
    places = {_composed(label): index for index, label in enumerate(labels)}
    by_cell = {cell: places[_composed(label)] for cell, label in typed.items()}
    return tuple(labels), np.array([by_cell[cell] for cell in cells])


def index_of_start(given: Any, names: tuple[str, ...]) -> Any:
    """The index of the state that `given` names, or else the distribution [S] that it is."""
    if given is None:
        if len(names) > 1 and not all(map(_is_counting_number, names)):
            raise InputError(
                "its states have names, so say with start= in which one episodes begin; they are "
                + ", ".join([*names[:5], "..."] if names[5:] else names)
            )
        return 0
    if checks.is_traced(given):
        return checks.distributions("start", given)
    is_sequence = isinstance(given, tuple | list) or np.ndim(given) > 0
    text = str(np.asarray(given).tolist() if is_sequence else given).strip()
    composed = [_composed(name) for name in names]
    if not is_sequence and (label := _composed(label_of(text))) in composed:
        return composed.index(label)
    parts, by_state = _parts(text), [_parts(name) for name in composed]
    # Where states have as many coordinates, only a list, and not a tuple, can be a distribution.
    is_list = text.startswith("[") and not isinstance(given, tuple)
    has_coordinates = any(list(map(type, own)) == [float] * len(parts) for own in by_state)
    chances = [part for part in parts if isinstance(part, float)]
    if by_state.count(parts) == 1:
        index = by_state.index(parts)
        if is_list and len(chances) == len(names) and sum(chances) == 1 and chances[index] != 1:
            raise InputError(
                f"start={text} could be a state or a distribution; give the state as the file "
                f"writes it, start={names[index]}"
            )
        return index
    could_be_chances = len(chances) == len(names) if has_coordinates else len(chances) > 1
    if (could_be_chances and (is_list or not has_coordinates)) or (is_list and len(names) == 1):
        return given if is_sequence else list(parts)
    return composed.index(checks.one_of("start", text, composed))


def _parts(label: str) -> tuple[float | str, ...]:
    """An id's coordinates, whatever its brackets, spaces and ways of writing a number."""
    words = re.split(r"[\s,;]+", _composed(label).strip("()[] ,"))
    return tuple(map(_number_or_word, words))


def _number_or_word(text: str) -> float | str:
    is_number = re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text)
    return float(text) if is_number else text.strip("'\"")


def _is_counting_number(label: str) -> bool:
    try:
        return float(label) >= 0 and float(label).is_integer()
    except ValueError:
        return False


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
