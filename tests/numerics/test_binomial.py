import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxcorrl.numerics import binomial as draws

DRAWS = 400_000


def sample(trials, weight, rest, word=0):
    with jax.enable_x64(True):
        arrays = (jnp.full(DRAWS, x, jnp.float64) for x in (trials, weight, rest))
        return map(np.asarray, draws.binomial(jnp.array([word, 1], jnp.uint32), *arrays))


def fit(counts, law):
    """The p-value of a chi-squared test, with bins that reach the 1-in-10,000 tails."""
    tails = np.array([1e-4, 1e-3, 1e-2])
    edges = np.unique(law.ppf([*tails, *np.linspace(0.05, 0.95, 19), *(1 - tails)]))
    edges = edges[law.sf(edges) > 1e-5]
    expected = np.diff([0, *law.cdf(edges), 1]) * len(counts)
    observed = np.bincount(np.searchsorted(edges, counts), minlength=len(expected))
    return stats.chisquare(observed, expected).pvalue


@pytest.mark.parametrize(
    ("trials", "chance"),
    [(1, 0.3), (7, 0.5), (20, 0.5), (21, 0.5), (50, 0.9), (1e3, 0.011), (1e5, 0.3), (1e9, 1e-8),
     (1e9, 9e-5), (1e9, 2e-4), (1e12, 0.4)],
)  # fmt: skip
def test_draws_follow_scipys_binomial(trials, chance):
    hits, misses = sample(trials, chance, 1 - chance)
    assert (hits + misses == trials).all()
    assert fit(hits, stats.binom(int(trials), chance)) > 1e-3


@pytest.mark.parametrize("mean", [0.5, 9, 11, 3000, 2e5])
def test_a_rare_outcome_among_ten_to_the_24_is_poisson(mean):
    _, rare = sample(1e24, 1.0, mean * 1e-24)
    assert fit(rare, stats.poisson(mean)) > 1e-3


@pytest.mark.parametrize("trials", [2.0**64, 1e24])
def test_the_spread_is_right_far_past_two_to_the_63(trials):
    hits, _ = sample(trials, 0.25, 0.75)
    assert stats.kstest((hits - trials / 4) / np.sqrt(trials * 3 / 16), "norm").pvalue > 1e-3


@pytest.mark.parametrize(
    ("trials", "weight", "rest", "expected"),
    [(0, 1, 1, 0), (9, -0.0, 1, 0), (9, 1, 0, 9), (0, 0, 0, 0)],
)
def test_certain_outcomes(trials, weight, rest, expected):
    assert (next(sample(trials, weight, rest)) == expected).all()


@pytest.mark.parametrize("chance", [0.5, 0.3, 0.05, 1e-4])
def test_the_approximation_is_within_its_documented_error(chance):
    """At the smallest mean that uses it, its distribution function is within 1e-9 of the truth."""
    trials = round(draws.REJECTION_UP_TO / chance)
    law = stats.binom(trials, chance)
    counts = np.arange(*law.ppf([1e-12, 1 - 1e-12]))
    low, high = np.full(len(counts), -10.0), np.full(len(counts), 10.0)
    with jax.enable_x64(True):
        for _ in range(60):
            middle = (low + high) / 2
            below = np.asarray(draws.normal_quantile(float(trials), chance, middle)) <= counts
            low, high = np.where(below, middle, low), np.where(below, high, middle)
    assert np.abs(stats.norm.cdf(low) - law.cdf(counts)).max() < 1e-9


def test_multinomial_keeps_totals_zeros_means_and_covariance():
    weights = np.array([0, 2, 0, 1, 5, 0]) / 8
    with jax.enable_x64(True):
        rows = jnp.tile(8 * weights, (20_000, 1))
        counts = np.asarray(
            draws.multinomial(jnp.zeros(2, jnp.uint32), jnp.full(20_000, 40.0), rows)
        )
    covariance = 40 * (np.diag(weights) - np.outer(weights, weights))
    assert (counts.sum(1) == 40).all()
    assert (
        np.abs(counts.mean(0) - 40 * weights) <= 4.5 * np.sqrt(np.diag(covariance) / 20_000)
    ).all()
    np.testing.assert_allclose(np.cov(counts.T), covariance, atol=4.5 * 10 * np.sqrt(2 / 20_000))
