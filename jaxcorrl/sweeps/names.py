"""Turning a NAME into an MDP, a learner or an adversary.

A NAME is text such as `riverswim:states=3`, a table with `name`, `label` and parameters, or in
Python the thing itself.
"""

import dataclasses
import functools
import importlib.util
import inspect
import os
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jaxcorrl import attacks, learners, mdps
from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError, errors_named, is_users_file
from jaxcorrl.learners.contract import FeatureLearner, Learner, PhasedLearner
from jaxcorrl.mdps.gymnasium import drawn_map, environment_ids, maker_of
from jaxcorrl.sweeps.keys import digest, outline
from jaxcorrl.sweeps.values import Kind, key_spelling, kinds_of, parse_value, split_parameters
from jaxcorrl.tabular.mdp import MDP

MDPS: dict[str, Callable] = {
    "riverswim": mdps.riverswim,
    "random": mdps.random,
    "combination-lock": mdps.combination_lock,
    "fork": mdps.fork,
    "bandit": mdps.bandit,
    "gridworld": mdps.gridworld,
    "deep-sea": mdps.deep_sea,
    "garnet": mdps.garnet,
    "linear-bandit": mdps.linear_bandit,
    "linear-mdp": mdps.linear_mdp,
}
LEARNERS: dict[str, Callable] = {
    "barbar-rl": learners.BarbarRL,
    "barbar-rl-cover": learners.BarbarRLCover,
    "policy-elimination": learners.PolicyElimination,
    "scout": learners.Scout,
    "ucbvi": learners.UCBVI,
    "ucbvi-phased": learners.UCBVIPhased,
    "ucbvi-robust": learners.UCBVIRobust,
    "ucbvi-median": learners.UCBVIMedian,
    "cobe": learners.Cobe,
    "g-cobe": learners.GCobe,
    "crane": learners.Crane,
    "ftrl-known": learners.FTRLKnown,
    "ftrl-unknown": learners.FTRLUnknown,
    "psrl": learners.PSRL,
    "q-learning": learners.QLearning,
    "epsilon-greedy": learners.EpsilonGreedy,
    "barbar": learners.Barbar,
    "barbat": learners.Barbat,
    "ucb": learners.UCB,
    "ucb-trimmed": learners.UCBTrimmed,
    "exp3": learners.Exp3,
    "tsallis-inf": learners.TsallisINF,
    "thompson": learners.Thompson,
    "oful": learners.OFUL,
    "cw-oful": learners.CWOFUL,
    "lsvi-ucb": learners.LSVIUCB,
    "cobe-linear": learners.CobeLinear,
    "uniform": learners.Uniform,
}
ADVERSARIES: dict[str, Callable] = attacks.ATTACKS
CATALOGUES = {"MDP": MDPS, "learner": LEARNERS, "adversary": ADVERSARIES}

_PLUGIN_MODULE = "jaxcorrl_plugin"  # It cannot be imported, so its classes are pickled whole.
_added_folders: dict[str, set[str]] = {}  # each with the modules that were loaded before it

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

    @property
    def may_be_drawn(self) -> bool:
        """Whether what it builds may depend on more than its name, its file and its parameters."""
        maker = getattr(self.factory, "func", self.factory)
        is_users = not getattr(maker, "__module__", "").startswith("jaxcorrl.")
        return is_users or self.seeded(0) is not self

    def accepts(self, key: str) -> bool:
        return self.accepted is None or key in self.accepted

    def given(self, **changes: Any) -> "Entry":
        return dataclasses.replace(self, parameters=self.parameters | changes)

    def parsed(self, key: str, value: Any, base: Path) -> Any:
        """A parameter's value. Text gets the type that this parameter takes."""
        if not isinstance(value, str):
            return value
        return parse_value(key, value, base, self._kinds.get(key, "any"))

    def with_typed(self, parameters: Mapping[str, Any], base: Path) -> "Entry":
        return self.given(**{key: self.parsed(key, x, base) for key, x in parameters.items()})

    @functools.cached_property
    def _kinds(self) -> dict[str, Kind]:
        kinds = kinds_of(self.factory if self.instance is None else type(self.instance))
        maker = getattr(self.factory, "func", self.factory)
        first = getattr(self.factory, "args", ())
        if maker is mdps.from_gymnasium:
            environment = maker_of(first[0]) if first else None
            return (kinds_of(environment) if environment else {}) | kinds | {"desc": "map"}
        if maker is mdps.from_file and first and Path(first[0]).suffix.lower() != ".npz":
            return kinds | {"start": "state"}
        return kinds | {"map": "map"} if maker is mdps.gridworld else kinds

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

    def check_names(self) -> None:
        for key in self.parameters if self.accepted is not None else ():
            checks.one_of(f"{self.name} parameter", key, self.accepted or ())

    def build(self) -> Any:
        self.check_names()
        for key, default in defaults_of(self.factory).items():
            if default is inspect.Parameter.empty and key not in self.parameters:
                needed = "a horizon, such as --horizon 20" if key == "horizon" else key
                raise InputError(f"{self.name} needs {needed}")
        parameters = dict(self.parameters)
        if isinstance(parts := parameters.get("attacks"), list):
            parameters["attacks"] = [x.build() if isinstance(x, Entry) else x for x in parts]
        try:
            return self.factory(**parameters)
        except InputError as error:
            named = self.name in str(error)
            raise InputError(error if named else f"{self.name}: {error}") from error
        except Exception:
            with errors_named(f"in building {self.label}"):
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


