"""Tables and plain NumPy that the tests of model loaders share."""

import numpy as np

# [S, A, S]. With rewards [0, 1] by state, H = 3 and start 0, V* = 0.5 + 0.75.
T = np.array([[[1, 0], [0.5, 0.5]], [[1, 0], [0, 1]]])


def best_value(transitions, rewards, horizon, start=0):
    """V* by backward induction, where -inf forbids. The tables may have a first axis of steps."""
    transitions, rewards = np.asarray(transitions, float), np.asarray(rewards, float)
    values = np.zeros(transitions.shape[-1])
    for step in reversed(range(horizon)):
        table = transitions[step] if transitions.ndim == 4 else transitions
        values = ((rewards[step] if rewards.ndim == 3 else rewards) + table @ values).max(-1)
    return values @ start if np.ndim(start) else values[start]


def value_of(mdp):
    """V* of a model's own tables, which needs no compilation."""
    return best_value(mdp.transitions, mdp.rewards, mdp.horizon, np.asarray(mdp.start))


def random_tables(states, actions, steps=()):
    """Transitions with at most 2 successors a pair, rewards by outcome, and allowed pairs."""
    generator, pairs = np.random.default_rng(states + actions), (*steps, states, actions)
    first, second = np.eye(states)[generator.integers(states, size=(2, *pairs))]
    share = generator.uniform(0.1, 0.9, (*pairs, 1))
    allowed = generator.random(pairs) < 0.6
    allowed[..., -1] |= ~allowed.any(-1)
    paid = generator.uniform(-2, 3, first.shape)
    return share * first + (1 - share) * second, paid, allowed
