"""Environments that hold their model as Gymnasium's toy-text ones do."""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.mdps.maps import lines_of, refuse_letters, rows_of
from jaxcorrl.mdps.outcome_rows import OutcomeRows, model_of
from jaxcorrl.tabular.axes import ORDERS, orders_that_sum_to_one, spelled
from jaxcorrl.tabular.mdp import MAX_HORIZON, MDP
from jaxcorrl.tabular.reward_range import RewardRange
from jaxcorrl.tabular.sparse import entries_of, holds_sparse
from jaxcorrl.tabular.storage import check_slots

# Gymnasium's own wrappers that pass on every action, observation and reward as it is.
_PASSIVE = {
    *("Env", "Wrapper", "TimeLimit", "OrderEnforcing", "PassiveEnvChecker"),
    *("RecordEpisodeStatistics", "RenderCollection", "RecordVideo", "HumanRendering"),
}
_INTERFACES = ("gymnasium.core", "gym.core")
_TABLE = "P[state][action] must be a list of (probability, next state, reward, terminated)"
_LAKE_LEGEND = (
    "a lake has S for the start, G for a goal, H for a hole, and F, . or a space for ice; "
    "gridworld reads a map with walls or other letters"
)


def from_gymnasium(
    env_id: Any,
    horizon: int,
    *,
    bernoulli: bool = False,
    reward_range: RewardRange | None = None,
    noise: ArrayLike = 0,
    tails: ArrayLike | None = None,
    features: ArrayLike | None = None,
    random_rewards: bool | None = None,
    **options: Any,
) -> MDP:
    """Read the model of a toy-text environment, such as "FrozenLake-v1".

    States keep Gymnasium's numbers. A transition that terminates leads to a sink that pays 0; the
    sink is added as the last state unless the transition's own target already is one.

    The arguments not listed here are those of `MDP.from_arrays`.

    Args:
        env_id: a Gymnasium id; or any environment, or its class, with a table `P` and a first
            distribution `initial_state_distrib` or `isd`.
        horizon: steps in an episode. It takes the place of the time limit registered with an id.
        **options: passed to `gymnasium.make`, or to the class. A lake's `desc` may also be lines
            of text, or a text file.
    """
    horizon = checks.whole("horizon", horizon, high=MAX_HORIZON)
    if isinstance(env_id, str):
        environment = _make(env_id, options)
    elif isinstance(env_id, type):
        environment = env_id(**_with_map(env_id, options))
    elif options:
        raise InputError(f"an environment that is already made takes no {', '.join(options)}")
    else:
        environment = env_id
    has_own_limit = not isinstance(env_id, str) or options.get("max_episode_steps") is not None
    model = _unwrapped(environment, horizon if has_own_limit else 0)
    name = env_id if isinstance(env_id, str) else type(model).__name__
    if getattr(model, "fickle_passenger", False):
        raise InputError("with fickle_passenger=True, Taxi's table is not its real model")
    if not hasattr(model, "P"):
        raise InputError(
            f"{name} has no transition table P; FrozenLake, CliffWalking and Taxi have one, and "
            "jaxcorrl.MDP.from_arrays reads a model's arrays"
        )
    own = "env.unwrapped" if isinstance(env_id, str) or model is not environment else "env"
    _refuse_arrays(model, name, own, horizon)
    start = getattr(model, "initial_state_distrib", getattr(model, "isd", None))
    if start is None:
        raise InputError(
            f"{name} has no first distribution, initial_state_distrib or isd; set {own}.isd to "
            "the first state or its distribution, and pass env"
        )
    _refuse_overrides(model, own)
    return model_of(
        _rows_of(model.P),
        name,
        horizon,
        start,
        bernoulli=bernoulli,
        reward_range=reward_range,
        noise=noise,
        tails=tails,
        features=features,
        random_rewards=random_rewards,
    )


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


def maker_of(env_id: str) -> Callable | None:
    """The class or function that takes an id's options, if it can be imported."""
    import gymnasium
    from gymnasium.envs.registration import load_env_creator

    with contextlib.suppress(gymnasium.error.Error, ImportError, AttributeError):
        maker = gymnasium.spec(env_id).entry_point
        return load_env_creator(maker) if isinstance(maker, str) else maker
    return None


def _with_map(maker: Callable | None, options: dict[str, Any]) -> dict[str, Any]:
    """The options with `desc` as rows. FrozenLake would take any letter that it lacks for ice."""
    from gymnasium.envs.toy_text import FrozenLakeEnv

    if (desc := options.get("desc")) is None:
        return options
    if maker is not FrozenLakeEnv:
        return options | {"desc": lines_of(desc)} if isinstance(desc, os.PathLike) else options
    lines = lines_of(desc)
    refuse_letters(lines, "SGHF.", _LAKE_LEGEND)
    with_dots = rows_of([line.upper().replace("F", ".") for line in lines])
    rows = [row.replace(".", "F") for row in with_dots.values()]
    if "S" not in "".join(rows):
        raise InputError(f"the map has no S; {_LAKE_LEGEND}")
    return options | {"desc": rows}


