"""The look that all figures share."""

import contextlib
import itertools
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# From the palettes of Okabe and Ito and of Paul Tol, which colour-blind readers can tell apart.
# With so many learners, markers help too.
LEARNER_STYLES = {
    "ucbvi": ("#D55E00", "o"),
    "barbar-rl": ("#0072B2", "s"),
    "barbar-rl-cover": ("#56B4E9", "D"),
    "cobe": ("#009E73", "^"),
    "crane": ("#CC79A7", "v"),
    "ucbvi-phased": ("#E69F00", "P"),
    "barbar": ("#000000", "X"),
    "ucbvi-robust": ("#882255", "<"),
    "ftrl-known": ("#332288", ">"),
    "ftrl-unknown": ("#999933", "p"),
    "psrl": ("#117733", "h"),
    "barbat": ("#44AA99", "d"),
    "ucb": ("#CC6677", "8"),
    "tsallis-inf": ("#AA4499", "*"),
    "policy-elimination": ("#661100", "H"),
    "q-learning": ("#6699CC", "x"),
    "epsilon-greedy": ("#DDCC77", "+"),
    "thompson": ("#004488", "1"),
    "scout": ("#EE3377", "2"),
    "uniform": ("#999999", "."),
}
ATTACK_SHADE = "0.88"
_LINES = ("solid", "dashed", "dotted", "dashdot")
_SETTINGS: dict[Any, Any] = {
    "font.size": 10,
    "axes.titlesize": 10,
    "figure.titlesize": 11,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-3, 4),
    "axes.formatter.use_mathtext": True,
    "lines.markersize": 4,
}


def plain(text: object, width: int = 1000) -> str:
    """A user's text, in which a dollar sign does not start a formula."""
    return textwrap.fill(str(text), width).replace("$", r"\$")


def power_of_ten(number: float) -> str:
    """A round number as a formula."""
    digits, _, power = f"{number:.2e}".partition("e")
    factor = "" if float(digits) == 1 else rf"{float(digits):g} \times "
    return f"{number:,.0f}" if 1 <= number < 1e4 or not number else f"${factor}10^{{{int(power)}}}$"


def look(learner: str) -> dict[str, Any]:
    """A built-in learner's colour and marker."""
    return dict(zip(("color", "marker"), LEARNER_STYLES[learner], strict=True))


def learner_styles(labels: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each built-in learner's own colour. Its variants differ by line, and others get the rest."""
    names = {label: label.partition(":")[0].strip().lower() for label in labels}
    spare = [pair for name, pair in LEARNER_STYLES.items() if name not in names.values()]
    others, used, styles = itertools.cycle(spare or LEARNER_STYLES.values()), list[str](), {}
    for label, name in names.items():
        colour, marker = LEARNER_STYLES.get(name) or next(others)
        line = _LINES[used.count(colour) % len(_LINES)]
        styles[label] = {"color": colour, "marker": marker, "linestyle": line}
        used.append(colour)
    return styles


@contextlib.contextmanager
def canvas(
    title: str, panels: int, columns: int, size: tuple[float, float] = (3.4, 2.9), **layout: Any
) -> Iterator[list[Axes]]:
    """Panels of a size in inches, by default a paper's column. One legend goes under them all."""
    rows, width = -(-panels // columns), max(size[0] * columns, 5)
    with matplotlib.rc_context(_SETTINGS):
        figure = Figure(figsize=(width, size[1] * rows + 1), dpi=150, layout="constrained")
        grid = list(figure.subplots(rows, columns, squeeze=False, **layout).flat)
        for unused in grid[panels:]:
            unused.remove()
        lines = (textwrap.fill(line, int(11.5 * width)) for line in title.split("\n"))
        figure.suptitle("\n".join(lines))
        yield grid[:panels]
        _add_legend(figure, width)


def figure_of(panels: list[Axes]) -> Figure:
    figure = panels[0].get_figure(root=True)
    assert figure is not None
    return figure


def curve(axes: Axes, x: Any, band: Sequence[Any], label: str, **style: Any) -> None:
    """A line through band[0], shaded from band[1] to band[2]. Only a few points get markers."""
    centre, low, high = (np.asarray(each, float) for each in band)
    style |= {"marker": ""} if len(centre) > 30 else {}
    # A space, since a legend leaves out any label that starts with an underscore.
    axes.plot(x, centre, label=" " * label.startswith("_") + label, **style)
    axes.fill_between(x, low, high, color=style["color"], alpha=0.22, linewidth=0)


def _add_legend(figure: Figure, width: float) -> None:
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= {} if axes.get_legend() else dict(zip(labels, handles, strict=True))
    if entries:
        longest = max(len(line) for label in entries for line in label.split("\n"))
        columns = max(min(int(width / (0.65 + 0.07 * longest)), len(entries)), 1)
        figure.set_figheight(figure.get_figheight() + 0.2 * (-(-len(entries) // columns) - 1))
        figure.legend(
            list(entries.values()), list(entries), loc="outside lower center", ncols=columns
        )
