"""The trimmed mean, the median of means and Exp3, beside plain NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import run_seeds, step_of

import jaxcorrl as jc
from jaxcorrl.learners import UCB, UCBVI, Exp3, UCBTrimmed, UCBVIMedian

KEY = jax.random.key(0)
ROUNDS, NOISE = 400, 0.2
ARMS = jc.mdps.bandit((0.7, 0.6, 0.3), noise=NOISE)


def rewards_of_all_arms():
    generator = np.random.default_rng(0)
    rewards = np.asarray(ARMS.rewards) + NOISE * generator.standard_t(3, (ROUNDS, 3))
    outliers = generator.choice([-1e6, 1e6], rewards.shape)
    return np.where(generator.random(rewards.shape) < 0.05, outliers, rewards).astype(np.float32)


@jax.jit
def history(learner, rewards):
    """The state before each round, the arm that was pulled, and its reward."""

    def episode(state, now):
        key = jax.random.fold_in(KEY, now[0])
        state, policy = learner.act(state, key)
        arm = policy[0, 0]
        return learner.update(state, step_of(arm, now[1][arm]), key), (state, arm, now[1][arm])

    first = learner.init(KEY, jc.Spec.of(ARMS, ROUNDS))
    return jax.lax.scan(episode, first, (jnp.arange(ROUNDS), rewards))[1]


def played(learner):
    spoilt = rewards_of_all_arms()
    spoilt[5] = np.nan
    assert (history(learner, spoilt)[1][6:] == -1).all()
    return jax.device_get(history(learner, rewards_of_all_arms()))


@pytest.mark.parametrize(("trim", "margin", "scale"), [(0.2, 0, 1), (0.1, 0.5, 0.3)])
def test_ucb_trimmed_follows_algorithms_2_and_4(trim, margin, scale):
    _, arms, rewards = played(UCBTrimmed(trim=trim, margin=margin, scale=scale))

    def index(samples, round_number):
        count = len(samples)
        share = trim + margin * np.log(ROUNDS) / max(count, 1)
        cut = int(np.ceil(share * count - 1e-9))
        if count <= 2 * cut:
            return np.inf
        width = np.sqrt(0.25 + NOISE**2) * np.sqrt(4 * np.log(round_number) / count)
        return np.sort(samples)[cut : count - cut].mean() + scale * width / (1 - 2 * share)

    for number, arm in enumerate(arms):
        indices = [index(rewards[:number][arms[:number] == x], number + 1) for x in range(3)]
        assert indices[arm] == pytest.approx(max(indices), rel=1e-5)
    assert np.bincount(arms).min() > 5


def test_ucbvi_median_plans_on_the_median_of_screened_groups():
    states, arms, rewards = played(UCBVIMedian(groups=3, radius=4, spread=0.2))
    groups, medians = [[[] for _ in range(3)] for _ in range(3)], np.ones(3)
    for number, (arm, reward) in enumerate(zip(arms, rewards, strict=True)):
        np.testing.assert_allclose(states.medians[number, 0], medians, atol=1e-5)
        pulls = np.bincount(arms[:number], minlength=3)
        share = 0.2 * np.log(5 * 3 * ROUNDS / 0.05) / np.maximum(pulls, 1)
        noise = NOISE * np.sqrt(2 * np.log(64 * 3 * ROUNDS**2 / 0.05) / np.maximum(pulls, 1))
        index = np.where(pulls, np.minimum(medians + noise + np.sqrt(share / 2) + share, 1), 1)
        assert index[arm] == pytest.approx(index.max(), abs=1e-5)
        centre = np.clip(medians[arm], 0, 1)
        groups[arm][number % 3].append(reward if abs(reward - centre) <= 1.801 else centre)
        medians[arm] = np.median([np.mean(group) for group in groups[arm] if group])


def test_exp3_draws_by_exponential_weights_of_clipped_losses():
    learner = Exp3(learning_rate=2)
    states, arms, rewards = played(learner)
    chances = []
    for number, (arm, reward) in enumerate(zip(arms[:-1], rewards, strict=False)):
        # Each round starts from the learner's own losses, since the weights magnify any rounding.
        losses = states.losses.total[number].astype(float)
        weights = np.exp(-2 * np.sqrt(np.log(3) / (3 * (number + 1))) * losses)
        chances.append(weights / weights.sum())
        losses[arm] += (1.6 - np.clip(reward, -0.6, 1.6)) / 2.2 / chances[-1][arm]
        np.testing.assert_allclose(states.losses.total[number + 1], losses, rtol=1e-4)
    chances = np.array(chances)
    errors = (np.eye(3)[arms[:-1]] - chances).sum(0) / np.sqrt((chances * (1 - chances)).sum(0))
    assert abs(errors).max() < 4


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize(
    ("mdp", "robust", "plain"),
    [(ARMS, UCBTrimmed(), UCB()), (jc.mdps.riverswim(3, 4), UCBVIMedian(), UCBVI())],
    ids=["trimmed", "median"],
)
def test_outliers_cost_a_robust_learner_under_a_quarter_of_its_twins_regret(mdp, robust, plain):
    attack = jc.adversaries.Contaminate(rate=0.05, outlier=-1e6)
    own, twins = (run_seeds(mdp, x, attack, 16, (4000,)).regret for x in (robust, plain))
    assert own.mean() < twins.mean() / 4 < np.inf


def test_ucb_trimmed_states_its_limit():
    with pytest.raises(jc.InputError, match="over its limit of 131,072"):
        jc.simulate(KEY, ARMS, UCBTrimmed(), episodes=2**17 + 1)
