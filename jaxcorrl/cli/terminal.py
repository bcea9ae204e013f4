"""What the subcommands share: options, messages and tables."""

import contextlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

import typer
from rich.console import Console

# Without markup, so that a user's [0.9,0.8] is printed as typed.
console = Console(markup=False, highlight=False, emoji=False)


def option(metavar: str, help_text: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help_text)


Workers = Annotated[
    int | None, typer.Option(metavar="N", min=1, max=1024, help="Start a local Dask cluster.")
]
Scheduler = Annotated[str | None, option("ADDRESS", "Join a Dask cluster.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what DIR holds.")]
Names = list[str] | None


def say(message: str) -> None:
    console.print(message, soft_wrap=True)


def note(message: str) -> None:
    print(f"note: {message}", file=sys.stderr)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], words: int) -> None:
    """The first so many columns hold words, and the others numbers."""
    from jaxcorrl.results.tables import Table

    say(f"\n{Table(headings, list(rows), words).text(console.width)}\n")


@contextlib.contextmanager
def on_interrupt(message: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print(message, file=sys.stderr)
        raise
