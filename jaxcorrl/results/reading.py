"""`jc.table` and `jc.compare`."""

import numpy as np
import pandas as pd
import xarray as xr

from jaxcorrl.base.errors import InputError
from jaxcorrl.results import selection
from jaxcorrl.results.cautions import could_miss, unsettled
from jaxcorrl.results.derived import is_audit
from jaxcorrl.results.frames import Frame
from jaxcorrl.results.intervals import limits_of, mean_and_band, paired_difference, scarcest
from jaxcorrl.results.selection import Names, Results, Where
from jaxcorrl.results.text import label_of, whole_number
from jaxcorrl.results.words import title_for, what_is_averaged, words_for


def table(
    results: Results,
    rows: Names = None,
    columns: Names = None,
    *,
    variable: str = "regret",
    where: Where = None,
    over: str | None = None,
) -> Frame:
    """Means over seeds, with their 95% intervals.

    An axis that is not named is never averaged. It becomes a further level of the rows, apart from
    `episode`, of which the last is taken.

    Args:
        results: what `sweep` gives, its folder, an array computed from it, or your own `Run`s.
        rows: an axis or several, such as "learner", "episode" or "adversary.reward_budget".
        columns: the same, for the columns.
        variable: any variable of the results; or "corruption", which is C^r + C^p; or
            "excess_regret", which is the regret above that of the same seed's clean run.
        where: the value, or the list of values, to keep of some axes. Of `episode`, it takes the
            nearest record, with a warning that names it.
        over: an axis to average as well, such as "mdp" or "mdp.seed". The interval then treats its
            values as a random sample of a larger family, like the seeds.

    Returns:
        A DataFrame with `mean`, `low` and `high`, each over `columns`. The three share a cell when
        it is printed, and in `formatted()`, `to_markdown()` and `to_latex()`, where labels stay
        text. `unsettled` counts the seeds whose regret still grew about linearly, and `could_miss`
        is the rate of a failure that so many seeds could all escape.
    """
    results = selection.opened(results)
    whole = selection.variable_of(results, variable)
    down, across = selection.axes_named(whole, rows), selection.axes_named(whole, columns)
    values = selection.at_the_end(whole, down + across, where)
    over = selection.averaged_axis(values, over)
    down += selection.other_axes(values, [*down, *across, over])
    mean, low, high = mean_and_band(values, limits_of(whole, results), over)
    parts = {"mean": mean, "low": low, "high": high}
    name, note = str(values.name or "value"), ""
    if not _is_of_cells(results, variable):
        selection.warn_of_gaps(values)
        if (counts := _unsettled(results, values, over)) is not None:
            parts["unsettled"] = counts
        parts["could_miss"] = xr.DataArray(could_miss(values.sizes[scarcest(values, over)]))
        note = _note(results, values, over)
    frame = _frame(parts, down, across, name)
    frame.attrs = {"quantity": _quantity(results, values), "note": note}
    return frame


def compare(
    results: Results,
    first: str | float,
    second: str | float,
    *,
    along: str = "learner",
    variable: str = "regret",
    where: Where = None,
    over: str | None = None,
) -> Frame:
    """The mean of `first` less `second`, paired by seed, in each other cell of the results.

    A seed has the same key in every cell of a sweep. The last episode is taken, unless `where`
    names others. Nothing is corrected for the number of rows.

    Args:
        results: what `sweep` gives, its folder, an array computed from it, or your own `Run`s.
        first: a learner's label, or a value of the axis `along`.
        second: another.
        along: the axis on which the two lie, such as "adversary.reward_budget".
        variable: as in `table`.
        where: as in `table`.
        over: as in `table`. A pair then shares its model as well as its seed.

    Returns:
        A DataFrame like `table`'s, with `difference`; `low` and `high`, its 95% interval; the
        two-sided `p_value`, which is under 0.05 just when that interval leaves out 0; `seeds`,
        and with `over` also `models`; `unsettled_first` and `unsettled_second`; and `could_miss`.
    """
    results = selection.opened(results)
    whole = selection.variable_of(results, variable)
    axis = selection.axis_named(whole, along)
    values = selection.at_the_end(whole, [axis], where)
    places = [selection.place_of(values[axis], each) for each in (first, second)]
    if places[0] == places[1]:
        raise InputError(f"first and second are both {first}; name two values of {axis}")
    if (seeds := values.sizes["seed"]) < 2:
        raise InputError("one seed says nothing of a difference's error; run more seeds")
    pair = values.isel({axis: places}).astype(float)
    over = selection.averaged_axis(values, over)
    down = selection.other_axes(pair, [axis, over])
    selection.warn_of_gaps(pair, may_lack=False)
    found = paired_difference(pair.where(np.isfinite(pair)), axis, limits_of(whole, results), over)
    parts = dict(zip(("difference", "low", "high", "p_value"), found, strict=True))
    parts["seeds"] = xr.DataArray(seeds)
    if over:
        parts["models"] = xr.DataArray(pair.sizes[over])
    if (counts := _unsettled(results, pair, over)) is not None:
        parts["unsettled_first"] = counts.isel({axis: 0}, drop=True)
        parts["unsettled_second"] = counts.isel({axis: 1}, drop=True)
    parts["could_miss"] = xr.DataArray(could_miss(pair.sizes[scarcest(pair, over)]))
    labels = list(map(label_of, pair[axis].values))
    frame = _frame(parts, down, [], " - ".join(labels))
    frame.attrs = {"note": _note(results, pair, over, f": {' less '.join(labels)}, seed by seed")}
    return frame


