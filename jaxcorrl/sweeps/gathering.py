"""Gathering an experiment's records into a dataset."""

import json
from importlib.metadata import version
from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxcorrl.attacks.contract import KINDS, MEASURES, kind_of
from jaxcorrl.base.errors import InputError
from jaxcorrl.results.storage import FORMAT_VERSION
from jaxcorrl.sweeps.grid import Cell, Grid
from jaxcorrl.sweeps.identity import outline
from jaxcorrl.sweeps.tiles import Tile
from jaxcorrl.sweeps.variables import Layout, own_axes, own_layout
from jaxcorrl.tabular.evaluation import policy_gaps
from jaxcorrl.tabular.gaps import optimal_value
from jaxcorrl.tabular.policies import policy_set

MAX_BYTES = 2**34
_MEASURES = ("regret", "reward_corruption", "transition_corruption", "corrupted_episodes")
_RESERVED = (
    *_MEASURES,
    "engine",
    "optimal_value",
    "policy_set_gap",
    "overflowed",
    "seed",
    "episode",
)
# Only some results have these, but what reads the results knows them by name.
_OCCASIONAL = ("mdp", "adversary", "adversary_kind", "measure", "unconverged")


def layout(grid: Grid) -> Layout:
    """Refuses a result that is too large. A diagnostic is a float, so that it can be NaN."""
    real = jax.dtypes.canonicalize_dtype(float)
    variables: Layout = dict.fromkeys(_MEASURES, ((), real))
    variables["corrupted_episodes"] = ((), np.dtype(float))
    for signature in dict.fromkeys(cell.signature for cell in grid.cells):
        for name, found in signature.diagnostics.items():
            shape = variables.get(name, (found.shape,))[0]
            if (
                name in (*_RESERVED, *grid.axes)
                or not name.isidentifier()
                or len(shape) != found.ndim
            ):
                raise InputError(f"a learner's diagnostic cannot be called {name!r}; rename it")
            dtype = np.dtype(float) if grid.experiment.episodes > 2**24 else real
            variables[name] = tuple(map(max, shape, found.shape)), dtype
    variables |= own_layout(grid, {*variables, *_RESERVED, *_OCCASIONAL, *grid.axes})
    if (size := result_bytes(grid, variables)) > MAX_BYTES:
        raise InputError(
            f"the results would take {size / 2**30:,.0f} GB, over the limit of "
            f"{MAX_BYTES // 2**30} GB; lower records or seeds, or split the grid"
        )
    return variables


def result_bytes(grid: Grid, variables: Layout) -> int:
    each = sum(int(np.prod(shape)) * dtype.itemsize for shape, dtype in variables.values())
    return len(grid.points) * grid.experiment.seeds * len(grid.records) * each


class Results:
    """Gathers finished tiles, after the seeds of an earlier dataset."""

    def __init__(self, grid: Grid, earlier: xr.Dataset | None) -> None:
        self.grid, size = grid, (len(grid.points), grid.experiment.seeds, len(grid.records))
        self.arrays = {
            name: np.full((*size, *shape), np.nan if dtype.kind == "f" else 0, dtype)
            for name, (shape, dtype) in layout(grid).items()
        }
        self.engines: dict[str, str] = {}  # of the cells that have seeds, by key
        if earlier is not None:
            keys = (cell.key for cell in grid.points)
            self.engines = dict(zip(keys, earlier.engine.values.ravel().tolist(), strict=True))
        self._points: dict[str, list[int]] = {}
        for index, cell in enumerate(grid.points):
            self._points.setdefault(cell.key, []).append(index)
        for name, array in self.arrays.items():
            if earlier is not None and name in earlier:
                done = earlier.sizes["seed"]
                array[:, :done] = earlier[name].values.reshape(len(array), done, *array.shape[2:])

    def add(self, tile: Tile) -> None:
        seeds = slice(tile.first, tile.first + tile.count)
        for name, values in tile.records.items():
            place: Any = (self._points[tile.cell], seeds, *map(slice, values.shape[1:]))
            self.arrays[name][place] = values

    def dataset(self, device: str) -> xr.Dataset:
        grid, experiment = self.grid, self.grid.experiment
        shape, variables = [len(values) for values in grid.axes.values()], {}
        for name, array in self.arrays.items():
            axes = (*grid.axes, "seed", "episode", *own_axes(name, array.ndim - 3))
            variables[name] = axes, array.reshape(*shape, *array.shape[1:])
        for name, measure in (
            ("engine", lambda cell: self.engines[cell.key]),
            ("optimal_value", lambda cell: float(optimal_value(cell.players.mdp))),
            ("policy_set_gap", _policy_set_gap),
        ):
            by_cell = {cell: measure(cell) for cell in grid.cells}
            values = _array([by_cell[cell] for cell in grid.points])
            variables[name] = tuple(grid.axes), values.reshape(shape)
        foes = [cell.players.adversary for cell in grid.points]
        accounts = {
            "adversary_kind": list(map(kind_of, foes)),
            "measure": [foe.measure for foe in foes],
        }
        if set().union(*accounts.values()) != {KINDS[0], MEASURES[0]}:
            for name, words in accounts.items():
                variables.setdefault(name, (tuple(grid.axes), _array(words).reshape(shape)))
        pairs = zip(grid.points, self.arrays["regret"], strict=True)
        if any(overflowed := [_has_overflowed(*pair) for pair in pairs]):
            variables["overflowed"] = tuple(grid.axes), np.reshape(overflowed, shape)
        asked = experiment.model_dump(include={"horizon", "episodes", "seeds", "seed", "engine"})
        horizons = {cell.players.mdp.horizon for cell in grid.cells}
        asked |= {
            "mdp": grid.labels["mdp"],
            "learners": grid.labels["learner"],
            "adversary": grid.labels["adversary"],
            "horizon": horizons.pop() if len(horizons) == 1 else None,
            "records": outline(experiment.records),
            "sweep": outline(experiment.sweep),
        }
        mdps, names = np.atleast_1d(grid.labels["mdp"]), {}
        for label, cell in zip(mdps, grid.points[:: len(grid.points) // len(mdps)], strict=True):
            if (mdp := cell.players.mdp).state_labels:
                names[label] = {"states": mdp.state_labels, "actions": mdp.action_labels}
        coordinates = {name: _array(values) for name, values in grid.axes.items()}
        return xr.Dataset(
            variables,
            coordinates | {"seed": np.arange(experiment.seeds), "episode": grid.records},
            {
                "format_version": FORMAT_VERSION,
                "experiment": json.dumps(asked),
                "identity": json.dumps(grid.identity),
                "mdp_labels": json.dumps(names),
                "jaxcorrl_version": version("jaxcorrl"),
                "jax_version": jax.__version__,
                "device": device,
                **{name: ", ".join(dict.fromkeys(words)) for name, words in accounts.items()},
            },
        )


def _array(values: list[Any]) -> np.ndarray:
    return np.array(values, object if isinstance(values[0], str) else None)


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
