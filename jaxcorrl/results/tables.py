"""Tables of text, for the terminal and for Markdown."""

import dataclasses
import textwrap
from collections.abc import Sequence
from itertools import islice

import pandas as pd
from tabulate import tabulate

from jaxcorrl.results.text import estimate, label_of, markdown_text, number, percent
from jaxcorrl.results.words import words_for


@dataclasses.dataclass(frozen=True)
class Table:
    """Text that stays text in every format."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int  # how many columns come before the numbers

    def without(self, heading: str) -> "Table":
        """The table less one of its columns."""
        at = self.headings.index(heading)
        headings, *rows = ([*row[:at], *row[at + 1 :]] for row in (self.headings, *self.rows))
        return Table(headings, rows, self.words - 1 if at < self.words else self.words)

    def markdown(self) -> str:
        rows = [[*map(markdown_text, row[: self.words]), *row[self.words :]] for row in self.rows]
        return Table(list(map(markdown_text, self.headings)), rows, self.words)._laid_out("pipe")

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
            headings = [_folded(self.headings[at], columns[at]) for at in kept]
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


def _folded(heading: str, cells: Sequence[str]) -> str:
    """A heading on as many lines as keep it within the width of its cells."""
    width = max(1, *map(len, cells))
    return textwrap.fill(heading.replace("_", " "), width, break_long_words=False)


def readable(summary: pd.DataFrame) -> Table:
    """The chief columns of a sweep's summary."""
    names = [*summary.columns[: summary.columns.get_loc("episodes")], "engine"]
    regrets = map(estimate, summary.regret_mean, summary.regret_low, summary.regret_high)
    overflowed = summary.get("overflowed", [False] * len(summary))
    columns = {words_for(name): map(label_of, summary[name]) for name in names} | {
        "regret": ("overflow" if over else x for x, over in zip(regrets, overflowed, strict=True)),
        "worst": map(number, summary.regret_max),
        "its seed": map(str, summary.worst_seed),
        "unsettled": map(number, summary.unsettled),
        "could miss": map(percent, summary.could_miss),
        "C^r": map(number, summary.reward_corruption),
        "C^p": map(number, summary.transition_corruption),
    }
    return Table(list(columns), list(zip(*columns.values(), strict=True)), len(names))
