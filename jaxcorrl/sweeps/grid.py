"""An experiment's cells, built and checked before any of them is played."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.devices import paths_for
from jaxcorrl.base.errors import InputError, errors_named
from jaxcorrl.base.machines import refuse_tpu_slice
from jaxcorrl.engines.arguments import check_adversary, check_numbers
from jaxcorrl.engines.choice import choose_engine
from jaxcorrl.engines.measures import MeasureFunctions
from jaxcorrl.engines.records import record_episodes
from jaxcorrl.sweeps.defaults import Defaults
from jaxcorrl.sweeps.experiment import MAX_CELLS, Experiment, make_experiment
from jaxcorrl.sweeps.keys import ROLES, Json, describe, key_of, meaning_of, outline, run_settings
from jaxcorrl.sweeps.names import Entry, check_label, look_up
from jaxcorrl.sweeps.programs import Players, Signature
from jaxcorrl.tabular.mdp import MDP

MAX_VALUES = 2**29  # cells times seeds times records
_SYNONYMS = {"mdps": "mdp", "learners": "learner", "adversaries": "adversary"}


class Player(NamedTuple):
    """An MDP, a learner or an adversary, at one point of the sweep."""

    entry: Entry
    built: Any
    description: Json
    digest: str  # of the description
    meaning: tuple[str, Hashable, Hashable]  # whose first part is the same in every process


Variants = dict[tuple[int, ...], Player]  # by its place on each swept line that bears on it


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    """One learner, adversary and MDP. Points of the grid that compute the same share a cell.

    Attributes:
        key: a digest of all that decides its numbers, with the user's code by its trace.
        request: a digest with that code by its name, and the engine as it was asked for. It stays
            the same when an upgrade changes the trace or the choice of engine.
        name: under which a folder holds it. That is its key, unless it was begun under another.
        label: the learner's.
        place: in the grid, in words.
        origins: how its model, learner and adversary were given.
        players: those three, as they are played.
    """

    key: str
    request: str
    name: str
    label: str
    place: str
    origins: tuple[Player, ...]
    players: Players
    signature: Signature


class Swept(NamedTuple):
    role: str
    parameter: str
    values: list[Any]


@dataclasses.dataclass(frozen=True)
class Grid:
    experiment: Experiment
    axes: dict[str, list[Any]]  # each dimension's coordinates
    cells: dict[str, Cell]  # by key
    points: list[str]  # the key at each point, in row-major order
    records: np.ndarray  # [R]
    entries: dict[str, list[Entry]]  # by role
    labels: dict[str, list[str]]  # of those entries
    swept: dict[str, Swept]  # by dimension
    measures: MeasureFunctions
    defaults: Defaults
    rows: int | None = None  # small tiles in a CPU's batch, if several grids must share a program


class Request(NamedTuple):
    """An experiment whose names have been looked up. Nothing is built yet."""

    experiment: Experiment
    entries: dict[str, list[Entry]]  # by role
    swept: dict[str, Swept]  # by dimension
    listed: list[str]  # the roles that were given as lists, and so are dimensions
    sizes: list[int]  # of each role, and then of each swept dimension
    records: np.ndarray  # [R]


def read_request(file: Path | None, fields: dict[str, Any]) -> Request:
    """It finds most typing errors. A file's own paths start from its folder."""
    refuse_tpu_slice()
    experiment, base = make_experiment(file, fields), Path() if file is None else file.parent
    keys = {"mdp": "mdp", "learner": "learners", "adversary": "adversary", "sweep": "sweep"}
    bases = {role: base if fields.get(key) is None else Path() for role, key in keys.items()}
    given = {role: getattr(experiment, keys[role]) for role in ROLES}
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
    for entry in itertools.chain(*entries.values()):
        entry.check_names()
    lists = [role for role in ROLES if isinstance(given[role], list)]
    return Request(experiment, entries, swept, lists, sizes, records)


def make_grid(request: Request, measures: MeasureFunctions, defaults: Defaults) -> Grid:
    experiment, entries, swept, listed, sizes, records = request
    coordinates = {name: coordinates_of(name, each.values) for name, each in swept.items()}
    variants = {
        role: [_variants(role, each, swept, experiment.seed, defaults) for each in entries[role]]
        for role in ROLES
    }
    labels = {role: _labels(role, entries[role], variants[role]) for role in ROLES}

    make_cell = _cell_maker(experiment, records, measures)
    cells: dict[str, Cell] = {}
    points = []
    for point in itertools.product(*map(range, sizes)):
        indices = dict(zip(ROLES, point, strict=False))
        steps = dict(zip(swept, point[len(ROLES) :], strict=True))
        origins, settings = [], []
        for role, index in indices.items():
            lines = _lines_for(role, entries[role][index], swept)
            origins.append(variants[role][index][tuple(steps[name] for name in lines)])
            settings += [f", {name}={coordinates[name][steps[name]]}" for name in lines]
        mdp, learner, adversary = (labels[role][index] for role, index in indices.items())
        place = f"{learner} against {adversary} on {mdp}{''.join(settings)}"
        cell = make_cell(learner, place, tuple(origins))
        points.append(cells.setdefault(cell.key, cell).key)

    axes = {role: labels[role] for role in listed} | coordinates
    return Grid(
        experiment, axes, cells, points, records, entries, labels, swept, measures, defaults
    )


