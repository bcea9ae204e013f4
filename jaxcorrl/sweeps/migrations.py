"""Reading the folders of formats 1 and 2 as stores of cells. Their files are never rewritten.

Format 2 described what was built, so its cells have today's requests. Format 1 knew a cell only as
it was typed, so a cell of today's is looked for under the name that it would have had then.
"""

import dataclasses
import functools
import itertools
import json
import math
import re
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxcorrl.base.errors import InputError
from jaxcorrl.engines.records import record_episodes
from jaxcorrl.engines.tracing import is_ours
from jaxcorrl.sweeps.defaults import FIRST_RELEASE, Defaults, model_name, name_of
from jaxcorrl.sweeps.grid import Cell, Grid
from jaxcorrl.sweeps.keys import (
    REVISION,
    ROLES,
    USERS_CODE,
    Json,
    Maker,
    Manifest,
    StoredCell,
    contents,
    key_of,
    outline,
    run_settings,
)
from jaxcorrl.sweeps.names import CATALOGUES, MDPS, Entry, defaults_of
from jaxcorrl.sweeps.programs import Signature
from jaxcorrl.sweeps.tiles import Tile
from jaxcorrl.tabular.mdp import MDP

Stored = dict[str, np.ndarray]
FIRST_MAKER = Maker(FIRST_RELEASE, "", "")  # Their checkpoints name neither JAX nor the device.
_MEASURES = ("sums", "snapshots")
_MDP_FIELDS_OF_FORMAT_1 = (
    *("transitions", "rewards", "start", "reward_low", "reward_high", "horizon", "bernoulli"),
    *("num_starts", "state_labels", "action_labels"),
)


def tile_arrays(version: int, arrays: Stored) -> Stored:
    """The arrays of a checkpoint's file, under today's names."""
    return _tile_from_format_1(arrays) if version == 1 else arrays


def _tile_from_format_1(arrays: Stored) -> Stored:
    """Two fields of the state have other names, and the engine is stated where it shows."""
    renamed = {}
    for name, values in arrays.items():
        name = re.sub(r"^state/\.books\.", "state/.progress.", name)
        renamed[re.sub(r"\.pace\.promised$", ".schedule.promised", name)] = values
    if state := [name for name in renamed if name.startswith("state/")]:
        leaping = any(name.startswith("state/.progress") for name in state)
        renamed["engine"] = np.asarray("leap" if leaping else "scan")
    return renamed


def with_todays_state(tile: Tile, signature: Signature) -> Tile:
    """The tile with the arrays that a cell's state has today.

    Formats 1 and 2 kept in each seed what an attack never changes. Format 1 did not count the
    episodes that followed a target, so that count stays NaN. So does that of corrupted samples,
    which neither format had.
    """
    shapes, records = signature.shapes, dict(tile.records)
    state = {
        path: values
        for path, values in tile.state.items()
        if path in shapes.arrays or not path.startswith(".adversary")
    }
    for path, like in shapes.arrays.items():
        if state and ".on_target" in path:
            state.setdefault(path, np.full((tile.size, *like.shape), np.nan, like.dtype))
        if path.startswith(".ledger") and like.shape[-1] == 4 and path in state:
            lacking = [(0, 0), (0, 0), (0, 4 - state[path].shape[-1])]
            state[path] = np.pad(state[path], lacking, constant_values=np.nan)
    if records and signature.players.adversary.measure == "visited":
        records.setdefault("corrupted_samples", np.full_like(records["regret"], np.nan))
    if records and "on_target" in shapes.diagnostics:
        records.setdefault("on_target", np.full_like(records["regret"], np.nan))
    return dataclasses.replace(tile, state=state, records=records)


def has_older_rules(description: Json) -> bool:
    """Whether it describes one of our learners as it was before its rules changed."""
    kinds = {name_of(kind): kind for kind in CATALOGUES["learner"].values()}
    today = getattr(kinds.get(description.get("its class")), "_revision", 1)
    return bool(description.get(REVISION, 1) < today)


def begun_with_older_rules(grid: Grid, manifests: list[Manifest]) -> list[str]:
    """The labels of the grid's learners that a folder holds only as they were before a change."""
    described = (each for manifest in manifests for each in manifest.descriptions.values())
    changed = {each["its class"] for each in described if has_older_rules(each)}
    begun = {cell.key for manifest in manifests for cell in manifest.cells.values()}
    cells = [cell for key, cell in grid.cells.items() if key not in begun]
    return sorted({x.label for x in cells if name_of(type(x.players.learner)) in changed})


