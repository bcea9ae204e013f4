"""Small MDPs that are defined by a formula. Their rewards and probabilities may be traced."""

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.successors import check_dense_size

_LEFT, _RIGHT = 0, 1


def riverswim(
    states: int = 6, horizon: int = 20, *, small_reward: float = 0.005, bernoulli: bool = False
) -> MDP:
    """A chain with a small reward at the start and a large one upstream.

    As in Osband, Russo and Van Roy (2013). Left (action 0) always works, and pays `small_reward`
    in state 0. Right goes back, stays or advances with probability 0.05, 0.6 and 0.35. From the
    first state it advances with 0.6; in the last it stays with 0.6 and pays 1.
    """
    states = checks.whole("states", states, low=2)
    check_dense_size((states, 2, states), "the model", "use fewer states")
    transitions = np.zeros((states, 2, states))
    for state in range(states):
        transitions[state, _LEFT, max(state - 1, 0)] = 1
    for state in range(1, states - 1):
        transitions[state, _RIGHT, state - 1 : state + 2] = 0.05, 0.6, 0.35
    transitions[0, _RIGHT, :2] = transitions[-1, _RIGHT, -2:] = 0.4, 0.6
    rewards = np.zeros((states, 2))
    rewards[-1, _RIGHT] = 1
    bank = np.arange(states * 2).reshape(states, 2) == _LEFT
    rewards = rewards + checks.number("small_reward", small_reward, 0, 1) * bank
    return MDP.from_arrays(transitions, rewards, horizon, bernoulli=bernoulli)


def random(
    states: int = 5,
    actions: int = 2,
    horizon: int = 5,
    *,
    seed: int = 0,
    concentration: float = 1.0,
    bernoulli: bool = True,
) -> MDP:
    """Dirichlet transitions and uniform mean rewards, drawn from `seed`."""
    states, actions = checks.whole("states", states), checks.whole("actions", actions)
    check_dense_size((states, actions, states), "the model", "use fewer states")
    concentration = checks.number("concentration", concentration, 0, strict=True)
    generator = np.random.default_rng(checks.whole("seed", seed, low=0))
    transitions = generator.dirichlet(np.full(states, concentration), (states, actions))
    rewards = generator.random((states, actions))
    return MDP.from_arrays(transitions, rewards, horizon, bernoulli=bernoulli)


def combination_lock(
    states: int = 5, actions: int = 2, horizon: int | None = None, *, seed: int = 0
) -> MDP:
    """One secret action in each state advances, and any other returns to the start.

    The last state absorbs and pays 1 a step. The horizon is by default `states`, which leaves
    no room for a mistake. `seed` draws the secret actions.
    """
    states, actions = checks.whole("states", states, low=2), checks.whole("actions", actions)
    check_dense_size((states, actions, states), "the model", "use fewer states")
    generator = np.random.default_rng(checks.whole("seed", seed, low=0))
    following = np.zeros((states, actions), int)
    locked = np.arange(states - 1)
    following[locked, generator.integers(actions, size=states - 1)] = locked + 1
    following[-1] = states - 1
    rewards = np.zeros((states, actions))
    rewards[-1] = 1
    return MDP.from_arrays(
        np.eye(states)[following], rewards, states if horizon is None else horizon
    )


def fork(good: float = 0.55, bad: float = 0.5, horizon: int = 12) -> MDP:
    """The first action decides everything, by a small margin and with large noise.

    Action 0 leads with probability `good`, and action 1 with probability `bad`, to a sink that pays
    1 a step (state 1). Otherwise the episode ends in one that pays 0 (state 2).
    """
    chances = jnp.array([checks.number("good", good, 0, 1), checks.number("bad", bad, 0, 1)])
    sinks = jnp.repeat(jnp.eye(3)[:, None], 2, axis=1)
    transitions = sinks.at[0].set(jnp.stack([0 * chances, chances, 1 - chances], -1))
    return MDP.from_arrays(transitions, np.array([[0, 0], [1, 1], [0, 0]]), horizon)


def bandit(
    means: ArrayLike | tuple[float, ...] = (0.9, 0.8), horizon: int = 1, *, bernoulli: bool = True
) -> MDP:
    """One state and one step, with an action for each of `means`."""
    arms = checks.real_array("means", means)
    if arms.ndim != 1 or arms.size == 0:
        raise InputError(f"means must be a list such as [0.9,0.8], got shape {arms.shape}")
    if horizon != 1:
        raise InputError(f"a bandit's horizon is 1, got {horizon}")
    return MDP.from_arrays(np.ones((1, arms.size, 1)), arms[None], 1, bernoulli=bernoulli)
