"""Gymnasium's toy-text environments as tables."""

from typing import Any

import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.successors import check_dense_size

# state -> action -> [(probability, next state, reward, terminated)]
Table = dict[int, dict[int, list[tuple[float, int, float, bool]]]]


def from_gymnasium(env_id: str, horizon: int, *, bernoulli: bool = False, **options: Any) -> MDP:
    """Read the model of a toy-text environment, such as "FrozenLake-v1".

    States keep Gymnasium's numbers. A transition that terminates leads to a sink that pays 0; the
    sink is added as the last state unless the transition's own target already is one. A reward
    that depends on the outcome is replaced by its mean, which keeps every value and removes that
    part of the noise.

    Args:
        env_id: a Gymnasium id.
        horizon: steps in an episode.
        bernoulli: as in `MDP.from_arrays`.
        **options: passed to `gymnasium.make`.
    """
    checks.whole("horizon", horizon)
    table, start = _read(env_id, options)
    sinks = {state for state in table if _is_sink(table, state)}
    needs_sink = any(
        ended and following not in sinks
        for by_action in table.values()
        for outcomes in by_action.values()
        for _, following, _, ended in outcomes
    )
    states, actions = len(table) + needs_sink, len(table[0])
    check_dense_size((states, actions, states), "the model", "use fewer states")
    transitions, rewards = np.zeros((states, actions, states)), np.zeros((states, actions))
    for state, by_action in table.items():
        for action, outcomes in by_action.items():
            for probability, following, reward, ended in outcomes:
                target = -1 if ended and following not in sinks else following
                transitions[state, action, target] += probability
                rewards[state, action] += probability * reward
    if needs_sink:
        transitions[-1, :, -1] = 1
        start = np.append(start, 0)
    return MDP.from_arrays(transitions, rewards, horizon, start, bernoulli=bernoulli)


def drawn_map(env_id: str, options: dict[str, Any], seed: int) -> dict[str, Any]:
    """The option that fixes, from a seed, the map that FrozenLake would draw anew each time."""
    import gymnasium
    from gymnasium.envs.toy_text.frozen_lake import generate_random_map

    spec = gymnasium.registry.get(env_id)
    if spec is None or not str(spec.entry_point).endswith(":FrozenLakeEnv"):
        return {}
    given = spec.kwargs | options
    is_drawn = given.get("desc") is None and given.get("map_name", "4x4") is None
    return {"desc": generate_random_map(seed=seed)} if is_drawn else {}


def environment_ids() -> list[str]:
    """Every id that Gymnasium knows."""
    import gymnasium

    return list(gymnasium.registry)


def _read(env_id: str, options: dict[str, Any]) -> tuple[Table, np.ndarray]:
    import gymnasium

    checks.one_of("Gymnasium id", env_id, environment_ids())
    if options.get("fickle_passenger"):
        raise InputError("with fickle_passenger=True, Taxi's table is not its real model")
    try:
        environment = gymnasium.make(env_id, **options)
    except (gymnasium.error.Error, ImportError, LookupError, TypeError, ValueError) as error:
        reason = str(error).split(" was raised from ")[0].partition("\n")[0]
        raise InputError(f"Gymnasium cannot make {env_id} with {options}: {reason}") from error
    environment.close()
    model: Any = environment.unwrapped
    if not hasattr(model, "P") or not hasattr(model, "initial_state_distrib"):
        raise InputError(
            f"{env_id} has no transition table; FrozenLake, CliffWalking and Taxi have one"
        )
    return model.P, model.initial_state_distrib


def _is_sink(table: Table, state: int) -> bool:
    return all(
        following == state and reward == 0
        for outcomes in table[state].values()
        for _, following, reward, _ in outcomes
    )
