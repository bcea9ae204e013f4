import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from support import assert_mean, keys, river, spread_start

import jaxcorrl as jc

# One size for the unrolled kernels, and one for the matrix products
SIZES = [(3, 2), pytest.param((40, 3), marks=pytest.mark.slow)]


def random_policies(mdp, count):
    shape = (count, mdp.horizon, mdp.num_states)
    return np.random.default_rng(0).integers(mdp.num_actions, size=shape)


def test_values_match_a_sum_over_all_paths():
    mdp = spread_start()
    for policy in random_policies(mdp, 4):
        assert jc.evaluate(mdp, policy) == pytest.approx(
            oracle.value_by_paths(mdp, policy), rel=1e-6
        )


def test_optimum_and_gaps_match_brute_force():
    mdp = river()
    policies = np.asarray(jc.policy_set(mdp))
    values = np.array([oracle.value(mdp, policy) for policy in policies])
    gaps = np.asarray(jc.policy_gaps(mdp, policies))
    assert jc.optimal_value(mdp) == pytest.approx(values.max(), rel=1e-6)
    np.testing.assert_allclose(gaps, values.max() - values, atol=1e-6)
    assert (gaps[values > values.max() - 1e-9] == 0).all()


@pytest.mark.parametrize("size", [*SIZES, (5, 9)])
def test_batched_evaluation_matches_numpy(size):
    models = [spread_start(*size, seed=seed) for seed in range(3)]
    policies = random_policies(models[0], 5)
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *models)
    expected = np.array([[oracle.value(mdp, policy) for policy in policies] for mdp in models])
    by_policy = jax.vmap(jax.vmap(jc.evaluate, (None, 0)), (0, None))(stacked, policies)
    by_model = jax.vmap(jax.vmap(jc.evaluate, (0, None)), (None, 0))(stacked, policies)
    np.testing.assert_allclose(by_policy, expected, rtol=1e-5)
    np.testing.assert_allclose(by_model.T, expected, rtol=1e-5)


def test_more_policies_than_fill_a_tile_keep_their_order():
    mdp = spread_start()
    policies = random_policies(mdp, 300)
    expected = [oracle.value(mdp, policy) for policy in policies]
    np.testing.assert_allclose(jax.vmap(jc.evaluate, (None, 0))(mdp, policies), expected, rtol=1e-5)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.slow
def test_planning_with_cap_and_deviation_matches_numpy(size):
    generator, horizon = np.random.default_rng(0), 4
    transitions = generator.dirichlet(np.ones(size[0]), (5, *size))
    rewards, weights = generator.random((horizon, *size)), generator.random((5, *size))
    cap = np.array([3.4, 2.5, 1.7, 0.8])

    def solve(rows, weight):
        return jc.plan(rows, rewards, horizon, cap=cap, deviation_weight=weight)

    batch = jax.vmap(solve)(transitions, weights)
    for index, (rows, weight) in enumerate(zip(transitions, weights, strict=True)):

        def reward_at(step, next_values, rows=rows, weight=weight):
            variance = (rows * (next_values - (rows @ next_values)[..., None]) ** 2).sum(-1)
            return rewards[step] + weight * np.sqrt(variance)

        expected = oracle.action_values(rows, reward_at, horizon, lambda step: cap[step])
        alone = solve(rows, weight)
        np.testing.assert_allclose(alone.action_values, expected, atol=2e-3)
        np.testing.assert_allclose(batch.action_values[index], expected, atol=2e-3)
        chosen = np.take_along_axis(expected, np.asarray(batch.policy[index])[..., None], -1)
        np.testing.assert_allclose(chosen[..., 0], expected.max(-1), atol=2e-3)


@pytest.mark.parametrize("size", [(2, 3), pytest.param((40, 3), marks=pytest.mark.slow)])
def test_ties_are_broken_evenly_independently_and_alike_in_a_batch(size):
    rows, seeds = np.full((*size, size[0]), 1 / size[0]), keys(3000)
    policies = np.asarray(jax.vmap(lambda k: jc.plan(rows, np.ones(size), 2, k).policy)(seeds))
    assert_mean(np.eye(3)[policies[:, :, :2]], 1 / 3)
    assert_mean(policies[:, 0, 0] == policies[:, 0, 1], 1 / 3)
    assert_mean(policies[:, 0, 0] == policies[:, 1, 0], 1 / 3)
    np.testing.assert_array_equal(jc.plan(rows, np.ones(size), 2, seeds[7]).policy, policies[7])


