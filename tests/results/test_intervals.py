"""How often intervals cover the truth, and where their ends may lie."""

import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import optimize, stats
from sweep_results import BUDGET, made_up, two_learners

import jaxcorrl as jc
from jaxcorrl.results.summary import as_csv, summarise

TRIALS = 4000  # A coverage near 95% then has a standard error of 0.35%.


def estimates(samples):
    """What `table` and `compare` make of samples [cases, seeds]."""
    results = two_learners(samples, 0)
    return jc.table(results, where={"learner": "a"}), jc.compare(results, "a", "b")


def coverage(samples, truth):
    share = min(((x.low <= truth) & (truth <= x.high)).mean() for x in estimates(samples))
    print(f"{samples.shape[1]} seeds cover a mean of {truth:.3g} in {share:.1%} of trials")
    return share


@pytest.mark.parametrize("seeds", [4, 8, 16, 64])
def test_intervals_cover_the_mean_of_normal_data(seeds):
    samples = np.random.default_rng(seeds).normal(0.3, 1, (TRIALS, seeds))
    assert 0.935 < coverage(samples, 0.3) < 0.965


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("sigma", "least"), [(1, 0.93), (1.5, 0.9), (2, 0.87)])
def test_intervals_cover_the_mean_of_lognormal_data_at_64_seeds(sigma, least, sign):
    samples = sign * np.random.default_rng(0).lognormal(0, sigma, (TRIALS, 64))
    assert coverage(samples, sign * np.exp(sigma**2 / 2)) > least


@pytest.mark.parametrize("seeds", [16, 64])
def test_intervals_cover_a_rare_failure_whenever_a_seed_shows_it(seeds):
    rng = np.random.default_rng(0)
    failed = rng.random((TRIALS, seeds)) < 0.06
    samples = rng.normal(100, 10, failed.shape) + 10_000 * failed
    assert coverage(samples, 700) > 0.97 * failed.any(1).mean()
    assert (jc.table(two_learners(samples, 0)).low >= 0).all()


def test_the_long_side_of_a_skewed_interval_solves_halls_equation():
    samples = np.random.default_rng(3).lognormal(3, 1, 40)
    skew, t = stats.skew(samples, bias=False) / np.sqrt(40), stats.t.ppf(0.975, 39)

    def transformed(mean):
        s = (samples.mean() - mean) / stats.sem(samples)
        return s + skew * s**2 / 3 + skew**2 * s**3 / 27 + skew / 6

    high = optimize.brentq(lambda mean: transformed(mean) + t, samples.mean(), 1e4)
    for found in estimates(samples):
        assert found.high.item() == pytest.approx(high)
        assert found.low.item() == pytest.approx(samples.mean() - t * stats.sem(samples))


@pytest.mark.parametrize("seeds", [2, 5, 16, 64])
def test_a_p_value_is_under_5_percent_just_when_the_interval_leaves_out_0(seeds):
    rng, shape = np.random.default_rng(0), (1000, seeds)
    shifted = rng.lognormal(0, 1.5, shape) - rng.uniform(0, 8, (1000, 1))
    for pair in ((shifted, 0), (0, shifted), rng.random((2, *shape)) < [[[0.2]], [[0.6]]]):
        found = jc.compare(two_learners(*pair), "a", "b")
        np.testing.assert_array_equal(found.p_value < 0.05, (found.low > 0) | (found.high < 0))
        assert found.p_value.between(0, 1).all()


@pytest.mark.parametrize("kind", [bool, np.int32, np.float32])
def test_seeds_that_say_yes_or_no_get_the_exact_binomial_interval(kind):
    counts = [0, 1, 8, 16]
    answers = (np.arange(16) < np.c_[counts]).astype(kind)
    found = jc.table(xr.DataArray(answers, dims=("case", "seed"), name="regret"))
    expected = [stats.binomtest(count, 16).proportion_ci() for count in counts]
    np.testing.assert_allclose(found[["low", "high"]], expected, atol=1e-9)
    assert found.formatted()["mean"][0] == "0.00 [0.00, 0.21]"


def test_no_event_in_any_seed_does_not_rule_one_out():
    results = made_up(seeds=16)
    assert jc.table(results.regret > 1e9).high.tolist() == pytest.approx([0.2059] * 12, abs=1e-4)
    same = jc.compare(results.regret > 1e9, "ucb", "uniform")
    assert ((same.low < -0.15) & (same.high > 0.15) & (same.p_value == 1)).all()
    counts = jc.table(two_learners([0] * 16, [5, 7] * 8))
    assert counts.high.iloc[0] == pytest.approx(0.2059, abs=1e-4)


def test_no_bound_leaves_the_range_of_its_variable():
    """Two of four seeds lose all that can be lost, and have every episode corrupted."""
    results = made_up(seeds=4).isel(mdp=[0])
    hit = (0 * results.regret + results.episode) * (results.seed < 2)
    values = {"optimal_value": results.policy_set_gap + 0.9, "worst_value": results.policy_set_gap}
    results = results.assign(**values, regret=0.9 * hit, corrupted_episodes=hit, my_cost=hit / 7)
    results["reward_corruption"] = hit / 3
    episodes, where = np.array([10, 100, 1000, 10_000]), {"learner": "ucb", BUDGET: 0}
    for source, name, high in (
        (results, "regret", 0.9 * episodes),
        (results, "corrupted_episodes", episodes),
        (results.corrupted_episodes, "", episodes),
        (0.99 * hit / hit.episode, "", 1),
        (results, "reward_corruption", None),
        (results, "my_cost", None),
    ):
        found = jc.table(source, "episode", variable=name, where=where)
        assert (found.low == 0).all()
        outline = jc.plot(source, y=name, where=where).axes[0].collections[0].get_paths()[0]
        assert set(outline.vertices[:, 1]) == {0, *found.high}
        if high is not None:
            np.testing.assert_allclose(found.high, high)
    summary = pd.read_csv(io.StringIO(as_csv(summarise(results))))
    assert summary.loc[0, ["regret_low", "regret_high"]].tolist() == [0, 9000]
    results["regret"][:, 1] = 0.9 * (hit.episode - hit[:, 1])
    assert jc.compare(results, "ucb", "uniform").iloc[0, 1:3].tolist() == [-9000, 9000]


def test_a_difference_of_regrets_is_not_held_above_0():
    regret = made_up().regret
    extra = regret.sel(learner="ucb") - regret.sel(learner="uniform")
    found = jc.table(extra)
    assert (found.high < 0).any()
    np.testing.assert_allclose(found["mean"] - found.low, found.high - found["mean"], rtol=0.5)
    assert "unsettled" not in found
