"""Knowing a cell by its content, in any process and in later releases.

Stored labels and keys are made of `outline` and `describe`, so their output must not change.
"""

import dataclasses
import hashlib
import json
import math
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from numbers import Number
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pydantic
from jax import Array

from jaxcorrl import __version__
from jaxcorrl.attacks.trained import Trained
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree, old_values
from jaxcorrl.engines.behaviour import has_users_code
from jaxcorrl.engines.tracing import is_ours
from jaxcorrl.numerics.wide import Wide
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.transitions import next_states_of, weights_of

ROLES = {"mdp": "MDP", "learner": "learner", "adversary": "adversary"}  # as messages name them
USERS_CODE = {"its code": "the user's"}  # marks the description of an object of their class
REVISION = "its revision"  # in that of a class whose rules have changed since a release
_MAX_LISTED = 16

Json = Any  # None, a number or text, or lists and dicts of those


class Maker(NamedTuple):
    """The releases and the kind of device that played some of a cell."""

    jaxcorrl: str
    jax: str
    device: str


class StoredCell(pydantic.BaseModel):
    """What a folder knows of a cell."""

    key: str  # see `Cell`; it is empty in formats 1 and 2
    request: str  # see `Cell`
    players: list[str] = []  # the digests of the three descriptions, which format 1 lacks
    makers: list[Maker] = []
    tiles: list[tuple[int, int, int]] = []  # seeds from, seeds up to, and the size of their tiles


class Manifest(pydantic.BaseModel):
    """A sweep's account of itself, which its results and its checkpoint carry."""

    releases: str  # those under which its keys were worked out
    episodes: int
    seed: int
    records: Json  # as they were asked for
    x64: bool
    typed: dict[str, list[Json]]  # by role, each name with its parameters
    labels: dict[str, list[str]]  # by role
    sweep: list[tuple[str, Json]]  # each swept dimension, with its values
    defaults: dict[str, Json]  # see `Defaults`
    descriptions: dict[str, Json]  # of every model, learner and attack, by digest
    cells: dict[str, StoredCell]  # by the name under which the folder holds them


def current_releases() -> str:
    """A trace of the same code may differ once either of these has changed."""
    return f"jaxcorrl {__version__}, JAX {jax.__version__}"


def digest(content: Path | bytes) -> str:
    if isinstance(content, Path):
        try:
            with content.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:16]
        except OSError as error:
            raise InputError(f"cannot read {content}: {error.strerror}") from error
    return hashlib.sha256(content).hexdigest()[:16]


def key_of(description: Json) -> str:
    return digest(json.dumps(description, sort_keys=True).encode())


def run_settings(
    episodes: float, seed: int, records: Json, x64: bool, measures: Mapping[str, Sequence[str]]
) -> Json:
    """What all the cells of a sweep share. `records` lists episodes, and `measures` has names."""
    named = {kind: sorted(names) for kind, names in measures.items() if names}
    return [outline(episodes), seed, outline(records), x64, named]


def describe(value: object, *, by_behaviour: bool = False) -> Json:
    """JSON with the numbers of a model, learner or attack. Large arrays become digests.

    Code has only its name here. With `by_behaviour`, an object of the user's class has only its
    arrays, since the trace of its methods shows the rest.
    """
    if value is None or type(value) in (bool, int) or isinstance(value, str):
        return value
    if isinstance(value, Wide | float):
        return outline(value)
    if isinstance(value, np.ndarray | np.generic | Array):
        return _describe_array(value)
    if isinstance(value, list | tuple) and type(value) in (list, tuple):
        parts = [describe(each, by_behaviour=by_behaviour) for each in value]
        return f"a list with digest {key_of(parts)}" if len(parts) > _MAX_LISTED else parts
    if isinstance(value, Pytree) and (is_ours(type(value)) or not by_behaviour):
        fields = {k: describe(x, by_behaviour=by_behaviour) for k, x in contents(value).items()}
        if revision := getattr(type(value), "_revision", None):
            fields[REVISION] = revision
        return {"its class": type(value).__name__, **fields} | (
            {} if is_ours(type(value)) else USERS_CODE
        )
    if not by_behaviour:
        return getattr(value, "__name__", type(value).__name__)
    leaves = jax.tree.leaves_with_path(value)
    return {jax.tree_util.keystr(path): describe(x) for path, x in leaves if not callable(x)}


