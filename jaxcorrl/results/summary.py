"""Means over seeds, and the table of an experiment's last episode."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

FORMAT_VERSION = 1  # of summary.csv and attack.csv
_FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")


def mean_and_band(values: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray, xr.DataArray]:
    """The mean over seeds, and its 95% Student interval, which is NaN for one seed."""
    values, seeds = values.astype(float), values.sizes["seed"]
    with np.errstate(invalid="ignore"):  # An overflowed regret has no interval.
        mean, half_width = values.mean("seed", skipna=False), np.nan
        if seeds > 1:
            error = values.std("seed", ddof=1, skipna=False) / np.sqrt(seeds)
            half_width = special.stdtrit(seeds - 1, 0.975) * error
    return mean, mean - half_width, mean + half_width


def grid_axes(dataset: xr.Dataset) -> list[str]:
    """The dimensions that tell the cells apart."""
    return [str(axis) for axis in dataset.regret.dims if axis not in ("seed", "episode")]


def summarise(dataset: xr.Dataset) -> pd.DataFrame:
    """One row per cell, at the last episode."""
    last = dataset.isel(episode=-1, drop=True)
    mean, low, high = mean_and_band(last.regret)
    means = ("reward_corruption", "transition_corruption", "corrupted_episodes", "unconverged")
    accounts = ("adversary_kind", "measure") if "adversary_kind" in last else ()
    overflowed = np.isinf(dataset.regret).any(("seed", "episode")) | last.get("overflowed", False)
    columns = {
        "episodes": float(dataset.episode[-1]),
        "seeds": last.sizes["seed"],
        "regret_mean": mean,
        "regret_low": low,
        "regret_high": high,
        "regret_max": last.regret.max("seed", skipna=False),
        **{name: mean_and_band(last[name])[0] for name in means if name in last},
        **({"overflowed": overflowed} if overflowed.any() else {}),
        "policy_set_gap": last.policy_set_gap,
        "engine": last.engine,
        "format_version": FORMAT_VERSION,
        # Later columns come last, so that the earlier ones keep their places.
        **{name: last[name] for name in accounts if "seed" not in last[name].dims},
        **{name: mean_and_band(last[name])[0] for name in ("on_target",) if name in last},
        "worst_seed": last.regret.fillna(np.inf).idxmax("seed").astype(int),
    }
    table = xr.Dataset(columns).to_dataframe(grid_axes(dataset)).reset_index()
    return table.assign(episodes=[int(each) for each in table.episodes])


def cautions(summary: pd.DataFrame) -> Iterator[str]:
    """What a reader of these numbers must know."""
    for label, rows in summary.groupby("learner", sort=False):
        if (gap := rows.policy_set_gap.max()) > 0:
            yield (
                f"the best policy open to {label} is {gap:.4g} short of V*, which it loses in "
                "every episode"
            )
        if "unconverged" in rows and (missed := rows.unconverged.max()) > 0:
            yield (
                f"the solver of {label} did not converge in up to {missed:.3g} episodes a seed; "
                "see the variable unconverged"
            )
        overflowed = rows.get("overflowed", pd.Series(False, rows.index))
        if overflowed.any():
            yield (
                f"the regret of {label} overflows its floating-point type; scale the rewards "
                "down, or set JAX_ENABLE_X64=1"
            )
        if (rows.regret_mean.isna() & ~overflowed).any():
            yield f"{label} has a regret of NaN: it gave a policy or a phase that cannot be played"
    if summary[["reward_corruption", "transition_corruption"]].isna().any(axis=None):
        yield (
            "the corruption is NaN: the attack asked for a model that is no MDP, or for a move "
            "beyond its reach"
        )


def as_csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""

    def guarded(value: object) -> object:
        is_formula = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_MARKS)
        return f"'{value}" if is_formula else value

    return table.map(guarded).to_csv(index=False, lineterminator="\n")
