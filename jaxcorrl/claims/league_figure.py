"""The league's standings, and their figure."""

import pandas as pd
from matplotlib.figure import Figure

from jaxcorrl.figures.style import (
    PAGE,
    Style,
    canvas,
    figure_of,
    line_styles,
    log_scale,
    plain,
    power_of_ten,
)

_FILLED = 8  # markers are hollow after so many, when the colours repeat


def standings(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each MDP, length and learner, from the winner down, with its better preset."""

    def standing(rows: pd.DataFrame) -> dict[str, object]:
        worst = rows.loc[rows["mean"].idxmax()]
        return worst[["mdp", "episode", "learner", "seeds"]].to_dict() | {
            "name": worst.learner.partition(":")[0],
            "clean": rows["mean"][rows.adversary == "none"].item(),
            "attack": worst.adversary,
            "attacked": worst["mean"],
            "worst_seed_regret": rows.worst_seed_regret.max(),
            "loss": rows.extra_per_unit.max(),
        }

    return pd.concat(
        pd.DataFrame(standing(own) for _, own in rows.groupby("learner", sort=False))
        .sort_values("attacked", kind="stable")
        .drop_duplicates("name")
        for _, rows in table.reset_index(drop=True).groupby(["mdp", "episode"], sort=False)
    )


def figure(table: pd.DataFrame) -> Figure:
    """A row of panels for each length, and a column for each MDP."""
    rounds = standings(table).groupby(["mdp", "episode"], sort=False)
    styles, columns = line_styles(table.learner.str.partition(":")[0]), table.mdp.nunique()
    note = "Means over seeds. Down and to the left is better."
    with canvas("", len(rounds), columns, (PAGE / 3, 2.3), note=note) as panels:
        for axes, ((mdp, length), rows) in zip(panels, rounds, strict=True):
            for index, (name, style) in enumerate(styles.items()):
                if len(own := rows[rows.name == name]):
                    fill = "full" if index < _FILLED else "none"
                    dot: Style = style | {"linestyle": "", "fillstyle": fill, "markersize": 5}
                    axes.plot(own.clean, own.loss, label=plain(name), **dot)
            log_scale(axes, "x", rows.clean)
            log_scale(axes, "y", rows.loss)
            axes.margins(0.1)
            axes.set(title=f"{plain(mdp)}, T = {power_of_ten(length)}", xlabel="Clean regret")
        for axes in panels[::columns]:
            axes.set_ylabel("Worst extra regret per unit of C")
    return figure_of(panels)
