"""DataFrames of estimates, which print each with its interval."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from jaxcorrl.results.selection import label_of
from jaxcorrl.results.tables import latex_text, number

NumberFormat = Callable[[float], str] | str | None
_MOST_DIGITS = 5


class Frame(pd.DataFrame):
    """What `table` and `compare` give. It stays one when it is sliced, sorted or renamed."""

    @property
    def _constructor(self) -> type["Frame"]:
        return Frame

    def formatted(self, float_format: NumberFormat = None) -> pd.DataFrame:
        """Text, with an estimate and its interval in one cell, rounded as the interval warrants."""
        text = self._joined(float_format)
        only_means = text.columns.nlevels > 1 and set(text.columns.get_level_values(0)) == {"mean"}
        return text["mean"] if only_means else text

    def to_latex(
        self,
        buf: Any = None,
        *,
        escape: bool | None = True,
        float_format: NumberFormat = None,
        **options: Any,
    ) -> str | None:
        """Pandas' `to_latex` of `formatted()`. It needs the package booktabs.

        With `escape=False` the labels are read as LaTeX, as a `caption` always is.
        """

        def label(value: Any) -> str:
            return label_of(value) if escape is False else latex_text(label_of(value))

        def labelled(index: pd.Index) -> pd.Index:
            names = [name if name is None else label(name) for name in index.names]
            levels = [index.get_level_values(at).map(label) for at in range(index.nlevels)]
            joined = pd.MultiIndex.from_arrays(levels, names=names)
            return joined if index.nlevels > 1 else joined.get_level_values(0)

        text = self.formatted(float_format).map(lambda cell: _as_formula(cell) or label(cell))
        text = text.set_axis(labelled(text.index)).set_axis(labelled(text.columns), axis=1)
        sides = "l" * text.index.nlevels * options.get("index", True) + "r" * text.shape[1]
        usual = {"column_format": sides, "multirow": False, "multicolumn_format": "c"}
        return text.to_latex(buf, escape=False, **usual | options)

    def __repr__(self) -> str:
        return repr(self._joined() if self._centre() else pd.DataFrame(self))

    def _repr_html_(self) -> str | None:
        return (self._joined() if self._centre() else pd.DataFrame(self))._repr_html_()

    def _centre(self) -> str | None:
        """The estimates' heading, if each still has its `low` and `high`, in the same order."""
        heads = self.columns.get_level_values(0)
        for name in ("mean", "difference"):
            under = [
                [
                    head[1:] if isinstance(head, tuple) else ()
                    for head in self.columns[heads == part]
                ]
                for part in (name, "low", "high")
            ]
            if under[0] and under[0] == under[1] == under[2]:
                return name
        return None

    def _joined(self, float_format: NumberFormat = None) -> pd.DataFrame:
        show = float_format.__mod__ if isinstance(float_format, str) else float_format
        frame, heads = pd.DataFrame(self), self.columns.get_level_values(0)
        text = frame.astype(object).map(lambda value: _cell(value, show))
        if not (centre := self._centre()):
            return text
        parts = [frame.loc[:, heads == name].to_numpy(float) for name in (centre, "low", "high")]
        cells = zip(*(part.ravel().tolist() for part in parts), strict=True)
        joined = [_estimate(a, b, c, centre == "mean", show) for a, b, c in cells]
        text.loc[:, heads == centre] = np.array(joined, object).reshape(parts[0].shape)
        return text.loc[:, ~heads.isin(["low", "high"])]


def _cell(value: Any, show: Callable[[float], str] | None) -> str:
    if not isinstance(value, float):
        return str(value)
    return show(value) if show and math.isfinite(value) else number(value)


def _estimate(
    centre: float, low: float, high: float, symmetric: bool, show: Callable[[float], str] | None
) -> str:
    """The interval gets two digits, and the estimate as many decimals."""
    if not all(map(math.isfinite, (centre, low, high))):
        return _cell(centre, show)
    reach, size = abs(high - low) / 2, max(abs(low), abs(high))
    power = math.floor(math.log10(size)) if size else 0
    shift = 0 if show or -4 < power < 7 else power
    decimals = 1 - math.floor(math.log10(reach)) if reach > 0 else 2 - power
    decimals = max(min(decimals, _MOST_DIGITS - 1 - power) + shift, 0)
    middle, width, least, most = (
        show(x) if show else f"{x / 10.0**shift:z,.{decimals}f}" for x in (centre, reach, low, high)
    )
    is_centred = math.isclose(centre - low, high - centre, rel_tol=1e-6, abs_tol=1e-12 * size)
    text = f"{middle} ± {width}" if symmetric and is_centred else f"{middle} [{least}, {most}]"
    return f"({text})e{shift:+03}" if shift else text


def _as_formula(cell: str) -> str | None:
    """A cell that holds numbers alone."""
    if cell in (words := {"-": "--", "inf": r"$\infty$", "-inf": r"$-\infty$"}):
        return words[cell]
    if not re.fullmatch(r"\(?-?\d[-\d.,±\[\] ]*\)?(e[-+]\d+)?", cell):
        return None
    cell = re.sub(r"e([-+]\d+)", lambda found: rf" \times 10^{{{int(found[1])}}}", cell)
    return "$" + re.sub(r",(?=\d)", "{,}", cell).replace("±", r"\pm").replace(" [", r"\ [") + "$"
