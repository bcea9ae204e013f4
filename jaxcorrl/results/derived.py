"""Variables that are not stored, since they follow from those that are."""

import itertools
from collections.abc import Callable

import numpy as np
import xarray as xr

from jaxcorrl.base.errors import InputError

_NOT_OF_THE_ATTACK = ("mdp", "horizon", "learner", "seed", "episode")


def derived_from(dataset: xr.Dataset) -> dict[str, Callable[[xr.Dataset], xr.DataArray]]:
    """How to compute each variable that the dataset implies, by name."""
    if not {"regret", "reward_corruption", "transition_corruption"} <= set(dataset.data_vars):
        return {}
    return {"corruption": _corruption, "excess_regret": _excess_regret}


def is_audit(results: xr.Dataset | xr.DataArray) -> bool:
    """Whether `clean` is an audit's regret without an attack, and no measure of a user's."""
    return isinstance(results, xr.Dataset) and "audit" in results.attrs and "clean" in results


def attack_axes(values: xr.DataArray) -> list[str]:
    """The axes along which the attack may change while the model and the learner stay."""
    return [str(x) for x in values.dims if str(x).partition("_")[0] not in _NOT_OF_THE_ATTACK]


def _corruption(dataset: xr.Dataset) -> xr.DataArray:
    return dataset.reward_corruption + dataset.transition_corruption


def _excess_regret(dataset: xr.Dataset) -> xr.DataArray:
    """Each seed's regret, less that of the same seed, model and learner without an attack."""
    if is_audit(dataset):
        return dataset.regret - dataset.clean
    return dataset.regret - dataset.regret.isel(_clean_place(dataset), drop=True)


def _clean_place(dataset: xr.Dataset) -> dict[str, int]:
    """The first place, on as few axes as can say it, at which no run was corrupted at all."""
    is_clean = _corruption(dataset) == 0
    axes = attack_axes(is_clean)
    for count in range(1, len(axes) + 1):
        for chosen in itertools.combinations(axes, count):
            throughout = is_clean.all([axis for axis in is_clean.dims if axis not in chosen])
            if len(places := np.argwhere(throughout.transpose(*chosen).values)):
                return dict(zip(chosen, places[0].tolist(), strict=True))
    raise InputError(
        'excess_regret needs a clean run beside the attacked ones; add the adversary "none", or '
        "a budget of 0, to the sweep"
    )
