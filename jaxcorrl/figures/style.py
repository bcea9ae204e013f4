"""The parts that all figures are made of."""

import contextlib
import io
import itertools
import math
import os
import textwrap
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from numpy.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.files import write_whole
from jaxcorrl.figures import lettering
from jaxcorrl.results.text import label_of, latex_text

Style = dict[str, Any]  # keywords of Matplotlib's `plot`
COLUMN, PAGE = 3.25, 6.75  # widths in inches
FORMATS = ("png", "pdf", "svg")
ATTACK_SHADE = "0.9"
# From the palettes of Okabe and Ito and of Paul Tol, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#882255", "#888888")
_MARKERS = "so^DvPX*<>phd+x12"
_DASHES = ("-", "--", "-.", ":", (0, (7, 1.5)), (0, (4, 1, 1, 1, 1, 1)), (0, (2, 2.5)))
# These keep a colour and a marker from figure to figure, in the order of the colours.
_REGULARS = ("barbar-rl", "ucbvi", "cobe", "barbar", "crane", "ucbvi-phased", "scout", "uniform")
_STYLE_SHEET = "jaxcorrl.paper"
_TRUE_TYPE: dict[Any, Any] = {"pdf.fonttype": 42, "ps.fonttype": 42}
_MOST_MARKERS = 12
_PADDING, _HANDLE = 0.25, 0.45  # inches about a legend, and for the sample of a line in it


class PaperFigure(Figure):
    """Matplotlib reads some settings, such as the kind of font, only when it saves."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with for_paper():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """For a notebook that has not imported pyplot."""
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def for_paper() -> contextlib.AbstractContextManager:
    return matplotlib.style.context(_STYLE_SHEET)


def plain(text: object, width: int = 1000) -> str:
    """A user's text, in which no sign starts a formula or a command."""
    lines = textwrap.wrap(label_of(text), width, break_on_hyphens=False)
    if matplotlib.rcParams["text.usetex"]:
        return "\n".join(map(latex_text, lines))
    return "\n".join(lines).replace("$", r"\$")


def power_of_ten(number: float) -> str:
    """A number, as a formula if it is round and large or small."""
    digits, _, power = f"{number:.2e}".partition("e")
    if not number or 1e-3 <= abs(number) < 1e4 or float(f"{number:.2e}") != number:
        return f"{number:,.10g}"
    factor = "" if float(digits) == 1 else rf"{float(digits):g} \times "
    return f"${factor}10^{{{int(power)}}}$"


def line_styles(labels: Iterable[Hashable]) -> dict[Hashable, Style]:
    """A colour, a marker and dashes for each label, so that lines differ in grey as well."""
    labels = list(dict.fromkeys(labels))
    names = {label: str(label).partition(":")[0].strip().lower() for label in labels}
    owners = {name: label for label, name in reversed(names.items()) if name in _REGULARS}
    slots = {label: _REGULARS.index(name) for name, label in owners.items()}
    free = (slot for slot in itertools.count() if slot not in slots.values())
    return {
        label: _style(slots[label] if label in slots else next(free), index)
        for index, label in enumerate(labels)
    }


def look(learner: str) -> Style:
    """The colour and marker of a learner that is drawn alone."""
    return {key: line_styles([learner])[learner][key] for key in ("color", "marker")}