def account_of(results: xr.Dataset) -> tuple[Manifest, xr.DataArray]:
    """The manifest of some results, and the name of the cell at each of their points."""
    try:
        version, identity = results.attrs["format_version"], json.loads(results.attrs["identity"])
        manifest = manifest_from(version, identity)
        if version > 2:
            return manifest, results.cell.load()
        names = _old_names(version, identity, results.load())
    except (AttributeError, KeyError, ValueError) as error:
        raise InputError("these are not a sweep's results, with their attributes") from error
    asked = json.loads(results.attrs["experiment"])
    for role, label in zip(
        ROLES, (asked["mdp"], asked["learners"], asked["adversary"]), strict=True
    ):
        manifest.labels.setdefault(role, [label])
    maker = Maker(FIRST_RELEASE, results.attrs["jax_version"], results.attrs["device"])
    for name in set(names.values.flat):
        manifest.cells.setdefault(name, StoredCell(key="", request="")).makers = [maker]
    return manifest, names


def manifest_from(version: int, identity: Json) -> Manifest:
    if version > 2:
        return Manifest.model_validate(identity)
    typed = identity["typed"] if version == 2 else {role: identity[role] for role in ROLES}
    marked = [name for each in typed["mdp"] for name in _model_defaults(each["name"])]
    if version == 2:
        # Old constants would not suit new rules.
        objects = [x for x in _objects(identity["built"]) if not has_older_rules(x)]
        marked += [name_of(x["its class"], x.get("preset")) for x in objects]
    else:
        presets = (None, "practical", "theory")
        marked += [name_of(*pair) for pair in itertools.product(_classes(typed), presets)]
    manifest = Manifest(
        releases=f"jaxcorrl {FIRST_RELEASE}",
        **{name: identity[name] for name in ("episodes", "seed", "records", "x64", "sweep")},
        typed=typed,
        labels=dict(identity["labels"]),
        defaults=dict.fromkeys(marked, FIRST_RELEASE),
        descriptions={},
        cells={},
    )
    if version == 2:
        _add_cells_of_format_2(manifest, identity)
    return manifest


def name_in_format_1(cell: Cell, grid: Grid) -> str:
    """Under which a folder of format 1 would hold a cell."""
    fields = functools.partial(_fields_in_format_1, Defaults(grid.defaults.stored))
    typed = [outline(each.entry, fields) for each in cell.origins]
    settings = grid.experiment.model_dump(include={"episodes", "seed", "records", "engine"})
    return _name_in_format_1(typed, outline(settings) | {"x64": jax.enable_x64.value})


def _name_in_format_1(typed: list[Json], identity: Json) -> str:
    common = {name: identity[name] for name in ("episodes", "seed", "records", "x64")}
    return key_of([list(map(key_of, typed)), common, identity["engine"]])


def _name_in_format_2(indices: tuple[int, ...], built: list[Json], identity: Json) -> str:
    shared = ("engine", "episodes", "seed", "records", "x64", *_MEASURES)
    common = {name: identity[name] for name in shared if name in identity}
    return key_of([dict(zip(ROLES, indices, strict=True)), list(map(key_of, built)), common])


def _add_cells_of_format_2(manifest: Manifest, identity: Json) -> None:
    records = identity["records"]
    if isinstance(records, int):
        records = record_episodes(records, manifest.episodes)
    measures = {kind: list(identity.get(kind, ())) for kind in _MEASURES}
    settings = run_settings(manifest.episodes, manifest.seed, records, manifest.x64, measures)
    variants = [
        [(index, built) for index, each in enumerate(identity["built"][role]) for built in each]
        for role in ROLES
    ]
    for chosen in itertools.product(*variants):
        indices, built = zip(*chosen, strict=True)
        described = [_description_from_format_2(each) for each in built]
        digests = list(map(key_of, described))
        manifest.descriptions |= dict(zip(digests, described, strict=True))
        manifest.cells[_name_in_format_2(indices, list(built), identity)] = StoredCell(
            key="",
            request=key_of([digests, settings, identity["engine"]]),
            players=digests,
            makers=[FIRST_MAKER],
        )


def _description_from_format_2(old: Json) -> Json:
    """It had digests of the user's bytecode, and a preset whose constants are now the defaults."""
    if isinstance(old, list):
        return list(map(_description_from_format_2, old))
    if isinstance(old, str) and not old.startswith(("an array ", "a list ")):
        return re.sub(r" with digest [0-9a-f]{16}$", "", old)
    if not isinstance(old, dict):
        return old
    new = {name: _description_from_format_2(value) for name, value in old.items()}
    new |= USERS_CODE if "its code" in old else {}
    return new | {"preset": "practical"} if old.get("preset") == "sound" else new


