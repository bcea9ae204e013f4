"""Saying which cell an error came from."""

import contextlib
import traceback
from collections.abc import Callable, Iterable, Iterator

from jaxcorrl.base.errors import InputError
from jaxcorrl.sweeps.fingerprints import is_library_file
from jaxcorrl.sweeps.tiles import Tile

_MOST_NAMED = 3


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


def suspects(tiles: list[Tile], fails: Callable[[list[Tile]], bool]) -> list[Tile]:
    """Of a batch that has failed, the tiles of as few cells as halving finds to fail alone."""
    cells = list(dict.fromkeys(tile.cell for tile in tiles))
    if len(cells) > 1:
        for half in (set(cells[: len(cells) // 2]), set(cells[len(cells) // 2 :])):
            if fails(part := [tile for tile in tiles if tile.cell in half]):
                return suspects(part, fails)
    return tiles


def either_of(places: Iterable[str]) -> str:
    listed = list(dict.fromkeys(places))
    if len(listed) > _MOST_NAMED + 1:
        listed[_MOST_NAMED:] = [f"one of {len(listed) - _MOST_NAMED:,} cells like them"]
    return ", or ".join(listed)