def _make(env_id: str, options: dict[str, Any]) -> Any:
    import gymnasium

    checks.one_of("Gymnasium id", env_id, environment_ids())
    options = _with_map(maker_of(env_id), options)
    if options.get("max_episode_steps") not in (None, -1):
        limit = checks.whole("max_episode_steps", options["max_episode_steps"])
        options = options | {"max_episode_steps": limit}
    try:
        environment = gymnasium.make(env_id, **options)
    except (gymnasium.error.Error, ImportError, LookupError, TypeError, ValueError) as error:
        reason = str(error).split(" was raised from ")[0].partition("\n")[0]
        raise InputError(f"Gymnasium cannot make {env_id} with {options}: {reason}") from error
    environment.close()
    return environment


def _unwrapped(environment: Any, horizon: int) -> Any:
    """The innermost environment, if it is what the wrappers around it show for so many steps."""
    while getattr(environment, "unwrapped", environment) is not environment:
        kind = type(environment)
        writers = [x for x in kind.__mro__ if {"step", "reset"} & set(vars(x))]
        if not all(x.__name__ in _PASSIVE and x.__module__.startswith("gym") for x in writers):
            raise InputError(
                f"the wrapper {kind.__name__} may change rewards, actions or observations, which "
                "the table P would not show; pass env.unwrapped for the model without it"
            )
        if (limit := vars(environment).get("_max_episode_steps") or horizon) < horizon:
            raise InputError(
                f"max_episode_steps is {limit}, which would cut short a horizon of {horizon}; "
                "raise it, or lower the horizon"
            )
        environment = vars(environment).get("env", environment.unwrapped)
    return environment


def _refuse_arrays(model: Any, name: str, own: str, horizon: int) -> None:
    """Name the call that reads a `P` of arrays. `own` is what the user would call the model."""
    try:
        table = entries_of("P", model.P) if holds_sparse(model.P) else np.asarray(model.P, float)
    except (TypeError, ValueError):
        return
    if len(table.shape) != 3:  # Lists of outcomes, all of one length, have four axes.
        return
    is_by_action = holds_sparse(model.P) and not hasattr(model.P, "tocoo")
    order, *others = ["ass"] if is_by_action else orders_that_sum_to_one(table) or ["sas"]
    paid = [x for x in ("R", "r", "rewards", "reward") if hasattr(getattr(model, x, 0), "__len__")]
    starts = [x for x in ("initial_state_distrib", "isd") if hasattr(model, x)]
    rewards = f"{own}.{paid[0]}" if paid else "rewards"
    start = f"{own}.{starts[0]}" if starts else "0"
    raise InputError(
        f"{name}'s P holds arrays, and not lists of outcomes; read it with jaxcorrl.MDP.from_arrays"
        f"({own}.P, {rewards}, horizon={horizon}, start={start}, order={order!r}), where "
        "start is the first state or its distribution"
        + "".join(f"; give order={x!r} if P is {spelled(ORDERS[x])}" for x in others)
    )


def _refuse_overrides(environment: Any, own: str) -> None:
    """A subclass may inherit the table of a working environment, and play otherwise."""
    # The interface `Env` and an abstract method play nothing, so to define those overrides nothing.
    kinds = [x for x in type(environment).__mro__ if x.__module__ not in _INTERFACES]
    owners = [environment, *kinds]
    for method in ("step", "reset"):
        found = [getattr(owner, "__dict__", {}).get(method) for owner in owners]
        if sum(x is not None and not hasattr(x, "__isabstractmethod__") for x in found) > 1:
            raise InputError(
                f"{type(environment).__name__} overrides {method}, which the table P would not "
                f"show; if P is its real model, pass types.SimpleNamespace(P={own}.P, "
                "isd=the first state's distribution)"
            )


def _rows_of(table: Any) -> OutcomeRows:
    try:
        states = dict(_numbered(table))
        check_slots(len(states), 1, 1)
        listed = [
            (state, action, following, chance, reward, ended)
            for state, by_action in states.items()
            for action, outcomes in _numbered(by_action)
            for chance, following, reward, ended in outcomes
        ]
        columns = np.array(listed, np.float64).reshape(len(listed), 6).T
        actions = int(columns[1].max()) + 1
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{_TABLE}, with states and actions numbered from 0") from error
    numbers = columns[:3]
    wrong = ((numbers < 0) | (numbers % 1 != 0)).any(0) | (numbers[::2] >= len(states)).any(0)
    if wrong.any():
        state, action, following = listed[wrong.argmax()][:3]
        raise InputError(
            f"P[{state}][{action}] leads to {following}, but actions are numbered from 0, and "
            f"states from 0 to {len(states) - 1}"
        )
    origins, taken, targets = numbers.astype(np.int64)
    names = range(len(states)), range(actions)
    return OutcomeRows(*names, origins, taken, targets, columns[3], columns[4], columns[5] != 0)


def _numbered(parts: Any) -> Iterable[tuple[Any, Any]]:
    return parts.items() if isinstance(parts, Mapping) else enumerate(parts)