def test_occupancy_of_a_hand_worked_case():
    right = np.ones(3, int)
    expected = [[1, 0, 0], [0.4, 0.6, 0], [0.19, 0.6, 0.21]]
    found = jc.occupancy(jc.mdps.riverswim(3, 3), right)
    np.testing.assert_allclose(found[..., 1], expected, atol=1e-7)
    assert not found[..., 0].any()


@pytest.mark.slow
def test_gradient_in_rewards_is_the_occupancy_also_under_vmap():
    mdp = spread_start()
    policies = random_policies(mdp, 3)

    def total(rewards):
        return jax.vmap(jc.evaluate, (None, 0))(mdp.replace(rewards=rewards), policies).sum()

    expected = sum(jc.occupancy(mdp, policy).sum(0) for policy in policies)
    np.testing.assert_allclose(jax.grad(total)(mdp.rewards), expected, atol=1e-5)


@pytest.mark.slow
def test_gradient_in_a_stochastic_policy_is_mass_times_action_value():
    mdp = spread_start()
    best = jc.plan(mdp.transitions, mdp.rewards, mdp.horizon)
    gradient = jax.grad(jc.evaluate, 1)(mdp, jax.nn.one_hot(best.policy, 2))
    mass = jc.occupancy(mdp, best.policy).sum(-1, keepdims=True)
    np.testing.assert_allclose(gradient, mass * best.action_values, atol=1e-5)


@pytest.mark.parametrize("size", SIZES)
def test_rollouts_follow_the_policy_the_occupancy_and_the_value(size):
    mdp = spread_start(*size)
    policy, seeds = random_policies(mdp, 1)[0], keys(20_000)
    episodes = jax.vmap(lambda key: jc.rollout(key, mdp, policy))(seeds)
    np.testing.assert_array_equal(episodes.actions, policy[np.arange(4), episodes.states])
    np.testing.assert_array_equal(episodes.states[:, 1:], episodes.next_states[:, :-1])
    assert set(np.unique(episodes.rewards)) == {0, 1}
    assert_mean(np.eye(size[0])[episodes.states[:, 1:]], jc.occupancy(mdp, policy).sum(-1)[1:])
    assert_mean(episodes.rewards.sum(1), oracle.value(mdp, policy))
    np.testing.assert_array_equal(jc.rollout(seeds[3], mdp, policy).states, episodes.states[3])


def test_rollout_rewards_are_in_the_users_units():
    fixed, noisy = (jc.mdps.bandit([-2, 1, 6], bernoulli=noise) for noise in (False, True))
    assert jc.rollout(jax.random.key(0), fixed, [[1]]).rewards[0] == 1
    rewards = jax.vmap(lambda key: jc.rollout(key, noisy, [[1]]).rewards)(keys(5000))
    assert set(np.unique(rewards)) == {-2, 6}
    assert_mean(rewards, 1)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (np.zeros((3, 4), int), r"policy must have shape \[H, S\] = \(4, 3\)"),
        (np.full((4, 3), 2), r"policy\[0, 0\] is 2; actions are integers from 0 to 1"),
        (np.full((4, 3), 0.5), "actions are integers"),
        (np.full((4, 3, 2), 0.4), "sums to 0.8"),
    ],
)
def test_bad_policies_are_refused(policy, message):
    with pytest.raises(ValueError, match=message):
        jc.evaluate(river(), policy)


def test_policy_sets_hold_each_policy_once():
    mdp = jc.MDP.from_arrays(river().transitions, river().rewards, 2, start=[0, 0.5, 0.5])
    listed = np.asarray(jc.policy_set(mdp))
    distinct = {(*policy[0, 1:], *policy[1]) for policy in listed}
    assert len(listed) == len(distinct) == 2**5
    stationary = np.asarray(jc.policy_set(mdp, "stationary"))
    assert len({tuple(policy[0]) for policy in stationary}) == len(stationary) == 8
    assert (stationary[:, 0] == stationary[:, 1]).all()


def test_a_set_too_large_to_list_names_the_other_learner():
    with pytest.raises(ValueError, match=r"2\^115 members.*barbar-rl-cover"):
        jc.policy_set(jc.mdps.riverswim())
