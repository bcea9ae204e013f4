"""`jc.draw`: a model as a grid or as a graph, with a policy and an attack's spending."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.typing import ArrayLike
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.path import Path
from scipy import sparse
from scipy.sparse import csgraph

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.figures import style
from jaxcorrl.figures.style import COLUMN, plain
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.policies import check_policy
from jaxcorrl.tabular.transitions import next_states_of, weights_of

MAX_CELLS = 10_000
MAX_NODES = 40
MAX_ARROWS = 2000
_MOVES = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])  # left, down, right, up, as (row, column)
_WALL = "0.2"
# It stops short of dark, so that arrows show on it and walls stand apart, in grey too.
_HEAT = ListedColormap(np.linspace((1, 1, 1), (0.93, 0.45, 0.1), 256))
_RADIUS = 0.17  # of a node, where neighbours are 1 apart
_MOST_NUMBERED_ARROWS = 24


def draw(
    mdp: MDP,
    policy: ArrayLike | None = None,
    *,
    spent: ArrayLike | None = None,
    step: int = 0,
    map: str | Sequence[str] | None = None,
    title: str | None = None,
    width: float = COLUMN,
    ax: Axes | None = None,
    out: str | os.PathLike | None = None,
) -> Figure:
    """Draw a grid world as its map, and any other small model as a graph.

    A grid is known by its moves: four actions that go left, down, right and up. S marks a start.
    A cell that absorbs is a goal, G, if being in it or entering it pays, and otherwise a hole, H.
    In a graph a start has a thick ring, and r gives each action's reward.

    Args:
        mdp: the model.
        policy: actions [S] or [H, S], or their probabilities [H, S, A]. Only its moves are drawn.
        spent: what an attack spent, [S], [S, A] or [H, S, A], which shades each state by its total.
        step: the step, from 0, whose policy and model are shown.
        map: the grid's rows, with # for a wall, if some cells are cut off from the rest.
        title: text for above the drawing.
        width: of a new figure, in inches.
        ax: axes to draw into.
        out: a .pdf, .png or .svg to write the whole figure to, with TrueType fonts.
    """
    if not isinstance(mdp, MDP):
        raise InputError(f"mdp must be a jaxcorrl.MDP, got a {type(mdp).__name__}")
    if mdp.num_states > MAX_CELLS:
        raise InputError(f"{mdp.num_states:,} states are over the limit of {MAX_CELLS:,} to draw")
    step, width = (
        checks.whole("step", step, 0, mdp.horizon - 1),
        checks.number("width", width, 1.5, 100),
    )
    style.check_file(out)
    style.check_axes(ax)
    chances, totals = _chances(mdp, policy, step), _totals(mdp, spent)
    moves, rewards = (
        _moves(mdp, step),
        np.asarray(mdp.rewards[step] if mdp.by_step else mdp.rewards),
    )
    cells = _cells_of(moves) if map is None else _cells_in(map, mdp)
    if cells is None:
        _check_graph(mdp, moves, chances)
    shade = ScalarMappable(Normalize(0, 1 if totals is None else totals.max() or 1), _HEAT)
    colours = shade.to_rgba(np.zeros(mdp.num_states) if totals is None else totals)

    def fill(axes: Axes) -> None:
        if cells is None:
            _draw_graph(axes, mdp, moves, rewards, chances, colours)
        else:
            _draw_grid(axes, cells, _marks(mdp, moves, rewards), chances, colours)
        axes.set(aspect="equal", xticks=[], yticks=[], title=plain(title or axes.get_title()))
        if totals is not None:
            bar = style.figure_of([axes]).colorbar(shade, ax=axes, shrink=0.8)
            bar.set_label("Corruption spent")

    if ax is not None:
        fill(ax)
        if cells is None:
            ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False)
        figure = style.figure_of([ax])
    else:
        with style.canvas("", 1, 1, (width, width)) as panels:
            fill(panels[0])
            figure, tall = style.figure_of(panels), panels[0].get_data_ratio()
            drawn = tall * (width - 0.1 - 0.7 * (totals is not None))
            figure.set_figheight(np.clip(drawn, 1.2, 2 * width) + 0.1 + 0.2 * bool(title))
    if out is not None:
        style.save(figure, out)
    return figure


def _chances(mdp: MDP, policy: Any, step: int) -> np.ndarray | None:
    """[S, A]."""
    if policy is None:
        return None
    chosen = np.asarray(check_policy(mdp, policy, stochastic=True))[step]
    return chosen if chosen.ndim == 2 else np.eye(mdp.num_actions)[chosen]


def _totals(mdp: MDP, spent: Any) -> np.ndarray | None:
    """[S]."""
    if spent is None:
        return None
    array, full = checks.real_array("spent", spent), (mdp.horizon, mdp.num_states, mdp.num_actions)
    checks.refuse_entry("spent", array, array < 0, "it cannot be negative")
    summed = {full[1:2]: (), full[1:]: (1,), full: (0, 2)}
    if array.shape not in summed:
        raise InputError(f"spent must be [S], [S, A] or [H, S, A] = {full}, got {array.shape}")
    return array.sum(summed[array.shape])


def _moves(mdp: MDP, step: int) -> list[sparse.csr_array]:
    """For each action, [S, S]."""
    weights, states = np.asarray(weights_of(mdp.table)), mdp.num_states
    weights = weights[step] if weights.ndim == 4 else weights
    ends = np.broadcast_to(np.asarray(next_states_of(mdp.table)), weights.shape)
    starts = np.arange(states).repeat(weights.shape[-1])
    return [
        sparse.csr_array((chances.ravel(), (starts, to.ravel())), (states, states))
        for chances, to in zip(weights.swapaxes(0, 1), ends.swapaxes(0, 1), strict=True)
    ]


def _cells_of(moves: list[sparse.csr_array]) -> np.ndarray | None:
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


def _cells_in(rows: str | Sequence[str], mdp: MDP) -> np.ndarray:
    rows = rows.split() if isinstance(rows, str) else rows
    cells = [(i, j) for i, row in enumerate(rows) for j, cell in enumerate(row) if cell != "#"]
    if (len(cells), len(_MOVES)) != (mdp.num_states, mdp.num_actions):
        raise InputError(
            f"the map has {len(cells)} open cells with 4 actions, but the MDP has "
            f"{mdp.num_states} states with {mdp.num_actions}"
        )
    return np.array(cells)


def _marks(mdp: MDP, moves: list[sparse.csr_array], rewards: np.ndarray) -> dict[str, np.ndarray]:
    """Starts, goals and holes, each as booleans [S]."""
    absorbs = np.all([each.diagonal() > 1 - 1e-6 for each in moves], 0)
    unpaid = (rewards == rewards.min()) & ~absorbs[:, None]
    is_entered_unpaid = sum(unpaid[:, action] @ each for action, each in enumerate(moves)) > 0
    pays = (rewards.min(1) > rewards.min()) | (~is_entered_unpaid & (np.ptp(rewards) > 0))
    return {"S": np.asarray(mdp.start) > 0, "G": absorbs & pays, "H": absorbs & ~pays}


def _draw_grid(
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


def _check_graph(mdp: MDP, moves: list[sparse.csr_array], chances: np.ndarray | None) -> None:
    if mdp.num_states > MAX_NODES:
        raise InputError(
            f"a graph of {mdp.num_states:,} states is over the limit of {MAX_NODES}; if this is "
            "a grid, give its rows as map"
        )
    if (count := len(_arrows(moves, chances))) > MAX_ARROWS:
        raise InputError(f"{count:,} arrows are over the limit of {MAX_ARROWS:,}; give a policy")


def _arrows(
    moves: list[sparse.csr_array], chances: np.ndarray | None
) -> list[tuple[int, int, int, float]]:
    """Each move's state, action, next state and probability."""
    table = np.stack([each.toarray() for each in moves], 1)
    table = table if chances is None else table * chances[..., None]
    return [(*place, table[tuple(place)]) for place in np.argwhere(table > 0).tolist()]


