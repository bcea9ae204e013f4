"""The `jaxcorrl` command. Each subcommand imports what it needs, so that help comes at once."""

import contextlib
import errno
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Annotated

import typer

from jaxcorrl import __version__
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.garbage import rare_collections
from jaxcorrl.cli import attack, audit, check, figures, listing, reports, run
from jaxcorrl.cli.terminal import note

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(run.run)
app.command()(audit.audit)
app.command("list")(listing.list_names)
app.command()(reports.plot)
app.command()(reports.table)
app.command()(attack.attack)
app.command()(figures.figures)
app.command()(check.check)

_INTERRUPTED = 130


@app.callback(invoke_without_command=True)
def about(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Simulate episodic tabular reinforcement learning under adversarial corruption."""
    if version:
        print(__version__)
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def main() -> None:
    """Run the command. A fault that is not the program's gets one line, and no traceback."""
    try:
        with _warnings_as_notes(), rare_collections():
            status = app(standalone_mode=False)
        if status == _INTERRUPTED:
            _exit_now(status)
        sys.exit(status)
    except InputError as error:
        status, message = 2, str(error)
    except typer.TyperException as error:
        status, message = 2, error.format_message()
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = "; what was saved is kept, so make room and run the same command again"
        status, message = 1, f"{error}{advice if full else ''}"
    print(f"error: {' '.join(message.split())}", file=sys.stderr)
    sys.exit(status)


@contextlib.contextmanager
def _warnings_as_notes() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("once", category=UserWarning)
        warnings.showwarning = lambda message, *_, **__: note(str(message))
        yield


def _exit_now(status: int) -> None:
    """A thread that is compiling cannot be stopped, and an ordinary exit would wait for it."""
    logging.shutdown()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
