"""Models with features, and bandits that draw new arms in each round."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import FixedMixture, assert_mean, keys, make, run_seeds, step_of

import jaxcorrl as jc
from jaxcorrl.adversaries import Flip, Negate, Teach
from jaxcorrl.attacks.budget.totals import most_corruption
from jaxcorrl.tabular.counts import nodes_in

KEY = jax.random.key(0)
THETA = np.array([2.0, -1.0, 0.5])
FRESH = jc.mdps.linear_bandit(THETA, arms=4, noise=0)
ROUNDS = tuple(range(1, 31))


class Witness(jc.FeatureLearner):
    """Takes the arm whose first entry is largest, and reports its last round."""

    def init(self, key, spec):
        return jnp.zeros((spec.num_actions, spec.dimension)), jnp.zeros(())

    def act(self, state, key, features):
        return state, features[..., 0].argmax(-1)[None]

    def update(self, state, trajectory, key, features):
        return features[0], trajectory.rewards[0]

    def diagnostics(self, state):
        return {"arms": state[0], "reward": state[1]}


def witnessed(attack, mdp=FRESH):
    """A run, and in each round all clean means and that of the arm that was taken."""
    run = run_seeds(mdp, Witness(), attack, 64, ROUNDS)
    arms = np.asarray(run.diagnostics["arms"], float)
    means = arms @ THETA
    return run, means, np.take_along_axis(means, arms[..., :1].argmax(-2), -1)[..., 0]


def test_fresh_arms_are_independent_and_uniform_and_regret_is_against_each_rounds_best():
    run, means, taken = witnessed(Negate(stop=10))
    np.testing.assert_allclose(run.regret, (means.max(-1) - taken).cumsum(1), atol=1e-4)
    entries = np.asarray(run.diagnostics["arms"]).reshape(64, 30, 12) * np.sqrt(3)
    assert stats.kstest(entries.ravel(), stats.uniform(-1, 2).cdf).pvalue > 1e-4
    neighbours = np.concatenate([entries[1:, 1:], entries[:-1, 1:], entries[1:, :-1]], -1)
    assert np.abs(np.corrcoef(neighbours.reshape(-1, 36).T) - np.eye(36)).max() < 4.5 / 1827**0.5
    assert_mean(means.max(-1).ravel(), jc.optimal_value(FRESH))


@pytest.mark.parametrize("measure", ["worst", "visited"])
def test_negation_is_paid_for_by_each_rounds_arms_and_rewards_keep_their_units(measure):
    run, means, taken = witnessed(Negate(stop=10, measure=measure))
    is_attacked = np.arange(30) < 10
    seen = np.where(is_attacked[None], -taken, taken)
    np.testing.assert_allclose(run.diagnostics["reward"], seen, atol=1e-6)
    change = 2 * (abs(means).max(-1) if measure == "worst" else abs(taken))
    np.testing.assert_allclose(run.reward_corruption, (change * is_attacked).cumsum(1), 1e-5)
    np.testing.assert_array_equal(run.corrupted_samples[0], is_attacked.cumsum())
    bound = most_corruption(KEY, FRESH, Negate(stop=10, measure=measure), 30)[0]
    assert bound == pytest.approx(10 * 2 * abs(THETA).sum() / np.sqrt(3))
    capped = witnessed(Negate(stop=10, measure=measure, reward_budget=3))[0]
    np.testing.assert_allclose(capped.reward_corruption, np.minimum(run.reward_corruption, 3), 1e-5)


@pytest.mark.slow
def test_an_attack_aims_at_each_rounds_own_arms():
    run, means, taken = witnessed(Teach(margin=0.1))
    is_worst = taken == means.min(-1)
    np.testing.assert_allclose(run.diagnostics["on_target"], is_worst.cumsum(1))
    is_plain = means.min(-1) - 0.1 > -abs(THETA).sum() / np.sqrt(3)
    lowered = means.min(-1) - 0.1 * ~is_worst
    np.testing.assert_allclose(run.diagnostics["reward"][is_plain], lowered[is_plain], atol=1e-5)


def test_an_environment_shows_the_arms_and_gives_the_numbers_of_a_run():
    run, environment = witnessed(Negate(stop=10))[0], jc.Environment(FRESH, Negate(stop=10))
    state = environment.init(keys(64)[3])
    for index in range(3):
        features = environment.features(state)
        np.testing.assert_allclose(features[0], run.diagnostics["arms"][3, index], atol=1e-6)
        state, _ = environment.play(state, np.asarray(features)[..., 0].argmax(-1))
    assert state.regret == pytest.approx(float(run.regret[3, 2]), abs=1e-5)
    assert state.corrupted_samples == 3


@pytest.mark.slow
def test_a_users_function_draws_the_arms_and_a_sweep_knows_it_by_what_it_computes(tmp_path):
    length = [1.0]

    def on_a_sphere(key):
        normal = jax.random.normal(key, (4, 3))
        return length[0] * normal / jnp.linalg.norm(normal, axis=1, keepdims=True)

    mdp = jc.mdps.linear_bandit(THETA, on_a_sphere)
    for length[0] in (1.0, 2.0):
        found = jc.sweep(mdp=mdp, learners=[Witness()], episodes=5, seeds=2, out=tmp_path)
        np.testing.assert_allclose(np.linalg.norm(found.arms, axis=-1), length[0], rtol=1e-5)


@pytest.mark.parametrize(
    ("means", "options", "unit", "ends"),
    [
        ([0.5, 0.3], {}, 1, (0, 1)),
        ([0.5, -0.3], {}, 1, (-1, 1)),
        ([30, 40], {}, 40, (0, 1)),
        ([-0.01, -0.02], {}, 0.02, (-1, 1)),
        ([3, 4], {"reward_range": (2, 8)}, 8, (0.25, 1)),
    ],
)
def test_a_model_with_features_is_never_shifted(means, options, unit, ends):
    mdp = jc.MDP.from_arrays(np.ones((1, 2, 1)), [means], 1, features=np.eye(2)[None], **options)
    for model in (mdp, mdp.replace(horizon=2)):
        assert (model.reward_low, model.reward_high) == (0, np.float32(unit))
        assert tuple(np.asarray(model.linear.reward_range)) == ends
    np.testing.assert_array_equal(jc.Spec.of(mdp, 9).features[0], np.eye(2))
    assert mdp.replace(features=None).linear is None


@pytest.mark.parametrize("engine", ["scan", pytest.param("leap", marks=pytest.mark.slow)])
def test_bernoulli_rewards_keep_a_negative_mean_and_flip_mirrors_it(engine):
    options = {"bernoulli": True, "features": np.eye(2)[None]}
    mdp = jc.MDP.from_arrays(np.ones((1, 2, 1)), [[-0.6, 0.2]], 1, **options)
    learner = FixedMixture(np.zeros((1, 1, 1), int), np.ones(1), 16)
    run = run_seeds(mdp, learner, Flip(stop=4), 1000, (17,), engine)
    totals = np.asarray(run.state.learner.rewards)[:, 0, 0, 0]
    assert (totals % 2 == 0).all()
    assert_mean(totals, 4 * 0.6 - 12 * 0.6)


def test_a_linear_mdp_is_linear_in_its_features():
    mdp = jc.mdps.linear_mdp(7, 3, 4, 5, seed=2)
    features = np.asarray(mdp.features, float).reshape(21, 4)
    tables = np.c_[np.reshape(mdp.rewards, 21), np.reshape(mdp.transitions, (21, 7))]
    fitted, _, rank, _ = np.linalg.lstsq(features, tables)
    np.testing.assert_allclose(features @ fitted, tables, atol=1e-6)
    assert (rank, mdp.horizon, mdp.reward_low) == (4, 5, 0)


def test_a_file_may_hold_features_and_a_table_may_be_given_some(tmp_path):
    features = np.arange(6).reshape(1, 2, 3)
    np.savez(
        tmp_path / "m.npz", transitions=np.ones((1, 2, 1)), rewards=[[1, 2]], features=features
    )
    (tmp_path / "m.csv").write_text(
        "state,action,next_state,probability,reward\n0,0,0,1,1\n0,1,0,1,2"
    )
    for file, options in (("m.npz", {}), ("m.csv", {"features": features})):
        mdp = jc.mdps.from_file(tmp_path / file, 1, noise=1, tails=3, **options)
        assert (mdp.features.tolist(), mdp.tails) == (features.tolist(), 3)


def test_a_forbidden_action_has_the_features_and_noise_of_its_stand_in():
    options = {"features": np.eye(3)[None], "noise": [1, 2, 3]}
    mdp = jc.MDP.from_arrays(np.ones((1, 3, 1)), [[-np.inf, 0.5, 0.2]], 1, **options)
    assert np.asarray(mdp.features).argmax(-1).tolist() == [[1, 1, 2]]
    assert mdp.noise.tolist() == [[2, 2, 3]]


def with_features(features):
    return jc.MDP.from_arrays(np.ones((1, 2, 1)), [[0.5, 0.3]], 1, features=features)


def play(mdp, learner, attack=None, **options):
    return jc.simulate(KEY, mdp, learner, attack, episodes=5, **options)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: with_features(np.eye(2)), r"features must have shape \[S, A, d\] = \(1, 2, d\)"),
        (lambda: with_features([[[1], [np.nan]]]), r"features\[0, 1, 0\] is nan"),
        (lambda: with_features(np.ones((1, 2, 1025))), "over the limit of 1,024"),
        (lambda: jc.mdps.linear_mdp(10**4, 10**3, 10), "over the limit of 16,777,216"),
        (lambda: jc.mdps.linear_bandit(THETA, 10**9), "over the limit of 16,777,216"),
        (lambda: jc.mdps.linear_bandit(THETA, np.ones((4, 2))), r"arms must have shape.*\(A, 3\)"),
        (lambda: jc.mdps.linear_bandit(THETA, lambda key: jnp.ones(3)), "arms that are drawn must"),
        (lambda: jc.mdps.linear_bandit(THETA, lambda key: np.eye(3)), "same arms for every key"),
        (lambda: jc.mdps.linear_bandit([1, np.nan]), r"theta\[1\] is nan"),
        (lambda: FRESH.replace(rewards=np.zeros((1, 4))), "replacing rewards needs a fixed model"),
        (lambda: jc.rollout(KEY, FRESH, [0]), "rollout needs a fixed model"),
        (lambda: play(jc.mdps.bandit(), Witness()), "Witness needs features"),
        (lambda: play(FRESH, jc.learners.UCB()), "UCB knows an arm by its number"),
        (lambda: play(FRESH, Witness(), engine="leap"), "draws new arms in each round"),
        (lambda: play(jc.mdps.bandit(), jc.learners.UCB(), Negate()), "negated mean.*reward_range"),
    ],
)
def test_what_does_not_fit_is_refused(build, message):
    with pytest.raises(jc.InputError, match=message):
        build()


@pytest.mark.parametrize("name", ["thompson", "psrl", "crane"])
def test_a_learner_that_needs_rewards_in_0_to_1_tells_negative_ones_apart(name):
    learner, spec = (
        make("learner", name),
        jc.Spec.of(jc.mdps.linear_bandit([1], [[-1], [1]], noise=0), 9),
    )

    @jax.jit
    def counted(key):
        state = learner.update(learner.init(key, spec), step_of(0, -0.5), key)
        return nodes_in(state, jc.Tally)[0].rewards.total[0, 0]

    assert_mean(jax.vmap(counted)(keys(500)), 0.25)


def test_fresh_arms_are_the_same_in_float64():
    with jax.enable_x64(True):
        wide = witnessed(Negate(stop=10))[0].regret
    np.testing.assert_allclose(wide, witnessed(Negate(stop=10))[0].regret, atol=1e-4)
