"""The error that the command reports in one line, and turning a user's errors into it."""

import contextlib
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path

_LIBRARY_FOLDERS = (Path(__file__).parents[1], Path(sysconfig.get_path("stdlib")))


class InputError(ValueError):
    """Something that the caller passed is wrong. The message is one line that names it."""


@contextlib.contextmanager
def errors_named(place: str) -> Iterator[None]:
    """Turn any error into one line that names `place`, and the user's line that raised it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{error} ({place})") from error
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = ([each for each in frames if is_users_file(each.filename)] or frames)[-1]
        where = f"{type(error).__name__} at {frame.filename}, line {frame.lineno}"
        raise InputError(f"{where}: {error} ({place})") from error


def is_users_file(file: str) -> bool:
    is_installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    is_in_library = any(map(Path(file).is_relative_to, _LIBRARY_FOLDERS))
    return not (is_installed or is_in_library or file.startswith("<frozen "))
