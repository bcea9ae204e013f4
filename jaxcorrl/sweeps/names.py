"""MDPs, learners and adversaries by name, as in `riverswim:states=3,small_reward=0.1`."""

import ast
import inspect
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxcorrl import _checks as checks
from jaxcorrl import adversaries, learners, mdps
from jaxcorrl._checks import InputError
from jaxcorrl.mdps._gymnasium import environment_ids
from jaxcorrl.tabular.mdp import MDP

MDPS: dict[str, Callable] = {
    "riverswim": mdps.riverswim,
    "random": mdps.random,
    "combination-lock": mdps.combination_lock,
    "fork": mdps.fork,
    "bandit": mdps.bandit,
}
LEARNERS: dict[str, Callable] = {
    "barbar-rl": learners.BarbarRL,
    "barbar-rl-cover": learners.BarbarRLCover,
    "ucbvi": learners.UCBVI,
    "ucbvi-phased": learners.UCBVIPhased,
    "ucbvi-robust": learners.UCBVIRobust,
    "cobe": learners.Cobe,
    "crane": learners.Crane,
    "ftrl-known": learners.FTRLKnown,
    "ftrl-unknown": learners.FTRLUnknown,
    "psrl": learners.PSRL,
    "barbar": learners.Barbar,
    "barbat": learners.Barbat,
    "ucb": learners.UCB,
    "tsallis-inf": learners.TsallisINF,
    "uniform": learners.Uniform,
}
ADVERSARIES: dict[str, Callable] = {
    "none": adversaries.NoAdversary,
    "observation-free": adversaries.ObservationFree,
    "scheduled": adversaries.Scheduled,
}

_WORDS = {"true": True, "false": False, "none": None, "inf": math.inf, "nan": math.nan}
_COMMA_BEFORE_A_PARAMETER = re.compile(r",(?=\s*[\w-]+\s*=)")


def make_mdp(text: str, horizon: int | None = None) -> MDP:
    """A built-in MDP or a Gymnasium environment. `horizon` replaces a built-in's default."""
    name, parameters = parse(text)
    if horizon is not None and parameters.setdefault("horizon", horizon) != horizon:
        raise InputError(f"horizon is given twice, as {horizon} and in {text!r}")
    if _spelling(name) in MDPS:
        return _build("MDP", MDPS, name, parameters)
    known = {env_id.lower(): env_id for env_id in environment_ids()}
    env_id = checks.one_of("MDP", known.get(name.lower(), name), [*MDPS, *known.values()])
    if "horizon" not in parameters:
        raise InputError(f"{env_id} needs a horizon, such as --horizon 20")
    return mdps.from_gymnasium(env_id, **parameters)


def make_learner(text: str) -> Any:
    return _build("learner", LEARNERS, *parse(text))


def make_adversary(text: str) -> Any:
    return _build("adversary", ADVERSARIES, *parse(text))


def parse(text: str) -> tuple[str, dict[str, Any]]:
    """Split `name:key=value,...` into the name and its parameters."""
    name, _, rest = text.partition(":")
    parameters: dict[str, Any] = {}
    for item in filter(str.strip, _COMMA_BEFORE_A_PARAMETER.split(rest.strip(" ,"))):
        key, equals, value = (part.strip() for part in item.partition("="))
        key = key.lower().replace("-", "_")
        if not (key and equals and value):
            raise InputError(f"cannot read {item!r} in {text!r}; write parameters as name=value")
        if key in parameters:
            raise InputError(f"{key} is given twice in {text!r}")
        parameters[key] = parse_value(key, value)
    return name.strip(), parameters


def parse_value(name: str, text: str) -> Any:
    """A number, true or false, a [list], an array as @file.npy, or else the text itself."""
    if text.startswith("@"):
        try:
            with open(text[1:], "rb") as file:
                return np.lib.format.read_array(file)
        except (OSError, ValueError) as error:
            raise InputError(f"{name}: cannot read {text[1:]} as a .npy file: {error}") from error
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if "," in text and not text.startswith(("[", "(")):
        raise InputError(
            f"cannot read {name}={text}; write a list as [1,2], and a number as 0.5 or 1000"
        )
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return text


def defaults(factory: Callable) -> dict[str, Any]:
    """Each parameter of an MDP, learner or adversary, with its default."""
    return {name: entry.default for name, entry in inspect.signature(factory).parameters.items()}


def _spelling(name: str) -> str:
    return name.lower().replace("_", "-")


def _build(kind: str, catalogue: Mapping[str, Callable], name: str, parameters: dict) -> Any:
    factory = catalogue[checks.one_of(kind, _spelling(name), catalogue)]
    for key in parameters:
        checks.one_of(f"{name} parameter", key, defaults(factory))
    try:
        return factory(**parameters)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
