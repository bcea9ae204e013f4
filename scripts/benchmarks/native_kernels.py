"""Policy evaluation and ESTALL's replay as hand-written Numba loops.

Both are compiled for one model size, with float32 and fast maths. They take policies as
[H, S, N] and work on a block of them at a time, so that their inner loops vectorise.
"""

from collections.abc import Callable

import numba
import numpy as np

BLOCK = 256  # N must be a multiple of it


def make_evaluate(transitions: np.ndarray, rewards: np.ndarray, start: np.ndarray) -> Callable:
    """Return evaluate(policies), which gives values [N]. It skips impossible transitions."""
    states, actions = rewards.shape
    width = int((transitions > 0).sum(-1).max())
    successors = np.argsort(-transitions, -1)[..., :width].astype(np.uint32)
    chances = np.take_along_axis(transitions, successors, -1)

    @numba.njit(fastmath=True, error_model="numpy")
    def run(policies: np.ndarray) -> np.ndarray:
        values = np.zeros(policies.shape[-1], np.float32)
        next_values, now = (
            np.empty((states, BLOCK), np.float32),
            np.empty((states, BLOCK), np.float32),
        )
        for first in range(0, len(values), BLOCK):
            next_values[:] = 0
            for step in range(len(policies) - 1, -1, -1):
                now[:] = 0
                for state in range(states):
                    choices = policies[step, state, first : first + BLOCK]
                    for action in range(actions):
                        for i in range(BLOCK):
                            action_values = rewards[state, action]
                            for k in range(width):
                                following = successors[state, action, k]
                                action_values += (
                                    chances[state, action, k] * next_values[following, i]
                                )
                            now[state, i] += action_values * np.float32(choices[i] == action)
                for state in range(states):
                    for i in range(BLOCK):
                        next_values[state, i] = now[state, i]
            for state in range(states):
                for i in range(BLOCK):
                    values[first + i] += start[state] * next_values[state, i]
        return values

    return run


def make_replay(states: int, actions: int) -> Callable:
    """Return replay(moves [S, A, S], earned [S, A], start [S], policies, samples).

    It gives values [N] and shortfalls [N].
    """
    zero = np.float32(0)

    @numba.njit(fastmath=True, error_model="numpy")
    def replay(
        moves: np.ndarray, earned: np.ndarray, start: np.ndarray, policies: np.ndarray, samples: int
    ) -> tuple[np.ndarray, np.ndarray]:
        visits = moves.sum(-1)
        inverse = (1 / np.maximum(visits, 1)).astype(np.float32)
        results = np.zeros((2, policies.shape[-1]), np.float32)
        mass, arrived = np.empty((states, BLOCK), np.float32), np.empty((states, BLOCK), np.float32)
        left, used = np.empty((states, actions, BLOCK), np.float32), np.empty(BLOCK, np.float32)
        for first in range(0, policies.shape[-1], BLOCK):
            values, lost = results[0, first : first + BLOCK], results[1, first : first + BLOCK]
            for state in range(states):
                mass[state] = start[state]
                for action in range(actions):
                    left[state, action] = visits[state, action] / samples
            for step in range(len(policies)):
                arrived[:] = 0
                for state in range(states):
                    choices, here = policies[step, state, first : first + BLOCK], mass[state]
                    for action in range(actions):
                        mean = earned[state, action] * inverse[state, action]
                        supply = left[state, action]
                        for i in range(BLOCK):
                            wanted = here[i] if choices[i] == action else zero
                            used[i] = min(wanted, supply[i])
                            supply[i] -= used[i]
                            values[i] += used[i] * mean
                            lost[i] += wanted - used[i]
                        for following in range(states):
                            chance = moves[state, action, following] * inverse[state, action]
                            if chance > 0:
                                for i in range(BLOCK):
                                    arrived[following, i] += chance * used[i]
                mass, arrived = arrived, mass
        return results[0], results[1]

    return replay
