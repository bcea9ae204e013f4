import jax
import numpy as np
import oracle
import pytest
from support import Spy, keys, river

import jaxcorrl as jc
from jaxcorrl.learners.estall import Estall, replay


@jax.jit
def estimates(mdp, policies, epsilon, adversary=None):
    return jax.vmap(lambda key: jc.estall(key, mdp, policies, epsilon, adversary=adversary))(
        keys(200)
    )


def true_values(mdp, policies):
    return np.array([oracle.value(mdp, policy) for policy in np.asarray(policies)])


def test_replay_matches_a_plain_loop():
    generator = np.random.default_rng(0)
    counts = generator.integers(12, size=(3, 2, 3)).astype(float)
    counts[2, 1] = 0
    sums, start = generator.random((3, 2)) * counts.sum(-1), np.array([0.6, 0.4, 0])
    policies = generator.integers(2, size=(11_001, 4, 3))  # more than one block
    found = np.stack(
        jax.jit(replay)(jc.Counts(counts, sums), start, np.moveaxis(policies, 0, -1), 20), 1
    )
    for index in (*range(20), *range(10_981, 11_001)):
        expected = oracle.replay(counts, sums, start, policies[index], 20)
        np.testing.assert_allclose(found[index], expected, atol=1e-6)


def test_constants_match_hand_worked_numbers():
    spec, policies = jc.Spec.of(jc.mdps.random(3, 2, 5), 7), np.zeros((5, 3, 10), int)
    practical = Estall.sized(spec, policies, 0.1, 0.05, "practical")
    theory = Estall.sized(spec, policies, 0.7, 0.05, "theory")
    # ln(2 * 10 / 0.05) = 5.991465, and ln(25 * 6 / 0.1) = 7.3132
    for sized, expected in (
        (practical, [7490, 14980, 0.005, 12]),
        (theory, [107846362, 647078172, 0.12, 44]),
    ):
        found = [sized.samples, sized.rollout_length, sized.allowed_shortfall, sized.rounds]
        np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_every_value_is_accurate_from_a_few_rollouts(seed):
    mdp = jc.mdps.random(3, 2, 4, seed=seed)
    policies = jc.policy_set(mdp)
    found = estimates(mdp, policies, 0.1)
    worst = np.abs(found.values - true_values(mdp, policies)[None]).max(1)
    assert isinstance(found, jc.Estimates)
    assert len(policies) == 1024
    assert not found.failed.any()
    assert np.mean(worst <= 0.1) >= 0.95
    assert np.median(found.rolled_out) <= 3 * 2
    np.testing.assert_array_equal(found.episodes, found.rolled_out * 2 * 8497)


@pytest.mark.slow
def test_values_and_epsilon_are_in_the_users_units():
    unit = jc.mdps.random(3, 2, 4)
    mdp = jc.MDP.from_arrays(unit.transitions, 50 * unit.rewards - 20, 4, bernoulli=True)
    policies = jc.policy_set(mdp)
    worst = np.abs(estimates(mdp, policies, 2.0).values - true_values(mdp, policies)[None]).max(1)
    assert 0.1 < worst.max() <= 2


@pytest.mark.slow
def test_corrupted_transitions_make_it_fail_past_a_threshold():
    mdp = jc.mdps.riverswim(6, 4)
    policies, target = jc.policy_set(mdp, "stationary"), np.tile(mdp.transitions, (4, 1, 1, 1))
    target[-1] = np.eye(6)[5]
    short, long = (
        estimates(mdp, policies, 0.1, jc.adversaries.Scheduled(transitions=target, stop=stop))
        for stop in (2000, 5000)
    )
    assert not short.failed.any()
    assert long.failed.all()
    assert np.isnan(long.values).all()
    assert (long.rolled_out == 2 * 6 * 2).all()


@pytest.mark.slow
def test_it_runs_against_an_adaptive_adversary():
    found = jc.estall(jax.random.key(0), river(), "stationary", 0.2, adversary=Spy())
    expected = true_values(river(), jc.policy_set(river(), "stationary"))
    np.testing.assert_allclose(found.values, expected, atol=0.2)


@pytest.mark.slow
def test_the_theory_preset_is_accurate_after_billions_of_episodes():
    found = jc.estall(jax.random.key(0), river(), "all", 0.1, preset="theory")
    assert found.episodes > 1e10
    np.testing.assert_allclose(found.values, true_values(river(), jc.policy_set(river())), atol=0.1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"epsilon": 0}, "epsilon must be in"),
        ({"delta": 1}, "delta must be in"),
        ({"policies": np.zeros((4, 3), int)}, r"policies must have shape \[N, H, S\]"),
        ({"preset": "theory", "engine": "scan"}, "over the scan engine's limit"),
    ],
)
def test_bad_calls_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        jc.estall(**{"key": jax.random.key(0), "mdp": river(), "policies": "all", **changes})


def test_reward_free_exploration_is_accurate_when_clean_and_misled_in_silence_when_not():
    mdp = jc.mdps.riverswim(3, 4, small_reward=0.1, bernoulli=True)
    policies = jc.policy_set(mdp)

    @jax.jit
    def explore(attack, episodes):
        def one(key):
            return jc.reward_free(key, mdp, policies, 0.1, adversary=attack, episodes=episodes)

        return jax.vmap(one)(keys(50))

    exact, hide = true_values(mdp, policies)[None], jc.adversaries.Hide()
    clean, misled = explore(hide.replace(strength=0), 1e9), explore(hide, 1000.0)
    assert np.abs(clean.values - exact).max() <= 0.1
    assert clean.episodes.max() < 1e7
    assert np.abs(misled.values - exact).max(1).min() > 0.3
    assert (misled.episodes == 1000).all()
    assert not misled.failed.any()
