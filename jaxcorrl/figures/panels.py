"""A chart as a figure of panels, which grows until all its text has room."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxcorrl.figures import lettering, style
from jaxcorrl.figures.chart import Chart, Place
from jaxcorrl.figures.style import COLUMN, PAGE, plain

# Lengths are in inches.
_MARGIN = 0.65  # for the label and the ticks of a vertical axis
_GAP = 0.1  # between neighbours
_LEAST_PANEL = 1.15  # across
_PER_NAME, _PER_LETTER = 0.14, 0.03  # under an axis: the least for a name, and what it would like
_HEIGHTS = (1.25, 2.4)  # the least and the most, of a panel's axes
_TEXT_PER_ROW = 1.0  # of height, until the text has been measured
_MOST_ROWS = 4  # before short rows are set side by side
_SMALL_TITLE = 7  # points


class View(NamedTuple):
    """What one panel shows, and which of its axes are logarithmic."""

    place: Place
    scales: str


def figure_of_panels(
    chart: Chart,
    views: Sequence[View],
    note: str,
    *,
    title: str | None = None,
    width: float | None = None,
    legend: bool = True,
    share: bool = True,
    decorate: Callable[[Axes, Place], None] | None = None,
) -> Figure:
    """With `share`, the panels have the same axes, which are labelled only on the outside."""
    places = [view.place for view in views]
    least = _least_width(chart.names)
    if width is None:
        width = COLUMN if len(views) == 1 and least + _MARGIN < COLUMN else PAGE
        width = max(width, least + _MARGIN)
    most = (width - _MARGIN) / least if share else width / (least + _MARGIN)
    columns = _columns(places, max(int(most), 1))
    across = (width - _MARGIN * (1 if share else columns)) / columns - _GAP
    height = min(max(0.72 * across, _HEIGHTS[0]), _HEIGHTS[1])
    size, shared = (width / columns, height + _TEXT_PER_ROW), {"sharex": share, "sharey": share}
    with style.canvas(
        "", len(views), columns, size, note=plain(note), legend=legend, **shared
    ) as panels:
        for axes, place in zip(panels, places, strict=True):
            chart.draw(axes, place)
            axes.set_title(chart.caption(place, "\n"))
            if decorate is not None:
                decorate(axes, place)
        for axes, (place, scales) in zip(panels[: 1 if share else None], views, strict=False):
            chart.scale(axes, {} if share else place, scales)
        _label_axes(chart, panels, places, columns, share)
        for axes in panels[-columns if share else 0 :]:
            axes.tick_params(labelbottom=True)
            if chart.names:
                lettering.name_ticks(axes, chart.names, across)
    with style.for_paper():
        _make_room(panels, columns, height, title, share)
    return style.figure_of(panels)


def _least_width(names: Sequence[str]) -> float:
    """Of a panel. Long names under it get up to a page, so that they may lie level."""
    liked = min(_PER_LETTER * max(map(len, names), default=0) * len(names), PAGE - _MARGIN)
    return max(_LEAST_PANEL, _PER_NAME * len(names), liked)


def _columns(places: Sequence[Place], most: int) -> int:
    """The values of the last axis stand side by side, if they fit. Otherwise the rows are even."""
    if len(places[0]) > 1:
        last = list(places[0])[-1]
        if (count := len({place[last] for place in places})) <= most:
            is_tall = len(places) > _MOST_ROWS * count
            return count * (most // count) if is_tall else count
    return math.ceil(len(places) / math.ceil(len(places) / most))


def _label_axes(
    chart: Chart, panels: list[Axes], places: list[Place], columns: int, share: bool
) -> None:
    """Shared axes are labelled on the outside, and narrow panels have one label under them all."""
    if not share:
        for axes, place in zip(panels, places, strict=True):
            axes.set(xlabel=chart.x_label([place]), ylabel=chart.y_label([place]))
        return
    for first in range(0, len(panels), columns):
        panels[first].set_ylabel(chart.y_label(places[first : first + columns]))
    if columns > 2:
        last_row = panels[(len(panels) - 1) // columns * columns :]
        middle = last_row[(len(last_row) - 1) // 2]
        middle.set_xlabel(chart.x_label(places), x=0.5 if len(last_row) % 2 else 1)
        return
    for index in range(len(panels) - columns, len(panels)):
        panels[index].set_xlabel(chart.x_label(places[index % columns :: columns]))


def _make_room(
    panels: list[Axes], columns: int, height: float, title: str | None, share: bool
) -> None:
    """Wrap each text to its panel, and size the figure so that every panel is `height` tall."""
    figure = style.figure_of(panels)
    rows = [panels[first : first + columns] for first in range(0, len(panels), columns)]
    if has_one_label := share and columns > 2:
        for below in (axes.xaxis.label for axes in rows[-1]):
            below.set_text(below.get_text().replace(")\n(", "; ").replace("\n", " "))
    for axes in panels:
        lettering.wrap(axes.yaxis.label, height)
    ticks = [x.get_window_extent().height for x in panels[-1].get_xticklabels()]
    extra = len(rows) * max(ticks, default=0) / figure.dpi
    if title:
        lettering.wrap(heading := figure.suptitle(plain(title)), figure.get_figwidth() - _GAP)
        extra += lettering.inches(heading)[1]
    figure.set_figheight(figure.get_figheight() + extra)
    figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]

    across, tall = (pixels / figure.dpi for pixels in panels[0].bbox.size)
    room = across - _GAP / 2
    room_below = room * len(rows[-1]) if has_one_label else room
    if any(lettering.inches(axes.title)[0] > room for axes in panels):
        for axes in panels:
            axes.title.set_fontsize(_SMALL_TITLE)
    extra = len(rows) * (height - tall)
    for row in rows:
        extra += max(lettering.wrap(axes.title, room) for axes in row)
        extra += max(lettering.wrap(axes.xaxis.label, room_below) for axes in row)
    figure.set_figheight(figure.get_figheight() + extra)
