"""Turning a NAME into an MDP, a learner or an adversary.

A NAME is text such as `riverswim:states=3`, a table with `name`, `label` and parameters, or in
Python the thing itself.
"""

import dataclasses
import functools
import inspect
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jaxcorrl import attacks, mdps
from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.learners.contract import Learner, PhasedLearner
from jaxcorrl.mdps.gymnasium import drawn_map, environment_ids
from jaxcorrl.sweeps import plugins
from jaxcorrl.sweeps.blame import blaming
from jaxcorrl.sweeps.catalogue import CATALOGUES
from jaxcorrl.sweeps.identity import digest, outline
from jaxcorrl.sweeps.syntax import key_spelling, parse_parameters, parse_value
from jaxcorrl.tabular.mdp import MDP

_CLASSES: dict[str, tuple[type, ...]] = {
    "MDP": (MDP,),
    "learner": (Learner, PhasedLearner),
    "adversary": (Adversary,),
}
_FILE = re.compile(r"(?i)([^=]*?\.(py|npz|csv|tsv|txt))(?::(.*))?")
_OTHER_FILE = re.compile(r"(?i)([^=]*?\.([a-z]\w*))(?::(.*))?")  # its reader says what is read
_MAIN_PARAMETERS = {"trained": "file", "gridworld": "map"}  # whose name may be left out
_JOINTS = {"sequence": re.compile(r"\s+then\s+"), "together": re.compile(r"\s+and\s+")}


@dataclasses.dataclass(frozen=True)
class Entry:
    """A NAME that has been looked up, and is ready to be built."""

    label: str
    name: str
    factory: Callable
    parameters: dict[str, Any]
    accepted: tuple[str, ...] | None  # the parameters that it takes, or None for any
    source: str | None = None  # the digest of the file that it names
    instance: Any = None  # the object, if it was given as one
    is_labelled: bool = False  # by the user

    @property
    def typed(self) -> dict[str, Any]:
        return {"name": self.name, **self.parameters}

    def accepts(self, key: str) -> bool:
        return self.accepted is None or key in self.accepted

    def given(self, **changes: Any) -> "Entry":
        return dataclasses.replace(self, parameters=self.parameters | changes)

    def seeded(self, seed: int) -> "Entry":
        """With what Gymnasium would leave to chance drawn from `seed`."""
        factory = self.factory
        if isinstance(factory, functools.partial) and factory.func is mdps.from_gymnasium:
            options = factory.keywords | self.parameters
            env_id = factory.args[0] if factory.args else options.get("env_id")
            if drawn := drawn_map(str(env_id), options, seed):
                parameters = {k: x for k, x in self.parameters.items() if k not in drawn}
                factory = functools.partial(factory, **drawn)
                return dataclasses.replace(self, factory=factory, parameters=parameters)
        return self

    def build(self) -> Any:
        for key in self.parameters if self.accepted is not None else ():
            checks.one_of(f"{self.name} parameter", key, self.accepted or ())
        for key, default in defaults(self.factory).items():
            if default is inspect.Parameter.empty and key not in self.parameters:
                advice = ", such as --horizon 20" if key == "horizon" else ""
                raise InputError(f"{self.name} needs {'a ' if advice else ''}{key}{advice}")
        parameters = dict(self.parameters)
        if isinstance(parts := parameters.get("attacks"), list):
            parameters["attacks"] = [x.build() if isinstance(x, Entry) else x for x in parts]
        try:
            return self.factory(**parameters)
        except InputError as error:
            named = self.name in str(error)
            raise InputError(error if named else f"{self.name}: {error}") from error
        except Exception:
            with blaming(f"in building {self.label}"):
                raise


def check_label(label: str) -> str:
    """Refuse text that results.nc cannot hold."""
    if re.search("[\0\ud800-\udfff]", label):
        raise InputError(f"the label {label!r} has a NUL, or bytes that are not text; remove them")
    return label


def look_up(kind: str, given: Any, base: Path = Path()) -> Entry:
    """`kind` is "MDP", "learner" or "adversary". Files are looked for from the folder `base`."""
    if isinstance(given, Mapping):
        entry = _from_table(
            kind, {key_spelling(str(key)): value for key, value in given.items()}, base
        )
    elif isinstance(given, str | os.PathLike):
        entry = _from_text(kind, check_label(str(given).strip()), base)
    else:
        entry = _from_object(kind, given)
    if entry.factory is attacks.Trained and isinstance(entry.parameters.get("file"), str):
        entry = entry.given(file=base / entry.parameters["file"].removeprefix("@"))
    check_label(entry.label)
    return entry


