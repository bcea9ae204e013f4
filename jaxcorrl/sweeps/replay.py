"""Playing one seed of a sweep again."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.engines.choice import engine_named
from jaxcorrl.engines.measures import Functions
from jaxcorrl.engines.records import record_episodes
from jaxcorrl.engines.simulate import Run, simulate
from jaxcorrl.results import selection
from jaxcorrl.sweeps.grid import ROLES
from jaxcorrl.sweeps.names import look_up
from jaxcorrl.sweeps.rebuilding import Recipe
from jaxcorrl.sweeps.signatures import seed_key

_ROUNDING = 1e-4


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
        results: a sweep's dataset, a part of it, or its folder.
        seed: by default the one with the most regret at the last episode.
        records: as in `simulate`; by default the sweep's, which a leap needs for its draws.
        sums: as in `simulate`.
        snapshots: as in `simulate`.
        **cell: a coordinate for each dimension that has several, as in `learner="ucbvi",
            adversary_blank=100`. `mdp`, `learner` and `adversary` may also be what the sweep was
            given. That is needed for a model object or your own code, if another process played it.
    """
    found = selection.opened(results)
    if not (isinstance(found, xr.Dataset) and "identity" in found.attrs and "regret" in found):
        raise InputError("results must be a sweep's whole dataset, with its attributes and regret")
    recipe = Recipe.of(found.attrs)
    with jax.enable_x64(recipe.identity["x64"]):
        point, players = _chosen(found, recipe, cell)
        own = found.sel({axis: value for axis, value in point.items() if axis in found.dims})
        if "seed" not in own.coords or "episode" not in own.coords:
            raise InputError("results must keep their seeds and episodes; replay the whole dataset")
        stored = own.regret.expand_dims([x for x in ("seed", "episode") if x not in own.dims])
        stored = stored.sel(seed=_chosen_seed(stored, seed))
        engine, episodes = str(own.engine.item()), recipe.identity["episodes"]
        moments = _moments(recipe, stored, records, engine)
        options: dict[str, Any] = {"records": moments, "sums": sums, "snapshots": snapshots}
        key = seed_key(recipe.identity["seed"], int(stored.seed))
        run = simulate(key, *players, episodes=episodes, engine=engine, **options)
    _compare(stored, moments, np.asarray(run.regret))
    return run


def _chosen(results: xr.Dataset, recipe: Recipe, cell: dict[str, Any]) -> tuple[dict, list[Any]]:
    """The cell's coordinates, and its model, learner and adversary."""
    axes = recipe.axes
    whole = xr.Dataset(coords=axes)
    asked = {selection.axis_named(whole, name): value for name, value in cell.items()}
    for name in axes.keys() & results.coords:
        axes[name] = [x for x in np.atleast_1d(results[name]).tolist() if x in axes[name]]
    point = {name: _one_of(name, asked.get(name), axes[name]) for name in recipe.swept}
    players = []
    for role, kind in ROLES.items():
        given, labels = asked.get(role), axes[role]
        if given is None or (isinstance(given, str) and given in labels):
            labels = [_one_of(role, given, labels)]
        else:
            try:
                look_up(kind, given)
            except InputError as error:
                raise InputError(f"{error} (the results have {', '.join(labels)})") from error
        found = ((x, recipe.player(role, point | {role: x}, given)) for x in labels)
        point[role], player = next((pair for pair in found if pair[1] is not None), (None, None))
        if player is None:
            raise InputError(
                f"the results alone do not give the {kind} {labels[0]}; pass {role}= what the "
                "sweep was given"
                if given is None or (isinstance(given, str) and given in labels)
                else f"{role} is not what the sweep played, which was {' or '.join(labels)}"
            )
        players.append(player)
    return point, players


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


def _moments(recipe: Recipe, stored: xr.DataArray, records: Any, engine: str) -> np.ndarray:
    """The records to play. A long list is known only from the dataset, which may have been cut."""
    episodes, first = recipe.identity["episodes"], recipe.identity["records"]
    own = record_episodes(stored.episode.values if isinstance(first, str) else first, episodes)
    moments = own if records is None else record_episodes(records, episodes)
    if not engine_named(engine).stops_keep_draws and not np.array_equal(
        moments, own[: len(moments)]
    ):
        raise InputError(
            f"records must be left out: this cell was played by the {engine} engine, whose draws "
            "depend on them, so other records would give another run"
        )
    return moments


def _compare(stored: xr.DataArray, moments: np.ndarray, regret: np.ndarray) -> None:
    episodes, theirs, ours = np.intersect1d(stored.episode.values, moments, return_indices=True)
    before, now = stored.values[theirs], regret[ours]
    if (differs := ~np.isclose(now, before, _ROUNDING, 0, equal_nan=True)).any():
        first = differs.argmax()
        warnings.warn(
            f"this is not the stored run: after {episodes[first]:,.0f} episodes its regret is "
            f"{now[first]:.7g}, and was {before[first]:.7g}. Another batch size, device or release "
            "may round differently, and so break a tie the other way",
            stacklevel=3,
        )
