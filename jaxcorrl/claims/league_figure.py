"""The league as coloured tables."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from jaxcorrl.figures.style import canvas, figure_of

_MEASURES = {"mean": "mean", "worst_5_percent": "mean of the worst 5% of seeds"}


def league_figure(table: pd.DataFrame, title: str) -> Figure:
    """A row of panels for each MDP."""
    by_mdp = table.groupby("mdp", sort=False)
    size = (5.2, 1.5 + 0.17 * table.learner.nunique())
    with canvas(title, 2 * len(by_mdp), 2, size, sharey="row") as panels:
        for (mdp, rows), *pair in zip(by_mdp, panels[::2], panels[1::2], strict=True):
            scale = LogNorm(
                max(rows["mean"].min(), 1), max(rows.worst_5_percent.max(), 2), clip=True
            )
            for axes, (column, meaning) in zip(pair, _MEASURES.items(), strict=True):
                cells = rows.pivot(index="learner", columns="adversary", values=column)
                _draw(axes, cells.loc[rows.learner.unique(), rows.adversary.unique()], scale)
                length, seeds = rows.episode.iloc[0], rows.seeds.iloc[0]
                axes.set_title(f"{mdp}, T = {length:,.0f}, {seeds} seeds\n{meaning}")
            figure_of(panels).colorbar(pair[1].images[0], label="Regret")
    return figure_of(panels)


def _draw(axes: Axes, cells: pd.DataFrame, scale: LogNorm) -> None:
    axes.imshow(cells, cmap="cividis_r", norm=scale, aspect="auto")
    for (row, column), value in np.ndenumerate(cells.to_numpy()):
        if not np.isnan(value):
            ink = "white" if scale(max(value, 1)) > 0.45 else "black"
            text = f"{value:.0f}" if value >= 10 else f"{value:.1f}"
            axes.text(column, row, text, color=ink, fontsize=7, ha="center", va="center")
    for row in np.flatnonzero(cells.isna().all(axis=1)).tolist():
        axes.text(0, row, "cannot serve this MDP", color="0.3", fontsize=7, va="center")
    axes.set_yticks(range(len(cells)), cells.index, fontsize=8)
    axes.set_xticks(range(cells.shape[1]), cells.columns, fontsize=8, rotation=30, ha="right")
