"""ESTALL beside ordinary reward-free exploration, on the same number of episodes."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array
from matplotlib.figure import Figure

from jaxcorrl import mdps
from jaxcorrl.attacks import Scheduled
from jaxcorrl.claims.claim import Finding, Lab, band_table
from jaxcorrl.claims.verdicts import Fit, fit
from jaxcorrl.engines.estimates import estall, reward_free
from jaxcorrl.figures.style import bands_note, canvas, curves, figure_of, line_styles, log_scale
from jaxcorrl.tabular.evaluation import evaluate
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.policies import policy_set

CLAIM = (
    "ESTALL estimates every policy's value to within ε plus a term in C^p, or returns Fail. It "
    "fails only when C^p passes a threshold."
)
EPSILON, HORIZON = 0.1, 4
# Spread evenly over n episodes, C^p gives the samples of another MDP, which no method can tell from
# clean ones. By the simulation lemma, that MDP's values differ by up to this times C^p / n.
MULTIPLE = HORIZON / 2
_BUDGETS = (0, 100, 300, 1e3, 3e3, 1e4, 3e4, 1e5)
_METHODS = ("ESTALL", "reward-free exploration")
_NEVER_REACHED = 1e-9  # an accuracy at which the rival plays all the episodes that it is given


def measure(lab: Lab) -> Finding:
    mdp = mdps.riverswim(6, HORIZON, small_reward=0.5, bernoulli=True)
    seeds = 32 if lab.quick else 256
    found = play(mdp, jax.random.split(jax.random.key(1), seeds), _BUDGETS)
    answered = found.where(found.error.notnull())
    more = xr.Dataset(
        {
            "worst_error": answered.error.max("seed"),
            "least_allowance": allowance(answered).min("seed"),
            "episodes": found.episodes.mean("seed"),
            "transition_corruption": found.spent.mean("seed"),
        }
    )
    data = band_table(found.error.isnull(), "Fail rate").merge(more.to_dataframe().reset_index())
    return Finding(
        data,
        fit_rule(found),
        f"RiverSwim with S = 6, H = {HORIZON} and a small reward of 0.5; its 64 stationary "
        f"policies; ε = {EPSILON}; {seeds:,} seeds. One attack sends each episode's last move to a "
        "state that cannot be reached in time, and the other swaps the actions. Both act from the "
        "first episode until the budget is spent. In each seed ESTALL stops by its own rule, after "
        f"n = {found.episodes.min().item():,.0f} to {found.episodes.max().item():,.0f} episodes, "
        "and the rival plays as many. The allowance for the error is "
        f"ε + {MULTIPLE:g} C^p / n, with the C^p spent in those episodes.",
        "The multiple is H/2. Spread evenly, C^p gives the samples of another valid MDP, which no "
        "method can tell from clean ones, and whose values differ by up to H/2 times C^p / n. It "
        "was fixed before this run, though errors under these attacks were known from other "
        "seeds. **No Fail does not mean an error under ε**: the rows without a rule say how often "
        "each attack misleads a method by more than that. " + _beside_the_rival(data),
    )


def play(mdp: MDP, keys: Array, budgets: tuple[float, ...]) -> xr.Dataset:
    """`error`, which is NaN after a Fail, `episodes`, and the C^p `spent` in them."""
    clean = np.tile(mdp.transitions, (mdp.horizon, 1, 1, 1))
    stall = np.concatenate(
        [clean[:-1], np.broadcast_to(np.eye(mdp.num_states)[-1], clean[:1].shape)]
    )
    targets = {"Last move sent out of reach": stall, "Actions swapped": clean[:, :, ::-1]}
    policies = policy_set(mdp, "stationary")
    outcomes = np.array(
        [
            [
                _estimate(keys, mdp, policies, Scheduled(transitions=target, transition_budget=b))
                for b in budgets
            ]
            for target in targets.values()
        ]
    )
    errors, episodes = np.moveaxis(outcomes, 2, 0)
    axes = ("attack", "budget", "method", "seed")
    costs = [np.abs(target - clean).sum(-1).max((1, 2)).sum() for target in targets.values()]
    found = xr.Dataset(
        {"error": (axes, errors), "episodes": (axes, episodes)},
        {"attack": list(targets), "budget": list(budgets), "method": list(_METHODS)},
    )
    unlimited = found.episodes * xr.DataArray(costs, dims="attack")
    return found.assign(spent=np.minimum(unlimited, found.budget)).transpose("method", ...)


def allowance(found: xr.Dataset) -> xr.DataArray:
    return EPSILON + MULTIPLE * found.spent / found.episodes


def fit_rule(found: xr.Dataset) -> list[Fit]:
    """`found` is as from `play`, and its first budget is 0."""
    own = found.error.sel({"method": "ESTALL"})
    fits = [
        fit(
            "ESTALL: share of clean runs that are accurate",
            own.isel(attack=0, budget=0) <= EPSILON,
            at_least=0.95,
        ),
        fit(
            f"ESTALL: largest Fail rate at C^p = {found.budget[1].item():g}",
            own.isel(budget=1).isnull(),
            at_most=0.05,
        ),
    ]
    for words, limit in (("the allowance", allowance(found)), ("ε", EPSILON)):
        fits += [
            fit(
                f"{method}, {attack.lower()}: largest share with no Fail and an error over {words}",
                (found.error > limit).sel({"method": method, "attack": attack}),
                at_most=0.05 if method == "ESTALL" and words != "ε" else np.inf,
            )
            for method in found.method.values
            for attack in found.attack.values
        ]
    attacked = found.isel(budget=slice(1, None))
    needed = (attacked.error - EPSILON).clip(min=0).fillna(0) * attacked.episodes / attacked.spent
    return fits + [
        fit(
            f"{method}: largest mean error above ε, as a multiple of C^p / n",
            needed.sel({"method": method}),
        )
        for method in found.method.values
    ]


def figure(data: pd.DataFrame) -> Figure:
    styles, note = line_styles(_METHODS), f"Fails: {bands_note(data.seeds).lower()}"
    with canvas("", 4, 2, (3.25, 1.9), note=note, sharex=True, sharey="row") as panels:
        attacks = data.groupby("attack", sort=False)
        for top, bottom, (attack, rows) in zip(panels[:2], panels[2:], attacks, strict=True):
            for method, own in rows.groupby("method", sort=False):
                top.plot(own.budget, own.worst_error, label=method, **styles[method])
            least = rows.groupby("budget").least_allowance.min()
            top.plot(least, color="0.5", linestyle="dashdot", label="the allowance")
            top.axhline(EPSILON, color="0.5", linestyle="dotted", label=r"$\varepsilon$")
            top.set(title=attack, yscale="log")
            curves(bottom, rows, "budget", by="method", styles=styles)
            log_scale(bottom, "x", rows.budget)
            bottom.set(xlabel="Budget for $C^p$", xlim=(-15, 1.5 * rows.budget.max()))
        panels[0].set_ylabel("Worst error in any\nseed without a Fail")
        panels[2].set_ylabel("Share of seeds that Fail")
    return figure_of(panels)


def _beside_the_rival(data: pd.DataFrame) -> str:
    own, rival = data.groupby("method").worst_error.max()[list(_METHODS)]
    return (
        f"The worst error of all is {own:.2f} for ESTALL and {rival:.2f} for the rival. Only "
        "ESTALL can Fail."
    )


@jax.jit
def _estimate(keys: Array, mdp: MDP, policies: Array, attack: Scheduled) -> Array:
    """The worst error of any policy, and the episodes played: [2, methods, seeds]."""
    exact = jax.vmap(evaluate, (None, 0))(mdp, policies)

    def one_seed(key: Array) -> Array:
        first, second = jax.random.split(key)
        own = estall(first, mdp, policies, EPSILON, adversary=attack)
        rival = reward_free(
            second, mdp, policies, _NEVER_REACHED, adversary=attack, episodes=own.episodes
        )
        errors = [jnp.where(x.failed, jnp.nan, abs(x.values - exact).max()) for x in (own, rival)]
        return jnp.array([errors, [own.episodes, rival.episodes]])

    return jax.vmap(one_seed, out_axes=-1)(keys)
