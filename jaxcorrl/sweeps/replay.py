"""Playing one seed of a sweep again."""

import collections
import contextlib
import json
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.machines import refuse_tpu_slice
from jaxcorrl.base.pytree import old_values
from jaxcorrl.engines.choice import engine_named
from jaxcorrl.engines.measures import Functions
from jaxcorrl.engines.records import record_episodes
from jaxcorrl.engines.simulate import Run, simulate
from jaxcorrl.results import selection
from jaxcorrl.sweeps.cpu_batches import ways_of_playing
from jaxcorrl.sweeps.defaults import Defaults
from jaxcorrl.sweeps.grid import Grid
from jaxcorrl.sweeps.keys import ROLES, Json, Manifest, describe, from_outline, key_of
from jaxcorrl.sweeps.migrations import account_of, has_older_rules, role_and_parameter
from jaxcorrl.sweeps.names import ADVERSARIES, LEARNERS, Entry, defaults_of, look_up
from jaxcorrl.sweeps.programs import Players, seed_key

_ROUNDING = 1e-4
_REMEMBERED_SWEEPS = 64
_CLASSES: dict[str, Any] = {
    kind.__name__: kind for kind in (*LEARNERS.values(), *ADVERSARIES.values())
}
# By a digest of a sweep's identity, and then by a cell's name.
_recent: collections.OrderedDict[str, dict[str, Players]] = collections.OrderedDict()


def replay(
    results: xr.Dataset | str | os.PathLike,
    /,
    *,
    seed: int | None = None,
    records: int | Sequence[float] | np.ndarray | None = None,
    sums: Functions | None = None,
    snapshots: Functions | None = None,
    **cell: Any,
) -> Run:
    """Play one seed of a sweep again, on the same engine and draws, and return its `Run`.

    It warns if the regret is not the one that the results hold.

    Args:
        results: a sweep's or an audit's dataset, a part of it, or its folder.
        seed: by default the one with the most regret at the last episode.
        records: as in `simulate`; by default the sweep's, which a leap needs for its draws.
        sums: as in `simulate`.
        snapshots: as in `simulate`.
        **cell: a coordinate for each dimension that has several, as in `learner="ucbvi",
            adversary_blank=100`. `mdp`, `learner` and `adversary` may also be what the sweep was
            given. That is needed for a model object or your own code, if another process played it.
    """
    refuse_tpu_slice()
    found = selection.opened(results)
    if not (isinstance(found, xr.Dataset) and "identity" in found.attrs and "engine" in found):
        raise InputError("results must be a sweep's whole dataset, with its attributes and regret")
    if "seed" not in found.coords or "episode" not in found.coords:
        raise InputError("results must keep their seeds and episodes; replay the whole dataset")
    manifest, names = account_of(found)
    found = found.assign(cell=names)
    with jax.enable_x64(manifest.x64):
        own, players = _chosen(found, manifest, cell)
        stored = own.regret.expand_dims([x for x in ("seed", "episode") if x not in own.dims])
        seed = _chosen_seed(stored, seed)
        stored, engine = stored.sel(seed=seed), str(own.engine.item())
        moments = _moments(manifest, stored, records, engine)
        options: dict[str, Any] = {"records": moments, "sums": sums, "snapshots": snapshots}
        leaves, structure = jax.tree.flatten(players)

        def play(seed: Any, copies: dict[int, Any]) -> Run:
            key = seed_key(manifest.seed, seed)
            played = jax.tree.unflatten(structure, [copies.get(i, x) for i, x in enumerate(leaves)])
            return simulate(key, *played, episodes=manifest.episodes, engine=engine, **options)

        run = play(seed, {})
        # Alone, a seed may round otherwise than it did in its tile.
        for first, stop, size in manifest.cells[own.cell.item()].tiles:
            for copied, lanes in ways_of_playing(players, size) if first <= seed < stop else ():
                if _difference(stored, moments, run, 0):
                    lane = (seed - first) % size
                    copies = {index: np.stack([leaves[index]] * lanes) for index in copied}
                    tile = jax.vmap(play)(seed - lane + jnp.arange(lanes), copies)
                    run = jax.tree.map(lambda leaf, lane=lane: leaf[lane], tile)
    if difference := _difference(stored, moments, run, _ROUNDING):
        warnings.warn(
            f"this is not the stored run: {difference}. Your code may have changed. Another device "
            "or release may also round differently, and so break a tie the other way",
            stacklevel=2,
        )
    return run


