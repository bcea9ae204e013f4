"""Text that is measured, so that it stays within its room and off its neighbours."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from jaxcorrl.results.text import label_of

_UNBREAKABLE = r"\\[a-z]+\{\}|\\.|\$[^$]*\$|."  # an escaped sign, a formula or a letter
# Where a line may end, from the best places down: between words, after a sign, and anywhere.
_ENDS = (r"(?<!=)(?<! at) (?!=)", r"[ ,:;/_=-]", r".")
_MOST_LEVEL_LINES = 5
_LINE_HEIGHT = 1.25  # in font sizes
_LONGEST_SLANTED, _LONGEST_UPRIGHT = 1.0, 1.6  # names under an axis, in inches


def inches(text: Text) -> tuple[float, float]:
    """The length and the thickness of text that is level or upright."""
    assert text.figure is not None
    box, dpi = text.get_window_extent(), text.figure.dpi
    sizes = box.width / dpi, box.height / dpi
    return sizes[::-1] if text.get_rotation() == 90 else sizes


def wrap(text: Text, room: float) -> float:
    """Break text into lines of at most `room` inches, and say how much thicker it has become."""
    length, thickness = inches(text)
    if length <= room:
        return 0

    def fits(line: str) -> bool:
        text.set_text(line.rstrip())
        return inches(text)[0] <= room

    lines = []
    for paragraph in text.get_text().split("\n"):
        lines.append("")
        for piece in _pieces(paragraph, fits, _ENDS):
            if lines[-1] and not fits(lines[-1] + piece):
                lines.append("")
            lines[-1] += piece
    text.set_text("\n".join(line.rstrip() for line in lines))
    return inches(text)[1] - thickness


def name_ticks(axes: Axes, names: Sequence[str], room: float) -> None:
    """Put names under an axis of `room` inches: level if they fit, or else slanted or upright."""
    slot, places = room / len(names), range(len(names))
    probe = Text(figure=axes.figure, fontproperties=_font(axes.xaxis))
    line = _LINE_HEIGHT * probe.get_fontproperties().get_size_in_points() / 72

    def length_of(text: str) -> float:
        probe.set_text(text)
        return inches(probe)[0]

    def wrapped(length: float, most_lines: float) -> list[str] | None:
        texts = []
        for name in names:
            probe.set_text(name)
            wrap(probe, length)
            texts.append(probe.get_text())
        return texts if max(each.count("\n") for each in texts) + 1 <= most_lines else None

    words = [word for name in names for word in re.split(f"(?<={_ENDS[1]})", name)]
    if max(map(length_of, words)) <= 0.9 * slot and (
        level := wrapped(0.9 * slot, _MOST_LEVEL_LINES)
    ):
        axes.set_xticks(places, level)
    elif max(map(length_of, names)) <= _LONGEST_SLANTED and slot >= 1.5 * line:
        axes.set_xticks(places, names, rotation=45, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(places, wrapped(_LONGEST_UPRIGHT, slot / line) or names, rotation=90)
    axes.set_xlim(-0.5, len(names) - 0.5)


def number_ticks(axis: Axis, values: np.ndarray) -> None:
    """Give an axis that shows `values` enough ticks to be read, and labels that never touch."""
    values = values[np.isfinite(values)]
    if axis.get_scale() == "log":
        low, high = sorted(axis.get_view_interval())
        if high < 5 * low:
            axis.set_major_locator(ticker.AutoLocator())
        elif high < 100 * low:
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5), numticks=12))
        axis.set_minor_formatter(ticker.NullFormatter())
    elif axis.get_scale() == "linear" and axis.axis_name == "x" and not (values % 1).any():  # type: ignore[attr-defined]
        axis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    axis.set_major_formatter(_SpacedNumbers())


class _SpacedNumbers(ticker.Formatter):
    """Each label is a whole value, with no factor in a corner. Those that would touch are blank."""

    axis: Axis

    def __call__(self, x: float, pos: int | None = None) -> str:
        return label_of(x)

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        scale, ticks = self.axis.get_transform(), np.asarray(values, float)
        low, high = scale.transform(self.axis.get_view_interval())
        places = (scale.transform(ticks) - low) / (high - low)
        shown = np.flatnonzero((places > -1e-9) & (places < 1 + 1e-9))
        if self.axis.get_scale() == "linear":
            ticks = np.where(abs(ticks) < 1e-9 * abs(high - low), 0, ticks)
        sizes = abs(ticks[shown][ticks[shown] != 0])
        is_plain = ((sizes >= 1e-3) & (sizes < 1e5)).all()
        labels = [self._plain(x) if is_plain or not x else _scientific(x) for x in ticks]
        first = int(abs(ticks[shown]).argmin()) if len(shown) else 0
        kept = self._spaced(shown, places, labels, first)
        return [label if index in kept else "" for index, label in enumerate(labels)]

    def _plain(self, value: float) -> str:
        return self.fix_minus(f"{value:z,.10g}")

    def _spaced(
        self, shown: np.ndarray, places: np.ndarray, labels: list[str], first: int
    ) -> np.ndarray:
        """As many of the ticks as have room at even steps, counted from the `first`."""
        font, axes = _font(self.axis), self.axis.axes
        side = 0 if self.axis is axes.xaxis else 1
        points = axes.bbox.size[side] * 72 / axes.figure.dpi
        sizes = np.zeros(len(labels))
        for at in shown:
            extent = text_to_path.get_text_width_height_descent(labels[at], font, "$" in labels[at])
            sizes[at] = extent[side]
        for step in itertools.count(1):
            kept = shown[first % step :: step]
            gaps = abs(np.diff(places[kept])) * points - (sizes[kept][1:] + sizes[kept][:-1]) / 2
            if (gaps >= 0.5 * font.get_size_in_points()).all():
                break
        return kept


def _scientific(value: float) -> str:
    digits, _, power = f"{value:.9e}".partition("e")
    digits = digits.rstrip("0").removesuffix(".")
    factor = {"1": "", "-1": "-"}.get(digits, digits + r"{\times}")
    return f"${factor}10^{{{int(power)}}}$"


def _font(axis: Axis) -> FontProperties:
    return axis.majorTicks[0].label1.get_fontproperties()


def _pieces(text: str, fits: Callable[[str], bool], ends: Sequence[str]) -> Iterator[str]:
    """The text, cut only at the best kind of place that leaves pieces which fit."""
    if not ends or fits(text):
        yield text
        return
    letters = {found.end() for found in re.finditer(_UNBREAKABLE, text)}
    cuts = {found.end() for found in re.finditer(ends[0], text)} & letters
    for start, stop in itertools.pairwise(sorted({0, *cuts, len(text)})):
        yield from _pieces(text[start:stop], fits, ends[1:])
