"""A section's record, and the plot of them all."""

import importlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
from matplotlib.ticker import NullLocator, ScalarFormatter

from jaxcorrl.figures.style import COLOURS, PAGE, canvas, figure_of, plain, save

_SIZES = {
    "seeds": "Seeds",
    "T": "Episodes, T",
    "S": "States, S",
    "H": "Horizon, H",
    "grid": "States of a grid\n(32 seeds, T = 64)",
}


def measure(module: str, section: str, environments: Path | None) -> dict[str, Any]:
    function = getattr(importlib.import_module(f"benchmarks.{module}"), section)
    rows = function(environments)
    # Asked last, so that a section's own child processes find the accelerator free.
    device = jax.devices()[0].device_kind
    return {"title": function.__doc__, "jax": jax.__version__, "device": device, "rows": rows}


def plot_scaling(record: dict[str, Any], path: Path) -> None:
    note, count = plain(f"{record['title']} ({record['device']})"), len(_SIZES)
    size = (PAGE / count, 1.75)
    with canvas("", 2 * count, count, size, note=note, sharex="col", sharey="row") as panels:
        _draw_costs(np.reshape(panels, (2, count)), record)
    save(figure_of(panels), path)


def _draw_costs(panels: np.ndarray, record: dict[str, Any]) -> None:
    for column, (size, label) in zip(panels.T, _SIZES.items(), strict=True):
        rows = [row for row in record["rows"] if row["size"] == size]
        values = [row["value"] for row in rows]
        for axes, cost in zip(column, ("seconds", "MB"), strict=True):
            axes.loglog(values, [row[cost] for row in rows], "o-", color=COLOURS[0])
            axes.set_xticks(values)
            axes.xaxis.set(major_formatter=ScalarFormatter(), minor_locator=NullLocator())
            axes.grid(alpha=0.3)
        column[-1].set_xlabel(label)
    panels[0, 0].set_ylabel("Time, s")
    panels[1, 0].set_ylabel("The program's memory, MB")