def remember(results: xr.Dataset, grid: Grid) -> None:
    """Results cannot hold a user's objects, so this process keeps those of its latest sweeps."""
    pairs = zip(account_of(results)[1].values.flat, grid.points, strict=True)
    key = key_of(results.attrs["identity"])
    _recent[key] = {name: grid.cells[point].players for name, point in pairs}
    _recent.move_to_end(key)
    if len(_recent) > _REMEMBERED_SWEEPS:
        _recent.popitem(last=False)


def _chosen(
    results: xr.Dataset, manifest: Manifest, cell: dict[str, Any]
) -> tuple[xr.Dataset, Players]:
    """The cell's part of the results, and its model, learner and adversary."""
    axes: dict[str, list[Any]] = dict(manifest.labels) | {name: [] for name, _ in manifest.sweep}
    # An audit has an axis of budgets, and at each a different attack on each learner.
    if is_audit := "audit" in results.attrs:
        axes |= {"budget": [], "adversary": axes["adversary"][:1]}
    axes |= {x: np.atleast_1d(results[x]).tolist() for x in axes if x in results.coords}
    whole = xr.Dataset(coords=axes)
    asked = {selection.axis_named(whole, name): value for name, value in cell.items()}
    point = {name: _one_of(name, asked.get(name), axes[name]) for name in axes if name not in ROLES}
    given = {}
    for role, kind in ROLES.items():
        if (value := asked.get(role)) is None or (isinstance(value, str) and value in axes[role]):
            axes[role] = [_one_of(role, value, axes[role])]
            continue
        try:
            given[role] = look_up(kind, value)
        except InputError as error:
            raise InputError(f"{error} (the results have {', '.join(axes[role])})") from error

    def part_at(point: dict[str, Any]) -> xr.Dataset:
        return results.sel({axis: value for axis, value in point.items() if axis in results.dims})

    point |= {role: axes[role][0] for role in ROLES}
    players = []
    for role, kind in ROLES.items():
        entry = given.get(role)
        if is_audit and role == "adversary":
            axes[role] = [part_at(point).attack.item()]
        for label in axes[role]:
            point[role] = label
            name = part_at(point).cell.item()
            if player := _rebuilt(results, manifest, name, role, point, entry, role in asked):
                players.append(player)
                break
        else:
            raise InputError(
                f"the results alone do not give the {kind} {axes[role][0]}; pass {role}= what the "
                "sweep was given"
                if entry is None
                else f"{role} is not what the sweep played, which was {' or '.join(axes[role])}"
            )
    return part_at(point), Players(*players)


