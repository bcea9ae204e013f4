"""DataFrames of estimates, which print each with its interval and keep their labels as text."""

import math
import numbers
import os
from collections.abc import Callable, Hashable
from typing import IO, Any

import numpy as np
import pandas as pd

from jaxcorrl.results import text
from jaxcorrl.results.text import NumberFormat, label_of

Destination = str | os.PathLike | IO[str] | None
_FORMULAS = {"C^r": "$C^r$", "C^p": "$C^p$"}  # headings that are mathematics
_PARTS_OF_A_TABLE = {"mean", "low", "high", "unsettled", "could_miss"}
_NOTHING_CUT = ("display.max_colwidth", None, "display.max_columns", None)


class Frame(pd.DataFrame):
    """What `table` and `compare` give. It stays one when it is sliced, sorted or renamed."""

    @property
    def _constructor(self) -> type["Frame"]:
        return Frame

    @property
    def _constructor_sliced(self) -> type["Column"]:
        return Column

    def formatted(self, float_format: NumberFormat | str | None = None) -> "Frame":
        """Text, with an estimate and its interval in one cell, rounded as the interval warrants."""
        return Frame(self._as_text(float_format))

    def to_markdown(
        self,
        buf: Destination = None,
        *,
        index: bool = True,
        floatfmt: str | None = None,
        **options: Any,
    ) -> str | None:
        """Pandas' `to_markdown` of `formatted()`, in which labels stay text."""

        def label(value: object) -> str:
            return text.markdown_text(label_of(value))

        def heading(name: Hashable) -> str:
            parts = name if isinstance(name, tuple) else (name,)
            return ", ".join(label(part) for part in parts if part not in (None, ""))

        cells = self._as_text(f"{{:{floatfmt}}}".format if floatfmt else None, label)
        labels = cells.index.to_frame().astype(object).map(label).to_numpy()
        names = cells.index.names
        if not index:
            labels, names = labels[:, :0], []
        flat = pd.DataFrame(
            np.hstack([labels, cells.to_numpy()]),
            columns=list(map(heading, [*names, *cells.columns])),
        )
        sides = ["left"] * len(names) + ["right"] * cells.shape[1]
        usual = {"disable_numparse": True, "colalign": sides if len(flat) else None}
        return flat.to_markdown(buf, index=False, **usual | options)

    def to_latex(
        self,
        buf: Destination = None,
        *,
        escape: bool | None = True,
        float_format: NumberFormat | str | None = None,
        **options: Any,
    ) -> str | None:
        """Pandas' `to_latex` of `formatted()`. It needs the package booktabs.

        With `escape=False` the labels are read as LaTeX, as a `caption` always is.
        """

        def label(value: object) -> str:
            return label_of(value) if escape is False else text.latex_text(label_of(value))

        cells = self._as_text(float_format, label, text.latex_formula)
        cells.index = _relabelled(cells.index, label)
        cells.columns = _relabelled(cells.columns, lambda x: _FORMULAS.get(str(x)) or label(x))
        levels = cells.index.nlevels if options.get("index", True) else 0
        sides = "l" * levels + "r" * cells.shape[1]
        usual = {"column_format": sides, "multirow": False, "multicolumn_format": "c"}
        return cells.to_latex(buf, escape=False, **usual | options)

    def __repr__(self) -> str:
        with pd.option_context(*_NOTHING_CUT, "display.expand_frame_repr", False):
            return repr(self._for_display())

    def _repr_html_(self) -> str | None:
        with pd.option_context(*_NOTHING_CUT, "display.html.use_mathjax", False):
            return self._for_display()._repr_html_()

    def _for_display(self) -> pd.DataFrame:
        return self._as_text() if self._centre() else pd.DataFrame(self)

    def _under(self, head: str) -> list[Hashable]:
        """The columns that lie under a heading of the first level."""
        columns = self.columns[self.columns.get_level_values(0) == head]
        return [column[1:] if isinstance(column, tuple) else () for column in columns]

    def _centre(self) -> str | None:
        """The estimates' heading, if each still has its `low` and `high`, in the same order."""
        for name in ("mean", "difference"):
            if self._under(name) and self._under(name) == self._under("low") == self._under("high"):
                return name
        return None

    def _as_text(
        self,
        float_format: NumberFormat | str | None = None,
        label: Callable[[object], str] = label_of,
        formula: Callable[[str], str] = str,
    ) -> pd.DataFrame:
        """Each cell as text. Words pass through `label`, and numbers through `formula`."""
        show = float_format.__mod__ if isinstance(float_format, str) else float_format
        heads, values = self.columns.get_level_values(0), self.astype(object).to_numpy()

        def cell(value: object, head: Hashable) -> str:
            if isinstance(value, bool) or not isinstance(value, numbers.Real):
                return label(value)
            return formula(_number(value, head, show))

        def estimate(mean: float, low: float, high: float) -> str:
            return formula(text.estimate(mean, low, high, show=show))

        cells = _each(cell, values, heads.to_numpy(object))
        if not (centre := self._centre()):
            return pd.DataFrame(cells, self.index, self.columns)
        estimates = _each(estimate, *(values[:, heads == x] for x in (centre, "low", "high")))
        if self.columns.nlevels > 1 and set(heads) <= _PARTS_OF_A_TABLE:
            return self._as_grid(estimates, cells)
        cells[:, heads == centre] = estimates
        kept = ~heads.isin(["low", "high"])
        return pd.DataFrame(cells[:, kept], self.index, self.columns[kept])

    def _as_grid(self, estimates: np.ndarray, cells: np.ndarray) -> pd.DataFrame:
        """A table with `columns`, in which a cell names its unsettled seeds if it has any."""
        if self._under("unsettled") == self._under("mean"):
            for place, count in np.ndenumerate(self["unsettled"].to_numpy(float)):
                estimates[place] += f", {count:,.0f} unsettled" if count > 0 else ""
        grid = pd.DataFrame(estimates, self.index, self["mean"].columns)
        if self._under("could_miss"):
            blanks = [""] * (grid.columns.nlevels - 1)
            column = list(self.columns.get_level_values(0)).index("could_miss")
            grid[("could_miss", *blanks) if blanks else "could_miss"] = cells[:, column]
        return grid


class Column(pd.Series):
    """A column of a `Frame`, whose labels stay text in Markdown and LaTeX as well."""

    @property
    def _constructor(self) -> type["Column"]:
        return Column

    @property
    def _constructor_expanddim(self) -> type[Frame]:
        return Frame

    def to_latex(self, buf: Destination = None, **options: Any) -> str | None:
        return self.to_frame().to_latex(buf, **options)


def _each(function: Callable[..., str], *arrays: np.ndarray) -> np.ndarray:
    """The text that a function makes of each entry of arrays that broadcast together."""
    entries = np.broadcast(*arrays)
    return np.array([function(*entry) for entry in entries], object).reshape(entries.shape)


def _number(value: numbers.Real, head: Hashable, show: NumberFormat | None) -> str:
    if isinstance(value, numbers.Integral):
        return str(value)
    real = float(value)
    if head == "could_miss":
        return text.percent(real)
    if show and math.isfinite(real) and not str(head).startswith("unsettled"):
        return show(real)
    return text.number(real) if head == "p_value" else text.number(real, text.ALL_DIGITS)


def _relabelled(index: pd.Index, label: Callable[[object], str]) -> pd.Index:
    names = [name if name is None else label(name) for name in index.names]
    levels = [index.get_level_values(at).map(label) for at in range(index.nlevels)]
    joined = pd.MultiIndex.from_arrays(levels, names=names)
    return joined if index.nlevels > 1 else joined.get_level_values(0)
