"""The table of a sweep's last episode, and CSV files."""

import re

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from jaxcorrl.results.cautions import could_miss, overflowed, unsettled
from jaxcorrl.results.intervals import limits_of, mean_and_band
from jaxcorrl.results.selection import cell_axes
from jaxcorrl.results.text import number, percent

FORMAT_VERSION = 2  # of every CSV file. In format 1, every interval was Student's.
_FORMULA = re.compile(r" *(?![-+]\d*\.?\d+([eE][-+]?\d+)?\Z)[-+=@\t\r]")


def summarise(dataset: xr.Dataset) -> pd.DataFrame:
    """One row per cell, at the last episode."""
    last, seeds = dataset.isel(episode=[-1]), dataset.sizes["seed"]
    mean, low, high = mean_and_band(last.regret, limits_of(last.regret, last))
    accounts = ("adversary_kind", "measure") if "adversary_kind" in last else ()
    has_overflowed, unit = overflowed(dataset), reward_unit(dataset)

    def means(*names: str) -> dict[str, xr.DataArray]:
        present = (name for name in names if name in last)
        return {name: last[name].astype(float).mean("seed", skipna=False) for name in present}

    # New columns come last, so that the earlier ones keep their places.
    columns = {
        "episodes": last.episode.item(),
        "seeds": seeds,
        "regret_mean": mean,
        "regret_low": low,
        "regret_high": high,
        "regret_max": last.regret.max("seed", skipna=False),
        **means("reward_corruption", "transition_corruption", "corrupted_episodes", "unconverged"),
        **({"overflowed": has_overflowed} if has_overflowed.any() else {}),
        "policy_set_gap": last.policy_set_gap,
        "engine": last.engine,
        "format_version": FORMAT_VERSION,
        **{name: last[name] for name in accounts if "seed" not in last[name].dims},
        **means("on_target"),
        "worst_seed": last.regret.fillna(np.inf).idxmax("seed").astype(int),
        "unsettled": unsettled(dataset, last.episode),
        "could_miss": could_miss(seeds),
        "reward_corruption_unit": unit,
        **means("corrupted_samples"),
    }
    cells = xr.Dataset(columns).isel(episode=0, drop=True)
    table = cells.to_dataframe(cell_axes(dataset)).reset_index()
    return table.assign(episodes=[int(each) for each in table.episodes])


def reward_unit(results: xr.Dataset | xr.DataArray) -> xr.DataArray:
    """How much of the user's reward a C^r of 1 is, in each cell. It is NaN if they do not say."""
    if isinstance(results, xr.Dataset) and "reward_high" in results:
        return (results.reward_high - results.reward_low).reset_coords(drop=True)
    return xr.DataArray(np.nan)


def unit_in_words(units: ArrayLike) -> str:
    """The unit of C^r in some cells, which is their model's range of rewards."""
    unit, *others = np.unique(units)
    return "unit: reward range" if others or np.isnan(unit) else f"unit: {number(unit)} reward"


def legend(summary: pd.DataFrame) -> str:
    """What the columns of a printed summary mean."""
    seeds = summary.seeds.iloc[0]
    return (
        "Regret is a mean with its 95% interval. A seed is unsettled if its regret still grew "
        f"about linearly at the end. With seeds = {seeds:,}, a failure in "
        f"{percent(could_miss(seeds))} of runs could be missed. "
        f"C^r is on the learners' scale ({unit_in_words(summary.reward_corruption_unit)})."
    )


def as_csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""

    def guarded(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    return table.map(guarded).to_csv(index=False, lineterminator="\n")