def _is_of_cells(results: xr.Dataset | xr.DataArray, variable: str) -> bool:
    """Whether a variable, such as V*, has one value for all the seeds of a cell."""
    if not (isinstance(results, xr.Dataset) and variable in results and "seed" in results.dims):
        return False
    return "seed" not in results[variable].dims


def _quantity(results: xr.Dataset | xr.DataArray, values: xr.DataArray) -> str:
    """An array keeps its name through arithmetic, so only a dataset's names can be trusted."""
    return words_for(str(values.name)) if isinstance(results, xr.Dataset) else "mean"


def _note(
    results: xr.Dataset | xr.DataArray, values: xr.DataArray, over: str | None, how: str = ""
) -> str:
    """What the numbers are, for under a printed table."""
    what = title_for(str(values.name)) if isinstance(results, xr.Dataset) else "Values"
    if values.sizes.get("episode") == 1:
        what += f" at episode {whole_number(values.episode.item())}"
    averaged = what_is_averaged(values.sizes["seed"], over, values.sizes.get(over, 1))
    bound = " An attack that was not tried may do more harm." if is_audit(results) else ""
    return f"{what}{how}. {averaged}.{bound}"


def _unsettled(
    results: xr.Dataset | xr.DataArray, values: xr.DataArray, over: str | None
) -> xr.DataArray | None:
    """The unsettled seeds in the cells of `values`, if the results hold the regret over time."""
    regret = results.get("regret") if isinstance(results, xr.Dataset) else results
    if regret is None or regret.name != "regret" or "episode" not in values.dims:
        return None
    regret = selection.variable_of(regret, "regret")
    limits = limits_of(regret, results)
    # An array that was computed from the regret may keep its name.
    if limits.low != 0 or limits.is_count or not set(regret.dims) <= set(values.dims):
        return None
    own = xr.Dataset({"regret": regret})
    if isinstance(results, xr.Dataset) and "uniform_value" in results:
        own = own.assign(results[["optimal_value", "uniform_value"]].reset_coords(drop=True))
    cells = {axis: values[axis] for axis in regret.dims if axis != "episode"}
    counts = unsettled(own.sel(cells), values.episode).broadcast_like(
        values.isel(seed=0, drop=True)
    )
    return counts.sum(over, skipna=False) if over else counts


def _frame(parts: dict[str, xr.DataArray], down: list[str], across: list[str], name: str) -> Frame:
    """Each part over the columns `across`. Axes that are not named have one value."""
    cells = next(iter(parts.values()))
    index = _index(cells, down) if down else pd.Index([name])
    heads = _index(cells, across) if across else None

    def block(part: xr.DataArray) -> pd.DataFrame:
        ordered = part.broadcast_like(cells).transpose(..., *down, *across)
        return pd.DataFrame(ordered.values.reshape(len(index), -1), index, heads)

    joined = pd.concat({head: block(part) for head, part in parts.items()}, axis=1)
    return Frame(joined if across else joined.droplevel(1, axis=1))


def _index(cells: xr.DataArray, axes: list[str]) -> pd.Index:
    indexes = [cells.get_index(axis) for axis in axes]
    return pd.MultiIndex.from_product(indexes) if len(axes) > 1 else indexes[0]
