"""The model and the protocol in plain float64 NumPy. Nothing here calls the package."""

import itertools

import numpy as np


def tables(mdp):
    return tuple(np.asarray(x, float) for x in (mdp.transitions, mdp.rewards, mdp.start))


def value_by_paths(mdp, policy):
    """The expected return, by summing over every path."""
    transitions, rewards, start = tables(mdp)
    total = 0.0
    for path in itertools.product(range(len(start)), repeat=mdp.horizon):
        actions = [policy[step][state] for step, state in enumerate(path)]
        moves = [transitions[s, a, y] for s, a, y in zip(path, actions, path[1:], strict=False)]
        total += start[path[0]] * np.prod(moves) * rewards[path, actions].sum()
    return total


def value(mdp, policy):
    transitions, rewards, mass = tables(mdp)
    states, total = np.arange(len(mass)), 0.0
    for actions in np.asarray(policy):
        total += mass @ rewards[states, actions]
        mass = mass @ transitions[states, actions]
    return total


def action_values(transitions, reward_at, horizon, cap_at=lambda step: np.inf):
    """Q [H, S, A], where reward_at(step, next values) gives that step's rewards."""
    next_values, found = np.zeros(len(transitions)), []
    for step in reversed(range(horizon)):
        found.append(
            np.minimum(reward_at(step, next_values) + transitions @ next_values, cap_at(step))
        )
        next_values = found[-1].max(1)
    return np.array(found[::-1])


def optimal_value(mdp):
    transitions, rewards, start = tables(mdp)
    return start @ action_values(transitions, lambda *_: rewards, mdp.horizon)[0].max(1)


def play_ucbvi(
    generator, mdp, target_rewards, target_transitions, strength, window, budgets, episodes
):
    """One seed of the default UCBVI with Bernoulli rewards, under a scheduled attack by step.

    Returns [episodes, 4]: cumulative regret, C^r, C^p and corrupted episodes.
    """
    transitions, rewards, start = tables(mdp)
    horizon, best = mdp.horizon, optimal_value(mdp)
    counts, earned = np.zeros_like(transitions), np.zeros_like(rewards)
    distances = np.array(
        [
            np.abs(target_rewards - rewards).max((1, 2)).sum(),
            np.abs(target_transitions - transitions).sum(-1).max((1, 2)).sum(),
        ]
    )
    totals, history = np.zeros(4), []
    level = 0.35 * np.log(5 * rewards.size * episodes * horizon / 0.05)
    for episode in range(episodes):
        target = strength * (window[0] <= episode < window[1])
        share = np.clip((budgets - totals[1:3]) / distances, 0, target)
        share[share < 1e-9] = 0
        means = rewards + share[0] * (target_rewards - rewards)
        rows = transitions + share[1] * (target_transitions - transitions)

        n = np.maximum(counts.sum(-1), 1)
        model = counts / n[..., None]

        def hopes(step, ahead, n=n, model=model):
            deviation = np.sqrt(np.maximum(model @ ahead**2 - (model @ ahead) ** 2, 0))
            bonus = np.sqrt(2 * level / n) * (0.5 + deviation) + (level + 1) * (horizon - step) / n
            return earned / n + bonus

        q = action_values(model, hopes, horizon, lambda step: horizon - step)
        tied = q >= q.max(-1, keepdims=True) - 1e-12
        policy = (tied * generator.random(q.shape)).argmax(-1)

        state = generator.choice(len(start), p=start / start.sum())
        for step in range(horizon):
            action = policy[step, state]
            row = rows[step, state, action]
            following = generator.choice(len(start), p=row / row.sum())
            counts[state, action, following] += 1
            earned[state, action] += generator.random() < means[step, state, action]
            state = following
        totals += [best - value(mdp, policy), *(share * distances), share.any()]
        history.append(totals.copy())
    return np.array(history)


def replay(counts, reward_sums, start, policy, samples):
    """ESTALL's replay of one policy: its value and its shortfall."""
    visits = counts.sum(-1)
    left, mass, total = visits / samples, np.array(start, float), 0.0
    for actions in policy:
        arriving = np.zeros_like(mass)
        for state, action in enumerate(actions):
            used = min(mass[state], left[state, action])
            if used > 0:
                left[state, action] -= used
                total += used * reward_sums[state, action] / visits[state, action]
                arriving += used * counts[state, action] / visits[state, action]
        mass = arriving
    return total, 1 - mass.sum()