@contextlib.contextmanager
def canvas(
    title: str,
    panels: int,
    columns: int,
    size: tuple[float, float] = (COLUMN, 2.3),
    *,
    note: str = "",
    legend: bool = True,
    **layout: Any,
) -> Iterator[list[Axes]]:
    """Panels of a size in inches, under a title unless it is empty.

    At the end, symlog axes are marked as such, and one legend goes under all the panels. Its
    heading is `note`, which says what the lines and bands are.
    """
    rows, width = -(-panels // columns), size[0] * columns
    with for_paper():
        figure = PaperFigure(figsize=(width, size[1] * rows), layout="constrained")
        FigureCanvasAgg(figure)  # Without it, each measuring of text would make a renderer.
        grid = list(figure.subplots(rows, columns, squeeze=False, **layout).flat)
        for unused in grid[panels:]:
            unused.remove()
        if title:
            lines = "\n".join(textwrap.fill(line, int(13 * width)) for line in title.split("\n"))
            figure.suptitle(lines)
            figure.set_figheight(figure.get_figheight() + 0.17 * (1 + lines.count("\n")))
        yield grid[:panels]
        for axes in grid[:panels]:
            mark_symlog(axes)
        if legend:
            _add_legend(figure, note)


def figure_of(panels: Sequence[Axes]) -> Figure:
    figure = panels[0].get_figure(root=True)
    assert figure is not None
    return figure


def bands_note(seeds: ArrayLike) -> str:
    """What the curves of means are, for a number of seeds or a column of them."""
    least, most = int(np.min(seeds)), int(np.max(seeds))
    count = f"{least:,}" if least == most else f"{least:,} to {most:,}"
    return f"Means of {count} seeds, with 95% intervals" if most > 1 else "One seed"


def curve(axes: Axes, x: ArrayLike, band: Sequence[ArrayLike], label: str, **style: Any) -> None:
    """A line through band[0], shaded from band[1] to band[2]. Only a few points get markers."""
    centre, low, high = (np.asarray(each, float) for each in band)
    if len(centre) > _MOST_MARKERS:
        # Staggered, so that lines which coincide all show.
        style = {"markevery": (0.04 * (len(axes.lines) % 5), 0.2)} | style
    axes.plot(x, centre, label=shown_in_legend(label), **style)
    axes.fill_between(x, low, high, color=style["color"], alpha=0.2, linewidth=0)


def curves(
    axes: Axes,
    table: pd.DataFrame,
    x: str,
    by: str = "learner",
    label: Callable[..., str] = plain,
    styles: dict[Hashable, Style] | None = None,
) -> None:
    """A curve for each value of the column `by`, from the columns mean, low and high."""
    if table.duplicated([by, x]).any():
        raise ValueError(f"the table has several rows for one {by} and {x}")
    styles = styles or line_styles(table[by])
    for name, rows in table.groupby(by, sort=False):
        rows = rows.sort_values(x)
        curve(axes, rows[x], (rows["mean"], rows.low, rows.high), label(name), **styles[name])


def bar_reaches(mean: ArrayLike, low: ArrayLike, high: ArrayLike) -> np.ndarray:
    """How far [2, N] error bars reach below and above their means."""
    return np.array([np.subtract(mean, low), np.subtract(high, mean)])


def shown_in_legend(label: str) -> str:
    """A legend leaves out any label that starts with an underscore."""
    return f" {label}" if label.startswith("_") else label


def wrap_legend(legend: Legend, room: float) -> None:
    """So that one column of it would fit in `room` inches."""
    legend.get_title().set_multialignment("center")
    lettering.wrap(legend.get_title(), room - _PADDING)
    for label in legend.get_texts():
        lettering.wrap(label, room - _PADDING - _HANDLE)


def shade_attack(axes: Axes, spans: Iterable[tuple[float, float]]) -> None:
    for index, (first, last) in enumerate(spans):
        label = "" if index else "under attack"
        axes.axvspan(max(first, 1), last, color=ATTACK_SHADE, zorder=0, label=label)


def log_scale(axes: Axes, which: str, values: ArrayLike) -> None:
    """Make "x" or "y" logarithmic, with a linear stretch about 0 if the values need one."""
    values = np.asarray(values, float)
    values, set_scale = values[np.isfinite(values)], getattr(axes, f"set_{which}scale")
    if not values.any():
        return
    if (values > 0).all():
        set_scale("log")
        if which == "x" and 10 <= values.max() / values.min() < 100:
            # With one power of ten in view Matplotlib labels 2, 3, 4 and 6 too, and they overlap.
            axes.xaxis.set(
                major_locator=ticker.LogLocator(subs=(1, 3)),
                major_formatter=ticker.LogFormatterSciNotation(minor_thresholds=(math.inf,) * 2),
                minor_formatter=ticker.NullFormatter(),
            )
        return
    sizes = np.abs(values[values != 0])
    least = sizes.min() if which == "x" else max(sizes.min(), sizes.max() / 1e6)
    # A budget of 10 may be spent as 9.99999.
    set_scale("symlog", linthresh=10.0 ** math.floor(round(math.log10(least), 4)))


def mark_symlog(axes: Axes) -> None:
    """Say in an axis's label where it turns from linear to logarithmic, and draw a line there."""
    for axis, rule in ((axes.xaxis, axes.axvline), (axes.yaxis, axes.axhline)):
        if axis.get_scale() != "symlog":
            continue
        edge: float = axis.get_transform().linthresh  # type: ignore[attr-defined]
        low, high = sorted(axis.get_view_interval())
        for place in (-edge, edge):
            if low < place < high:
                rule(place, color="0.8", linewidth=0.5, zorder=0)
        if (label := axis.get_label_text()) and "symlog" not in label:
            axis.label.set_text(f"{label}\n(symlog: linear up to {power_of_ten(edge)})")


def check_file(out: str | os.PathLike | None) -> None:
    if out is not None:
        checks.one_of("format", Path(out).suffix[1:].lower(), FORMATS)
        if Path(out).is_dir():
            raise InputError(f"{out} is a folder; give the name of a file")


def check_axes(axes: object) -> None:
    if not isinstance(axes, Axes | None):
        raise InputError(f"ax must be one of Matplotlib's Axes, got a {type(axes).__name__}")


def save(figure: Figure, out: str | os.PathLike, kind: str | None = None) -> None:
    """Write any figure, with TrueType fonts. One that nothing lays out keeps all its labels."""
    box = None if figure.get_layout_engine() else "tight"
    Path(out).parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context(_TRUE_TYPE):
        write_whole(
            Path(out),
            lambda path: figure.savefig(path, format=kind, bbox_inches=box, pad_inches=0.02),
        )


def _style(slot: int, index: int) -> Style:
    return {
        "color": COLOURS[slot % len(COLOURS)],
        "marker": _MARKERS[slot % len(_MARKERS)],
        "linestyle": _DASHES[index % len(_DASHES)],
    }


def _add_legend(figure: Figure, note: str) -> None:
    """In as few rows as fit. The figure grows by their height."""
    entries: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= {} if axes.get_legend() else dict(zip(labels, handles, strict=True))
    if not entries:
        if note:
            below = figure.supxlabel(note, fontsize=matplotlib.rcParams["legend.title_fontsize"])
            lettering.wrap(below, figure.get_figwidth() - _PADDING)
        return
    counts = dict.fromkeys(-(-len(entries) // rows) for rows in range(1, len(entries) + 1))
    for columns in counts:
        legend = figure.legend(
            entries.values(), entries, loc="outside lower center", ncols=columns, title=note
        )
        wrap_legend(legend, figure.get_figwidth())
        box = legend.get_window_extent()
        if box.width <= 0.98 * figure.bbox.width or columns == 1:
            figure.set_figheight(figure.get_figheight() + box.height / figure.dpi)
            return
        legend.remove()
