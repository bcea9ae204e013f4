"""Gathering a grid's tiles into the dataset that was asked for."""

import functools
import json
import math
import re
from collections.abc import Collection, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import xarray as xr
from rich.filesize import decimal

from jaxcorrl import __version__
from jaxcorrl.attacks.contract import KINDS, MEASURES
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.machines import host_memory
from jaxcorrl.engines.measures import MeasureFunctions, is_real
from jaxcorrl.results.storage import FORMAT_VERSION
from jaxcorrl.sweeps.grid import Cell, Grid
from jaxcorrl.sweeps.keys import Maker, Manifest, StoredCell, current_releases, outline
from jaxcorrl.sweeps.solving import solution_of
from jaxcorrl.sweeps.tiles import Tile
from jaxcorrl.tabular.evaluation import policy_gaps
from jaxcorrl.tabular.policies import policy_set

MAX_BYTES = 2**34
_COPIES = 3  # the results, their file as it is packed, and the float64 arrays of their summary
_TOTALS = ("regret", "reward_corruption", "transition_corruption", "corrupted_episodes")
_OF_MODELS = ("optimal_value", "worst_value", "uniform_value", "reward_low", "reward_high")
_OF_CELLS = ("cell", "engine", "policy_set_gap", "overflowed")
_RESERVED = (*_TOTALS, "corrupted_samples", *_OF_MODELS, *_OF_CELLS, "seed", "episode")
# Only some results have these, but what reads the results knows them by name.
_ACCOUNTS = ("adversary_kind", "measure")
_OCCASIONAL = (*_ACCOUNTS, "mdp", "adversary", "unconverged")
_NETCDF_NAME = re.compile(r"[^\W_][^/\\]*(?<! )")  # Its rules, and no separator of a path.
_AXIS_NAME = re.compile(r".*_axis\d+")
_MAX_NAME_BYTES = 200

Variables = dict[str, tuple[tuple[int, ...], np.dtype]]  # each one's shape in a record, and type


