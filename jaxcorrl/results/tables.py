"""Tables for people: in the terminal, in Markdown and in LaTeX."""

import dataclasses
import math
import re
from collections.abc import Sequence

import pandas as pd
from tabulate import tabulate


@dataclasses.dataclass(frozen=True)
class Table:
    """Text that stays text in either format."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int  # how many columns come before the numbers

    def markdown(self) -> str:
        def plain(text: str) -> str:
            return re.sub(r"[\\`*_\[\]<>|$~&]", r"\\\g<0>", " ".join(text.split()))

        rows = [[plain(cell) for cell in row] for row in self.rows]
        return self._laid_out([plain(heading) for heading in self.headings], rows, "pipe")

    def latex(self) -> str:
        """It needs the package booktabs."""
        rows = [[" ".join(cell.split()) for cell in row] for row in self.rows]
        text = self._laid_out(self.headings, rows, "latex_booktabs")
        # At the start of a row, these would be read as arguments of the command before it.
        text = re.sub(r"(?m)^ (?=[\[*])", " {}", text).replace("|", r"\textbar{}")
        return re.sub(r"C\\\^\{\}([rp])\b", r"$C^\1$", text, count=2).replace("±", r"$\pm$")

    def _laid_out(self, headings: Sequence[str], rows: list[list[str]], style: str) -> str:
        sides = ["left" if index < self.words else "right" for index in range(len(headings))]
        return tabulate(rows, headings, style, disable_numparse=True, colalign=sides)


def number(value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 99.95 <= abs(value) < 1e8 else f"{value:.3g}"


def readable(summary: pd.DataFrame) -> Table:
    """The chief columns of a sweep's summary."""
    names = [*summary.columns[: summary.columns.get_loc("episodes")], "engine"]
    numbers = {
        "regret": summary.regret_mean,
        "± (95%)": summary.regret_high - summary.regret_mean,
        "worst seed": summary.regret_max,
        "C^r": summary.reward_corruption,
        "C^p": summary.transition_corruption,
    }
    columns = [[f"{x:.10g}" if isinstance(x, float) else str(x) for x in summary[n]] for n in names]
    columns += [[number(value) for value in column] for column in numbers.values()]
    for row in summary.get("overflowed", pd.Series()).to_numpy().nonzero()[0]:
        columns[len(names)][row] = "overflow"
    return Table([*names, *numbers], list(zip(*columns, strict=True)), len(names))
