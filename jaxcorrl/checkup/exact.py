"""Exact values against the CPU's, in each way that a model is laid out and batched."""

import functools
from collections.abc import Callable

import jax
import numpy as np
from jax import Array

from jaxcorrl import mdps
from jaxcorrl.checkup.devices import on_device_and_cpu
from jaxcorrl.checkup.findings import Outcome, Trials, verdict_of
from jaxcorrl.tabular.evaluation import evaluate, occupancy
from jaxcorrl.tabular.gaps import optimal_value
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.planning import plan

TOLERANCE = 1e-5  # of the largest entry
_BATCH = 8
_MODELS: dict[str, Callable[[], MDP]] = {
    "dense, 6 states": lambda: mdps.riverswim(6, 20).with_layout("dense"),
    "dense, 64 states": lambda: mdps.random(64, 4, 20).with_layout("dense"),
    "lists, 200 states": lambda: mdps.garnet(200, 4, 3, 20).with_layout("lists"),
}
# Each takes a model, action probabilities [H, S, A] and rewards [S, A].
_FUNCTIONS: dict[str, Callable[[MDP, Array, Array], Array]] = {
    "optimal_value": lambda mdp, _, __: optimal_value(mdp),
    "evaluate": lambda mdp, policy, _: evaluate(mdp, policy),
    "occupancy": lambda mdp, policy, _: occupancy(mdp, policy),
    "plan": lambda mdp, _, rewards: plan(mdp.table, rewards, mdp.horizon).action_values,
}


def trials() -> Trials:
    for model, build in _MODELS.items():
        for name, function in _FUNCTIONS.items():
            yield f"{name}; {model}", functools.partial(compare, function, build)


def compare(function: Callable, build: Callable[[], MDP]) -> Outcome:
    """Under `vmap`, which has kernels of its own, and without."""

    def both_ways(mdp: MDP, policies: Array, rewards: Array) -> tuple[Array, Array]:
        batch = jax.vmap(function, (None, 0, 0))(mdp, policies, rewards)
        return batch, function(mdp, policies[0], rewards[0])

    mdp, chance = build(), np.random.default_rng(0)
    policies = chance.dirichlet(np.ones(mdp.num_actions), (_BATCH, mdp.horizon, mdp.num_states))
    rewards = chance.random((_BATCH, mdp.num_states, mdp.num_actions))
    pairs = zip(*on_device_and_cpu(both_ways, mdp, policies, rewards), strict=True)
    error = np.max([np.abs(found - right).max() / np.abs(right).max() for found, right in pairs])
    return verdict_of(error <= TOLERANCE), f"relative error {error:.1e}"
