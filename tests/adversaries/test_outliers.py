"""Heavy tails as part of a model, outliers as an attack, and the count of corrupted samples."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import FixedMixture, assert_mean, make, run_seeds

import jaxcorrl as jc
from jaxcorrl.adversaries import Contaminate, Flip, Sequence, Together

KEY = jax.random.key(0)
EPISODES = tuple(range(1, 21))


def model(**options):
    """Two steps in one state, whose actions pay 10 and 20."""
    return jc.MDP.from_arrays(np.ones((1, 2, 1)), [[10, 20]], 2, **options)


class Diarist(jc.Learner):
    """Takes action 0 and then action 1, and reports the rewards in the model's units."""

    def init(self, key, spec):
        return jnp.zeros(2)

    def act(self, state, key):
        return state, jnp.array([[0], [1]])

    def update(self, state, trajectory, key):
        return trajectory.rewards

    def diagnostics(self, state):
        return {"rewards": 10 + 10 * state}


def seen(mdp, attack):
    run = run_seeds(mdp, Diarist(), attack, 256, EPISODES)
    return run, np.asarray(run.diagnostics["rewards"], float)


@pytest.mark.parametrize("tails", [1.5, 3, 30])
def test_each_pair_has_its_own_scale_of_students_t_and_it_is_no_corruption(tails):
    run, rewards = seen(model(noise=[[0, 4]], tails=tails), None)
    assert (rewards[..., 0] == 10).all()
    assert stats.kstest(rewards[..., 1].ravel(), stats.t(tails, 20, 4).cdf).pvalue > 1e-4
    assert not np.any(run.reward_corruption + run.corrupted_samples)


@pytest.mark.slow
def test_the_leap_engine_draws_each_pairs_own_gaussian_noise():
    learner = FixedMixture(np.array([[[0], [1]]]), np.ones(1), 16)
    sums = run_seeds(
        model(noise=[[1, 4]]), learner, None, 1000, (17,), "leap"
    ).state.learner.rewards
    for action, (mean, deviation) in enumerate([(0, 0.4), (16, 1.6)]):
        assert stats.kstest(sums[:, 0, 0, action], stats.norm(mean, deviation).cdf).pvalue > 1e-4


def test_outliers_replace_their_share_and_are_counted_up_to_the_budget():
    run, rewards = seen(model(), Contaminate(rate=0.25, outlier=-990))
    is_outlier = np.isclose(rewards, -990)
    assert (is_outlier | (rewards == [[[10, 20]]])).all()
    assert_mean(is_outlier.reshape(-1, 2), 0.25)
    np.testing.assert_array_equal(run.corrupted_samples, is_outlier.sum(-1).cumsum(1))
    np.testing.assert_allclose(run.reward_corruption, (is_outlier @ [100, 101]).cumsum(1), 1e-5)

    capped, shown = seen(model(), Contaminate(rate=0.25, outlier=-990, sample_budget=3.5))
    within = is_outlier & (is_outlier.reshape(256, -1).cumsum(1) <= 3).reshape(is_outlier.shape)
    np.testing.assert_array_equal(np.isclose(shown, -990), within)
    np.testing.assert_array_equal(capped.corrupted_samples, np.minimum(run.corrupted_samples, 3))

    run, rewards = seen(model(), Contaminate(rate=1, outlier=-np.inf))
    assert np.isfinite(rewards).all()
    assert np.isfinite(run.regret + run.reward_corruption).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outlier", "law"),
    [
        ([-50, 30], stats.uniform(-50, 80)),
        (lambda key: 9 * jax.random.normal(key), stats.norm(0, 9)),
    ],
)
def test_outliers_may_be_drawn(outlier, law):
    _, rewards = seen(model(), Contaminate(rate=0.5, outlier=outlier))
    assert stats.kstest(rewards[rewards != [[[10, 20]]]], law.cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("attack", "first_rewards"),
    [
        (
            Sequence(
                [Flip(measure="visited", sample_budget=3), Contaminate(rate=1, sample_budget=1)]
            ),
            [20, 10, 20, 20, -100, 20, 10, 20],
        ),
        pytest.param(
            Together([Flip(), Contaminate(rate=1)], sample_budget=4),
            [-100, -100, -100, -100, 10, 20, 10, 20],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_parts_keep_their_own_budgets_and_a_step_counts_once(attack, first_rewards):
    run, rewards = seen(model(), attack)
    np.testing.assert_allclose(rewards[0, :4].ravel(), first_rewards, 1e-5)
    assert (run.corrupted_samples[:, -1] == 4).all()


@pytest.mark.slow
def test_a_sweep_counts_the_samples_of_every_cell():
    attacks = ["flip:stop=3", "contaminate:rate=1,sample_budget=5"]
    found = jc.sweep(mdp=model(), learners=["uniform"], adversary=attacks, episodes=9, seeds=2)
    assert found.corrupted_samples.isel(episode=-1, seed=0, learner=0).values.tolist() == [6, 5]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: model(noise=[[1, -1]]), r"noise\[0, 1\] is -1"),
        (lambda: model(noise=np.ones((2, 2))), r"shape of the mean rewards, \(1, 2\)"),
        (lambda: make("MDP", "riverswim:noise=1,tails=1"), "tails must be in"),
        (lambda: model(tails=3), "give noise too"),
        (lambda: make("adversary", "contaminate:rate=2"), "rate must be in"),
        (lambda: make("adversary", "contaminate:outlier=nan"), "outlier is nan"),
        (lambda: make("adversary", "contaminate:outlier=[1,2,3]"), "outlier must be a number"),
        (lambda: make("adversary", "flip:sample_budget=3"), "needs measure='visited'"),
        (
            lambda: jc.simulate(
                KEY, model(noise=1, tails=3), jc.learners.UCBVIPhased(), episodes=9, engine="leap"
            ),
            "Student's t, whose sums",
        ),
    ],
)
def test_what_cannot_be_drawn_or_counted_is_refused(build, message):
    with pytest.raises(jc.InputError, match=message):
        build()
