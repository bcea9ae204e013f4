"""Progress bars for a sweep, in a terminal or a notebook."""

import collections
import contextlib
import importlib
import sys
import time
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console

from jaxcorrl.sweeps.grid import Grid
from jaxcorrl.sweeps.watching import Watcher

_SECONDS_BETWEEN_DISPLAYS = 0.5


def is_watched() -> bool:
    """Whether bars would reach a terminal or a notebook."""
    console = Console(stderr=True)
    return console.is_terminal or console.is_jupyter


def progress_bars() -> progress.Progress:
    console = Console(stderr=True)
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("left"),
        progress.TimeRemainingColumn(),
        console=console,
        disable=console.is_jupyter,
    )


@contextlib.contextmanager
def progress_of(grid: Grid) -> Iterator[Watcher]:
    """A bar for each learner."""
    bars = progress_bars()
    with _in_notebook(bars) if bars.console.is_jupyter else _in_terminal(bars) as show:
        watcher = _Bars(bars, grid, show)
        show()
        yield watcher


@contextlib.contextmanager
def _in_terminal(bars: progress.Progress) -> Iterator[Callable[[], None]]:
    with bars:
        yield lambda: None  # Rich redraws them by itself.


@contextlib.contextmanager
def _in_notebook(bars: progress.Progress) -> Iterator[Callable[[], None]]:
    """Rich's own display would need ipywidgets."""
    display = importlib.import_module("IPython.display").display
    handle, due = display(bars.make_tasks_table([]), display_id=True), 0.0

    def show(is_last: bool = False) -> None:
        nonlocal due
        if is_last or time.monotonic() >= due:
            handle.update(bars.make_tasks_table(bars.tasks))
            due = time.monotonic() + _SECONDS_BETWEEN_DISPLAYS

    try:
        yield show
    finally:
        show(is_last=True)


class _Bars(Watcher):
    def __init__(self, bars: progress.Progress, grid: Grid, show: Callable[[], None]) -> None:
        cells = collections.Counter(cell.label for cell in grid.cells)
        seeds = grid.experiment.seeds * (1 - 1e-9)  # so that rounding leaves no bar unfinished
        self.tasks = {label: bars.add_task(label, total=n * seeds) for label, n in cells.items()}
        self.bars, self.show, self.found = bars, show, collections.defaultdict[str, float](float)

    def advance(self, label: str, seeds: float, restored: bool = False) -> None:
        if not restored:
            self.bars.advance(self.tasks[label], seeds)
        elif seeds:
            if not self.found:
                self.note("going on from what the folder holds")
            # Work that was found must not count towards the speed.
            self.found[label] += seeds
            self.bars.reset(self.tasks[label], completed=self.found[label])  # type: ignore[arg-type]
        self.show()

    def note(self, message: str) -> None:
        print(f"note: {message}", file=sys.stderr)