def on_engine(signature: Signature, players: Players, engine: str) -> Signature:
    """The signature on an engine, or on the one that "auto" picks. It refuses a misfit."""
    with signature.settings():
        chosen = choose_engine(engine, *players, signature.episodes, signature.measures)
    signature = signature.replace(engine=chosen)
    assert signature.shapes
    return signature


def _cell_maker(
    experiment: Experiment, records: np.ndarray, measures: MeasureFunctions
) -> Callable[[str, str, tuple[Player, ...]], Cell]:
    episodes, names = experiment.episodes, {kind: list(each) for kind, each in measures.items()}
    settings = run_settings(episodes, experiment.seed, records, jax.enable_x64.value, names)
    coded: dict[Signature, Signature] = {}

    def make_cell(label: str, place: str, origins: tuple[Player, ...]) -> Cell:
        players = Players(*(each.built for each in origins))
        # Cells are checked with a CPU's paths, since a TPU's host plays what the TPU cannot.
        with errors_named(place), paths_for("cpu"):
            check_numbers(*players, episodes)
            if (bare := Signature.of(players, episodes)) not in coded:
                check_adversary(players.mdp, players.adversary)
                coded[bare] = bare.with_code(measures)
            signature = on_engine(coded[bare], players, experiment.engine)
        code = signature.code.digest, signature.measures_digest
        key = key_of([[each.meaning[0] for each in origins], settings, signature.engine, code])
        request = key_of([[each.digest for each in origins], settings, experiment.engine])
        return Cell(key, request, key, label, place, origins, players, signature)

    return make_cell


def _lines_for(role: str, entry: Entry, swept: dict[str, Swept]) -> dict[str, Swept]:
    return {name: x for name, x in swept.items() if x.role == role and entry.accepts(x.parameter)}


def _variants(
    role: str, entry: Entry, swept: dict[str, Swept], seed: int, defaults: Defaults
) -> Variants:
    """An entry, built once at each point of the lines of the sweep that bear on it."""
    lines, variants = _lines_for(role, entry, swept).values(), {}
    for point in itertools.product(*(range(len(line.values)) for line in lines)):
        pairs = zip(lines, point, strict=True)
        own = entry.given(**{line.parameter: line.values[step] for line, step in pairs})
        built = defaults.build(own.seeded(seed))
        if isinstance(built, MDP) and own.parameters.get("horizon") not in (None, built.horizon):
            raise InputError(
                f"horizon is {own.parameters['horizon']}, but {own.label} has {built.horizon}"
            )
        with errors_named(f"in reading {own.label}"):
            description = describe(built)
            meaning = meaning_of(built, description)
        variants[point] = Player(own, built, description, key_of(description), meaning)
    first, *others = variants.values()
    if others and describe(defaults.build(first.entry.seeded(seed))) != first.description:
        raise InputError(
            f"the {role} {entry.label} comes out differently each time that it is built, so the "
            "sweep would vary more than its parameters; give it a fixed seed"
        )
    return variants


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


def _labels(role: str, entries: list[Entry], variants: list[Variants]) -> list[str]:
    """Unlike things that have one name, such as two lambdas, are numbered."""
    labels = [entry.label for entry in entries]
    meanings = [
        None if entry.is_labelled else tuple(player.meaning for player in each.values())
        for entry, each in zip(entries, variants, strict=True)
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
    taker = next(entry for entry in entries[role] if entry.accepts(parameter))
    values = [taker.parsed(parameter, value, base) for value in values]
    return key if key == "horizon" else f"{role}_{parameter}", Swept(role, parameter, values)


def coordinates_of(name: str, values: list[Any]) -> list[Any]:
    """Numbers stay numbers, and anything else becomes text."""
    coordinates: list[Any]
    meanings: list[Hashable]
    if all(isinstance(x, int | float) and not isinstance(x, bool) for x in values):
        coordinates = [x if abs(x) < 2**63 else float(x) for x in values]
        meanings = list(coordinates)
    else:
        coordinates = [check_label(str(outline(x))) for x in values]
        meanings = [meaning_of(x) for x in values]
    if _repeated(coordinates, meanings):
        raise InputError(f"sweep: {name} lists a value twice")
    return _numbered(coordinates)
