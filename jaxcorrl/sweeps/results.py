"""An experiment's records as a dataset and a summary."""

import dataclasses
import json

import jax
import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

import jaxcorrl
from jaxcorrl.engines.task import Totals
from jaxcorrl.sweeps.experiment import Cell, Experiment
from jaxcorrl.tabular.evaluation import policy_gaps
from jaxcorrl.tabular.planning import optimal_value
from jaxcorrl.tabular.policies import policy_set

FORMAT_VERSION = 1
_AXES = ("seed", "episode")


def to_dataset(
    experiment: Experiment, cells: list[Cell], records: np.ndarray, totals: list[Totals]
) -> xr.Dataset:
    """Records over learner, seed and episode. A diagnostic is NaN for learners that lack it."""
    parts = [_cell_dataset(*pair) for pair in zip(cells, totals, strict=True)]
    dataset = xr.concat(parts, "learner", data_vars="all", join="outer")
    return dataset.assign_coords(
        learner=np.array([cell.label for cell in cells], object),
        seed=np.arange(experiment.seeds),
        episode=records,
    ).assign_attrs(
        format_version=FORMAT_VERSION,
        experiment=json.dumps(dataclasses.asdict(experiment)),
        optimal_value=float(optimal_value(cells[0].mdp)),
        jaxcorrl_version=jaxcorrl.__version__,
        jax_version=jax.__version__,
        device=jax.devices()[0].device_kind,
    )


def mean_and_band(values: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray, xr.DataArray]:
    """The mean over seeds, and its 95% Student interval, which is NaN for one seed."""
    values, seeds = values.astype(float), values.sizes["seed"]
    mean, half_width = values.mean("seed", skipna=False), np.nan
    if seeds > 1:
        error = values.std("seed", ddof=1, skipna=False) / np.sqrt(seeds)
        half_width = special.stdtrit(seeds - 1, 0.975) * error
    return mean, mean - half_width, mean + half_width


def summarise(dataset: xr.Dataset) -> pd.DataFrame:
    """One row per learner, at the last episode."""
    last = dataset.isel(episode=-1)
    mean, low, high = mean_and_band(last.regret)
    spent = ("reward_corruption", "transition_corruption", "corrupted_episodes")
    return pd.DataFrame(
        {
            "learner": last.learner,
            "episodes": int(last.episode),
            "seeds": last.sizes["seed"],
            "regret_mean": mean,
            "regret_low": low,
            "regret_high": high,
            "regret_max": last.regret.max("seed", skipna=False),
            **{name: mean_and_band(last[name])[0] for name in spent},
            "policy_set_gap": last.policy_set_gap,
            "engine": last.engine,
            "format_version": FORMAT_VERSION,
        }
    )


def _cell_dataset(cell: Cell, totals: Totals) -> xr.Dataset:
    dataset = xr.Dataset(
        {
            "regret": (_AXES, totals.regret),
            "reward_corruption": (_AXES, totals.reward_corruption),
            "transition_corruption": (_AXES, totals.transition_corruption),
            "corrupted_episodes": (
                _AXES,
                totals.corrupted_episodes.parts.sum(-1, dtype=np.float64),
            ),
            "engine": np.array(cell.engine, object),
            "policy_set_gap": _policy_set_gap(cell),
        }
    )
    for name, values in totals.diagnostics.items():
        extra = {f"{name}_axis{i}": np.arange(size) for i, size in enumerate(values.shape[2:])}
        dataset[name] = xr.DataArray(values, extra, (*_AXES, *extra))
    return dataset


def _policy_set_gap(cell: Cell) -> float:
    """V* less the best value in the learner's policy set: regret that every episode must pay."""
    policies = getattr(cell.learner, "policies", "all")
    if isinstance(policies, str):
        if policies == "all":
            return 0.0
        policies = policy_set(cell.mdp, policies)
    return float(policy_gaps(cell.mdp, policies).min())
