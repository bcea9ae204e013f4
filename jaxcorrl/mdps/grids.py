"""Grid worlds, from a map or as an open room."""

import os
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.files import read_text
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.storage import array_module, check_slots

MAX_MAP_BYTES = 2**25
_MOVES = ((0, -1), (1, 0), (0, 1), (-1, 0))  # left, down, right and up, as in FrozenLake
_LEGEND = "a map has S for the start, G for a goal, # for a wall and . for floor"


def gridworld(
    map: str | Sequence[str] | os.PathLike | None = None,
    horizon: int | None = None,
    *,
    rows: int | None = None,
    columns: int | None = None,
    slip: ArrayLike = 0.0,
    noise: ArrayLike = 0,
) -> MDP:
    """A walk among walls to a goal, which absorbs and pays 1 for each step spent in it.

    The states are the cells that are not walls, row by row. The actions are left, down, right and
    up. A move into a wall, or off the map, stays.

    Args:
        map: rows of S (a start), G (a goal), # (a wall) and . (floor): a list, lines of text, or
            the path of a text file. Several starts are equally likely.
        horizon: steps in an episode.
        rows: with `columns` and no map, an open room from the first corner to the opposite one.
        columns: see `rows`.
        slip: the probability that a move fails, and goes one of the other three ways.
        noise: the standard deviation of Gaussian noise on each reward.
    """
    if (map is None) == (rows is None) or (rows is None) != (columns is None):
        raise InputError("give either a map, or both rows and columns")
    slip = checks.number("slip", slip, 0, 1)
    if horizon is None:
        raise InputError("gridworld needs a horizon, such as --horizon 20")
    if map is None:
        shape = checks.whole("rows", rows), checks.whole("columns", columns)
        check_slots(states := shape[0] * shape[1], len(_MOVES), len(_MOVES))
        is_open = np.ones(shape, bool)
        is_start, is_goal = np.arange(states) == 0, np.arange(states) == states - 1
    else:
        cells = _cells(_lines(map))
        is_open = cells != ord("#")
        check_slots(states := int(is_open.sum()), len(_MOVES), len(_MOVES))
        is_start, is_goal = (cells[is_open] == ord(letter) for letter in "SG")

    own, (row, column) = np.arange(states)[:, None], np.nonzero(is_open)
    numbers = np.full(np.add(is_open.shape, 2), -1)
    numbers[row + 1, column + 1] = own[:, 0]
    beside = np.stack([numbers[row + 1 + down, column + 1 + right] for down, right in _MOVES], -1)
    following = np.where((beside < 0) | is_goal[:, None], own, beside)
    module, size = array_module(slip), (states, len(_MOVES), len(_MOVES))
    chances = module.where(np.eye(len(_MOVES), dtype=bool), 1 - slip, slip / 3)
    return MDP.from_successors(
        np.broadcast_to(following[:, None], size),
        module.broadcast_to(chances, size),
        is_goal,
        horizon,
        is_start / is_start.sum(),
        noise=noise,
    )


def _lines(map: object) -> list[str]:
    if isinstance(map, os.PathLike) or (isinstance(map, str) and map.endswith((".txt", ".map"))):
        map = _read(Path(map))
    if isinstance(map, str):
        first, _, others = map.partition("\n")
        # In a triple-quoted string, a row right after the quotes lacks the others' margin.
        if first[:1].strip() and others.startswith(("    ", "\t")):
            map = f"{first}\n{textwrap.dedent(others)}"
        return map.splitlines()
    try:
        return ["".join(row) for row in map]  # type: ignore[attr-defined]
    except TypeError:
        raise InputError(f"map must be rows of text, got {map!r:.60}; {_LEGEND}") from None


def _read(path: Path) -> str:
    return read_text(path, f"the map {path}", MAX_MAP_BYTES, "the limit of 32 MB")


def _cells(lines: list[str]) -> np.ndarray:
    """Character codes [rows, columns], without blank lines or a common margin."""
    lines = textwrap.dedent("\n".join(line.rstrip() for line in lines)).split("\n")
    rows = {number: line for number, line in enumerate(lines, 1) if line}
    width = len(next(iter(rows.values()), ""))
    for number, row in rows.items():
        if odd := re.search("[^SsGg#.]", row):
            raise InputError(f"line {number} of the map has {odd[0]!r} in {row[:40]!r}; {_LEGEND}")
        if len(row) != width:
            raise InputError(
                f"line {number} of the map has {len(row)} cells, and its first row has {width}"
            )
    text = "".join(rows.values()).upper()
    for letter in "SG":
        if letter not in text:
            raise InputError(f"the map has no {letter}; {_LEGEND}")
    return np.frombuffer(text.encode(), np.uint8).reshape(-1, width)
