"""MDPs that are defined by a formula. Their rewards and probabilities may be traced.

`noise` is the standard deviation of Gaussian noise on each reward. With `tails`, the noise is that
times Student's t, as in `MDP.from_arrays`.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular.dense import check_dense_size
from jaxcorrl.tabular.mdp import MAX_HORIZON, MDP
from jaxcorrl.tabular.reward_range import RewardRange
from jaxcorrl.tabular.storage import array_module, check_slots

_LEFT, _RIGHT = 0, 1


def riverswim(
    states: int = 6,
    horizon: int = 20,
    *,
    small_reward: float = 0.005,
    bernoulli: bool = False,
    noise: ArrayLike = 0,
    tails: ArrayLike | None = None,
) -> MDP:
    """A chain with a small reward at the start and a large one upstream.

    As in Osband, Russo and Van Roy (2013). Left (action 0) always works, and pays `small_reward`
    in state 0. Right goes back, stays or advances with probability 0.05, 0.6 and 0.35. From the
    first state it advances with 0.6; in the last it stays with 0.6 and pays 1.
    """
    states = checks.whole("states", states, low=2)
    check_slots(states, 2, 3)
    near = np.clip(np.arange(states)[:, None, None] + np.tile([-1, 0, 1], (2, 1)), 0, states - 1)
    chances = np.tile([[1, 0, 0], [0.05, 0.6, 0.35]], (states, 1, 1))
    chances[0, _RIGHT], chances[-1, _RIGHT] = (0, 0.4, 0.6), (0.4, 0.6, 0)
    rewards = np.zeros((states, 2))
    rewards[-1, _RIGHT] = 1
    bank = (np.arange(states * 2).reshape(states, 2) == _LEFT).astype(float)
    rewards = rewards + checks.number("small_reward", small_reward, 0, 1) * bank
    return MDP.from_successors(
        near, chances, rewards, horizon, bernoulli=bernoulli, noise=noise, tails=tails
    )


def random(
    states: int = 5,
    actions: int = 2,
    horizon: int = 5,
    *,
    seed: int = 0,
    concentration: float = 1.0,
    bernoulli: bool | None = None,
    noise: ArrayLike | None = None,
    tails: ArrayLike | None = None,
) -> MDP:
    """Dirichlet transitions and uniform mean rewards, drawn from `seed`.

    Rewards are Bernoulli by default, and Gaussian about their means if `noise` is given.
    """
    states, actions = checks.whole("states", states), checks.whole("actions", actions)
    check_dense_size((states, actions, states), "the model", "use fewer states")
    concentration = checks.number("concentration", concentration, 0, strict=True)
    generator = _generator(seed)
    transitions = generator.dirichlet(np.full(states, concentration), (states, actions))
    rewards = generator.random((states, actions))
    return MDP.from_arrays(transitions, rewards, horizon, tails=tails, **_draws(bernoulli, noise))


def garnet(
    states: int = 200,
    actions: int = 4,
    branching: int = 3,
    horizon: int = 20,
    *,
    seed: int = 0,
    bernoulli: bool = False,
    noise: ArrayLike = 0,
    tails: ArrayLike | None = None,
) -> MDP:
    """A random model in which each pair leads to `branching` states, drawn from `seed`.

    As in Archibald, McKinnon and Thomas (1995). The successors are distinct and uniformly chosen,
    their probabilities are a uniform partition of 1, and mean rewards are uniform on [0, 1].
    """
    states, actions = checks.whole("states", states), checks.whole("actions", actions)
    branching = checks.whole("branching", branching, high=states)
    check_slots(states, actions, branching)
    generator = _generator(seed)
    following = _subsets(generator, states * actions, states, branching)
    chances = generator.dirichlet(np.ones(branching), (states, actions))
    rewards = generator.random((states, actions))
    following = following.reshape(chances.shape)
    return MDP.from_successors(
        following, chances, rewards, horizon, bernoulli=bernoulli, noise=noise, tails=tails
    )


def deep_sea(
    size: int = 10,
    horizon: int | None = None,
    *,
    seed: int = 0,
    noise: ArrayLike = 0,
    tails: ArrayLike | None = None,
) -> MDP:
    """A dive of `size` steps, which pays only if every one of them goes right.

    As in bsuite (Osband et al., 2020). Each step sinks a row and moves left or right. Right costs
    0.01 / size, and pays 1 in the last corner, so V* = 0.99. `seed` draws which action is right in
    each cell. The states are the cells that can be reached: row (row + 1) / 2 + column.
    """
    size = checks.whole("size", size, high=MAX_HORIZON)
    if horizon not in (None, size):
        raise InputError(f"the horizon is the size, {size}, got {horizon}")
    check_slots(size * (size + 1) // 2, 2, 1)
    rows, columns = (axis[:, None] for axis in np.tril_indices(size))
    generator = _generator(seed)
    is_right = generator.integers(2, size=rows.shape) == np.arange(2)
    below = (rows + 1) * (rows + 2) // 2 + np.where(
        is_right, columns + 1, np.maximum(columns - 1, 0)
    )
    following = np.where(rows < size - 1, below, 0)[..., None]
    rewards = np.where(is_right, (columns == size - 1) - 0.01 / size, 0)
    return MDP.from_successors(
        following, np.ones(following.shape), rewards, size, noise=noise, tails=tails
    )


def combination_lock(
    states: int = 5,
    actions: int = 2,
    horizon: int | None = None,
    *,
    seed: int = 0,
    noise: ArrayLike = 0,
    tails: ArrayLike | None = None,
) -> MDP:
    """One secret action in each state advances, and any other returns to the start.

    The last state absorbs and pays 1 a step. The horizon is by default `states`, which leaves
    no room for a mistake. `seed` draws the secret actions.
    """
    states, actions = checks.whole("states", states, low=2), checks.whole("actions", actions)
    check_slots(states, actions, 1)
    generator = _generator(seed)
    following = np.zeros((states, actions), int)
    locked = np.arange(states - 1)
    following[locked, generator.integers(actions, size=states - 1)] = locked + 1
    following[-1] = states - 1
    rewards = np.zeros((states, actions))
    rewards[-1] = 1
    horizon, certain = states if horizon is None else horizon, np.ones((states, actions, 1))
    return MDP.from_successors(
        following[..., None], certain, rewards, horizon, noise=noise, tails=tails
    )


def fork(
    good: float = 0.55,
    bad: float = 0.5,
    horizon: int = 12,
    *,
    noise: ArrayLike = 0,
    tails: ArrayLike | None = None,
) -> MDP:
    """The first action decides everything, by a small margin and with large noise.

    Action 0 leads with probability `good`, and action 1 with probability `bad`, to a sink that pays
    1 a step (state 1). Otherwise the episode ends in one that pays 0 (state 2).
    """
    given = [checks.number("good", good, 0, 1), checks.number("bad", bad, 0, 1)]
    module = array_module(given)
    chances = module.asarray(given, jnp.result_type(float))
    first = module.stack([0 * chances, chances, 1 - chances], -1)
    sinks = np.repeat(np.eye(3)[1:, None], 2, axis=1)
    transitions = module.concatenate([first[None], sinks])
    return MDP.from_arrays(
        transitions, np.array([[0, 0], [1, 1], [0, 0]]), horizon, noise=noise, tails=tails
    )


def bandit(
    means: ArrayLike | tuple[float, ...] = (0.9, 0.8),
    horizon: int = 1,
    *,
    bernoulli: bool | None = None,
    noise: ArrayLike | None = None,
    tails: ArrayLike | None = None,
    reward_range: RewardRange | None = None,
) -> MDP:
    """One state and one step, with an action for each of `means`.

    Rewards are Bernoulli by default, at the two ends of `reward_range`, and Gaussian about their
    means if `noise` is given.
    """
    arms = checks.real_array("means", means, finite=False)
    if not checks.is_traced(arms):
        checks.refuse_entry(
            "means", arms, ~(arms < np.inf), "it must be finite, or -inf to forbid it"
        )
    if arms.ndim != 1 or arms.size == 0:
        raise InputError(f"means must be a list such as [0.9,0.8], got shape {arms.shape}")
    if horizon != 1:
        raise InputError(f"a bandit's horizon is 1, got {horizon}")
    stay = np.ones((1, arms.size, 1))
    return MDP.from_arrays(
        stay, arms[None], 1, reward_range=reward_range, tails=tails, **_draws(bernoulli, noise)
    )


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(checks.whole("seed", seed, low=0))


def _draws(bernoulli: bool | None, noise: ArrayLike | None) -> dict[str, Any]:
    """Noise takes the place of Bernoulli draws, unless they are asked for too."""
    return {"bernoulli": noise is None if bernoulli is None else bernoulli, "noise": noise}


def _subsets(generator: np.random.Generator, count: int, states: int, size: int) -> np.ndarray:
    """Uniformly drawn sets of states, [count, size]."""
    if 4 * size > states:
        everything = np.tile(np.arange(states, dtype=np.int32), (count, 1))
        return generator.permuted(everything, axis=1, out=everything)[:, :size]
    chosen, unsure = generator.integers(states, size=(count, size)), np.arange(count)
    while unsure.size:
        rows = np.sort(chosen[unsure])
        repeats = np.diff(rows, prepend=-1) == 0
        rows[repeats] = generator.integers(states, size=repeats.sum())
        chosen[unsure], unsure = rows, unsure[repeats.any(1)]
    return chosen
