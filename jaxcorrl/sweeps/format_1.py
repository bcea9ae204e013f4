"""Recognising a folder of format 1, which knew an experiment only as it was typed.

It did not store defaults, so those of the release that wrote it are kept here. They never change.
"""

import dataclasses
import inspect
import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxcorrl import mdps
from jaxcorrl.sweeps.catalogue import MDPS
from jaxcorrl.sweeps.contents import contents
from jaxcorrl.sweeps.fingerprints import is_ours
from jaxcorrl.sweeps.grid import Cell, Grid
from jaxcorrl.sweeps.identity import describe, differences, key_of, outline
from jaxcorrl.sweeps.names import Entry
from jaxcorrl.tabular.mdp import MDP

_MDP_DEFAULTS: dict[str, dict[str, Any]] = {
    "riverswim": {"states": 6, "horizon": 20, "small_reward": 0.005, "bernoulli": False},
    "random": {"states": 5, "actions": 2, "horizon": 5}
    | {"seed": 0, "concentration": 1.0, "bernoulli": True},
    "combination-lock": {"states": 5, "actions": 2, "horizon": None, "seed": 0},
    "fork": {"good": 0.55, "bad": 0.5, "horizon": 12},
    "bandit": {"means": (0.9, 0.8), "horizon": 1, "bernoulli": True},
}
_READER_DEFAULTS: dict[Any, dict[str, Any]] = {
    mdps.from_file: {"bernoulli": False, "order": "sas"},
    mdps.from_gymnasium: {"bernoulli": False},
}
_MDP_FIELDS = (
    *("transitions", "rewards", "start", "reward_low", "reward_high", "horizon", "bernoulli"),
    *("num_starts", "state_labels", "action_labels"),
)
_DELTA = {"delta": 0.05}
# A pair is a constant's value in the presets "practical" and "theory".
_LEARNER_DEFAULTS: dict[str, dict[str, Any]] = {
    "BarbarRL": {"policies": "all", "scale": 1, **_DELTA},
    "BarbarRLCover": {"scale": (0.35, 1), "room": None},
    "UCBVI": {"bonus": ("practical", "bernstein"), "scale": 1, "monotone": False, **_DELTA},
    "UCBVIPhased": {"bonus": ("practical", "bernstein"), "scale": 1, "growth": 0.25, **_DELTA},
    "UCBVIRobust": {"budget": 0, "scale": (0.016, 1), "budget_scale": 1, **_DELTA},
    "Cobe": {"scale": (0.008, 1), "margin": (0.75, 8), "slack": (0, 21), "regret_scale": (0.1, 1)}
    | {"betas": None, **_DELTA},
    "Crane": {"scale": (0.016, 1), "budget_scale": (0.12, 1), **_DELTA},
    "FTRLKnown": {"learning_rate": 1, "barrier": (0, 1), "transitions": "known", "hybrid": 1},
    "FTRLUnknown": {"learning_rate": 1, "barrier": (0, 1), "scale": (0.00012, 1), "bonus_scale": 1},
    "PSRL": {"transition_prior": (4, 1), "reward_prior": 1},
    "Barbar": {"policies": "all", "scale": (0.00098, 1), **_DELTA},
    "Barbat": {"policies": "all", "scale": (0.002, 1)},
    "UCB": {"scale": (0.5, 1)},
    "TsallisINF": {"learning_rate": 4},
    "Uniform": {},
}
_BUDGETS = {"reward_budget": math.inf, "transition_budget": math.inf}
_TIMETABLE = {**_BUDGETS, "strength": 1, "start": 0, "stop": math.inf, "period": 1, "pulse": 1}
_ATTACK_DEFAULTS: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("NoAdversary", "Stall", "Trained", "Sequence", "Together"), _BUDGETS),
    **dict.fromkeys(("SwapActions", "Hide"), _TIMETABLE | {"target": None}),
    "Flip": _TIMETABLE,
    "ObservationFree": {**_TIMETABLE, "blank": 1000, "lure": 1000, "target": [[0, 0]]},
    "Teach": {**_TIMETABLE, "target": None, "margin": 0.1},
    "ActionPoisoning": {**_TIMETABLE, "target": None, "alpha": 0.5},
    "Scheduled": {**_TIMETABLE, "rewards": None, "transitions": None},
    "Demote": {**_BUDGETS, "threshold": 0.5, "memory": 10},
}