def meaning_of(value: object, description: Json = None) -> tuple[str, Hashable, Hashable]:
    """Equal for two values that surely play alike. Code and objects count by their identity.

    Without code of the user's, a `description` that is at hand saves making another.
    """
    if description is None or has_users_code(value):
        description = describe(value, by_behaviour=True)
    leaves, structure = jax.tree.flatten(value)
    objects = tuple(id(x) for x in leaves if not isinstance(x, str | Number | np.ndarray | Array))
    return key_of(description), structure, objects


def contents(record: Any) -> dict[str, Any]:
    """A dataclass's fields, less any `added` one that keeps the old behaviour."""
    names = [each.name for each in dataclasses.fields(record)]
    if isinstance(record, MDP):  # Reading its field `transitions` would build the dense table.
        own = {each.name for each in dataclasses.fields(MDP)}
        return _model(record) | {x: getattr(record, x, None) for x in names if x not in own}
    fields: dict[str, Any] = {name: getattr(record, name, None) for name in names}
    if isinstance(record, Trained):
        del fields["file"]  # What the file holds counts, and not where it lies.
    for name, old in old_values(type(record)).items():
        value = float(fields[name]) if isinstance(fields[name], Wide) else fields[name]
        if np.array_equal(value, old):
            del fields[name]
    return fields


def _outlined_fields(record: Any) -> dict[str, Any]:
    if hasattr(record, "typed"):
        return record.typed
    return {"class": type(record).__name__, **contents(record)}


def outline(value: Any, fields: Callable[[Any], dict[str, Any]] = _outlined_fields) -> Json:
    """JSON for labels and messages, in which code has only its name. `fields` opens a dataclass."""
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Path):
        return f"a file with digest {digest(value)}"
    if isinstance(value, dict):
        return {str(key): outline(each, fields) for key, each in value.items()}
    if isinstance(value, Wide):
        return outline(float(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return outline(fields(value), fields)
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    try:
        array = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        if isinstance(value, list | tuple):
            return [outline(each, fields) for each in value]
        return re.sub(r" at 0x[0-9a-fA-F]+", "", str(value))
    if array.size > _MAX_LISTED:
        return f"an array {array.shape} with digest {digest(array.astype('<f8').tobytes())}"
    if array.ndim:
        return [outline(each) for each in array]
    number = float(array)
    return str(number) if not math.isfinite(number) else int(number) if number % 1 == 0 else number


def from_outline(value: Json) -> Any:
    """The value behind the outline of a number, a word or a short list."""
    if isinstance(value, list):
        return [from_outline(each) for each in value]
    return float(value) if value in ("inf", "-inf", "nan") else value


def _describe_array(array: Any) -> Json:
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        return outline(jax.random.key_data(array))
    if array.dtype.kind == "c":
        return outline([np.real(array), np.imag(array)])
    return outline(array)


def _model(mdp: MDP) -> dict[str, Any]:
    """An MDP by its meaning, however it is stored. List a new option only where it is in use."""
    if mdp.has_fresh_arms:  # Its tables are estimates, which another machine may round otherwise.
        assert mdp.linear is not None
        drawn = {"theta": mdp.linear.theta, "arms": mdp.num_actions, "draw": mdp.linear.draw}
        return drawn | {"noise": mdp.noise, "tails": mdp.tails}
    weights = np.asarray(weights_of(mdp.table))
    used = np.nonzero(weights)
    reached = np.broadcast_to(next_states_of(mdp.table), weights.shape)[used]
    moves = np.ravel_multi_index((*used[:-1], reached), mdp.table.shape)
    order = np.argsort(moves)
    meaning = {
        "moves": moves[order],  # places in [S, A, S]
        "probabilities": weights[used][order],
        "rewards": mdp.rewards,
        "start": mdp.start,
        "reward_range": [float(mdp.reward_low), float(mdp.reward_high)],
        "horizon": mdp.horizon,
        "bernoulli": mdp.bernoulli,
    }
    if mdp.noise is not None:
        meaning["noise"] = mdp.noise
    if mdp.tails is not None:
        meaning["tails"] = mdp.tails
    if mdp.linear is not None:
        meaning |= {"features": mdp.features, "ends": mdp.linear.reward_range}
    if mdp.allowed is not None:
        meaning["allowed"] = mdp.allowed
    if mdp.outcomes is not None:
        tables = mdp.outcomes.chances, mdp.outcomes.deviations
        meaning["outcomes"] = np.moveaxis(np.asarray(tables), (0, 1), (-2, -1))[used][order]
    return meaning
