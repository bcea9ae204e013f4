"""A model whose moves are those of a grid, drawn as its map."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import sparse
from scipy.sparse import csgraph

from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular.mdp import MDP

_MOVES = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])  # left, down, right, up, as (row, column)
_WALL = "0.2"


def cells_of(moves: list[sparse.csr_array]) -> np.ndarray | None:
    """Each state's row and column [S, 2], if the moves are those of a grid."""
    if len(moves) != len(_MOVES) or (states := moves[0].shape[0]) == 1:
        return None
    offsets = {}
    for action, offset in enumerate(_MOVES):
        # A slip may go any way, but the neighbour on this side is likelier than if one turns back.
        for state, neighbour in np.transpose((moves[action] - moves[action - 2] > 1e-6).nonzero()):
            if state != neighbour:
                offsets[state, neighbour], offsets[neighbour, state] = offset, -offset
    if not offsets:
        return None
    links = sparse.csr_array((np.ones(len(offsets)), np.transpose(list(offsets))), (states, states))
    order, parents = csgraph.breadth_first_order(links, 0)
    cells = np.zeros((states, 2), int)
    for state in order[1:]:
        cells[state] = cells[parents[state]] + offsets[parents[state], state]
    starts, ends = sum(moves[1:], moves[0]).nonzero()
    is_local = (abs(cells[starts] - cells[ends]).sum(1) <= 1).all()
    agrees = all((cells[end] - cells[start] == x).all() for (start, end), x in offsets.items())
    is_grid = is_local and agrees and len(np.unique(cells, axis=0)) == states
    return cells - cells.min(0) if is_grid else None


def cells_in(rows: str | Sequence[str], mdp: MDP) -> np.ndarray:
    rows = rows.split() if isinstance(rows, str) else rows
    cells = [(i, j) for i, row in enumerate(rows) for j, cell in enumerate(row) if cell != "#"]
    if (len(cells), len(_MOVES)) != (mdp.num_states, mdp.num_actions):
        raise InputError(
            f"the map has {len(cells)} open cells with 4 actions, but the MDP has "
            f"{mdp.num_states} states with {mdp.num_actions}"
        )
    return np.array(cells)


def marks_of(mdp: MDP, moves: list[sparse.csr_array], rewards: np.ndarray) -> dict[str, np.ndarray]:
    """Starts, goals and holes, each as booleans [S]."""
    absorbs = np.all([each.diagonal() > 1 - 1e-6 for each in moves], 0)

    def is_entered(by: np.ndarray) -> np.ndarray:
        return np.any([(by[:, a] & ~absorbs) @ each > 0 for a, each in enumerate(moves)], 0)

    paid = rewards > rewards.min()
    pays = paid.all(1) | (is_entered(paid) & ~is_entered(~paid))
    return {"S": np.asarray(mdp.start) > 0, "G": absorbs & pays, "H": absorbs & ~pays}


def draw_grid(
    axes: Axes,
    cells: np.ndarray,
    marks: dict[str, np.ndarray],
    chances: np.ndarray | None,
    colours: np.ndarray,
) -> None:
    (row, column), shape = cells.T, cells.max(0) + 1
    image = np.tile([*[float(_WALL)] * 3, 1], (*shape, 1))
    image[row, column] = colours
    edges = (np.arange(size + 1) - 0.5 for size in shape[::-1])
    axes.pcolormesh(*edges, image, edgecolors="0.7", linewidth=min(4 / shape.max(), 0.5))
    axes.set_ylim(shape[0] - 0.5, -0.5)
    axes.spines[:].set_visible(True)
    size = np.clip(60 / shape.max(), 3, 9)
    for letter, marked in marks.items():
        for y, x in cells[marked] if not marked.all() else ():
            axes.text(x - 0.44, y - 0.42, letter, size=size, weight="bold", va="top")
    if chances is not None:
        states, actions = np.nonzero((chances > 0.01) & ~(marks["G"] | marks["H"])[:, None])
        down, right = 0.45 * chances[states, actions] * _MOVES[actions].T
        # A sure move is centred in its cell, and a mixture's arrows start from the centre.
        back = 0.5 * (chances[states, actions] > 0.99)
        x, y = column[states] - back * right, row[states] - back * down
        sizes: dict[str, Any] = {"units": "xy", "width": 0.05, "scale_units": "xy", "scale": 1}
        axes.quiver(x, y, right, down, angles="xy", headwidth=4, **sizes)
