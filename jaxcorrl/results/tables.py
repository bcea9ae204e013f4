"""Tables for people: in the terminal, in Markdown and in LaTeX."""

import dataclasses
import math
import re
import textwrap
from collections.abc import Sequence
from itertools import islice

import pandas as pd
from tabulate import tabulate

from jaxcorrl.results.selection import label_of

_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "$_%&#{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"|": r"\textbar{}", "<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$"}
)


@dataclasses.dataclass(frozen=True)
class Table:
    """Text that stays text in every format."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int  # how many columns come before the numbers

    def markdown(self) -> str:
        def plain(text: str) -> str:
            return re.sub(r"[\\`*_\[\]<>|$~&]", r"\\\g<0>", " ".join(text.split()))

        rows = [[plain(cell) for cell in row] for row in self.rows]
        return Table(list(map(plain, self.headings)), rows, self.words)._laid_out("pipe")

    def latex(self) -> str:
        """It needs the package booktabs."""
        headings = [re.sub(r"^C.*\{\}([rp])$", r"$C^\1$", latex_text(x)) for x in self.headings]
        frame = pd.DataFrame([list(map(latex_text, row)) for row in self.rows], columns=headings)
        sides = "l" * self.words + "r" * (len(headings) - self.words)
        return frame.to_latex(index=False, escape=False, column_format=sides).rstrip()

    def text(self, width: int) -> str:
        """Columns of words that do not fit become lines above their rows, so no number is cut."""
        columns = list(zip(*self.rows, strict=True))
        # A column that never changes costs one line. After those, the widest saves the most room.
        order = sorted(
            range(self.words),
            key=lambda at: (len(set(columns[at])) > 1, -max(map(len, columns[at]))),
        )
        for count in range(self.words + 1):
            lifted = sorted(order[:count])
            kept = [at for at in range(len(self.headings)) if at not in lifted]
            groups: dict[str, list[list[str]]] = {}
            for row in self.rows:
                place = "; ".join(f"{self.headings[at]} = {row[at]}" for at in lifted)
                groups.setdefault(place, []).append([row[at] for at in kept])
            headings = [self.headings[at].replace("_", "\n") for at in kept]
            rows = [row for group in groups.values() for row in group]
            lines = Table(headings, rows, self.words - count)._laid_out("simple").split("\n")
            if max(map(len, lines)) <= width:
                break
        shown, body = lines[: -len(rows)], iter(lines[-len(rows) :])
        for place, group in groups.items():
            shown += [
                *textwrap.wrap(place, width, break_on_hyphens=False),
                *islice(body, len(group)),
            ]
        return "\n".join(shown)

    def _laid_out(self, style: str) -> str:
        sides = ["left" if index < self.words else "right" for index in range(len(self.headings))]
        return tabulate(self.rows, self.headings, style, disable_numparse=True, colalign=sides)


def latex_text(text: str) -> str:
    """Pandas' own escaping leaves out | < >, ligatures, and what may not begin a row."""
    text = re.sub(r"([-`'])(?=\1)", r"\1{}", " ".join(text.split()).translate(_LATEX))
    return "{}" * text.startswith(("[", "*")) + text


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
        "worst": summary.regret_max,
        "its seed": summary.worst_seed,
        "C^r": summary.reward_corruption,
        "C^p": summary.transition_corruption,
    }
    columns = [list(map(label_of, summary[name])) for name in names]
    columns += [
        [str(x) if isinstance(x, int) else number(x) for x in each] for each in numbers.values()
    ]
    for row in summary.get("overflowed", pd.Series()).to_numpy().nonzero()[0]:
        columns[len(names)][row] = "overflow"
    return Table([*names, *numbers], list(zip(*columns, strict=True)), len(names))
