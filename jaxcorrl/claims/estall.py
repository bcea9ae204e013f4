"""ESTALL beside ordinary reward-free exploration."""

import functools
from collections.abc import Callable

import jax
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array

from jaxcorrl import mdps
from jaxcorrl.attacks import Scheduled
from jaxcorrl.claims.claim import Finding, Lab, band_table
from jaxcorrl.claims.verdicts import Fit, fit
from jaxcorrl.engines.estimates import estall, reward_free
from jaxcorrl.figures.style import canvas, curve, figure_of, look
from jaxcorrl.results.summary import mean_and_band
from jaxcorrl.tabular.evaluation import evaluate
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.policies import policy_set

CLAIM = (
    "ESTALL estimates every policy's value accurately or returns Fail, and fails only when C^p "
    "passes a threshold."
)
EPSILON = 0.1
_BUDGETS = (0, 100, 300, 1e3, 3e3, 1e4, 3e4, 1e5)
_METHODS: dict[str, Callable] = {"ESTALL": estall, "reward-free exploration": reward_free}
_STYLES = (look("barbar-rl"), look("ucbvi"))


def measure(lab: Lab) -> Finding:
    mdp, seeds = mdps.riverswim(6, 4, small_reward=0.5, bernoulli=True), 32 if lab.quick else 1000
    stall = np.tile(mdp.transitions, (mdp.horizon, 1, 1, 1))
    targets = {"Last move sent out of reach": stall, "Actions swapped": stall[:, :, ::-1].copy()}
    stall[-1] = np.eye(mdp.num_states)[-1]
    keys, policies = jax.random.split(jax.random.key(0), seeds), policy_set(mdp, "stationary")
    errors = xr.DataArray(
        [
            [
                [
                    _worst_errors(method, keys, mdp, policies, attack.replace(transition_budget=b))
                    for b in _BUDGETS
                ]
                for attack in (Scheduled(transitions=target) for target in targets.values())
            ]
            for method in _METHODS.values()
        ],
        {"method": list(_METHODS), "attack": list(targets), "budget": list(_BUDGETS)},
        ("method", "attack", "budget", "seed"),
    )
    failed, worst = (
        errors.isnull(),
        errors.fillna(0).max("seed").where(errors.notnull().any("seed")),
    )
    title = f"Estimating 64 policies on RiverSwim (S = 6, H = 4; {seeds:,} seeds, 95% bands)"
    with canvas(title, 4, 2, (3.4, 2.3), sharex=True, sharey="row") as panels:
        for top, bottom, attack in zip(panels[:2], panels[2:], targets, strict=True):
            for method, style in zip(_METHODS, _STYLES, strict=True):
                place = {"method": method, "attack": attack}
                top.plot(_BUDGETS, worst.sel(place), label=method, **style)
                curve(bottom, _BUDGETS, mean_and_band(failed.sel(place)), method, **style)
            top.axhline(EPSILON, color="k", linestyle="dotted", label="the accuracy asked for")
            top.set(title=attack, yscale="log")
            bottom.set_xscale("symlog", linthresh=100)
            bottom.set(xlabel="Transition corruption $C^p$", xlim=(-15, None))
        panels[0].set_ylabel("Worst error of any policy,\nin any seed without a Fail")
        panels[2].set_ylabel("Share of seeds that Fail")
    return Finding(
        figure_of(panels),
        pd.merge(band_table(failed, "Fail rate"), worst.to_dataframe("worst_error").reset_index()),
        fit_rule(errors),
        f"RiverSwim with S = 6, H = 4 and a small reward of 0.5; its 64 stationary policies; "
        f"ε = {EPSILON}; {seeds:,} seeds. One attack sends each episode's last move to a state "
        "that cannot be reached in time, and the other swaps the actions. Both act from the first "
        "episode until the budget is spent. Each method stops by its own rule.",
        "Swapping the actions throughout gives the samples of another valid MDP, which no method "
        "can tell from clean ones. So accuracy can hold only up to a term in C^p, which these "
        "rules leave out. A method that plays more episodes dilutes the same C^p more.",
    )


def fit_rule(errors: xr.DataArray) -> list[Fit]:
    """`errors` is over method, attack, budget and seed, and NaN after a Fail."""
    own, misled = errors.sel({"method": "ESTALL"}), errors > EPSILON
    return [
        fit(
            "ESTALL: share of clean runs that are accurate",
            own.isel(attack=0, budget=0) <= EPSILON,
            at_least=0.95,
        ),
        fit(
            f"ESTALL: largest Fail rate at C^p = {errors.budget[1].item():g}",
            own.isel(budget=1).isnull(),
            lambda rates: rates.max("attack"),
            at_most=0.05,
        ),
        *(
            fit(
                f"{method}, {attack.lower()}: largest share that is inaccurate without a Fail",
                misled.sel({"method": method, "attack": attack}),
                lambda rates: rates.max("budget"),
                at_most=0.05 if method == "ESTALL" else np.inf,
            )
            for method in errors.method.values
            for attack in errors.attack.values
        ),
    ]


@functools.partial(jax.jit, static_argnums=0)
def _worst_errors(
    method: Callable, keys: Array, mdp: MDP, policies: Array, attack: Scheduled
) -> Array:
    """[seeds]."""
    found = jax.vmap(lambda key: method(key, mdp, policies, EPSILON, adversary=attack))(keys)
    errors = abs(found.values - jax.vmap(evaluate, (None, 0))(mdp, policies)).max(1)
    return jax.numpy.where(found.failed, np.nan, errors)