def _rebuilt(
    results: xr.Dataset,
    manifest: Manifest,
    name: str,
    role: str,
    point: dict[str, Any],
    given: Entry | None,
    is_named: bool,
) -> Any:
    """The role's player in a cell, or None if nothing at hand has the numbers that were played."""
    remembered = _recent.get(key_of(results.attrs["identity"]), {}).get(name)
    if remembered is not None and given is None:
        return getattr(remembered, role)
    kind, label = ROLES[role], point[role]
    typed = manifest.typed[role][manifest.labels[role].index(label)]
    digests = dict(zip(ROLES, manifest.cells[name].players, strict=False))  # Format 1 has none.

    def sources() -> Iterator[Callable[[], Entry]]:
        if given is not None:
            yield lambda: given
            return
        # A file of results must not choose what code is run.
        if ".py" not in json.dumps(typed).lower() and "source" not in typed:
            yield lambda: look_up(kind, typed)
        if ".py" not in label.lower() or is_named:
            yield lambda: look_up(kind, label)
        if digests:
            yield lambda: look_up(kind, _described(description))

    swept = {"horizon": typed["horizon"]} if role == "mdp" and "horizon" in typed else {}
    for dimension, values in manifest.sweep:
        if role_and_parameter(dimension)[0] == role:
            by_text = {str(x): x for x in values} if isinstance(values, list) else {}
            value = point[dimension]
            swept[role_and_parameter(dimension)[1]] = _described(by_text.get(value, value))
    # A swept array or function is stored as a digest or a name, so the caller's object brings it.
    numbers = {name: x for name, x in swept.items() if isinstance(x, int | float)}
    description = manifest.descriptions[digests[role]] if digests else {}
    if has_older_rules(description):
        raise InputError(
            f"the rules of {label} have changed since {manifest.releases}, so only that release "
            "can replay these results"
        )
    for source in sources():
        for changes in (swept, numbers):
            with contextlib.suppress(InputError):
                entry = source()
                entry = entry.given(**{k: x for k, x in changes.items() if entry.accepts(k)})
                built = Defaults(manifest.defaults).build(entry.seeded(manifest.seed))
                if not digests or key_of(describe(built)) == digests[role]:
                    return built
    return None


def _described(description: Json) -> Any:
    """The value that `describe` may have been given, if it was small and none of it the user's."""
    if isinstance(description, list):
        return [_described(each) for each in description]
    is_ours = isinstance(description, dict) and "its code" not in description
    if is_ours and (kind := _CLASSES.get(description.get("its class", ""))):
        fields = {k: _described(x) for k, x in description.items() if k in defaults_of(kind)}
        return Entry("", kind.__name__, kind, old_values(kind) | fields, None).build()
    return from_outline(description)


def _one_of(axis: str, value: Any, values: list[Any]) -> Any:
    if value is not None:
        return values[selection.place_of(xr.DataArray(values, name=axis), value)]
    if len(values) != 1:
        listed = ", ".join(map(repr, values))
        raise InputError(f"choose a cell: pass {axis}= one of {listed:.400}")
    return values[0]


def _chosen_seed(regret: xr.DataArray, seed: int | None) -> int:
    if seed is None:
        return int(regret.isel(episode=-1).fillna(np.inf).idxmax("seed"))
    if (seed := checks.whole("seed", seed, 0)) not in regret.seed:
        raise InputError(f"seed is {seed}, and the results have no such seed")
    return seed


def _moments(manifest: Manifest, stored: xr.DataArray, records: Any, engine: str) -> np.ndarray:
    """The records to play. A long list is known only from the dataset, which may have been cut."""
    asked = stored.episode.values if isinstance(manifest.records, str) else manifest.records
    own = record_episodes(asked, manifest.episodes)
    moments = own if records is None else record_episodes(records, manifest.episodes)
    if not (engine_named(engine).stops_keep_draws or np.array_equal(moments, own[: len(moments)])):
        raise InputError(
            f"records must be left out: this cell was played by the {engine} engine, whose draws "
            "depend on them, so other records would give another run"
        )
    return moments


def _difference(stored: xr.DataArray, moments: np.ndarray, run: Run, tolerance: float) -> str:
    """In words, where a run's regret first differs from the stored one, if it does."""
    episodes, theirs, ours = np.intersect1d(stored.episode.values, moments, return_indices=True)
    before, now = stored.values[theirs], np.asarray(run.regret)[ours]
    if not (differs := ~np.isclose(now, before, tolerance, 0, equal_nan=True)).any():
        return ""
    first = differs.argmax()
    return (
        f"after {episodes[first]:,.0f} episodes its regret is {now[first]:.7g}, and was "
        f"{before[first]:.7g}"
    )
