"""Saying which cell an error came from."""

import contextlib
import traceback
from collections.abc import Iterator

from jaxcorrl.base.errors import InputError
from jaxcorrl.sweeps.fingerprints import is_library_file


@contextlib.contextmanager
def blaming(place: str) -> Iterator[None]:
    """Turn any error into one line that names `place`, and the user's line that raised it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{error} ({place})") from error
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = ([each for each in frames if not is_library_file(each.filename)] or frames)[-1]
        where = f"{type(error).__name__} at {frame.filename}, line {frame.lineno}"
        raise InputError(f"{where}: {error} ({place})") from error
