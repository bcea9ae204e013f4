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
from scipy import sparse

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.figures import graphs, grids, style
from jaxcorrl.figures.style import COLUMN, plain
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.policies import check_policy
from jaxcorrl.tabular.transitions import next_states_of, weights_of

MAX_CELLS = 10_000
# It stops short of dark, so that arrows show on it and walls stand apart, in grey too.
_HEAT = ListedColormap(np.linspace((1, 1, 1), (0.93, 0.45, 0.1), 256))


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
    cells = grids.cells_of(moves) if map is None else grids.cells_in(map, mdp)
    if cells is None:
        graphs.check_graph(mdp, moves, chances)
    shade = ScalarMappable(Normalize(0, 1 if totals is None else totals.max() or 1), _HEAT)
    colours = shade.to_rgba(np.zeros(mdp.num_states) if totals is None else totals)

    def fill(axes: Axes) -> None:
        if cells is None:
            graphs.draw_graph(axes, mdp, moves, rewards, chances, colours)
        else:
            grids.draw_grid(axes, cells, grids.marks_of(mdp, moves, rewards), chances, colours)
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
    """The probability [S, A] that the policy gives each action at that step."""
    if policy is None:
        return None
    chosen = np.asarray(check_policy(mdp, policy, stochastic=True))[step]
    return chosen if chosen.ndim == 2 else np.eye(mdp.num_actions)[chosen]


def _totals(mdp: MDP, spent: Any) -> np.ndarray | None:
    """What was spent in each state, [S]."""
    if spent is None:
        return None
    array, full = checks.real_array("spent", spent), (mdp.horizon, mdp.num_states, mdp.num_actions)
    checks.refuse_entry("spent", array, array < 0, "it cannot be negative")
    summed = {full[1:2]: (), full[1:]: (1,), full: (0, 2)}
    if array.shape not in summed:
        raise InputError(f"spent must be [S], [S, A] or [H, S, A] = {full}, got {array.shape}")
    return array.sum(summed[array.shape])


def _moves(mdp: MDP, step: int) -> list[sparse.csr_array]:
    """The transitions at that step, as a matrix [S, S] for each action."""
    weights, states = np.asarray(weights_of(mdp.table)), mdp.num_states
    weights = weights[step] if weights.ndim == 4 else weights
    ends = np.broadcast_to(np.asarray(next_states_of(mdp.table)), weights.shape)
    starts = np.arange(states).repeat(weights.shape[-1])
    return [
        sparse.csr_array((chances.ravel(), (starts, to.ravel())), (states, states))
        for chances, to in zip(weights.swapaxes(0, 1), ends.swapaxes(0, 1), strict=True)
    ]
