"""A user's own `Run`s, in the form of a sweep's results."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from jaxcorrl.base.errors import InputError
from jaxcorrl.engines.simulate import Run

Runs = Run | Mapping[Any, "Runs"]
_TOTALS = (
    "regret",
    "reward_corruption",
    "transition_corruption",
    "corrupted_episodes",
    "corrupted_samples",
)
_EXAMPLE = "jc.as_results(runs, budget=[0, 10, 100], seed=range(32))"


def as_results(runs: Runs, /, by: str | Sequence[str] = "learner", **axes: ArrayLike) -> xr.Dataset:
    """Name the axes of your own runs, for `table`, `compare` and `plot`.

    Those three call it themselves, so it is needed only to give names and values. The axis of
    seeds is the one along which the runs' keys differ.

    Args:
        runs: what `simulate` gives under any `vmap`s, or a dict of such runs by label.
        by: what the dict's keys are, or for nested dicts those of each level, from the outside in.
        **axes: the values along each axis of `vmap`, from the outermost in, such as
            `budget=[0, 10, 100]`. `seed` may be left out, unless the keys differ along several.

    Returns:
        The regret, the corruption, the diagnostics, the sums and the snapshots, over those axes
        and `episode`.
    """
    levels = [by] if isinstance(by, str) else list(by)
    if "episode" in axes:
        raise InputError("episode is the axis of the records; give the axis of vmap another name")
    if isinstance(runs, Run):
        return _dataset(runs, axes)
    if not isinstance(runs, Mapping) or not runs:
        raise InputError(
            "results must be what jc.sweep gives, its folder, a Run or a dict of Runs; got "
            f"{'an empty' if isinstance(runs, Mapping) else 'a'} {type(runs).__name__}"
        )
    if not levels:
        raise InputError('name each level of the dicts: jc.as_results(runs, by=["mdp", "learner"])')
    if levels[0] in (*axes, *levels[1:], "episode"):
        raise InputError(f"the axis {levels[0]} is named twice")
    parts = {label: as_results(each, levels[1:], **axes) for label, each in runs.items()}
    return _joined(parts, levels[0])


def _joined(parts: dict[Any, xr.Dataset], axis: str) -> xr.Dataset:
    """A variable that some parts lack, or have with fewer entries, is filled up with NaN."""
    (label, first), *others = parts.items()
    for other_label, other in others:
        for name in map(str, dict.fromkeys((*first.regret.dims, *other.regret.dims))):
            if not (name in first.dims and name in other.dims and first[name].equals(other[name])):
                what = {"episode": "records", "seed": "number of seeds"}.get(name, f"axis {name}")
                raise InputError(f"the runs {label!r} and {other_label!r} differ in their {what}")
    labels = _coordinates(axis, [x if np.ndim(x) == 0 else str(x) for x in parts])
    joined = xr.concat(list(parts.values()), axis, data_vars="all", join="outer")
    return joined.assign_coords({axis: labels})


def _dataset(run: Run, named: Mapping[str, ArrayLike]) -> xr.Dataset:
    if isinstance(run.regret, jax.core.Tracer):
        raise InputError("a run cannot be read inside jit or vmap; return it, and read it outside")
    axes = _batch_axes(run, named)
    episodes = np.asarray(run.episodes).reshape(-1, np.shape(run.episodes)[-1])
    if (episodes != episodes[0]).any():
        raise InputError("the runs differ in their records")
    # A resumed run repeats the record at which it had stopped.
    records, kept = np.unique(_typed_digits(episodes[0]).astype(float), return_index=True)
    arrays = {name: getattr(run, name) for name in _TOTALS}
    for group in (run.diagnostics, run.sums, run.snapshots):
        for path, values in jax.tree.leaves_with_path(group):
            name = jax.tree_util.keystr(path, simple=True, separator="_")
            if name in (*arrays, *axes, "episode"):
                raise InputError(f"the runs have two things called {name!r}; rename one")
            arrays[name] = values
    variables = {}
    for name, values in arrays.items():
        recorded = np.asarray(values).take(kept, len(axes))
        sizes = enumerate(recorded.shape[len(axes) + 1 :])
        own = {f"{name}_axis{index}": np.arange(size) for index, size in sizes}
        variables[name] = xr.DataArray(recorded, own, (*axes, "episode", *own))
    return xr.Dataset(variables, axes | {"episode": records})


def _batch_axes(run: Run, named: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    """The name and the values of each axis that `vmap` added."""
    shape = np.shape(run.regret)[:-1]
    axes = [(name, _coordinates(name, values)) for name, values in named.items()]
    if len(axes) < len(shape):
        place = _seed_axis(run)
        if not axes:
            axes = [(f"axis{at}", np.arange(size)) for at, size in enumerate(shape) if at != place]
        if place is not None and "seed" not in named:
            axes.insert(place, ("seed", np.arange(shape[place])))
    if (sizes := tuple(len(values) for _, values in axes)) != shape:
        raise InputError(
            f"the runs are batched as {shape}, but the axes {', '.join(dict(axes))} have the sizes "
            f"{sizes}; give the values of each, from the outermost vmap in"
        )
    return dict(axes)


def _seed_axis(run: Run) -> int | None:
    """The axis along which the keys differ. Runs that share one key are no sample of seeds."""
    rank = np.ndim(run.regret) - 1
    if run.state is None:  # It was dropped to save memory, and with it the keys.
        varying = list(range(rank))
    else:
        streams = np.asarray(run.state.stream)
        varying = [axis for axis in range(rank) if np.diff(streams, axis=axis).any()]
    if len(varying) > 1:
        raise InputError(f"several axes of the runs could be the seeds; name each, as {_EXAMPLE}")
    return varying[0] if varying else None


def _coordinates(name: str, values: ArrayLike) -> np.ndarray:
    array = _typed_digits(np.asarray(values))
    if array.ndim != 1:
        raise InputError(f"{name} must list the values along its axis, as in {_EXAMPLE}")
    return array if array.dtype.kind in "iuf" else array.astype(str).astype(object)


def _typed_digits(values: np.ndarray) -> np.ndarray:
    """As float64, a float32's 0.1 would be 0.10000000149, which nobody would ask for."""
    return values.astype(str).astype(float) if values.dtype == np.float32 else values
