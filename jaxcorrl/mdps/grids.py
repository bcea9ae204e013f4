"""Grid worlds, from a map or as an open room."""

import numpy as np
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.mdps.maps import Map, lines_of, refuse_letters, rows_of
from jaxcorrl.mdps.renaming import Names, read_names
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.storage import array_module, check_slots

_MOVES = ((0, -1), (1, 0), (0, 1), (-1, 0))  # left, down, right and up, as in FrozenLake
_LETTERS = {"start": "S", "goal": "G", "wall": "#", "floor": "."}
_LEGEND = "a map has S for the start, G for a goal, # for a wall, and . or a space for floor"
_LETTER_ADVICE = (
    f"{_LEGEND}. Say what your letters are, as in names=[{{letter}}:wall], or start, goal or floor"
)
_LAKE_ADVICE = (
    "those are FrozenLake's letters, which FrozenLake-v1:desc=@FILE reads, or "
    "jaxcorrl.mdps.from_gymnasium('FrozenLake-v1', horizon, desc=map). For a gridworld, give "
    "names=[F:floor,H:wall]"
)


def gridworld(
    map: Map | None = None,
    horizon: int | None = None,
    *,
    rows: int | None = None,
    columns: int | None = None,
    slip: ArrayLike = 0.0,
    noise: ArrayLike = 0,
    names: Names | None = None,
) -> MDP:
    """A walk among walls to a goal, which absorbs and pays 1 for each step spent in it.

    The states are the cells that are not walls, row by row. The actions are left, down, right and
    up. A move into a wall, or off the map, stays.

    Args:
        map: rows of S (a start), G (a goal), # (a wall), and . or a space (floor): a list, lines
            of text, or the path of a text file. Several starts are equally likely.
        horizon: steps in an episode.
        rows: with `columns` and no map, an open room from the first corner to the opposite one.
        columns: see `rows`.
        slip: the probability that a move fails, and goes one of the other three ways.
        noise: the standard deviation of Gaussian noise on each reward.
        names: what the map's own letters stand for, as in `{"X": "wall", "A": "start"}`.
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
        cells = _cells(lines_of(map), names)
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


def _cells(lines: list[str], names: Names | None) -> np.ndarray:
    """Character codes [rows, columns], in our letters."""
    meanings = read_names(names, [*_LETTERS, *_LETTERS.values()])
    if long := [letter for letter in meanings if len(letter) != 1]:
        raise InputError(f"names has {long[0]!r}, but each cell of a map is one letter")
    own = {letter: _LETTERS.get(meant, meant) for letter, meant in meanings.items()}
    either_case = {letter.swapcase()[0]: meant for letter, meant in own.items()} | own
    lines = [line.translate(str.maketrans(either_case)).upper() for line in lines]
    is_lake = not names and set("".join(lines)) <= set("SFHG \t")
    refuse_letters(lines, "SG#.", _LAKE_ADVICE if is_lake else _LETTER_ADVICE)
    rows = rows_of(lines)
    text = "".join(rows.values())
    for letter in "SG":
        if letter not in text:
            raise InputError(f"the map has no {letter}; {_LEGEND}")
    return np.frombuffer(text.encode(), np.uint8).reshape(len(rows), -1)