def variables_of(grid: Grid) -> Variables:
    """Those that each seed records. It refuses any that cannot be stored, and too large a whole."""
    real = np.dtype(jax.dtypes.canonicalize_dtype(float))
    variables: Variables = dict.fromkeys(_TOTALS, ((), real))
    variables["corrupted_episodes"] = ((), np.dtype(float))
    if any(cell.players.adversary.measure == "visited" for cell in grid.cells.values()):
        variables["corrupted_samples"] = ((), np.dtype(float))
    # A diagnostic is a float, so that it can be NaN for a learner that lacks it.
    dtype = np.dtype(float) if grid.experiment.episodes > 2**24 else real
    for signature in dict.fromkeys(cell.signature for cell in grid.cells.values()):
        for name, found in signature.shapes.diagnostics.items():
            if name == "budget" and name in grid.axes:
                continue  # An audit's axis of that name already says what the learner is told.
            shape = variables.get(name, (found.shape,))[0]
            is_taken = name in (*_RESERVED, *grid.axes)
            if is_taken or not name.isidentifier() or len(shape) != found.ndim:
                raise InputError(f"a learner's diagnostic cannot be called {name!r}; rename it")
            variables[name] = tuple(map(max, shape, found.shape)), dtype
    variables |= _own_variables(grid, {*variables, *_RESERVED, *_OCCASIONAL, *grid.axes})

    free = host_memory() - psutil.Process().memory_info().rss
    if (size := dataset_bytes(grid, variables)) > (most := min(MAX_BYTES, free // _COPIES)):
        raise InputError(
            f"the results would take {decimal(size)}, and at most {decimal(max(most, 0))} can be "
            "held and saved here; lower records or seeds, or split the grid"
        )
    return variables


def check_measure_names(measures: MeasureFunctions) -> None:
    """Refuse a sum or a snapshot whose name netCDF cannot hold."""
    for kind, functions in measures.items():
        for name in functions:
            is_plain = _NETCDF_NAME.fullmatch(name) and name.isprintable()
            if not is_plain or len(name.encode()) > _MAX_NAME_BYTES:
                raise InputError(
                    f"{kind}[{name!r:.80}] cannot be stored: a name begins with a letter or digit, "
                    f"has at most {_MAX_NAME_BYTES} bytes, and has no slash, line break or final "
                    "space"
                )


def dataset_bytes(grid: Grid, variables: Variables) -> int:
    each = sum(math.prod(shape) * dtype.itemsize for shape, dtype in variables.values())
    return len(grid.points) * grid.experiment.seeds * len(grid.records) * each


def manifest_of(grid: Grid, makers: dict[str, list[Maker]], tiles: Iterable[Tile] = ()) -> Manifest:
    """`makers` is by the cells' names. The `tiles` say how finished seeds were played."""
    cells = {
        cell.name: StoredCell(
            key=cell.key,
            request=cell.request,
            players=[each.digest for each in cell.origins],
            makers=sorted(makers[cell.name]),
        )
        for cell in grid.cells.values()
    }
    for tile in sorted(tiles, key=lambda tile: tile.first):
        runs, first = cells[tile.cell].tiles, tile.first
        if runs and runs[-1][2] == tile.size and (first - runs[-1][0]) % tile.size == 0:
            first = runs.pop()[0]
        runs.append((first, min(tile.stop, grid.experiment.seeds), tile.size))
    return Manifest(
        releases=current_releases(),
        episodes=grid.experiment.episodes,
        seed=grid.experiment.seed,
        records=outline(grid.experiment.records),
        x64=jax.enable_x64.value,
        typed=outline(grid.entries),
        labels=grid.labels,
        sweep=[(name, outline(line.values)) for name, line in grid.swept.items()],
        defaults=grid.defaults.used,
        descriptions={x.digest: x.description for c in grid.cells.values() for x in c.origins},
        cells=cells,
    )


def maker_on(device: str) -> Maker:
    return Maker(__version__, jax.__version__, device)


class Gatherer:
    """Takes finished tiles, in any order."""

    def __init__(self, grid: Grid) -> None:
        self.grid, size = grid, (len(grid.points), grid.experiment.seeds, len(grid.records))
        self.arrays = {
            name: np.full((*size, *shape), np.nan if dtype.kind == "f" else 0, dtype)
            for name, (shape, dtype) in variables_of(grid).items()
        }
        self._tiles: list[Tile] = []  # without their records
        self._cells = [grid.cells[key] for key in grid.points]
        self._points: dict[str, list[int]] = {}
        for index, cell in enumerate(self._cells):
            self._points.setdefault(cell.name, []).append(index)

    def add(self, tile: Tile) -> None:
        """A tile from other results may have other variables and padding, and more seeds."""
        self._tiles.append(Tile(tile.cell, tile.first, tile.count, tile.size))
        for name in tile.records.keys() & self.arrays.keys():
            seeds, values = self.arrays[name][:, tile.first : tile.stop], tile.records[name]
            if values.ndim == seeds.ndim - 1:
                shared = tuple(
                    slice(min(pair)) for pair in zip(values.shape, seeds.shape[1:], strict=True)
                )
                seeds[(self._points[tile.cell], *shared)] = values[shared]  # type: ignore[index]

    def dataset(self, makers: dict[str, list[Maker]]) -> xr.Dataset:
        grid = self.grid
        self._fill_in_samples()
        shape, variables = [len(values) for values in grid.axes.values()], {}
        for name, array in self.arrays.items():
            own_axes = (f"{name}_axis{index}" for index in range(array.ndim - 3))
            axes = (*grid.axes, "seed", "episode", *own_axes)
            variables[name] = axes, array.reshape(*shape, *array.shape[1:])
        by_point = self._by_point()
        accounts = {name: ", ".join(dict.fromkeys(by_point[name])) for name in _ACCOUNTS}
        if tuple(accounts.values()) == (KINDS[0], MEASURES[0]):
            del by_point["adversary_kind"], by_point["measure"]
        for name, values in by_point.items():
            variables.setdefault(name, (tuple(grid.axes), _array(values).reshape(shape)))

        coordinates = {name: _array(values) for name, values in grid.axes.items()}
        coordinates |= {"seed": np.arange(grid.experiment.seeds), "episode": grid.records}
        every = [maker for name in self._points for maker in makers[name]]
        ours, jaxs, devices = (
            ", ".join(sorted({maker[part] for maker in every} - {""})) for part in range(3)
        )
        attributes = {
            "format_version": FORMAT_VERSION,
            "experiment": json.dumps(self._experiment()),
            "identity": manifest_of(grid, makers, self._tiles).model_dump_json(),
            "mdp_labels": json.dumps(self._ids_of_models()),
            "jaxcorrl_version": ours,
            "jax_version": jaxs,
            "device": devices,
        }
        return xr.Dataset(variables, coordinates, attributes | accounts)

    def _fill_in_samples(self) -> None:
        """Under the measure "worst", every step of a corrupted episode is a corrupted sample."""
        for index, cell in enumerate(self._cells):
            if "corrupted_samples" in self.arrays and cell.players.adversary.measure == "worst":
                steps = cell.players.mdp.horizon * self.arrays["corrupted_episodes"][index]
                self.arrays["corrupted_samples"][index] = steps

    def _by_point(self) -> dict[str, list[Any]]:
        """The variables that do not depend on the seed."""
        models = {cell.origins[0].digest: cell for cell in self._cells}
        solved = {digest: _of_model(cell) for digest, cell in models.items()}
        by_model = zip(*(solved[cell.origins[0].digest] for cell in self._cells), strict=True)
        pairs = zip(self._cells, self.arrays["regret"], strict=True)
        overflowed = [_has_overflowed(cell, regret) for cell, regret in pairs]
        return {
            "cell": [cell.name for cell in self._cells],
            "engine": [cell.signature.engine for cell in self._cells],
            **dict(zip(_OF_MODELS, map(list, by_model), strict=True)),
            "policy_set_gap": list(map(functools.cache(_policy_set_gap), self._cells)),
            "adversary_kind": [cell.players.adversary.adversary_kind for cell in self._cells],
            "measure": [cell.players.adversary.measure for cell in self._cells],
        } | ({"overflowed": overflowed} if any(overflowed) else {})

    def _experiment(self) -> dict[str, Any]:
        grid, experiment = self.grid, self.grid.experiment
        horizons = {cell.players.mdp.horizon for cell in self._cells}
        labels = {role: grid.axes.get(role, each[0]) for role, each in grid.labels.items()}
        return experiment.model_dump(include={"episodes", "seeds", "seed", "engine"}) | {
            "mdp": labels["mdp"],
            "learners": labels["learner"],
            "adversary": labels["adversary"],
            "horizon": horizons.pop() if len(horizons) == 1 else None,
            "records": outline(experiment.records),
            "sweep": outline(experiment.sweep),
        }

    def _ids_of_models(self) -> dict[str, Any]:
        labels = self.grid.labels["mdp"]
        models = (cell.players.mdp for cell in self._cells[:: len(self._cells) // len(labels)])
        return {
            label: {"states": mdp.state_labels, "actions": mdp.action_labels}
            for label, mdp in zip(labels, models, strict=True)
            if mdp.state_labels
        }


def _own_variables(grid: Grid, taken: Collection[str]) -> Variables:
    """The user's sums and snapshots."""
    variables: Variables = {}
    signatures = dict.fromkeys(cell.signature for cell in grid.cells.values())
    for kind, functions in grid.measures.items():
        for name in functions:
            place = f"{kind}[{name!r}]"
            found = [getattr(each.measures, kind)[name].shapes for each in signatures]
            shape, dtype = _common_form(place, found)
            # The summary takes it for the number of episodes that followed a target.
            is_misread = name == "on_target" and (kind != "sums" or shape != ())
            if name in taken or name in variables or _AXIS_NAME.fullmatch(name) or is_misread:
                raise InputError(f"{place} has a name that the results already use; rename it")
            variables[name] = shape, dtype
    return variables


def _common_form(place: str, found: list[Any]) -> tuple[tuple[int, ...], np.dtype]:
    """A shape and type that hold every cell's. Smaller arrays are filled up with NaN."""
    if not all(isinstance(each, jax.ShapeDtypeStruct) and is_real(each) for each in found):
        raise InputError(
            f"{place} must give one array of real numbers or booleans in a sweep; use jnp.stack, "
            "or give each part a name of its own"
        )
    shapes = sorted({each.shape for each in found}, key=len)
    if len(shapes[0]) != len(shapes[-1]):
        raise InputError(
            f"{place} must have the same number of axes in every cell, and has the shapes "
            f"{shapes[0]} and {shapes[-1]}"
        )
    if not all(np.prod(shape) for shape in shapes):
        raise InputError(f"{place} gives an empty array")
    dtypes = [
        jnp.promote_types(x.dtype, np.float32) if jnp.issubdtype(x.dtype, jnp.floating) else x.dtype
        for x in found
    ]
    dtype = np.result_type(*dtypes, np.float32) if len(shapes) > 1 else np.result_type(*dtypes)
    return tuple(map(max, zip(*shapes, strict=True))), dtype


def _array(values: list[Any]) -> np.ndarray:
    return np.array(values, object if isinstance(values[0], str) else None)


def _of_model(cell: Cell) -> tuple[float, ...]:
    """The variables `_OF_MODELS`."""
    mdp, device = cell.players.mdp, jax.local_devices()[0]
    best, worst = (solution_of(mdp, cell.signature.code, device, sign) for sign in (1, -1))
    values = best.optimal_value, 0 - worst.optimal_value, best.uniform_value
    return tuple(map(float, (*values, mdp.reward_low, mdp.reward_high)))


def _has_overflowed(cell: Cell, regret: np.ndarray) -> bool:
    """A compensated sum that overflows may show as NaN, so NaN counts where it could have."""
    if np.isfinite(regret).all():
        return False
    mdp = cell.players.mdp
    most = cell.signature.episodes * mdp.horizon * (float(mdp.reward_high) - float(mdp.reward_low))
    return bool(np.isinf(regret).any()) or most > float(np.finfo(regret.dtype).max)


def _policy_set_gap(cell: Cell) -> float:
    """V* less the best value in the learner's policy set: regret that every episode must pay."""
    mdp, policies = cell.players.mdp, getattr(cell.players.learner, "policies", "all")
    if isinstance(policies, str):
        if policies != "stationary":
            return 0.0
        policies = policy_set(mdp, policies)
    return float(policy_gaps(mdp, policies).min()) if np.ndim(policies) == 3 else 0.0
