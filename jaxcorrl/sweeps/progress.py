"""Progress bars for a sweep, in a terminal or a notebook."""

import collections
import contextlib
import importlib
import sys
import time
from collections.abc import Callable, Collection, Iterator

from rich import progress
from rich.console import Console

from jaxcorrl.base import checks
from jaxcorrl.sweeps.grid import Grid

_SECONDS_BETWEEN_DISPLAYS = 0.5


class Progress:
    """Hears how a sweep is going. This one says nothing."""

    def begin(self, grid: Grid) -> contextlib.AbstractContextManager[object]:
        """Within this context something is played."""
        return contextlib.nullcontext()

    def advance(self, label: str, seeds: float, restored: bool = False) -> None:
        """A learner has got so many whole runs' worth further, or was found that far."""

    def compiling(self, labels: Collection[str]) -> None:
        """These learners, and no others, now wait for a program."""

    def note(self, message: str) -> None: ...


def display_for(progress: bool) -> Progress:
    """Bars, if they are asked for and would reach a terminal or a notebook."""
    console = Console(stderr=True)
    is_shown = checks.switch("progress", progress) and (console.is_terminal or console.is_jupyter)
    return ProgressBars() if is_shown else Progress()


class _Status(progress.ProgressColumn):
    def render(self, task: progress.Task) -> str:
        return "compiling" if task.fields.get("is_compiling") else ""


def progress_bars() -> progress.Progress:
    console = Console(stderr=True)
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("left"),
        progress.TimeRemainingColumn(),
        _Status(),
        console=console,
        disable=console.is_jupyter,
    )


class ProgressBars(Progress):
    """A bar for each learner."""

    @contextlib.contextmanager
    def begin(self, grid: Grid) -> Iterator[None]:
        self.bars, self.found = progress_bars(), collections.defaultdict[str, float](float)
        self.waiting: set[str] = set()
        cells = collections.Counter(cell.label for cell in grid.cells.values())
        seeds = grid.experiment.seeds * (1 - 1e-9)  # so that rounding leaves no bar unfinished
        self.tasks = {
            label: self.bars.add_task(label, total=n * seeds) for label, n in cells.items()
        }
        display = _in_notebook if self.bars.console.is_jupyter else _in_terminal
        with display(self.bars) as self.show:
            self.show()
            yield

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

    def compiling(self, labels: Collection[str]) -> None:
        if changed := self.waiting.symmetric_difference(labels):
            self.waiting = set(labels)
            for label in changed:
                self.bars.update(self.tasks[label], is_compiling=label in labels)
            self.show(at_once=True)

    def note(self, message: str) -> None:
        print(f"note: {message}", file=sys.stderr)


@contextlib.contextmanager
def _in_terminal(bars: progress.Progress) -> Iterator[Callable[..., None]]:
    with bars:
        yield lambda at_once=False: None  # Rich redraws them by itself.


@contextlib.contextmanager
def _in_notebook(bars: progress.Progress) -> Iterator[Callable[..., None]]:
    """Rich's own display would need ipywidgets."""
    display = importlib.import_module("IPython.display").display
    handle, due = display(bars.make_tasks_table([]), display_id=True), 0.0

    def show(at_once: bool = False) -> None:
        nonlocal due
        if at_once or time.monotonic() >= due:
            handle.update(bars.make_tasks_table(bars.tasks))
            due = time.monotonic() + _SECONDS_BETWEEN_DISPLAYS

    try:
        yield show
    finally:
        show(at_once=True)
