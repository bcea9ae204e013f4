"""An experiment's cells, built and checked before any of them is played."""

import collections
import dataclasses
import itertools
import math
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.engines.arguments import check_players
from jaxcorrl.engines.choice import choose_engine
from jaxcorrl.engines.records import record_episodes
from jaxcorrl.sweeps.blame import blaming
from jaxcorrl.sweeps.experiment import Experiment
from jaxcorrl.sweeps.identity import code_in, describe, key_of, outline
from jaxcorrl.sweeps.names import Entry, check_label, look_up
from jaxcorrl.sweeps.placing import with_float64
from jaxcorrl.sweeps.signatures import OwnMeasures, Players, Signature, forget_stale_traces
from jaxcorrl.sweeps.syntax import parse_value
from jaxcorrl.tabular.mdp import MDP

MAX_CELLS = 20_000
MAX_VALUES = 2**29  # cells times seeds times records
ROLES = {"mdp": "MDP", "learner": "learner", "adversary": "adversary"}
_SYNONYMS = {"mdps": "mdp", "learners": "learner", "adversaries": "adversary"}


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    """One learner, adversary and MDP. Points of the grid that are alike share a cell."""

    key: str  # a digest of all that decides its numbers
    label: str  # the learner's
    place: str  # in the grid, in words
    entries: tuple[Entry, ...]  # of its players
    players: Players
    signature: Signature


@dataclasses.dataclass(frozen=True)
class Grid:
    experiment: Experiment
    axes: dict[str, list[Any]]  # each dimension's coordinates
    points: list[Cell]  # in row-major order
    records: np.ndarray  # [R]
    labels: dict[str, Any]  # of the MDPs, learners and adversaries, as in the experiment
    entries: dict[str, list[Entry]]  # by role
    swept: dict[str, "Swept"]  # by dimension
    own: OwnMeasures
    identity: dict[str, Any]  # all of the experiment but its number of seeds

    @property
    def cells(self) -> list[Cell]:
        return list(dict.fromkeys(self.points))

    def is_over(self, played: float) -> bool:
        return played >= self.records[-1]


@dataclasses.dataclass(frozen=True)
class Swept:
    role: str
    parameter: str
    values: list[Any]


class _Player(NamedTuple):
    """An MDP, a learner or an adversary, at one point of the sweep."""

    entry: Entry
    built: Any
    description: Any
    key: str


def make_grid(experiment: Experiment, bases: dict[str, Path], own: OwnMeasures) -> Grid:
    """`bases` says from which folder the files of each role, and of the sweep, are looked for."""
    given = dict(
        zip(ROLES, (experiment.mdp, experiment.learners, experiment.adversary), strict=True)
    )
    listed = {role: each if isinstance(each, list) else [each] for role, each in given.items()}
    records = record_episodes(experiment.records, experiment.episodes)
    sizes = [len(each) for each in (*listed.values(), *experiment.sweep.values())]
    _check_size(math.prod(sizes), experiment.seeds, len(records))

    entries = {
        role: [look_up(ROLES[role], x, bases[role]) for x in each] for role, each in listed.items()
    }
    if experiment.horizon is not None:
        entries["mdp"] = [_with_horizon(each, experiment) for each in entries["mdp"]]
    swept = dict(
        _swept(key, values, entries, bases["sweep"]) for key, values in experiment.sweep.items()
    )
    coordinates = {name: coordinates_of(name, each.values) for name, each in swept.items()}
    common = outline(
        {
            "engine": experiment.engine,
            "episodes": experiment.episodes,
            "seed": experiment.seed,
            "records": experiment.records,
            "x64": jax.enable_x64.value,
        }
    )
    common |= own.identity
    variants = {
        role: [_variants(role, each, swept, experiment.seed) for each in entries[role]]
        for role in ROLES
    }
    built = {
        role: [[player.description for player in each.values()] for each in variants[role]]
        for role in ROLES
    }
    labels = {role: _labels(role, entries[role], built[role]) for role in ROLES}

    cells: dict[str, Cell] = {}
    points = []
    for point in itertools.product(*map(range, sizes)):
        indices = dict(zip(ROLES, point, strict=False))
        steps = dict(zip(swept, point[len(ROLES) :], strict=True))
        players, settings = [], []
        for role, index in indices.items():
            lines = _lines_for(role, entries[role][index], swept)
            players.append(variants[role][index][tuple(steps[name] for name in lines)])
            settings += [f", {name}={coordinates[name][steps[name]]}" for name in lines]
        key = key_of([indices, [player.key for player in players], common])
        if key not in cells:
            mdp, learner, adversary = (labels[role][index] for role, index in indices.items())
            place = f"{learner} against {adversary} on {mdp}{''.join(settings)}"
            cells[key] = _cell(key, learner, place, players, experiment, own)
        points.append(cells[key])
    axes = {role: labels[role] for role in ROLES if isinstance(given[role], list)}
    return Grid(
        experiment=experiment,
        axes=axes | coordinates,
        points=points,
        records=records,
        labels={role: axes.get(role, labels[role][0]) for role in ROLES},
        entries=entries,
        swept=swept,
        own=own,
        identity={
            "typed": outline(entries),
            "built": built,
            "labels": axes,
            "sweep": [[name, outline(each.values)] for name, each in swept.items()],
            **common,
        },
    )


