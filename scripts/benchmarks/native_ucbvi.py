"""UCBVI as a hand-written Numba loop.

It does the library's work: the practical bonus, random ties, and replanning and exact regret in
every episode. It is compiled for one model size, with float32, fast maths and an inline generator.
"""

from collections.abc import Callable

import numba
import numpy as np


@numba.njit(inline="always")
def _next(word: np.uint64) -> tuple[np.uint64, np.float32]:
    """One step of a 64-bit linear congruential generator, and a uniform draw from its top bits."""
    word = word * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return word, np.float32(np.int32(word >> np.uint64(40))) * np.float32(2.0**-24)


def make_ucbvi(transitions: np.ndarray, rewards: np.ndarray, horizon: int) -> Callable:
    """Return run(seeds, episodes), which gives each seed's regret [seeds], starting in state 0."""
    states, actions = rewards.shape
    pairs = states * actions
    values, optimum = np.zeros(states), 0.0
    for _ in range(horizon):
        values = (rewards + transitions @ values).max(1)
        optimum = values[0]
    true_rows = np.ascontiguousarray(transitions.reshape(pairs, states), np.float32)
    true_means = rewards.ravel().astype(np.float32)

    @numba.njit(fastmath=True, error_model="numpy")
    def run(rows: np.ndarray, means: np.ndarray, seeds: int, episodes: int) -> np.ndarray:
        cumulative = np.empty_like(rows)
        for pair in range(pairs):
            cumulative[pair] = np.cumsum(rows[pair])
        regrets = np.zeros(seeds)
        policy = np.empty((horizon, states), np.int32)
        action_values = np.empty(pairs, np.float32)
        next_values, now = np.empty(states, np.float32), np.empty(states, np.float32)
        for seed in range(seeds):
            word = np.uint64(seed + 1) * np.uint64(0x9E3779B97F4A7C15)
            counts, visits = np.zeros((states, pairs), np.float32), np.zeros(pairs, np.float32)
            earned, model = np.zeros(pairs, np.float32), np.zeros((states, pairs), np.float32)
            base, inverse = np.full(pairs, horizon, np.float32), np.ones(pairs, np.float32)
            for _ in range(episodes):
                next_values[:] = 0
                for step in range(horizon - 1, -1, -1):
                    left = np.float32(horizon - step)
                    for pair in range(pairs):
                        total = base[pair] + left * inverse[pair]
                        for following in range(states):
                            total += model[following, pair] * next_values[following]
                        action_values[pair] = min(total, left)
                    for state in range(states):
                        best, ties = state * actions, 1
                        for pair in range(best + 1, best + actions):
                            if action_values[pair] > action_values[best]:
                                best, ties = pair, 1
                            elif action_values[pair] == action_values[best]:
                                ties += 1
                                word, uniform = _next(word)
                                best = pair if uniform * ties < 1 else best
                        policy[step, state], next_values[state] = best, action_values[best]

                next_values[:] = 0
                for step in range(horizon - 1, -1, -1):
                    for state in range(states):
                        chosen = np.uint32(policy[step, state])
                        total = means[chosen]
                        for following in range(states):
                            total += rows[chosen, following] * next_values[following]
                        now[state] = total
                    for state in range(states):
                        next_values[state] = now[state]
                regrets[seed] += optimum - next_values[0]

                here = np.uint32(0)
                for step in range(horizon):
                    chosen = np.uint32(policy[step, here])
                    word, uniform = _next(word)
                    passed = 0
                    for following in range(states - 1):
                        passed += cumulative[chosen, following] <= uniform
                    here = np.uint32(passed)
                    counts[here, chosen] += 1
                    visits[chosen] += 1
                    earned[chosen] += means[chosen]
                for pair in range(pairs):
                    if visits[pair] > 0:
                        inverse[pair] = np.float32(1) / visits[pair]
                        base[pair] = earned[pair] * inverse[pair] + np.sqrt(inverse[pair])
                for following in range(states):
                    for pair in range(pairs):
                        model[following, pair] = counts[following, pair] * inverse[pair]
        return regrets

    return lambda seeds, episodes: run(true_rows, true_means, seeds, episodes)