def changes(before: dict[str, Any], grid: Grid) -> list[str]:
    """How a grid differs from the experiment whose identity a folder of format 1 holds."""
    now = {name: value for name, value in grid.identity.items() if name not in ("typed", "built")}
    now |= outline(grid.entries, _fields)
    return differences(before, now) or obstacles(grid)


def cell_key(cell: Cell, grid: Grid) -> str:
    """What the names of the cell's checkpoint files begin with."""
    keys = [key_of(outline(entry, _fields)) for entry in cell.entries]
    common = {name: grid.identity[name] for name in ("episodes", "seed", "records", "x64")}
    return key_of([keys, common, grid.experiment.engine])


def obstacles(grid: Grid) -> list[str]:
    """Why the same words do not mean today what they meant then."""
    pairs = [pair for cell in grid.cells for pair in zip(cell.entries, cell.players, strict=True)]
    found = [
        f"{entry.label}: {reason}"
        for entry, built in {id(pair[1]): pair for pair in pairs}.values()
        for reason in _drift(entry, built)
    ]
    found += [f"it has no {kind}" for kind in grid.own.asked]
    if coded := [cell for cell in grid.cells if cell.signature.code]:
        meanings: dict[str, Any] = {}
        for cell in coded:
            meaning = describe(list(cell.players))
            if meanings.setdefault(cell_key(cell, grid), meaning) != meaning:
                found.append(f"{cell.label} was taken for other code of the same name")
        if not found:
            warnings.warn(
                f"a folder of format 1 does not record your code, so that of {coded[0].place} "
                "is taken to be unchanged",
                stacklevel=2,
            )
    return list(dict.fromkeys(found))


def _fields(record: Any) -> dict[str, Any]:
    """An entry or an object as format 1 saw it, from public attributes."""
    if isinstance(record, Entry):
        source = record.source if record.instance is None else record.instance
        return record.typed | ({} if source is None else {"source": source})
    fields = contents(record)
    if isinstance(record, MDP):
        plain = contents(MDP.from_arrays(np.ones((1, 1, 1)), np.zeros((1, 1)), 1))
        newer = {name: value for name, value in fields.items() if name not in plain}
        fields = {name: getattr(record, name) for name in _MDP_FIELDS} | newer
    elif is_ours(type(record)):
        fields |= {"file": record.file} if hasattr(record, "file") else {}
    else:
        declared = {each.name for each in dataclasses.fields(record)}
        fields |= {name: x for name, x in vars(record).items() if name not in declared}
    return {"class": type(record).__name__, **fields}


def _drift(entry: Entry, built: Any) -> Iterator[str]:
    if entry.instance is not None:
        return  # All its fields were stored.
    defaults = _READER_DEFAULTS.get(getattr(entry.factory, "func", None), {})
    if entry.factory is MDPS.get(entry.name):
        defaults = _MDP_DEFAULTS.get(entry.name, {})
    given = getattr(entry.factory, "keywords", {}) | entry.parameters
    if describe(entry.build()) != describe(built):
        yield "it was drawn at random, and the draw was not stored"
    elif defaults and describe(entry.given(**defaults | given).build()) != describe(built):
        yield f"its defaults have changed from {defaults}"
    elif not isinstance(built, MDP) and inspect.isclass(entry.factory):
        yield from _changed_defaults(entry, built)
        parts = zip(
            entry.parameters.get("attacks", ()), getattr(built, "attacks", ()), strict=False
        )
        for part, own in parts:
            yield from _drift(part, own) if isinstance(part, Entry) else ()


def _changed_defaults(entry: Entry, built: Any) -> Iterator[str]:
    """Of the fields that neither the entry nor the user's subclass sets."""
    ancestors = type(built).__mro__
    ours = next(kind for kind in ancestors if is_ours(kind))
    if ours.__name__ in _LEARNER_DEFAULTS:
        old = {"preset": "practical"} | _LEARNER_DEFAULTS[ours.__name__]
        old = {
            k: x[built.preset == "theory"] if isinstance(x, tuple) else x for k, x in old.items()
        }
    elif (old := _ATTACK_DEFAULTS.get(ours.__name__, {})) == {}:
        return
    own = {name for kind in ancestors if not is_ours(kind) for name in vars(kind)}
    if own & {"constants", "__post_init__"}:
        return
    given = own | {name for name, value in entry.parameters.items() if value is not None}
    inherited = {each.name for each in dataclasses.fields(ours) if each.init} - {"attacks"}
    for name, value in contents(built).items():
        if name in inherited - given and (name not in old or outline(value) != outline(old[name])):
            yield f"{name} was by default {old.get(name, 'absent')} and is now {outline(value)}"
