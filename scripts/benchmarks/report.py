"""A section's record, and the plot of them all."""

import importlib
from pathlib import Path
from typing import Any

import jax
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, ScalarFormatter

_SIZES = {
    "seeds": "Seeds",
    "T": "Episodes, T",
    "S": "States, S",
    "H": "Horizon, H",
    "grid": "States of a grid,\n32 seeds of 64 episodes",
}


def measure(module: str, section: str, environments: Path | None) -> dict[str, Any]:
    function = getattr(importlib.import_module(f"benchmarks.{module}"), section)
    rows = function(environments)
    # Asked last, so that a section's own child processes find the accelerator free.
    device = jax.devices()[0].device_kind
    return {"title": function.__doc__, "jax": jax.__version__, "device": device, "rows": rows}


def plot_scaling(record: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(10.5, 4.6), layout="constrained")
    figure.suptitle(f"{record['title']} ({record['device']})", fontsize=11)
    panels = figure.subplots(2, len(_SIZES), sharex="col", sharey="row")
    for column, (size, label) in zip(panels.T, _SIZES.items(), strict=True):
        rows = [row for row in record["rows"] if row["size"] == size]
        values = [row["value"] for row in rows]
        for axes, cost in zip(column, ("seconds", "MB"), strict=True):
            axes.loglog(values, [row[cost] for row in rows], "o-", color="#0072B2")
            axes.set_xticks(values)
            axes.xaxis.set(major_formatter=ScalarFormatter(), minor_locator=NullLocator())
            axes.grid(alpha=0.3)
        column[-1].set_xlabel(label)
    panels[0, 0].set_ylabel("Time, s")
    panels[1, 0].set_ylabel("The program's memory, MB")
    figure.savefig(path, dpi=130)
