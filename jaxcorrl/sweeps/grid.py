"""An experiment's cells, built and checked before any of them is played."""

import dataclasses
import itertools
import math
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.engines.choice import choose_engine
from jaxcorrl.engines.records import record_episodes
from jaxcorrl.engines.simulate import check_players
from jaxcorrl.sweeps.experiment import Experiment
from jaxcorrl.sweeps.identity import describe, key_of
from jaxcorrl.sweeps.names import Entry, look_up
from jaxcorrl.sweeps.programs import Players, Signature
from jaxcorrl.sweeps.syntax import parse_value

MAX_CELLS = 20_000
MAX_VALUES = 2**29  # cells times seeds times records
_ROLES = {"mdp": "MDP", "learner": "learner", "adversary": "adversary"}
_SYNONYMS = {"mdps": "mdp", "learners": "learner", "adversaries": "adversary"}


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    """One learner, adversary and MDP. Points of the grid that are alike share a cell."""

    key: str  # a digest of all that decides its numbers
    label: str  # the learner's
    players: Players
    signature: Signature


@dataclasses.dataclass(frozen=True)
class Grid:
    experiment: Experiment
    axes: dict[str, list[Any]]  # each dimension's coordinates
    points: list[Cell]  # in row-major order
    records: np.ndarray  # [R]
    labels: dict[str, Any]  # of the MDPs, learners and adversaries, as in the experiment
    identity: dict[str, Any]  # all of the experiment but its number of seeds

    @property
    def cells(self) -> list[Cell]:
        return list(dict.fromkeys(self.points))


@dataclasses.dataclass(frozen=True)
class _Swept:
    role: str
    parameter: str
    values: list[Any]


def make_grid(experiment: Experiment, bases: dict[str, Path]) -> Grid:
    """`bases` says from which folder the files of each role, and of the sweep, are looked for."""
    given = dict(
        zip(_ROLES, (experiment.mdp, experiment.learners, experiment.adversary), strict=True)
    )
    listed = {role: each if isinstance(each, list) else [each] for role, each in given.items()}
    records = record_episodes(experiment.records, experiment.episodes)
    sizes = [len(each) for each in (*listed.values(), *experiment.sweep.values())]
    _check_size(math.prod(sizes), experiment.seeds, len(records))

    entries = {role: _entries(role, each, bases[role]) for role, each in listed.items()}
    if experiment.horizon is not None:
        entries["mdp"] = [_with_horizon(each, experiment) for each in entries["mdp"]]
    swept = dict(
        _swept(key, values, entries, bases["sweep"]) for key, values in experiment.sweep.items()
    )
    labels = {role: [entry.label for entry in each] for role, each in entries.items()}
    common = describe(
        {
            "episodes": experiment.episodes,
            "seed": experiment.seed,
            "records": experiment.records,
            "x64": jax.enable_x64.value,
        }
    )

    maker, points = _CellMaker(experiment, common), []
    for point in itertools.product(*entries.values(), *(each.values for each in swept.values())):
        chosen = dict(zip(_ROLES, point, strict=False))
        for each, value in zip(swept.values(), point[len(_ROLES) :], strict=True):
            if chosen[each.role].accepts(each.parameter):
                chosen[each.role] = chosen[each.role].given(**{each.parameter: value})
        points.append(maker.cell(*chosen.values()))
    axes = {role: labels[role] for role in _ROLES if isinstance(given[role], list)}
    return Grid(
        experiment=experiment,
        axes=axes | {name: _coordinates(name, each.values) for name, each in swept.items()},
        points=points,
        records=records,
        labels={role: axes.get(role, labels[role][0]) for role in _ROLES},
        identity={
            **{role: [entry.described for entry in each] for role, each in entries.items()},
            "labels": axes,
            "sweep": [[name, describe(each.values)] for name, each in swept.items()],
            "engine": experiment.engine,
            **common,
        },
    )


