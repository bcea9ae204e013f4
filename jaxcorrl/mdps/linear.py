"""Models whose rewards, and transitions, are linear in their features."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError, errors_named
from jaxcorrl.tabular.dense import check_dense_size
from jaxcorrl.tabular.features import Linear, check_feature_size, longest, read_vectors
from jaxcorrl.tabular.mdp import MDP, with_fresh_arms
from jaxcorrl.tabular.storage import Numbers, array_module

_SAMPLED_ENTRIES, _MOST_SAMPLED_ROUNDS = 2**20, 2**14
_THETA = (1 / math.sqrt(5),) * 5


def linear_bandit(
    theta: ArrayLike | tuple[float, ...] = _THETA,
    arms: int | ArrayLike | Callable[[Array], ArrayLike] = 20,
    horizon: int = 1,
    *,
    noise: ArrayLike = 0.1,
    tails: ArrayLike | None = None,
) -> MDP:
    """A bandit whose arms are vectors x, each of which pays <theta, x> plus noise.

    Regret is against the best arm of each round. With fresh arms, learners see rewards in your own
    units. The defaults are those of He, Zhou, Zhang and Gu (2022).

    Args:
        theta: [d].
        arms: how many to draw anew in each round, uniformly from [-1, 1]^d / sqrt(d); or fixed
            arms [A, d]; or a function of a JAX key that draws a round's [A, d].
        horizon: 1.
        noise: as in `MDP.from_arrays`: one number, or one for each arm.
        tails: as in `MDP.from_arrays`.
    """
    vector = read_vectors("theta", theta)
    if vector.ndim != 1 or not vector.size:
        raise InputError(f"theta must be a list such as [0.6,0.8], got shape {vector.shape}")
    if horizon != 1:
        raise InputError(f"a bandit's horizon is 1, got {horizon}")

    def fixed(vectors: Numbers) -> MDP:
        stay, means = np.ones((1, len(vectors), 1)), vectors @ vector
        return MDP.from_arrays(
            stay, means[None], 1, noise=noise, tails=tails, features=vectors[None]
        )

    if callable(arms):
        rounds = _drawn_rounds(arms, len(vector))
        size, norm = array_module((rounds, vector)).abs(rounds @ vector).max(), longest(rounds)
    elif isinstance(arms, list | tuple) or np.ndim(arms):
        vectors = read_vectors("arms", arms)
        _check_arms("arms", vectors.shape, len(vector))
        return fixed(vectors)
    else:
        shape = checks.whole("arms", arms), len(vector)
        check_feature_size("arms", shape)
        rounds = np.random.default_rng(0).uniform(-1, 1, (_rounds_to_sample(shape), *shape))
        rounds /= math.sqrt(len(vector))
        size, norm = (
            array_module(vector).abs(vector).sum() / math.sqrt(len(vector)),
            checks.as_jax(1),
        )
    module = array_module((rounds, vector))
    ends = module.where(size > 0, size, 1) * np.array([-1, 1])
    by_rank = -module.sort(-(rounds @ vector)).mean(0)
    theta_size = checks.as_jax(module.sqrt((vector**2).mean()))
    linear = Linear(
        checks.as_jax(ends),
        norm,
        theta_size,
        checks.as_jax(vector),
        arms if callable(arms) else None,
    )
    return with_fresh_arms(fixed(rounds[0]), linear, checks.as_jax(by_rank[None]))


def linear_mdp(
    states: int = 10,
    actions: int = 4,
    dimension: int = 4,
    horizon: int = 5,
    seed: int = 0,
    *,
    concentration: float = 0.3,
    bernoulli: bool = False,
    noise: ArrayLike = 0.1,
    tails: ArrayLike | None = None,
) -> MDP:
    """A linear MDP (Jin, Yang, Wang and Jordan 2020), drawn from `seed`.

    Each pair's features are Dirichlet weights on d prototypes. Each of those has a uniform mean
    reward and a Dirichlet law of the next state, and the pair has their mixture.
    """
    states, actions = checks.whole("states", states), checks.whole("actions", actions)
    dimension = checks.whole("dimension", dimension)
    check_feature_size("the table of features", (states, actions, dimension))
    check_dense_size((states, actions, states), "the model", "use fewer states")
    concentration = checks.number("concentration", concentration, 0, strict=True)
    generator = np.random.default_rng(checks.whole("seed", seed, low=0))
    features = generator.dirichlet(np.full(dimension, concentration), (states, actions))
    moves = features @ generator.dirichlet(np.full(states, concentration), dimension)
    rewards = features @ generator.random(dimension)
    return MDP.from_arrays(
        moves, rewards, horizon, bernoulli=bernoulli, noise=noise, tails=tails, features=features
    )


def _check_arms(name: str, shape: tuple[int, ...], dimension: int) -> None:
    if len(shape) != 2 or shape[1] != dimension or not shape[0]:
        raise InputError(
            f"{name} must have shape [A, d] = (A, {dimension}), as theta has {dimension} entries, "
            f"got {shape}"
        )
    check_feature_size(name, shape)


def _rounds_to_sample(shape: tuple[int, ...]) -> int:
    return min(max(_SAMPLED_ENTRIES // math.prod(shape), 1), _MOST_SAMPLED_ROUNDS)


def _drawn_rounds(draw: Callable[[Array], ArrayLike], dimension: int) -> Numbers:
    """Some rounds [N, A, d] of a user's arms, from which their sizes are estimated."""
    key = jax.random.key(0, impl="threefry2x32")

    def one_round(key: Array) -> Array:
        return jnp.asarray(draw(key), float)

    with errors_named("in drawing the arms"):
        shape = jax.eval_shape(one_round, key).shape
    _check_arms("the arms that are drawn", shape, dimension)
    drawn = jax.vmap(one_round)(jax.random.split(key, _rounds_to_sample(shape)))
    rounds = read_vectors("the arms that are drawn", drawn)
    if not checks.is_traced(rounds) and len(rounds) > 1 and (rounds == rounds[:1]).all():
        raise InputError(
            "arms is a function that gives the same arms for every key; draw them with jax.random, "
            "since NumPy would be called only once, or give fixed arms as an array"
        )
    return rounds
