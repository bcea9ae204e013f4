"""A small model, drawn as a graph."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.path import Path
from scipy import sparse

from jaxcorrl.base.errors import InputError
from jaxcorrl.figures import style
from jaxcorrl.figures.style import plain
from jaxcorrl.tabular.mdp import MDP

MAX_NODES = 40
MAX_ARROWS = 2000
_RADIUS = 0.17  # of a node, where neighbours are 1 apart
_MOST_NUMBERED_ARROWS = 24


def check_graph(mdp: MDP, moves: list[sparse.csr_array], chances: np.ndarray | None) -> None:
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
    return [(s, a, end, table[s, a, end]) for s, a, end in np.argwhere(table > 0).tolist()]


def draw_graph(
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
    styles = style.line_styles(range(mdp.num_actions)).values()
    looks = [{key: each[key] for key in ("color", "linestyle")} for each in styles]
    for action in sorted({arrow[1] for arrow in arrows}):
        name = mdp.action_labels[action] if mdp.action_labels else f"action {action}"
        label = style.shown_in_legend(plain(name))
        axes.plot([], [], label=label, **looks[action])
    for start, action, end, chance in arrows:
        path, middle = _arc(points[start], points[end], outward[start], action / mdp.num_actions)
        look, weight = looks[action], (0.3 + chance) * size / 7
        axes.add_patch(FancyArrowPatch(path=path, arrowstyle="-", lw=weight, **look))
        before, last = np.asarray(path.vertices)[-2:]
        tip = Path([last + 0.2 * (before - last), last])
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
    corners = np.concatenate(
        [
            points + 0.95 * outward,
            points + 0.6 + 0.5j,
            points - 0.6 - 0.5j,
            [-1.2, 1.2] if len(states) == 1 else [],
        ]
    )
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
