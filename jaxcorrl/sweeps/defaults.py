"""The defaults that a folder was begun with, which it keeps when a release changes them."""

import functools
import inspect
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import resources
from typing import Any

import numpy as np

from jaxcorrl.attacks.contract import Composite
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree, old_values
from jaxcorrl.engines.tracing import is_ours
from jaxcorrl.learners.presets import Presets
from jaxcorrl.sweeps.keys import Json, describe, from_outline, outline
from jaxcorrl.sweeps.names import Entry, defaults_of
from jaxcorrl.tabular.mdp import MDP

FIRST_RELEASE = "0.1.0"  # Its folders did not record their defaults, so this stands for them.


class Defaults:
    """Builds a sweep's models, learners and attacks with the defaults of its folder.

    Attributes:
        stored: the folder's, as {parameter: value} for each `name_of` a class or family of models.
        used: the same, for all that has been built. The folder stores these.
        kept: in words, those that were used and are no longer today's.
    """

    def __init__(self, stored: Mapping[str, Json]) -> None:
        self.stored = stored
        self.used: dict[str, Json] = {}
        self.kept: dict[str, None] = {}
        self._constants = functools.cache(_constants)

    def build(self, entry: Entry) -> Any:
        if isinstance(entry.factory, type) and issubclass(entry.factory, Pytree):
            entry = self._with_retired_preset(entry, entry.factory)
        elif _is_our_function(function := getattr(entry.factory, "func", entry.factory)):
            given = {*entry.parameters, *getattr(entry.factory, "keywords", ())}
            old = self._changed(name_of(function), _plain_defaults(function), given)
            entry = entry.given(**old)
        built = entry.build()
        if isinstance(built, MDP):
            return self._model(entry.name, built)
        return self.applied(built, set(_typed_parameters(entry)))

    def applied(self, player: Any, given: set[str]) -> Any:
        """A learner or attack, with the folder's default wherever it has today's unasked."""
        if not isinstance(player, Pytree):
            return player
        kind, preset = type(player), getattr(player, "preset", None)
        ours = next(each for each in kind.__mro__ if is_ours(each))
        today = self._constants(ours, preset)
        chosen = {name for name in today if outline(getattr(player, name)) != today[name]}
        if isinstance(player, Presets):
            chosen |= player.constants.keys() - player._not_given
        name = name_of(ours, preset)
        if self.stored.get(name_of(kind, preset)) == FIRST_RELEASE:  # It did not record ancestors.
            self.stored = {name: FIRST_RELEASE, **self.stored}
        changes = self._changed(name, today, given | chosen, old_values(ours))
        if isinstance(player, Composite) and "attacks" in defaults_of(kind):
            parts = [self.applied(part, given) for part in player.attacks]
            if any(new is not old for new, old in zip(parts, player.attacks, strict=True)):
                changes["attacks"] = parts
        return player.replace(**changes) if changes else player

    def _changed(
        self, name: str, today: dict[str, Json], given: set[str], was: Mapping[str, Any] = {}
    ) -> dict[str, Any]:
        """The folder's defaults that differ from today's, for parameters that were not given."""
        if name not in self.stored:
            self.used |= {name: today} if today else {}
            return {}
        self.used[name] = self.stored[name]
        old = outline(dict(was)) | self._values(name)
        changed = {k: old[k] for k in today if k in old and k not in given and old[k] != today[k]}
        for parameter, value in changed.items():
            self.kept[f"{parameter}={json.dumps(value)} in {name.partition(':')[0]}"] = None
        return {parameter: from_outline(value) for parameter, value in changed.items()}

    def _values(self, name: str) -> dict[str, Json]:
        stored = self.stored[name]
        return _first_release_defaults().get(name, {}) if stored == FIRST_RELEASE else stored

    def _with_retired_preset(self, entry: Entry, kind: type) -> Entry:
        """A preset that this release lacks still names its constants in a folder that used it."""
        preset = entry.parameters.get("preset")
        ours = next(each for each in kind.__mro__ if is_ours(each))
        if (marked := name_of(kind, preset)) not in self.stored:
            return entry
        old = _first_release_defaults().get(name_of(ours, preset), {})
        if old.get("preset", preset) == preset:
            return entry
        self.used[marked] = self.stored[marked]
        self.kept[f"the constants of preset={preset} in {kind.__name__}"] = None
        typed = {name: value for name, value in entry.parameters.items() if name != "preset"}
        constants = old_values(ours) | {name: from_outline(value) for name, value in old.items()}
        return entry.given(**constants | typed)

    def _model(self, name: str, mdp: MDP) -> MDP:
        if self.stored.get(marked := model_name(name)) != FIRST_RELEASE:
            return mdp
        self.used[marked] = FIRST_RELEASE
        old = _as_in_the_first_release(mdp)
        if describe(old) != describe(mdp):
            self.kept[f"the rewards and actions of {name} as {FIRST_RELEASE} played them"] = None
        return old


def name_of(factory: Callable | str, preset: object = None) -> str:
    """Under which the defaults of a class or a function are stored."""
    name = factory if isinstance(factory, str) else factory.__name__
    return name if preset is None else f"{name}:{preset}"


def model_name(name: str) -> str:
    """Under which a folder says that a model follows the first release's rules."""
    return f"the model {name}"


def _as_in_the_first_release(mdp: MDP) -> MDP:
    """It paid means unless told otherwise, and forgot which actions were forbidden.

    Its reward range was [0, 1] if that held the rewards, or else the least that held them and 0.
    """
    old = mdp.replace(allowed=None, random_rewards=bool(mdp.random_rewards))
    if mdp.range_is_stated:
        return old
    paid, slack = np.asarray(old.rewards), 0.0
    if old.outcomes is not None:
        paid = paid[None, ..., None] + np.asarray(old.outcomes.deviations)
        slack = 4 * np.finfo(paid.dtype).eps * abs(paid).max()
    low, high = (x if abs(x) > slack else 0 for x in (min(paid.min(), 0), max(paid.max(), 0)))
    return old.replace(reward_range=(low, 1 if low == 0 and high <= 1 + slack else high))


def _constants(kind: type, preset: str | None) -> dict[str, Json]:
    """The fields of one of our classes when none is given, which may depend on the preset."""
    signature = _plain_defaults(kind)
    try:
        bare = kind() if preset is None or "preset" not in signature else kind(preset=preset)
    except (InputError, TypeError):  # It needs an argument, or is only a base class.
        return signature
    return {name: outline(getattr(bare, name)) for name in signature}


def _plain_defaults(factory: Callable) -> dict[str, Json]:
    listed = defaults_of(factory).items()
    return {name: outline(value) for name, value in listed if value is not inspect.Parameter.empty}


def _is_our_function(function: Callable) -> bool:
    return inspect.isfunction(function) and function.__module__.startswith("jaxcorrl.mdps")


def _typed_parameters(entry: Entry) -> Iterator[str]:
    """The names of those that the user gave, to a composed attack's parts too."""
    yield from (name for name, value in entry.parameters.items() if value is not None)
    parts: Iterable[Any] = entry.parameters.get("attacks") or ()
    for part in parts:
        yield from _typed_parameters(part) if isinstance(part, Entry) else ()


@functools.cache
def _first_release_defaults() -> dict[str, dict[str, Json]]:
    """In today's terms, so a constant that was then left out has the value that leaves it out."""
    return json.loads((resources.files(__package__) / "defaults-0.1.0.json").read_bytes())
