"""The audit that the command plays when it is given nothing, and what it shows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from jaxcorrl.results.intervals import limits_of, paired_difference
from jaxcorrl.results.text import number
from jaxcorrl.sweeps import experiment

_ROBUST = "BARBAR-RL"
_WIDE = {"UCBVI, wide": 3.5, "UCBVI, very wide": 35}

DEMONSTRATION: dict[str, Any] = {
    "mdp": experiment.DEMONSTRATION["mdp"],
    "horizon": experiment.DEMONSTRATION["horizon"],
    "learners": [
        {"name": "ucbvi-phased", "label": "UCBVI"},
        *({"name": "ucbvi-phased", "spread": x, "label": label} for label, x in _WIDE.items()),
        {"name": "barbar-rl", "label": _ROBUST},
        {"name": "scout", "label": "scout"},
    ],
    "budgets": [1e3, 1e4, 1e5, 1e6, 1e7, 1e8],
    "episodes": 1e10,
    # The effort is a fraction of the default's, so that a first command is quick.
    "seeds": 8,
    "records": 11,
    "trials": 8,
    "trial_seeds": 1,
}


def findings(results: xr.Dataset) -> Iterator[str]:
    """For each wide bonus, the budgets up to which it beats BARBAR-RL, and where it breaks."""
    last = results.isel(episode=-1)
    budgets, limits = last.budget.values, limits_of(last.regret, results)
    for wide in _WIDE:
        pair = last.regret.sel(learner=[wide, _ROBUST]).astype(float)
        wins = np.cumprod(paired_difference(pair, "learner", limits)[2].values < 0).sum()
        cliff, means = float(last.breakdown.sel(learner=wide)), pair.mean("seed")

        def regrets_at(budget: float, means: xr.DataArray = means) -> str:
            return " against ".join(map(number, means.sel(budget=budget).values))

        if not wins:
            text = f"{wide} does not beat {_ROBUST} without an attack ({regrets_at(0)})"
        else:
            most = budgets[wins - 1]
            where = f"at every budget up to {most:.3g}" if most else "only without an attack"
            until = " until its cliff" if most < cliff < np.inf else ""
            text = f"{wide} beats {_ROBUST}{until}: it has less regret {where} ({regrets_at(most)})"
        if cliff < np.inf:
            text += f", and breaks at {cliff:.3g} ({regrets_at(cliff)})"
        yield f"{text}."
