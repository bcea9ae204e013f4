"""Keeping Python's search for cycles from slowing imports and traces."""

import contextlib
import functools
import gc
from collections.abc import Iterator

_OBJECTS_BETWEEN_SEARCHES = 500_000


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    """Both make many objects that last, which Python would search again and again as they grow."""
    before = gc.get_threshold()
    if not 0 < before[0] < _OBJECTS_BETWEEN_SEARCHES:  # Whoever raised it will put it back.
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_SEARCHES)
    try:
        yield
    finally:
        gc.set_threshold(*before)


@functools.cache
def keep_until_exit() -> None:
    """Never search or free what exists now, which would take half a second as Python exits.

    It acts once. Call it before a user's code has run, since a file of theirs would not be closed.
    """
    gc.freeze()
