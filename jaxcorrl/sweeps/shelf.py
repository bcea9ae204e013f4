"""The states that stay on a process's devices from one job to the next."""

import dataclasses
import time
from typing import NamedTuple

from jax import Array

from jaxcorrl.sweeps.signatures import Arrays

_ABANDONED_SECONDS = 600  # A client that was killed cannot clear its workers' shelves.


class Ticket(NamedTuple):
    sweep: str
    batch: str


class StateLost(Exception):
    """A job came to a process that does not hold its batch, as when a worker has died."""


@dataclasses.dataclass(frozen=True)
class Held:
    played: float
    players: list[Array]
    states: Arrays  # [devices, rows, size, ...]
    since: float = dataclasses.field(default_factory=time.monotonic)


_shelves: dict[str, dict[str, Held]] = {}


def shelf_of(sweep: str) -> dict[str, Held]:
    """By batch. What a late job puts there after `clear` is freed when that job ends."""
    for shelf in list(_shelves.values()):
        for batch, held in list(shelf.items()):
            if time.monotonic() - held.since > _ABANDONED_SECONDS:
                shelf.pop(batch, None)
    return _shelves.setdefault(sweep, {})


def look_up(ticket: Ticket, played: float) -> Held:
    held = _shelves.get(ticket.sweep, {}).get(ticket.batch)
    if held is None or held.played != played:
        raise StateLost
    return held


def discard(ticket: Ticket) -> None:
    _shelves.get(ticket.sweep, {}).pop(ticket.batch, None)


def clear(sweep: str) -> None:
    _shelves.pop(sweep, None)
