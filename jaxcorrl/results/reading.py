"""`jc.table` and `jc.compare`."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.results import selection
from jaxcorrl.results.frames import Frame
from jaxcorrl.results.selection import Names, Results, Where
from jaxcorrl.results.summary import mean_and_band

RESAMPLES = 9999
# With fewer, chance alone makes all the differences agree in sign over 5% of the time.
_ENOUGH_SEEDS = 6
_VALUES_AT_ONCE = 2**22


def table(
    results: Results,
    rows: Names = None,
    columns: Names = None,
    *,
    variable: str = "regret",
    where: Where = None,
) -> Frame:
    """Means over seeds, with their 95% Student intervals.

    Only seeds are averaged. An axis that is not named becomes a further level of the rows, apart
    from `episode`, of which the last is taken.

    Args:
        results: what `sweep` gives, its folder, or an array computed from it.
        rows: an axis or several, such as "learner", "episode" or "adversary.reward_budget".
        columns: the same, for the columns.
        variable: any variable of the results.
        where: the value, or the list of values, to keep of some axes.

    Returns:
        A DataFrame with `mean`, `low` and `high`, each over `columns`. The three share a cell when
        it is printed, in its `formatted()`, and in its `to_latex()`, where labels stay text.
    """
    values = selection.variable_of(results, variable)
    down, across = selection.axes_named(values, rows), selection.axes_named(values, columns)
    values = selection.at_the_end(values, down + across, where)
    down += selection.other_axes(values, down + across)
    selection.warn_of_gaps(values)
    index, heads = _rows(values, down, str(values.name or "value")), _cells(values, across)
    parts = {
        name: pd.DataFrame(_flat(part, down + across).reshape(len(index), -1), index, heads)
        for name, part in zip(("mean", "low", "high"), mean_and_band(values), strict=True)
    }
    joined = pd.concat(parts, axis=1)
    return Frame(joined if across else joined.droplevel(1, axis=1))


def compare(
    results: Results,
    first: str | float,
    second: str | float,
    *,
    along: str = "learner",
    variable: str = "regret",
    where: Where = None,
    seed: int = 0,
) -> Frame:
    """The mean of `first` less `second`, paired by seed, in each other cell of the results.

    A seed has the same key in every cell of a sweep. The last episode is taken, unless `where`
    names others. Nothing is corrected for the number of rows.

    Args:
        results: what `sweep` gives, its folder, or an array computed from it.
        first: a learner's label, or a value of the axis `along`.
        second: another.
        along: the axis on which the two lie, such as "adversary.reward_budget".
        variable: any variable of the results.
        where: the value, or the list of values, to keep of some axes.
        seed: of the resampling.

    Returns:
        A DataFrame like `table`'s, with `difference`; `low` and `high`, its 95% percentile
        bootstrap interval; `p_value`, of the two-sided test that flips the signs of the seeds'
        differences; and `seeds`.
    """
    values = selection.variable_of(results, variable)
    axis, seed = selection.axis_named(values, along), checks.whole("seed", seed, low=0)
    values = selection.at_the_end(values, [axis], where)
    places = [selection.place_of(values[axis], each) for each in (first, second)]
    if places[0] == places[1]:
        raise InputError(f"first and second are both {first}; name two values of {axis}")
    if (seeds := values.sizes["seed"]) < 2:
        raise InputError("one seed says nothing of a difference's error; run more seeds")
    if seeds < _ENOUGH_SEEDS:
        warnings.warn(
            f"{seeds} seeds cannot show a difference at 95%, and the bootstrap's interval is too "
            "narrow; go by p_value, or run more seeds",
            stacklevel=2,
        )
    pair = values.isel({axis: places}).astype(float)
    selection.warn_of_gaps(pair, may_lack=False)
    others, pair = selection.other_axes(pair, [axis]), pair.where(np.isfinite(pair))
    differences = pair.isel({axis: 0}, drop=True) - pair.isel({axis: 1}, drop=True)
    return Frame(
        [_paired(each, seed) for each in _flat(differences, [*others, "seed"]).reshape(-1, seeds)],
        _rows(pair, others, " - ".join(map(selection.label_of, pair[axis].values))),
        ["difference", "low", "high", "p_value"],
    ).assign(seeds=seeds)


def _paired(differences: np.ndarray, seed: int) -> tuple[float, ...]:
    """Each cell is resampled alike, so that its row does not depend on the others."""
    if np.isnan(differences).any():
        return (np.nan,) * 4
    sizes = {"n_resamples": RESAMPLES, "batch": max(_VALUES_AT_ONCE // len(differences), 1)}
    # Not BCa, which has no answer when all the differences are equal.
    drawn = stats.bootstrap((differences,), np.mean, method="percentile", rng=seed, **sizes)
    flipped = stats.permutation_test(
        (differences,), np.mean, permutation_type="samples", rng=seed, **sizes
    )
    return differences.mean(), *drawn.confidence_interval, flipped.pvalue


def _flat(values: xr.DataArray, axes: list[str]) -> np.ndarray:
    """In the order of `axes`. Any other has one value."""
    return values.transpose(..., *axes).values.ravel()


def _cells(values: xr.DataArray, axes: list[str]) -> pd.Index | None:
    indexes = [values.get_index(axis) for axis in axes]
    return pd.MultiIndex.from_product(indexes) if len(axes) > 1 else next(iter(indexes), None)


def _rows(values: xr.DataArray, axes: list[str], otherwise: str) -> pd.Index:
    return _cells(values, axes) if axes else pd.Index([otherwise])