def _lines_for(role: str, entry: Entry, swept: dict[str, Swept]) -> dict[str, Swept]:
    return {name: x for name, x in swept.items() if x.role == role and entry.accepts(x.parameter)}


def _variants(
    role: str, entry: Entry, swept: dict[str, Swept], seed: int
) -> dict[tuple[int, ...], _Player]:
    """An entry, built once at each point of the lines of the sweep that bear on it."""
    lines, variants = _lines_for(role, entry, swept).values(), {}
    for point in itertools.product(*(range(len(line.values)) for line in lines)):
        pairs = zip(lines, point, strict=True)
        own = entry.given(**{line.parameter: line.values[step] for line, step in pairs})
        built = own.seeded(seed).build()
        if isinstance(built, MDP) and own.parameters.get("horizon") not in (None, built.horizon):
            raise InputError(
                f"horizon is {own.parameters['horizon']}, but {own.label} has {built.horizon}"
            )
        with blaming(f"in reading {own.label}"):
            description = describe(built)
        variants[point] = _Player(own, built, description, key_of(description))
    first, *others = variants.values()
    if others and describe(first.entry.seeded(seed).build()) != first.description:
        raise InputError(
            f"the {role} {entry.label} comes out differently each time that it is built, so the "
            "sweep would vary more than its parameters; give it a fixed seed"
        )
    return variants


def _cell(
    key: str,
    label: str,
    place: str,
    chosen: list[_Player],
    experiment: Experiment,
    own: OwnMeasures,
) -> Cell:
    players, episodes = Players(*(each.built for each in chosen)), experiment.episodes
    code = code_in([each.description for each in chosen])
    with blaming(place), with_float64():
        forget_stale_traces(players, code)
        check_players(*players, episodes)
        signature = Signature.of(players, episodes, experiment.engine, code, own)
        engine = choose_engine(experiment.engine, *players, episodes, signature.measures)
        signature = signature.checked(engine)
    return Cell(key, label, place, tuple(each.entry for each in chosen), players, signature)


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


def _labels(role: str, entries: list[Entry], descriptions: list[Any]) -> list[str]:
    """Unlike things that have one name, such as two lambdas, are numbered."""
    labels = [entry.label for entry in entries]
    meanings = [
        None if entry.is_labelled else key_of(each)
        for entry, each in zip(entries, descriptions, strict=True)
    ]
    if twice := _repeated(labels, meanings):
        raise InputError(f"the {role} {twice[0]!r} is given twice; give each its own label")
    return _numbered(labels)


def _repeated(names: list[Any], meanings: list[Any]) -> list[Any]:
    """The names that come twice with one meaning."""
    counts = collections.Counter(zip(names, meanings, strict=True))
    return [name for (name, _), count in counts.items() if count > 1]


def _numbered(names: list[Any]) -> list[Any]:
    counts, seen = collections.Counter(names), collections.Counter[Any]()
    numbered = []
    for name in names:
        seen[name] += 1
        while counts[f"{name} #{seen[name]}"]:
            seen[name] += 1
        numbered.append(f"{name} #{seen[name]}" if counts[name] > 1 else name)
    return numbered


def _with_horizon(mdp: Entry, experiment: Experiment) -> Entry:
    """In a list, an MDP may be given a horizon of its own."""
    held = getattr(mdp.instance, "horizon", experiment.horizon)
    if held != experiment.horizon and "horizon" not in mdp.parameters:
        raise InputError(
            f"horizon is {experiment.horizon}, but the MDP that was given has {held}; leave "
            f"horizon out, or pass mdp.replace(horizon={experiment.horizon})"
        )
    own = mdp.parameters.get("horizon", experiment.horizon)
    if own != experiment.horizon and not isinstance(experiment.mdp, list):
        raise InputError(f"horizon is given twice, as {experiment.horizon} and in {mdp.label!r}")
    return mdp.given(horizon=own)


def _swept(
    key: str, values: list[Any], entries: dict[str, list[Entry]], base: Path
) -> tuple[str, Swept]:
    """A line of the sweep, and the name of its dimension."""
    role, _, parameter = ("mdp.horizon" if key == "horizon" else key).partition(".")
    if not parameter:
        raise InputError(
            f"sweep: cannot vary {key}; vary horizon, or a parameter such as adversary.blank, "
            "and put other keys above the line [sweep]"
        )
    role = checks.one_of("sweep prefix", _SYNONYMS.get(role, role), ROLES)
    if not any(entry.accepts(parameter) for entry in entries[role]):
        known = [name for entry in entries[role] for name in entry.accepted or ()]
        checks.one_of(f"{role} parameter to sweep", parameter, list(dict.fromkeys(known)))
    values = [parse_value(key, x, base) if isinstance(x, str) else x for x in values]
    return key if key == "horizon" else f"{role}_{parameter}", Swept(role, parameter, values)


def coordinates_of(name: str, values: list[Any]) -> list[Any]:
    """Numbers stay numbers, and anything else becomes text."""
    coordinates: list[Any]
    if all(isinstance(x, int | float) and not isinstance(x, bool) for x in values):
        meanings = coordinates = [x if abs(x) < 2**63 else float(x) for x in values]
    else:
        coordinates = [check_label(str(outline(x))) for x in values]
        meanings = [key_of(describe(x)) for x in values]
    if _repeated(coordinates, meanings):
        raise InputError(f"sweep: {name} lists a value twice")
    return _numbered(coordinates)
