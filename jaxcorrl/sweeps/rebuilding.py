"""Building a sweep's model, learners and attacks again, from what its results say of them."""

import collections
import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterator
from typing import Any

from jaxcorrl.base.errors import InputError
from jaxcorrl.sweeps.catalogue import ADVERSARIES, LEARNERS
from jaxcorrl.sweeps.grid import ROLES, Grid, Swept, coordinates_of
from jaxcorrl.sweeps.identity import describe, key_of
from jaxcorrl.sweeps.names import Entry, defaults, look_up
from jaxcorrl.sweeps.syntax import parse_value

_REMEMBERED = 64  # sweeps
_CLASSES = {kind.__name__: kind for kind in (*LEARNERS.values(), *ADVERSARIES.values())}
_recent: collections.OrderedDict[str, tuple[dict[str, list[Entry]], dict[str, Swept]]]
_recent = collections.OrderedDict()


def remember(grid: Grid) -> None:
    """Results cannot hold a user's objects, so this process keeps those of its latest sweeps."""
    _recent[key := key_of(grid.identity)] = grid.entries, grid.swept
    _recent.move_to_end(key)
    if len(_recent) > _REMEMBERED:
        _recent.popitem(last=False)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What a sweep's results know of how it was made."""

    identity: dict[str, Any]
    labels: dict[str, list[str]]  # by role
    entries: dict[str, list[Entry]] | None  # if this process remembers them
    swept: dict[str, Swept]

    @classmethod
    def of(cls, attributes: dict[str, Any]) -> "Recipe":
        identity, asked = json.loads(attributes["identity"]), json.loads(attributes["experiment"])
        given = asked["mdp"], asked["learners"], asked["adversary"]
        labels = {r: x if isinstance(x, list) else [x] for r, x in zip(ROLES, given, strict=True)}
        stored = {name: _line(name, values) for name, values in identity["sweep"]}
        return cls(identity, labels, *_recent.get(key_of(identity), (None, stored)))

    @property
    def axes(self) -> dict[str, list[Any]]:
        """The coordinates of each role, and of each swept parameter."""
        return self.labels | {
            name: coordinates_of(name, x.values) for name, x in self.swept.items()
        }

    def player(self, role: str, point: dict[str, Any], given: Any = None) -> Any:
        """The role's player at a point of the grid, or None if nothing at hand is the same."""
        index, axes = self.labels[role].index(point[role]), self.axes
        typed = self.identity.get("typed", self.identity)[role][index]  # Format 1 has no more.
        known = self.identity["built"][role][index] if "built" in self.identity else None
        changes = {"horizon": typed["horizon"]} if role == "mdp" and "horizon" in typed else {}
        changes |= {
            line.parameter: line.values[axes[name].index(point[name])]
            for name, line in self.swept.items()
            if line.role == role
        }
        # A swept array or function is stored as a digest, so the caller's object must bring it.
        numbers = {name: x for name, x in changes.items() if isinstance(x, int | float)}
        sources = self._sources(role, index, typed, known, given)
        tries = [(source, changes) for source in sources]
        tries += [(lambda: look_up(ROLES[role], given), numbers)] * (given is not None)
        for source, changed in tries:
            with contextlib.suppress(InputError):
                entry = source()
                entry = entry.given(**{k: x for k, x in changed.items() if entry.accepts(k)})
                built = entry.seeded(self.identity["seed"]).build()
                if known is None or describe(built) in known:
                    return built
        return None

    def _sources(
        self, role: str, index: int, typed: dict[str, Any], known: Any, given: Any
    ) -> Iterator[Callable[[], Entry]]:
        kind, label = ROLES[role], self.labels[role][index]
        if given is not None:
            yield lambda: look_up(kind, given)
            if not (isinstance(given, str) and given == label):
                return
        if (entries := self.entries) is not None:
            yield lambda: entries[role][index]
        # A file of results must not choose what code is run.
        if ".py" not in json.dumps(typed).lower() and "source" not in typed:
            yield lambda: look_up(kind, typed)
        if ".py" not in label.lower():
            yield lambda: look_up(kind, label)
        if known is not None:
            yield lambda: look_up(kind, _described(known[0]))


def _line(name: str, values: Any) -> Swept:
    role, _, parameter = ("mdp_horizon" if name == "horizon" else name).partition("_")
    return Swept(role, parameter, [_described(x) for x in values])


def _described(description: Any) -> Any:
    """The value that `describe` may have been given, if it was small and none of it the user's."""
    if isinstance(description, list):
        return [_described(each) for each in description]
    if isinstance(description, dict) and (kind := _CLASSES.get(description.get("its class", ""))):
        fields = {k: _described(x) for k, x in description.items() if k in defaults(kind)}
        return Entry("", kind.__name__, kind, fields, None).build()
    return parse_value("", description) if description in ("inf", "nan") else description
