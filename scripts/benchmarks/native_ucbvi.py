"""UCBVI as a hand-written Numba loop.

It does the library's work: the default bonus, random ties, and replanning and exact regret in
every episode. It is compiled for one model size, with float32, fast maths and an inline generator.
"""

from collections.abc import Callable

import numba
import numpy as np

import jaxcorrl as jc
from benchmarks.rival_inputs import confidence, payoffs


@numba.njit(inline="always")
def _next(word: np.uint64) -> tuple[np.uint64, np.float32]:
    """One step of a 64-bit linear congruential generator, and a uniform draw from its top bits."""
    word = word * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return word, np.float32(np.int32(word >> np.uint64(40))) * np.float32(2.0**-24)


def make_ucbvi(mdp: jc.MDP) -> Callable[[int, int], np.ndarray]:
    """Return run(seeds, episodes), which gives each seed's regret [seeds], starting in state 0."""
    mdp = mdp.with_layout("dense")
    transitions, rewards = np.asarray(mdp.transitions), np.asarray(mdp.rescale(mdp.rewards), float)
    horizon, (states, actions) = mdp.horizon, rewards.shape
    pairs = states * actions
    values, optimum = np.zeros(states), 0.0
    for _ in range(horizon):
        values = (rewards + transitions @ values).max(1)
        optimum = values[0]
    true_rows = np.ascontiguousarray(transitions.reshape(pairs, states), np.float32)
    true_means = rewards.ravel().astype(np.float32)
    true_payoffs = payoffs(mdp).reshape(pairs, states)
    span = float(mdp.reward_high - mdp.reward_low)

    @numba.njit(fastmath=True, error_model="numpy")
    def run(
        rows: np.ndarray,
        means: np.ndarray,
        paid: np.ndarray,
        level: np.float32,
        seeds: int,
        episodes: int,
    ) -> np.ndarray:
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
            width = np.zeros(pairs, np.float32)
            for _ in range(episodes):
                next_values[:] = 0
                for step in range(horizon - 1, -1, -1):
                    left = np.float32(horizon - step)
                    per_visit = (level + np.float32(1)) * left
                    for pair in range(pairs):
                        mean = mean_square = np.float32(0)
                        for following in range(states):
                            term = model[following, pair] * next_values[following]
                            mean += term
                            mean_square += term * next_values[following]
                        deviation = np.sqrt(max(mean_square - mean * mean, np.float32(0)))
                        bonus = width[pair] * deviation + per_visit * inverse[pair]
                        action_values[pair] = min(base[pair] + bonus + mean, left)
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
                    earned[chosen] += paid[chosen, here]
                for pair in range(pairs):
                    if visits[pair] > 0:
                        inverse[pair] = np.float32(1) / visits[pair]
                        width[pair] = np.sqrt(np.float32(2) * level * inverse[pair])
                        base[pair] = earned[pair] * inverse[pair] + width[pair] * np.float32(0.5)
                for following in range(states):
                    for pair in range(pairs):
                        model[following, pair] = counts[following, pair] * inverse[pair]
        return regrets

    def regrets(seeds: int, episodes: int) -> np.ndarray:
        level = np.float32(confidence(mdp, episodes))
        return span * run(true_rows, true_means, true_payoffs, level, seeds, episodes)

    return regrets
