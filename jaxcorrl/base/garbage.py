"""Keeping Python's search for cycles from slowing imports and traces."""

import contextlib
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
