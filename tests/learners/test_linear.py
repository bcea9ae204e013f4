"""The learners with features, beside plain NumPy that solves each regression anew."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import make, run_seeds

import jaxcorrl as jc
from jaxcorrl.learners import CWOFUL, LSVIUCB, OFUL, CobeLinear
from jaxcorrl.learners.regression import Regression

KEY = jax.random.key(0)
ROUNDS = 300
FRESH = jc.mdps.linear_bandit([0.8, -0.5, 0.3], arms=6)


@jax.jit
def history(mdp, learner, features):
    """States, policies and episodes, with features [T, S, A, d] and rewards that turn at T / 3.

    The learner meets no engine here, which would take longer to compile.
    """
    fixed = jc.mdps.bandit(np.zeros(6), noise=0.1) if mdp.has_fresh_arms else mdp

    def episode(state, now):
        number, shown = now
        acting, playing = jax.random.split(jax.random.fold_in(KEY, number))
        state, policy = learner.act(state, acting, shown)
        seen = jc.rollout(playing, fixed, policy)
        if mdp.has_fresh_arms:
            seen = seen.replace(rewards=seen.rewards + shown[0, seen.actions] @ mdp.linear.theta)
        seen = seen.replace(rewards=jnp.where(number < ROUNDS // 3, -1, 1) * seen.rewards)
        return learner.update(state, seen, playing, shown), (state, policy, seen)

    first = learner.init(KEY, jc.Spec.of(mdp, ROUNDS))
    return jax.lax.scan(episode, first, (jnp.arange(ROUNDS), features))[1]


def played(mdp, learner):
    features = np.broadcast_to(mdp.features, (ROUNDS, *mdp.features.shape)).astype(float)
    if mdp.has_fresh_arms:
        features = np.random.default_rng(0).uniform(-1, 1, features.shape) / np.sqrt(3)
    return features, *jax.device_get(history(mdp, learner, features))


def widths(gram, features):
    return np.sqrt(np.einsum("...i,ij,...j", features, np.linalg.inv(gram), features))


def assert_greedy(values, actions):
    taken = np.take_along_axis(values, actions[..., None], -1)[..., 0]
    np.testing.assert_allclose(taken, values.max(-1), atol=2e-4)


RADIUS = 0.1 * np.sqrt(3 * np.log(301 / 0.05)) + 2
ALLOWANCE = 0.1 * np.sqrt(3) + 2


@pytest.mark.parametrize(
    ("learner", "ridge", "beta", "alpha"),
    [
        (OFUL(ridge=0.5, beta=1), 0.5, 1, np.inf),
        (OFUL(ridge=2, beta=0), 2, 0, np.inf),
        (CWOFUL(ridge=1, beta=1.5, alpha=0.2), 1, 1.5, 0.2),
        pytest.param(
            *(
                CWOFUL(preset="theory", ridge=1, norm=2, budget=40),
                1,
                RADIUS + ALLOWANCE,
                ALLOWANCE / 40,
            ),
            marks=pytest.mark.slow,
        ),
    ],
)
def test_oful_and_its_weighted_form_follow_algorithm_1(learner, ridge, beta, alpha):
    features, states, policies, seen = played(FRESH, learner)
    gram, moments = ridge * np.eye(3), np.zeros(3)
    for arms, action, reward in zip(features[:, 0], policies[:, 0, 0], seen.rewards, strict=True):
        theta = np.linalg.solve(gram, moments)
        assert_greedy(arms @ theta + beta * widths(gram, arms), action)
        weight = min(1, alpha / widths(gram, arms[action]))
        gram += weight * np.outer(arms[action], arms[action])
        moments += weight * reward * arms[action]
    np.testing.assert_allclose(states.fit.coefficients.total[-1], theta, atol=1e-5)


def algorithm_6(features, table, seen, episodes, ridge, betas, high, by_step=False):
    """Q [H, S, A] after some episodes. `features` are each episode's, and `table` the next's."""
    horizon, episodes = len(betas), np.asarray(episodes, int)
    values, tables = np.zeros(len(table)), []
    for step in reversed(range(horizon)):
        at = np.ix_(episodes, [step] if by_step else range(horizon))
        rows = features[at[0], seen.states[at], seen.actions[at]].reshape(-1, table.shape[-1])
        targets = (seen.rewards[at] + values[seen.next_states[at]]).ravel()
        gram = ridge * np.eye(table.shape[-1]) + rows.T @ rows
        fitted = table @ np.linalg.solve(gram, rows.T @ targets)
        tables.append(
            np.minimum(fitted + betas[step] * widths(gram, table), high * (horizon - step))
        )
        values = tables[-1].max(-1)
    return np.array(tables[::-1])


@pytest.mark.parametrize("by_step", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_lsvi_ucb_follows_algorithm_6(by_step):
    mdp = jc.mdps.linear_mdp(4, 3, 2, 3, seed=1)
    if by_step:
        rewards = np.stack([mdp.rewards, 1 - mdp.rewards, mdp.rewards])
        mdp = jc.MDP.from_steps(mdp.transitions, rewards, noise=0.1, features=mdp.features)
    features, _, policies, seen = played(mdp, LSVIUCB(ridge=1, beta=0.3, budget=0.5, rms_budget=9))
    for number, policy in enumerate(policies):
        betas = np.full(3, 0.3 + 9 * np.sqrt(2 / (3 * (number + 1))) + np.sqrt(2 * 0.5 * 0.5))
        assert_greedy(
            algorithm_6(features, features[0], seen, range(number), 1, betas, 1, by_step), policy
        )
    assert len(np.unique(policies[ROUNDS // 3 :], axis=0)) > 1


def test_with_one_hot_features_lsvi_ucb_has_the_tabular_means():
    mdp = jc.mdps.random(2, 2, 3, noise=0.1).replace(features=np.eye(4).reshape(2, 2, 4))
    _, states, _, seen = played(mdp, LSVIUCB(ridge=1e-6, beta=3))
    pairs, sums = (seen.states[:-1], seen.actions[:-1]), np.zeros((2, 2, 3))
    np.add.at(sums, pairs, np.dstack([seen.rewards, np.eye(2)[seen.next_states]])[:-1])
    found = jax.tree.map(lambda leaf: leaf[-1], states.fit).means(mdp.features)
    np.testing.assert_allclose(found, sums / sums[..., 1:].sum(-1, keepdims=True), atol=1e-4)


@pytest.mark.slow
def test_cobe_races_robust_copies_by_algorithms_1_and_2():
    margin, slack, betas, high = 0.002, 0.01, np.array([2.0, 3, 1]), 1.6 / np.sqrt(3)
    constants = {"margin": margin, "slack": slack, "regret_scale": 0.002, "betas": betas}
    features, states, policies, seen = played(
        FRESH, CobeLinear(scale=0, shrink=1, caution=0.5, **constants)
    )
    log_term, levels = np.log(ROUNDS / 0.05), np.arange(11)
    level = np.ceil(np.log2((np.sqrt(2 * ROUNDS) + 1) / 3 + 2 * np.sqrt(ROUNDS))) - 1
    first_level, own = level, [[] for _ in levels]
    for number, playing in enumerate(states.playing):
        assert (states.level[number], playing >= level) == (level, True)
        shares = np.where(levels > level, 2.0 ** (level - levels - 1), 0)
        shares[int(level)] = 1 - shares.sum()
        budgets = 1.25 * shares * 2.0**levels
        budgets += slack * 2 * (log_term + 8 / 21 * np.sqrt(shares * ROUNDS * log_term))
        beta = high + 2 * high * budgets[playing] * np.sqrt(3 / (len(own[playing]) + 1))
        values = algorithm_6(features, features[number], seen, own[playing], 1, [beta], high)
        assert_greedy(values, policies[number])
        # The cap on Q hides a young fit from the policy, so the fit itself is checked.
        pulled = features[own[playing], 0, seen.actions[own[playing], 0]]
        root = states.fits.root.total[number, playing]
        inverse = np.linalg.inv(states.untrained.fit.root.total[0])
        gram = inverse.T @ inverse + pulled.T @ pulled
        np.testing.assert_allclose(root @ root.T @ gram, np.eye(3), atol=1e-3)
        own[playing].append(number)

        plays = np.array([len(each) for each in own])
        gains = np.array([(seen.rewards[each] + high).sum() / (2 * high) for each in own])
        promised = 0.002 * (np.sqrt(betas[0] * plays) + betas[1] * budgets + betas[2])
        variance = (1 + (0.1 / high) ** 2) * plays.sum() * shares
        assured = gains - margin * (np.sqrt(variance * log_term) + log_term + budgets)
        pairs = ((i, j) for i in levels for j in levels if level <= i < j)
        if any((gains[i] + promised[i]) / shares[i] < assured[j] / shares[j] for i, j in pairs):
            level, own = level + 1, [[] for _ in levels]
    assert level > first_level


@pytest.mark.optimised
def test_float32_follows_a_fit_over_many_samples_of_nearly_parallel_arms():
    """Plain sums would stop moving, and x' M^-1 x would cancel to noise."""
    arms, count = np.array([[0.6, 0.8], [0.6, 0.81]]), 2**23

    def add(index, fit):
        return fit.add(jnp.asarray(arms[0], float), jnp.where(index < count // 2, 0.25, 0.75))

    fit = jax.jit(lambda: jax.lax.fori_loop(0, count, add, Regression.empty(2, 1.0)))()
    gram = np.eye(2) + count * np.outer(arms[0], arms[0])
    np.testing.assert_allclose(fit.widths(arms), widths(gram, arms), rtol=1e-3)
    np.testing.assert_allclose(fit.means(arms[0]), 0.5, atol=1e-4)


@pytest.mark.slow
def test_the_defaults_play_alike_in_any_units_and_a_given_beta_is_in_the_models():
    theta, arms = np.array([2.0, -1.0]), np.random.default_rng(0).normal(size=(5, 2))
    small, large = (
        jc.mdps.linear_bandit(theta * reward / length, arms * length, noise=reward)
        for reward, length in ((1, 1), (64, 1 / 32))
    )
    first, second = (run_seeds(mdp, CWOFUL(), None, 8, (400,)).regret for mdp in (small, large))
    np.testing.assert_allclose(64 * first, second, rtol=1e-3)
    assert 0 < first.max() < 0.25 * 400 * float(small.rewards.max() - small.rewards.mean())
    # The arm that pays most stands out only in a feature whose units are far smaller.
    arms = np.array([[100, 0], [80, 1], [90, 0], [50, 0], [10, 1]])
    lopsided = jc.mdps.linear_bandit([0.005, 0.5], arms, noise=0.01)
    assert run_seeds(lopsided, CWOFUL(), None, 8, (400,)).regret.max() < 20
    beta = OFUL(beta=3).init(KEY, jc.Spec.of(large, 9)).beta
    assert beta * large.reward_high == pytest.approx(3)


@pytest.mark.slow
@pytest.mark.optimised
def test_the_default_cobe_raises_an_alarm_only_under_attack():
    mdp = jc.mdps.linear_bandit((0.005, 0.5), [[100, 0], [80, 1], [90, 0]])
    clean, flipped = (
        run_seeds(mdp, CobeLinear(), jc.adversaries.Flip(stop=stop), 64, (10_000, 20_000))
        for stop in (0, 1000)
    )
    assert not clean.diagnostics["fails"].any()
    assert flipped.diagnostics["fails"].any()
    for run in (clean, flipped):
        half, whole = run.regret.T
        assert (whole - half < 0.1 * 10_000 * (mdp.rewards.max() - mdp.rewards.mean())).all()


@pytest.mark.slow
def test_the_contract_holds():
    jc.testing.check_learner(CWOFUL(), FRESH)


@pytest.mark.parametrize(
    ("name", "mdp", "message"),
    [
        ("oful", "bandit", "OFUL needs features"),
        ("cobe-linear", "riverswim", "CobeLinear needs features"),
        ("cw-oful", "linear-mdp", "needs H = 1.*use lsvi-ucb"),
        ("cobe", "linear-bandit", "Cobe knows an arm by its number"),
        ("oful:ridge=0", "linear-bandit", "ridge must be in"),
        ("cw-oful:alpha=0", "linear-bandit", "alpha must be in"),
        ("lsvi-ucb:budget=-1", "linear-mdp", "budget must be in"),
    ],
)
def test_what_does_not_fit_is_refused(name, mdp, message):
    with pytest.raises(jc.InputError, match=message):
        jc.simulate(KEY, make("MDP", mdp), make("learner", name), episodes=9)