def defaults(factory: Callable) -> dict[str, Any]:
    """Each named parameter of an MDP, learner or adversary, with its default."""
    listed = inspect.signature(factory).parameters.values()
    return {each.name: each.default for each in listed if each.kind is not each.VAR_KEYWORD}


def _from_text(kind: str, text: str, base: Path) -> Entry:
    for name, joint in _JOINTS.items() if kind == "adversary" else ():
        if len(parts := joint.split(text)) > 1 and not (base / text).exists():
            return _from_table(kind, {"name": name, "label": text, "attacks": parts}, base)
    name, _, rest = (part.strip() for part in text.partition(":"))
    catalogue, spelling = CATALOGUES[kind], name.lower().replace("_", "-")
    file = _FILE.fullmatch(text) or (kind == "MDP" and _OTHER_FILE.fullmatch(text))
    if spelling not in catalogue and file:
        return _from_file(kind, text, base / file[1], file[3] or "", base)
    if spelling in _MAIN_PARAMETERS and rest and "=" not in rest:
        rest = f"{_MAIN_PARAMETERS[spelling]}={rest}"
    parameters = parse_parameters(rest, base)
    if kind == "MDP" and spelling not in catalogue:
        known = {env_id.lower(): env_id for env_id in environment_ids()}
        env_id = checks.one_of(kind, known.get(name.lower(), name), [*catalogue, *known.values()])
        return Entry(text, env_id, functools.partial(mdps.from_gymnasium, env_id), parameters, None)
    factory = catalogue[checks.one_of(kind, spelling, catalogue)]
    return Entry(text, spelling, factory, parameters, tuple(defaults(factory)))


def _from_file(kind: str, text: str, path: Path, rest: str, base: Path) -> Entry:
    name = path.name
    factory: Callable
    if kind == "MDP":
        factory = functools.partial(mdps.from_file, path)
    elif kind == "adversary" and path.suffix.lower() == ".npz":
        factory = functools.partial(attacks.Trained, file=path)
    elif path.suffix.lower() == ".py":
        chosen, _, rest = rest.partition(":")
        factory = plugins.load_class(path, chosen.strip(), _CLASSES[kind])
        name = factory.__name__
    else:
        raise InputError(f"your own {kind} is given as my_file.py:MyClass, not as {text}")
    parameters = parse_parameters(rest, base)
    return Entry(text, name, factory, parameters, tuple(defaults(factory)), digest(path))


def _from_table(kind: str, table: dict[str, Any], base: Path) -> Entry:
    if "name" not in table:
        raise InputError(f"the {kind}'s table needs a name; it has only {', '.join(table)}")
    entry, label = look_up(kind, table.pop("name"), base), table.pop("label", None)
    typed = ",".join(f"{key}={outline(value)}" for key, value in table.items())
    is_labelled = label is not None
    for key, value in table.items():
        if key == "attacks" and isinstance(value, list | tuple):
            table[key] = [look_up(kind, part, base) for part in value]
        elif isinstance(value, str) and key != "file":
            table[key] = parse_value(key, value, base)
    if label is None and "attacks" in table and entry.name in _JOINTS:
        joint = " then " if entry.name == "sequence" else " and "
        label = joint.join(getattr(part, "label", "") for part in table["attacks"])
    if label is None:
        label = (
            f"{entry.label}{',' if ':' in entry.label else ':'}{typed}" if typed else entry.label
        )
    return dataclasses.replace(entry.given(**table), label=str(label), is_labelled=is_labelled)


def _from_object(kind: str, given: Any) -> Entry:
    """An instance, whose fields parameters then replace, or a class or function that makes one."""
    if isinstance(given, _CLASSES[kind]):
        name = type(given).__name__
        fields = ("horizon",) if kind == "MDP" else tuple(defaults(type(given)))

        def changed(**changes: Any) -> Any:
            return given.replace(**changes) if changes else given  # type: ignore[attr-defined]

        return Entry(name, name, changed, {}, fields, instance=given)
    if callable(given):
        name = getattr(given, "__name__", type(given).__name__)
        return Entry(name, name, given, {}, tuple(defaults(given)))
    raise InputError(f"each {kind} must be a name or a table with a name, got {given!r:.80}")
