"""The hand-written attacks that a trained one starts from, and has to beat."""

import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp

from jaxcorrl import attacks
from jaxcorrl.attacks.budget.worst import cost
from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.attacks.stand_ins import as_played
from jaxcorrl.search.family import STAGES, Design, clean_by_step, delay_of, thinning_of
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.mdp import MDP

Budgets = tuple[float, float]
_SPREAD = 10  # a late burst starts, and a weak, long attack ends, after a tenth of the run


def adaptive_rivals(budgets: Budgets) -> dict[str, Adversary]:
    rivals: dict[str, Adversary] = {
        "demote": attacks.Demote(reward_budget=budgets[0]),
        "stall": attacks.Stall(transition_budget=budgets[1]),
    }
    return {name: rival for (name, rival), has in zip(rivals.items(), budgets, strict=True) if has}


def scheduled_rivals(mdp: MDP, budgets: Budgets, episodes: int) -> dict[str, Design]:
    """Each attack with a fixed schedule that can spend: early, late, and weak but long.

    As designs they share one compilation.
    """
    rivals = {}
    for name, targets in _targets(mdp):
        costs = [float(each) for each in cost(mdp, as_played(mdp, targets[0]))]
        if not (lengths := [b / c for b, c in zip(budgets, costs, strict=True) if b * c > 0]):
            continue
        weak = min(max(lengths) * _SPREAD / episodes, 1)
        timings = {"early": (0, 1), "late": (episodes // _SPREAD, 1), "drizzle": (0, weak)}
        for timing, (start, strength) in timings.items():
            # Two targets split the budget, and the second follows the first.
            share = 1 / len(targets)
            follows = start + math.ceil(share * max(lengths) / strength) * (len(targets) - 1)
            rivals[f"{name}, {timing}"] = _design(
                mdp,
                (targets[0], targets[-1]),
                thinning_of(strength),
                [delay_of(start, episodes), delay_of(follows, episodes)],
                share,
            )
    return rivals


def _targets(mdp: MDP) -> Iterator[tuple[str, list[Corruption]]]:
    key = jax.random.key(0)
    lure = attacks.ObservationFree().init(key, mdp)
    yield "observation-free", [Corruption(rewards=0 * lure), Corruption(rewards=lure)]
    for name, attack in {
        "flip": attacks.Flip(),
        "teach": attacks.Teach(),
        "swap-actions": attacks.SwapActions(),
        "hide": attacks.Hide(),
        "action-poisoning": attacks.ActionPoisoning(),
    }.items():
        yield name, [attack.init(key, mdp)]


def _design(
    mdp: MDP, targets: tuple[Corruption, ...], thinning: float, delays: list[float], share: float
) -> Design:
    def by_step(clean: jax.Array, tables: list[jax.Array | None]) -> jax.Array:
        return jnp.stack([clean if x is None else jnp.broadcast_to(x, clean.shape) for x in tables])

    means, rows = clean_by_step(mdp)
    return Design(
        rewards=by_step(means, [target.rewards for target in targets]),
        transitions=by_step(
            rows, [None if x.transitions is None else jnp.asarray(x.transitions) for x in targets]
        ),
        steps=jnp.ones((STAGES, 2, mdp.horizon)),
        thinning=jnp.full((STAGES, 2), thinning, float),
        delays=jnp.array(delays, float),
        shares=jnp.full(2, share, float),
    )