class _CellMaker:
    """Builds each MDP, learner and adversary once, and traces each shape of cell once."""

    def __init__(self, experiment: Experiment, common: dict[str, Any]) -> None:
        self.experiment, self.common = experiment, common
        self.built: dict[str, Any] = {}
        self.cells: dict[str, Cell] = {}

    def cell(self, *entries: Entry) -> Cell:
        keys = [key_of(entry.described) for entry in entries]
        key = key_of([keys, self.common, self.experiment.engine])
        if key not in self.cells:
            # An MDP and a learner of the user's may share a name, so the role is part of the key.
            keys = [role + own for role, own in zip(_ROLES, keys, strict=True)]
            for own, entry in zip(keys, entries, strict=True):
                if own not in self.built:
                    self.built[own] = entry.build()
            players, episodes = (
                Players(*(self.built[own] for own in keys)),
                self.experiment.episodes,
            )
            try:
                check_players(*players, episodes)
                engine = choose_engine(self.experiment.engine, *players, episodes)
                signature = Signature.of(players, episodes, engine)
            except ValueError as error:
                place = f"{entries[1].label} against {entries[2].label} on {entries[0].label}"
                raise InputError(f"{error} ({place})") from error
            self.cells[key] = Cell(key, entries[1].label, players, signature)
        return self.cells[key]


def _check_size(cells: int, seeds: int, records: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"the grid has {cells:,} cells, over the limit of {MAX_CELLS:,}; sweep fewer values"
        )
    if cells * seeds * records > MAX_VALUES:
        raise InputError(
            f"{cells:,} cells, {seeds:,} seeds and {records:,} records make "
            f"{cells * seeds * records:,} values, over the limit of {MAX_VALUES:,}; "
            "lower records or seeds, or split the grid"
        )


def _entries(role: str, given: list[Any], base: Path) -> list[Entry]:
    entries = [look_up(_ROLES[role], each, base) for each in given]
    labels = [entry.label for entry in entries]
    if twice := [label for index, label in enumerate(labels) if label in labels[:index]]:
        raise InputError(f"the {role} {twice[0]!r} is given twice; give each its own label")
    return entries


def _with_horizon(mdp: Entry, experiment: Experiment) -> Entry:
    """In a list, an MDP may have a horizon of its own."""
    own = mdp.parameters.get("horizon", experiment.horizon)
    if own != experiment.horizon and not isinstance(experiment.mdp, list):
        raise InputError(f"horizon is given twice, as {experiment.horizon} and in {mdp.label!r}")
    return mdp.given(horizon=own)


def _swept(
    key: str, values: list[Any], entries: dict[str, list[Entry]], base: Path
) -> tuple[str, _Swept]:
    """A line of the sweep, and the name of its dimension."""
    role, _, parameter = ("mdp.horizon" if key == "horizon" else key).partition(".")
    if not parameter:
        raise InputError(
            f"sweep: cannot vary {key}; vary horizon, or a parameter such as adversary.blank, "
            "and put other keys above the line [sweep]"
        )
    role = checks.one_of("sweep prefix", _SYNONYMS.get(role, role), _ROLES)
    if not any(entry.accepts(parameter) for entry in entries[role]):
        known = [name for entry in entries[role] for name in entry.accepted or ()]
        checks.one_of(f"{role} parameter to sweep", parameter, list(dict.fromkeys(known)))
    values = [parse_value(key, x, base) if isinstance(x, str) else x for x in values]
    return key if key == "horizon" else f"{role}_{parameter}", _Swept(role, parameter, values)


def _coordinates(name: str, values: list[Any]) -> list[Any]:
    """Numbers stay numbers, and anything else becomes text."""
    if all(isinstance(x, int | float) and not isinstance(x, bool) for x in values):
        coordinates = [x if abs(x) < 2**63 else float(x) for x in values]
    else:
        coordinates = [str(describe(x)) for x in values]
    if len(set(coordinates)) < len(values):
        raise InputError(f"sweep: {name} lists a value twice")
    return coordinates
