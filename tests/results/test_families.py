"""Means over models as well as seeds, both of which are random."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from sweep_results import made_up

import jaxcorrl as jc

TRIALS = 4000  # A coverage near 95% then has a standard error of 0.35%.


def family(samples):
    """Results for the learners a, from samples [cases, models, seeds], and b, which has 0."""
    values = np.stack([samples, 0 * samples])
    return xr.DataArray(values, {"learner": ["a", "b"]}, ("learner", "case", "mdp", "seed"))


def drawn(models, seeds, spreads, trials=TRIALS):
    """A model's effect, a seed's luck that all models share, and the rest, each with mean 0."""
    rng, shapes = np.random.default_rng(0), [(models, 1), (1, seeds), (models, seeds)]
    return sum(rng.normal(0, x, (trials, *shape)) for x, shape in zip(spreads, shapes, strict=True))


def coverage(samples, truth):
    found = jc.table(family(samples), over="mdp", where={"learner": "a"})
    return ((found.low <= truth) & (truth <= found.high)).mean()


@pytest.mark.parametrize(("models", "seeds"), [(2, 8), (5, 8), (10, 32), (30, 4)])
@pytest.mark.parametrize("spreads", [(1, 0, 0.3), (0, 1, 0.3), (1, 1, 1), (0, 0, 1)])
def test_intervals_cover_the_familys_mean_whatever_varies(models, seeds, spreads):
    share = coverage(drawn(models, seeds, spreads), 0)
    print(f"{models} models and {seeds} seeds, with the spreads {spreads}: {share:.1%}")
    assert 0.935 < share < (0.975 if models > 2 else 0.99)


@pytest.mark.parametrize(("models", "least"), [(10, 0.85), (30, 0.93)])
def test_intervals_cover_less_if_a_few_models_make_most_of_the_mean(models, least):
    share = coverage(np.exp(drawn(models, 8, (1, 0.3, 0.3))), np.exp((1 + 0.09 + 0.09) / 2))
    print(f"{models} lognormal models and 8 seeds: {share:.1%}")
    assert share > least


def test_the_interval_of_a_table_worked_by_hand():
    """The mean squares are 54 for the models, 8 for the seeds and 2 for the rest."""
    samples = 10.5 + np.c_[[-3, 3]] + [-2, 0, 2] + np.array([[1, -1, 0], [-1, 1, 0]])
    reach = np.hypot(
        stats.t.ppf(0.975, 1) * (54 / 6) ** 0.5, stats.t.ppf(0.975, 2) * (6 / 6) ** 0.5
    )
    found = jc.compare(family(samples[None] - 9), "a", "b", over="mdp").iloc[0]
    assert found.tolist()[:3] == pytest.approx([1.5, 1.5 - reach, 1.5 + reach])
    assert (found.seeds, found.models, found.could_miss) == pytest.approx((3, 2, 1 - 0.05**0.5))


def test_copies_of_one_model_say_no_more_than_it_does():
    one = made_up().isel(mdp=0, drop=True)
    copies = one.expand_dims(mdp_seed=range(20))
    found, expected = jc.table(copies, over="mdp.seed"), jc.table(one)
    np.testing.assert_allclose(found[["mean", "low", "high"]], expected[["mean", "low", "high"]])


def test_a_p_value_is_under_5_percent_just_when_the_interval_leaves_out_0():
    skewed = np.exp(drawn(12, 6, (1, 0.5, 0.5), 300)) - np.linspace(0, 5, 300)[:, None, None]
    found = jc.compare(family(skewed), "a", "b", over="mdp")
    np.testing.assert_array_equal(found.p_value < 0.05, (found.low > 0) | (found.high < 0))
    assert 0.2 < (found.p_value < 0.05).mean() < 0.8


def test_no_failure_on_a_few_models_does_not_rule_one_out_on_others():
    failed = family(np.zeros((1, 5, 1000))) > 0
    highest = stats.binomtest(0, 5).proportion_ci().high
    assert jc.table(failed, over="mdp").high.tolist() == pytest.approx([highest] * 2)
    assert jc.compare(failed, "a", "b", over="mdp").high.item() > 0.4


def test_a_model_with_a_broken_seed_is_never_skipped():
    results = made_up()
    results.regret[1, 0, 2, 5, -1] = np.nan
    with pytest.warns(UserWarning, match="mdp lake"):
        assert jc.table(results, over="mdp")["mean"].isna().sum() == 1