def defaults_of(factory: Callable) -> dict[str, Any]:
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
    parameters = split_parameters(rest)
    if kind == "MDP" and spelling not in catalogue:
        known = {env_id.lower(): env_id for env_id in environment_ids()}
        env_id = checks.one_of(kind, known.get(name.lower(), name), [*catalogue, *known.values()])
        entry = Entry(text, env_id, functools.partial(mdps.from_gymnasium, env_id), {}, None)
        return entry.with_typed(parameters, base)
    factory = catalogue[checks.one_of(kind, spelling, catalogue)]
    entry = Entry(text, spelling, factory, {}, tuple(defaults_of(factory)))
    return entry.with_typed(parameters, base)


def _from_file(kind: str, text: str, path: Path, rest: str, base: Path) -> Entry:
    name = path.name
    factory: Callable
    if kind == "MDP":
        factory = functools.partial(mdps.from_file, path)
    elif kind == "adversary" and path.suffix.lower() == ".npz":
        factory = functools.partial(attacks.Trained, file=path)
    elif path.suffix.lower() == ".py":
        chosen, _, rest = rest.partition(":")
        factory = _load_class(path, chosen.strip(), _CLASSES[kind])
        name = factory.__name__
    else:
        raise InputError(f"your own {kind} is given as my_file.py:MyClass, not as {text}")
    entry = Entry(text, name, factory, {}, tuple(defaults_of(factory)), digest(path))
    return entry.with_typed(split_parameters(rest), base)


def _from_table(kind: str, table: dict[str, Any], base: Path) -> Entry:
    if "name" not in table:
        raise InputError(f"the {kind}'s table needs a name; it has only {', '.join(table)}")
    entry, label = look_up(kind, table.pop("name"), base), table.pop("label", None)
    typed = ",".join(f"{key}={outline(value)}" for key, value in table.items())
    is_labelled = label is not None
    if isinstance(table.get("attacks"), list | tuple):
        table["attacks"] = [look_up(kind, part, base) for part in table["attacks"]]
    if label is None and "attacks" in table and entry.name in _JOINTS:
        joint = " then " if entry.name == "sequence" else " and "
        label = joint.join(getattr(part, "label", "") for part in table["attacks"])
    if label is None:
        label = (
            f"{entry.label}{',' if ':' in entry.label else ':'}{typed}" if typed else entry.label
        )
    entry = entry.with_typed(table, base)
    return dataclasses.replace(entry, label=str(label), is_labelled=is_labelled)


def _from_object(kind: str, given: Any) -> Entry:
    """An instance, whose fields parameters then replace, or a class or function that makes one."""
    if isinstance(given, _CLASSES[kind]):
        name = type(given).__name__
        fields = ("horizon",) if kind == "MDP" else tuple(defaults_of(type(given)))

        def changed(**changes: Any) -> Any:
            return given.replace(**changes) if changes else given  # type: ignore[attr-defined]

        return Entry(name, name, changed, {}, fields, instance=given)
    if callable(given):
        name = getattr(given, "__name__", type(given).__name__)
        return Entry(name, name, given, {}, tuple(defaults_of(given)))
    raise InputError(f"each {kind} must be a name or a table with a name, got {given!r:.80}")


def _load_class(path: Path, name: str, kinds: tuple[type, ...]) -> type:
    """Run a Python file, and return one of its classes."""
    if path.suffix != ".py":
        raise InputError(f"{path} must end in .py, in lower case")
    if not path.is_file():
        raise InputError(f"cannot read {path}: there is no such file")
    file = str(path.resolve())
    _import_from(str(path.resolve().parent))
    try:
        scope = runpy.run_path(file, run_name=_PLUGIN_MODULE)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == file] or [""]
        raise InputError(f"{path}{lines[-1]}: {type(error).__name__}: {error}") from error
    found = {
        key: value
        for key, value in scope.items()
        if isinstance(value, type)
        and issubclass(value, kinds)
        and value not in (*kinds, FeatureLearner)
    }
    own = [key for key, value in found.items() if value.__module__ == _PLUGIN_MODULE]
    if not name and len(own) == 1:
        return found[own[0]]
    what = f"subclass of jaxcorrl.{kinds[0].__name__} in {path.name},"
    return found[checks.one_of(what, name, found)]


def _import_from(folder: str) -> None:
    """Let a file import its neighbours as they are now, and not those of an earlier file."""
    for earlier, known in _added_folders.items():
        for name in set(sys.modules) - known:
            file = str(getattr(sys.modules[name], "__file__", None))
            if Path(file).is_relative_to(earlier) and is_users_file(file):
                # A .pyc file would hide an edit that keeps the size and the second.
                Path(importlib.util.cache_from_source(file)).unlink(missing_ok=True)
                del sys.modules[name]
    if folder in _added_folders or folder not in sys.path:
        others = [each for each in sys.path if each in _added_folders and each != folder]
        sys.path[:] = [*(x for x in sys.path if x not in _added_folders), folder, *others]
        _added_folders.setdefault(folder, set(sys.modules))
    importlib.invalidate_caches()