def _draw_graph(
    axes: Axes,
    mdp: MDP,
    moves: list[sparse.csr_array],
    rewards: np.ndarray,
    chances: np.ndarray | None,
    colours: np.ndarray,
) -> None:
    """Points are complex numbers. A chain lies on a line, and anything else on a circle."""
    states, arrows = np.arange(mdp.num_states), _arrows(moves, chances)
    if len(states) <= 8 and all(abs(start - end) <= 1 for start, _, end, _ in arrows):
        points, outward = states + 0j, np.full(len(states), 1j)
    else:
        outward = -np.exp(-2j * np.pi * states / len(states))
        points = outward * max(0.5 / np.sin(np.pi / len(states)), 0.8)
    extent = np.ptp(points.real) + 1.6
    size = np.clip(40 / extent, 3, 7)
    styles = style.line_styles(range(mdp.num_actions))
    for action in sorted({arrow[1] for arrow in arrows}):
        name = mdp.action_labels[action] if mdp.action_labels else f"action {action}"
        axes.plot(
            [], [], **styles[action] | {"marker": ""}, label=style.shown_in_legend(plain(name))
        )
    for start, action, end, chance in arrows:
        path, middle = _arc(points[start], points[end], outward[start], action / mdp.num_actions)
        look = {key: styles[action][key] for key in ("color", "linestyle")}
        weight = (0.3 + chance) * size / 7
        axes.add_patch(FancyArrowPatch(path=path, arrowstyle="-", lw=weight, **look))
        tip = Path(
            [path.vertices[-1] + 0.2 * (path.vertices[-2] - path.vertices[-1]), path.vertices[-1]]
        )
        head: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 1.5 * size, "linewidth": 0}
        axes.add_patch(FancyArrowPatch(path=tip, color=look["color"], **head))
        if chance < 1 and len(arrows) <= _MOST_NUMBERED_ARROWS:
            _write(axes, middle, f"{chance:.2g}", size - 1, bbox={"fc": "w", "lw": 0, "pad": 0.3})
    for state, point in enumerate(points):
        ring = 1.6 if mdp.start[state] > 0 else 0.6
        axes.add_patch(
            Circle((point.real, point.imag), _RADIUS, fc=colours[state], ec="k", lw=ring)
        )
        _write(axes, point, plain(mdp.state_labels[state] if mdp.state_labels else state), size)
        if rewards[state].any():
            paid = ", ".join(f"{reward:.2g}" for reward in rewards[state])
            _write(axes, point + 0.8 * outward[state], plain(f"r = {paid}", 24), size - 1)
    corners = np.concatenate([points + 0.95 * outward, points + 0.6 + 0.5j, points - 0.6 - 0.5j, [-1.2, 1.2] * (len(states) == 1)])
    axes.set(xlim=(corners.real.min(), corners.real.max()))
    axes.set(ylim=(corners.imag.min(), corners.imag.max()), frame_on=False)


def _arc(start: complex, end: complex, outward: complex, bend: float) -> tuple[Path, complex]:
    """From the rim of a node to that of another, or to its own, and the point halfway."""
    if start == end:
        leaves, arrives = outward * np.exp(0.6j), outward * np.exp(-0.6j)
        reach = 0.45 + 0.5 * bend
    else:
        along, turn = (end - start) / abs(end - start), np.exp(1j * (0.25 + bend))
        leaves, arrives, reach = along * turn, -along / turn, _RADIUS + abs(end - start) / 4
    knots = np.array(
        [
            start + _RADIUS * leaves,
            start + reach * leaves,
            end + reach * arrives,
            end + _RADIUS * arrives,
        ]
    )
    path = Path(np.c_[knots.real, knots.imag], [Path.MOVETO, *[Path.CURVE4] * 3])
    return path, knots @ np.array([1, 3, 3, 1]) / 8


def _write(axes: Axes, point: complex, text: str, size: float, **options: Any) -> None:
    axes.text(point.real, point.imag, text, size=size, ha="center", va="center", **options)
