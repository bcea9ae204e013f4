"""Thompson sampling, epsilon-greedy and Q-learning."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import assert_mean, keys, run_seeds, step_of

import jaxcorrl as jc
from jaxcorrl.learners import EpsilonGreedy, PolicyElimination, QLearning, Thompson

KEY = jax.random.key(0)
ARMS = jc.Spec.of(jc.mdps.bandit([0.5, 0.5]), 100)


def after(learner, spec, episodes):
    state, update = learner.init(KEY, spec), jax.jit(learner.update)
    for episode in episodes:
        state = update(state, episode, KEY)
    return state


def policies(learner, state, draws=20_000):
    return np.asarray(jax.jit(jax.vmap(lambda key: learner.act(state, key)[1]))(keys(draws)))


def episode(states, actions, rewards, next_states):
    return jc.Trajectory(*map(jnp.array, (states, actions, rewards, next_states)))


def test_thompson_pulls_an_arm_as_often_as_its_posterior_is_best():
    """Beta(3, 1) beats Beta(1, 2) with probability the integral of 3 x^2 (2 x - x^2), or 9/10."""
    learner = Thompson(preset="theory")
    state = after(learner, ARMS, [step_of(1, 1.0), step_of(1, 1.0), step_of(0, 0.0)])
    assert_mean(policies(learner, state).ravel(), 0.9)


def test_thompson_counts_a_reward_as_a_success_with_that_probability():
    learner = Thompson()
    update = jax.vmap(lambda key: learner.update(learner.init(KEY, ARMS), step_of(1, 0.3), key)[1])
    successes = update(keys(20_000)).rewards.total[:, 0, 1]
    assert set(np.unique(successes)) == {0, 1}
    assert_mean(successes, 0.3)


def test_thompson_has_a_normal_posterior_under_noise():
    """The prior is N(1/2, 1/12) and a reward has variance 1/2, so -3 gives N(0, 1/14)."""
    learner = Thompson(preset="theory")
    state = after(learner, ARMS.replace(noise=jnp.array(0.5)), [step_of(1, -3.0)])
    assert_mean(policies(learner, state).ravel(), stats.norm.sf(0.5 / np.sqrt(1 / 12 + 1 / 14)))


@pytest.mark.parametrize(
    ("scale", "decay", "floor", "chance"),
    [(1.2, 1, 0.1, 0.4), (0.375, None, 0, 0.5), (0, None, 0.1, 0.1), (9, None, 0, 1)],
)
def test_epsilon_greedy_explores_by_whole_uniform_policies(scale, decay, floor, chance):
    """In state 0, action 0 pays 0.3, and action 1 leads to state 1, where action 0 pays 1."""
    learner = EpsilonGreedy(scale=scale, decay=decay, floor=floor)
    seen = [
        episode([0, 0], [0, 0], [0.3, 0.3], [0, 0]),
        episode([0, 1], [1, 0], [0.0, 1.0], [1, 1]),
    ]
    state = after(learner, jc.Spec.of(jc.mdps.random(2, 2, 2), 100), seen)
    numbers = policies(learner, state).reshape(-1, 4) @ [8, 4, 2, 1]
    assert_mean(np.eye(16)[numbers], chance / 16 + (1 - chance) * np.eye(16)[8])


@pytest.mark.parametrize(("noise", "bonus"), [(None, 0.8), (jnp.array(0.75**0.5), 1.6)])
def test_q_learning_matches_two_hand_worked_episodes(noise, bonus):
    """L = ln(8 T / delta) = 8, so the first bonus is 0.1 sqrt(2^3 8); noise doubles it."""
    learner = QLearning(scale=0.1, reward_scale=0, delta=800 / np.exp(8))
    spec = jc.Spec.of(jc.mdps.random(2, 2, 2), 100).replace(noise=noise)
    both = [episode([0, 1], [1, 0], [0.5, 1.0], [1, 0]), episode([0, 1], [1, 1], [0, 0.25], [1, 1])]
    expected = np.full((2, 2, 2), 2.0)
    expected[0, 0, 1] = (0.5 + 2 + bonus) / 4 + 3 / 4 * (0 + 2 + bonus / np.sqrt(2))
    expected[1, 1] = 1 + bonus, 0.25 + bonus
    np.testing.assert_allclose(after(learner, spec, both).action_values.total, expected, rtol=1e-5)


def test_q_learnings_reward_term_matches_hand_worked_numbers():
    """The first visit sets Q to 1 + (0.1 + 0.3) sqrt(ln(2 * 10 / 0.05)) = 1.979099."""
    learner = QLearning(scale=0.1, reward_scale=0.3)
    state = learner.update(
        learner.init(KEY, jc.Spec.of(jc.mdps.bandit(), 10)), step_of(0, 1.0), KEY
    )
    assert state.action_values.total[0, 0, 0] == pytest.approx(1.979099, rel=1e-5)


def test_q_learning_follows_the_papers_loop_step_by_step():
    learner, generator = QLearning(scale=0.02, reward_scale=0), np.random.default_rng(0)
    table, visits, seen = np.full((3, 2, 2), 3.0), np.zeros((3, 2, 2)), []
    for _ in range(60):
        states, actions = generator.integers(2, size=4), generator.integers(2, size=3)
        rewards = generator.random(3)
        seen.append(episode(states[:3], actions, rewards, states[1:]))
        for h, cell in enumerate(zip(range(3), states, actions, strict=False)):
            visits[cell] += 1
            later = min(3, table[h + 1, states[h + 1]].max()) if h < 2 else 0
            bonus = 0.02 * np.sqrt(27 * np.log(12 * 60 / 0.05) / visits[cell])
            table[cell] += 4 / (3 + visits[cell]) * (rewards[h] + later + bonus - table[cell])
    state = after(learner, jc.Spec.of(jc.mdps.random(2, 2, 3), 60), seen)
    np.testing.assert_allclose(state.action_values.total, table, rtol=1e-5)
    assert learner.act(state, KEY)[1].tolist() == table.argmax(-1).tolist()


def test_q_learning_still_moves_after_a_billion_visits():
    learner = QLearning(scale=0, reward_scale=0)
    state = learner.init(KEY, ARMS).replace(visits=jnp.full((1, 1, 2), 10**9, jnp.int32))
    state = jax.lax.fori_loop(
        0, 50_000, lambda _, s: learner.update(s, step_of(0, 0.0), KEY), state
    )
    assert 1 - state.action_values.total[0, 0, 0] == pytest.approx(1e-4, rel=0.01)


@pytest.mark.parametrize("kind", [Thompson, EpsilonGreedy, QLearning, PolicyElimination])
def test_no_key_is_used_twice(kind):
    with jax.debug_key_reuse(True):
        learner = kind()
        state = learner.init(jax.random.key(0), ARMS)

        def play(first, second):
            if kind is PolicyElimination:
                return learner.plan(state, state.counts, first)
            return learner.update(learner.act(state, first)[0], step_of(0, 0.5), second)

        jax.jit(play).lower(jax.random.key(1), jax.random.key(2))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [EpsilonGreedy, QLearning, PolicyElimination])
def test_it_learns_a_noisy_model_that_differs_by_step_and_is_kept_in_lists(kind):
    """The paying action changes with the step, so pooled counts would lose 1 in each episode.

    Epsilon-greedy's random episodes cost 30 +- 7 of the last 1,000.
    """
    moves = np.broadcast_to(np.eye(2), (2, 2, 2, 2))
    rewards = np.broadcast_to(np.eye(2)[:, None], (2, 2, 2))
    mdp = jc.MDP.from_steps(moves, rewards, noise=0.2).with_layout("lists")
    regret = run_seeds(mdp, kind(), None, 4, (4000, 5000)).regret
    assert (np.diff(regret) < 60).all()
