"""DataFrames of estimates, which print each with its interval and keep their labels as text."""

import contextlib
import html
import itertools
import math
import numbers
import os
import textwrap
from collections.abc import Callable, Hashable
from typing import IO, Any

import numpy as np
import pandas as pd

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.results import text
from jaxcorrl.results.samples import least_p_value
from jaxcorrl.results.text import NumberFormat, label_of
from jaxcorrl.results.words import ROLES, words_for

Destination = str | os.PathLike | IO[str] | None
_FORMULAS = {"C^r": "$C^r$", "C^p": "$C^p$"}  # headings that are mathematics
_PARTS_OF_A_TABLE = {"mean", "low", "high", "unsettled", "could_miss"}
_NOTHING_CUT = {
    "display.max_colwidth": None,
    "display.max_columns": None,
    "display.max_seq_items": None,
    "display.max_rows": 1000,
    "display.expand_frame_repr": False,
    "display.html.use_mathjax": False,
}
_CAUTIONS = {
    "unsettled": "A seed is unsettled if its regret still grew about linearly.",
    "could miss": 'A failure as rare as "could miss" may not have shown.',
}
_NOTE_WIDTH = 80


class Frame(pd.DataFrame):
    """What `table` and `compare` give. It stays one when it is sliced, sorted or renamed.

    Its `attrs` may hold the `quantity` that heads its means, and a `note` to print under them.
    """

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
        bold: str | None = None,
        **options: Any,
    ) -> str | None:
        """Pandas' `to_markdown` of `formatted()`. Labels stay text, and `bold` is `to_latex`'s."""

        def label(value: object) -> str:
            return text.markdown_text(label_of(value))

        def heading(name: Hashable) -> str:
            parts = name if isinstance(name, tuple) else (name,)
            return ", ".join(str(part) for part in parts if part not in (None, ""))

        show = f"{{:{floatfmt}}}".format if floatfmt else None
        cells = self._in_words(self._as_text(show, label, str, bold, "**{}**".format), label)
        labels, names = cells.index.to_frame().to_numpy(), cells.index.names
        if not index:
            labels, names = labels[:, :0], []
        heads = list(cells.columns)
        if self._centre() and all(cells.columns.names):  # Markdown has no row for their names.
            heads = _with_names(cells.columns)
        flat = pd.DataFrame(
            np.hstack([labels, cells.to_numpy()]), columns=list(map(heading, [*names, *heads]))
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
        bold: str | None = None,
        **options: Any,
    ) -> str | None:
        """Pandas' `to_latex` of `formatted()`. It needs the package booktabs.

        With `escape=False` the labels are read as LaTeX, as a `caption` always is. `bold` is "min"
        or "max", and sets the best learner's mean in bold, in each setting. If the learners are
        not in the table, it is the best of each column.
        """

        def label(value: object) -> str:
            return label_of(value) if escape is False else text.latex_text(label_of(value))

        in_bold = r"\textbf{{\boldmath {}}}".format
        cells = self._as_text(float_format, label, text.latex_formula, bold, in_bold)
        cells = self._in_words(cells, lambda x: _FORMULAS.get(str(x)) or label(x))
        levels = cells.index.nlevels if options.get("index", True) else 0
        sides = "l" * levels + "r" * cells.shape[1]
        usual = {"column_format": sides, "multirow": False, "multicolumn_format": "c"}
        return cells.to_latex(buf, escape=False, **usual | options)

    def __repr__(self) -> str:
        with _nothing_cut():
            table = repr(self._for_display())
        note = textwrap.wrap(self._note(table), _NOTE_WIDTH, break_long_words=False)
        return "\n".join([table, *note])

    def _repr_html_(self) -> str | None:
        with _nothing_cut():
            table = self._for_display()._repr_html_()
        if table and (note := self._note(table)):
            return f'{table}<p class="tex2jax_ignore mathjax_ignore">{html.escape(note)}</p>'
        return table

    def _for_display(self) -> pd.DataFrame:
        is_ours = self._centre() or self._under("p_value")
        return self._in_words(self._as_text() if is_ours else pd.DataFrame(self), label_of)

    def _note(self, table: str) -> str:
        """What the estimates are, and what the cautions mean that a printed table has."""
        if not (self._centre() and self.attrs.get("note")):
            return ""
        cautions = [meaning for word, meaning in _CAUTIONS.items() if word in table]
        return " ".join([self.attrs["note"], *cautions])

    def _in_words(self, cells: pd.DataFrame, label: Callable[[object], str]) -> pd.DataFrame:
        """The cells under headings for a reader. The values of an axis stay as they were typed."""
        quantity = self.attrs.get("quantity", "mean") if self._centre() else "mean"

        def heading(name: object) -> str:
            if not isinstance(name, str):
                return label(name)
            return label(quantity if name == "mean" else words_for(name))

        def relabelled(index: pd.Index) -> pd.Index:
            levels = [
                [
                    label(x) if name and x != "could_miss" else heading(x)
                    for x in index.get_level_values(at)
                ]
                for at, name in enumerate(index.names)
            ]
            names = [name and heading(name) for name in index.names]
            joined = pd.MultiIndex.from_arrays(levels, names=names)
            return joined if index.nlevels > 1 else joined.get_level_values(0)

        return cells.set_axis(relabelled(cells.index)).set_axis(relabelled(cells.columns), axis=1)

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
        bold: str | None = None,
        in_bold: Callable[[str], str] = str,
    ) -> pd.DataFrame:
        """Each cell as text. Words pass through `label`, and numbers through `formula`."""
        show = float_format.__mod__ if isinstance(float_format, str) else float_format
        heads, values = self.columns.get_level_values(0), self.astype(object).to_numpy()
        is_best = self._best(bold)

        def cell(value: object, head: Hashable, draws: float, is_best: bool) -> str:
            if isinstance(value, bool) or not isinstance(value, numbers.Real):
                return label(value)
            if head == "p_value":
                return formula(text.p_value(float(value), least_p_value(draws)))
            shown = formula(_number(value, head, show))
            return in_bold(shown) if is_best else shown

        def estimate(mean: float, low: float, high: float, is_best: bool) -> str:
            shown = formula(text.estimate(mean, low, high, show=show))
            return in_bold(shown) if is_best else shown

        counts = values[:, heads.isin(["seeds", "models"]) & ("p_value" in heads)]
        draws = counts.min(axis=1, initial=math.inf, keepdims=True)
        cells = _each(cell, values, heads.to_numpy(object), draws, is_best)
        if not (centre := self._centre()):
            return pd.DataFrame(cells, self.index, self.columns)
        band = (values[:, heads == x] for x in (centre, "low", "high"))
        estimates = _each(estimate, *band, is_best[:, heads == centre])
        if self.columns.nlevels > 1 and set(heads) <= _PARTS_OF_A_TABLE:
            return self._as_grid(estimates, cells)
        cells[:, heads == centre] = estimates
        kept = ~heads.isin(["low", "high"])
        return pd.DataFrame(cells[:, kept], self.index, self.columns[kept])

    def _best(self, bold: str | None) -> np.ndarray:
        """Which cells hold the "min" or the "max" of the means that they compete with."""
        is_best = np.zeros(self.shape, bool)
        if bold is None:
            return is_best
        checks.one_of("bold", bold, ("min", "max"))
        heads = self.columns.get_level_values(0)
        competes = heads.isin(["mean", "difference"])
        if not competes.any():
            competes = np.array([kind.kind in "iuf" for kind in self.dtypes], bool)
        if not competes.any():
            raise InputError("bold needs numbers, so ask for it before formatted()")
        means = pd.DataFrame(self).loc[:, competes]
        if "mean" in heads and "learner" in (labels := heads[: competes.argmax()]):
            # After `reset_index`, the labels are the first columns.
            means.index = pd.MultiIndex.from_frame(self.iloc[:, : len(labels)], names=labels)
        if "learner" in means.columns.names:
            is_best[:, competes] = _best_rows(means.T, bold).T
        else:
            is_best[:, competes] = _best_rows(means, bold)
        return is_best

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

    def __repr__(self) -> str:
        with _nothing_cut():
            return super().__repr__()


def _nothing_cut() -> contextlib.AbstractContextManager:
    return pd.option_context(*itertools.chain(*_NOTHING_CUT.items()))


def _best_rows(means: pd.DataFrame, best: str) -> np.ndarray:
    """In each column, the best of the rows that differ only in their learner, or else of all."""
    names = means.index.names
    settings = [at for at, name in enumerate(names) if name != "learner"]
    if "learner" not in names or not settings:
        return (means == means.agg(best)).to_numpy()
    return (means == means.groupby(level=settings).transform(best)).to_numpy()


def _with_names(columns: pd.Index) -> list[Hashable]:
    """Headings such as "reward budget = 10". Labels of learners and models need no such name."""
    speaking = set(map(words_for, ROLES))
    return [
        tuple(
            f"{name} = {x}" if name not in speaking and x not in ("", "could miss") else x
            for name, x in zip(columns.names, row, strict=True)
        )
        for row in columns.to_frame().to_numpy()
    ]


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
    return text.number(real, text.ALL_DIGITS)