def _old_names(version: int, identity: Json, results: xr.Dataset) -> xr.DataArray:
    lines = {
        name: values if isinstance(values, list) else [outline(x) for x in results[name].values]
        for name, values in identity["sweep"]
    }
    labels = identity["labels"]

    @functools.cache
    def lines_of(role: str, index: int) -> list[str]:
        """The swept dimensions that bear on an entry. Along any other, its results repeat."""
        own = [name for name in lines if role_and_parameter(name)[0] == role]
        part = results.sel({role: labels[role][index]}) if role in results.dims else results
        varying = {name for name in own if _varies(part, name)}
        known = _known_parameters(role, identity.get("typed", identity)[role][index])
        if version == 1:
            return [x for x in own if x in varying or role_and_parameter(x)[1] in known]
        built = identity["built"][role][index]
        fitting = [
            list(chosen)
            for count in range(len(own) + 1)
            for chosen in itertools.combinations(own, count)
            if varying <= set(chosen) and math.prod(len(lines[x]) for x in chosen) == len(built)
        ]
        known |= built[0].keys()
        return max(fitting, key=lambda x: sum(role_and_parameter(name)[1] in known for name in x))

    def name_at(point: xr.DataArray) -> str:
        indices = tuple(labels[x].index(point[x].item()) if x in labels else 0 for x in ROLES)
        steps = {name: _step(point[name].item(), values) for name, values in lines.items()}
        parts = []
        for role, index in zip(ROLES, indices, strict=True):
            own = lines_of(role, index)
            if version == 1:
                swept = {role_and_parameter(name)[1]: lines[name][steps[name]] for name in own}
                parts.append(identity[role][index] | swept)
            else:
                place = np.ravel_multi_index([steps[x] for x in own], [len(lines[x]) for x in own])
                parts.append(identity["built"][role][index][place if own else 0])
        if version == 1:
            return _name_in_format_1(parts, identity)
        return _name_in_format_2(indices, parts, identity)

    names = [name_at(results.engine[index]) for index in np.ndindex(results.engine.shape)]
    return results.engine.copy(data=np.array(names, object).reshape(results.engine.shape))


def role_and_parameter(dimension: str) -> tuple[str, str]:
    role, _, parameter = ("mdp_horizon" if dimension == "horizon" else dimension).partition("_")
    return role, parameter


def _step(coordinate: Any, values: list[Json]) -> int:
    """Where a coordinate lies on its line. Values of one outline were numbered, as in `f #2`."""
    if not isinstance(coordinate, str):
        return values.index(outline(coordinate))
    texts = list(map(str, values))
    if coordinate in texts:
        return texts.index(coordinate)
    text, _, number = coordinate.rpartition(" #")
    return [step for step, each in enumerate(texts) if each == text][int(number) - 1]


def _varies(results: xr.Dataset, dimension: str) -> bool:
    arrays = (x.variable for x in results.values() if dimension in x.dims)
    return not all(array.broadcast_equals(array.isel({dimension: 0})) for array in arrays)


def _known_parameters(role: str, typed: Json) -> set[str]:
    factory = CATALOGUES[ROLES[role]].get(typed["name"])
    fields = typed["source"] if isinstance(typed.get("source"), dict) else {}
    return {
        *fields,
        *(defaults_of(factory) if factory else ()),
        *(["horizon"] if role == "mdp" else ()),
    }


def _objects(description: Json) -> Iterator[dict[str, Json]]:
    """The described objects in a part of format 2's identity."""
    if isinstance(description, dict) and "its class" in description:
        yield description
    if isinstance(description, dict | list):
        for part in description.values() if isinstance(description, dict) else description:
            yield from _objects(part)


def _classes(typed: Json) -> Iterator[str]:
    """The names of the classes in a part of format 1's identity."""
    if isinstance(typed, dict) and isinstance(name := typed.get("class", typed.get("name")), str):
        yield name_of((CATALOGUES["learner"] | CATALOGUES["adversary"]).get(name, name))
    if isinstance(typed, dict | list):
        for part in typed.values() if isinstance(typed, dict) else typed:
            yield from _classes(part)


def _model_defaults(name: str) -> list[str]:
    families = [name_of(MDPS[name])] if name in MDPS else ["from_file", "from_gymnasium"]
    return [model_name(name), *families]


def _fields_in_format_1(defaults: Defaults, record: Any) -> dict[str, Any]:
    """An entry or an object as format 1 saw it, from public attributes."""
    if isinstance(record, Entry):
        if record.instance is None:
            return record.typed | ({} if record.source is None else {"source": record.source})
        return record.typed | {"source": defaults.build(dataclasses.replace(record, parameters={}))}
    fields = contents(record)
    if isinstance(record, MDP):
        newer = {name: fields[name] for name in ("noise", "outcomes") if name in fields}
        fields = {name: getattr(record, name) for name in _MDP_FIELDS_OF_FORMAT_1} | newer
    elif is_ours(type(record)):
        fields |= {"file": record.file} if hasattr(record, "file") else {}
    else:
        declared = {each.name for each in dataclasses.fields(record)}
        fields |= {name: x for name, x in vars(record).items() if name not in declared}
    return {"class": type(record).__name__, **fields}
