"""The fits and the verdicts, on made-up data whose exponents are known."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import jaxcorrl as jc
from jaxcorrl.claims import (
    additive,
    bandit_warm_up,
    clean_regret,
    estall,
    fine_measure,
    league,
    naive_extension,
    report,
    reward_only,
    reward_vs_transition,
)
from jaxcorrl.claims.claim import Addition, Finding, Lab, band_table
from jaxcorrl.claims.verdicts import (
    BORNE_OUT,
    INCONCLUSIVE,
    NOT_BORNE_OUT,
    Fit,
    exponent,
    fit,
    overall,
    ratio,
)


def axis(name, values):
    return xr.DataArray(values, {name: values})


def noisy(means, spread=0.2, seeds=400):
    noise = np.random.default_rng(0).normal(1, spread, (*means.shape, seeds))
    return means * xr.DataArray(noise, dims=(*means.dims, "seed"))


X = axis("x", [1e1, 1e2, 1e3, 1e4])


@pytest.mark.parametrize(
    ("power", "verdict"), [(0.3, BORNE_OUT), (0.5, INCONCLUSIVE), (0.7, NOT_BORNE_OUT)]
)
def test_an_exponent_is_recovered_and_judged(power, verdict):
    found = fit("", noisy(3 * X**power), lambda means: exponent(X, means), at_most=0.5)
    assert found.low < power < found.high < found.low + 0.01
    assert found.verdict == verdict


def test_the_fit_of_a_mean_has_the_interval_of_a_table():
    samples = xr.DataArray(np.random.default_rng(1).lognormal(size=64), dims="seed")
    expected = jc.table(samples).iloc[0, :3].tolist()
    for found in (fit("", samples), fit("", samples, lambda means: means)):
        assert [found.value, found.low, found.high] == pytest.approx(expected)
        assert found.verdict == ""


def test_the_interval_of_a_ratio_matches_the_delta_method():
    samples = noisy(axis("x", [3.0, 2.0]), seeds=2000)
    found = fit("", samples, lambda means: ratio(means.isel(x=0), means.isel(x=1)))
    above, below = samples.values
    error = stats.sem(above - found.value * below) / below.mean()
    assert found.value == pytest.approx(above.mean() / below.mean())
    assert found.high - found.low == pytest.approx(2 * 1.961 * error, rel=1e-3)


def test_the_largest_mean_allows_for_a_runner_up_with_a_wide_interval():
    found = fit("", xr.DataArray([[10, 10, 10.5, 9.5], [3, 15, 3, 15]], dims=("x", "seed")))
    assert found.value == 10
    assert found.high == pytest.approx(stats.ttest_1samp([3, 15] * 2, 0).confidence_interval().high)


def test_no_failure_in_16_seeds_does_not_bear_out_a_rate_under_a_twentieth():
    never = xr.DataArray(np.zeros(128, bool), dims="seed")
    assert fit("", never[:16], at_most=0.05).verdict == INCONCLUSIVE
    assert fit("", never, at_most=0.05).verdict == BORNE_OUT


def test_an_exponent_of_means_that_may_be_negative_settles_nothing():
    found = fit("", noisy(X**0, spread=30), lambda means: exponent(X, means), at_most=99)
    assert found.verdict == INCONCLUSIVE


def test_a_full_run_reports_its_verdict_and_a_quick_one_none(tmp_path):
    data = band_table(noisy(axis("episode", [100, 1000])), "").assign(learner="a")
    addition = Addition("It grows.", [Fit("growth", 3, 2.5, 3.5, at_least=1)])
    finding = Finding(data, [Fit("growth", 3, 2.5, 3.5, at_most=2)], "", addition=addition)

    def written(quick):
        report.write_finding(tmp_path, "additive", finding, Lab(tmp_path, quick, None, None))
        return (tmp_path / "report.md").read_text("utf-8")

    full, quick = written(quick=False), written(quick=True)
    assert "*borne out* if the whole" in full
    assert "**Verdict: not borne out.**" in full
    assert full.splitlines()[4:7] == [
        f"| [additive](#additive) | {additive.CLAIM} | not borne out |",
        "| [additive](#additive) | Our addition: It grows. | borne out |",
        "",
    ]
    assert "3.00 ± 0.50" in quick
    assert "borne out" not in quick + report.outcome(finding.fits, quick=True)


def clean(holds):
    episodes, gaps = axis("episode", np.logspace(4, 10, 13)), axis("gap", np.logspace(-6, -1, 11))
    return clean_regret.fit_rule(
        "", noisy(np.minimum(gaps * episodes, 20 / gaps ** (1 if holds else 4)))
    )


def added(holds):
    extra = 100 * axis("episode", [1e4, 1e5]) ** (0 if holds else 0.5)
    return [additive.fit_rule("barbar-rl", noisy(extra))]


def combined(holds):
    rewards, moves = (axis(name, [0, 1e2, 1e3, 1e4]) for name in ("rewards", "transitions"))
    return reward_vs_transition.fit_rule(
        noisy((1 + moves) * (moves + rewards ** (1 if holds else 2)))
    )


def tolerated(holds):
    cost = xr.DataArray(
        [[1 if holds else 3, 50]],
        {"learner": ["ftrl-known"], "corrupted": ["rewards", "transitions"]},
    )
    return reward_only.fit_rule(noisy(100 + cost * axis("budget", [0, 1000])))


STRENGTHS = axis("strength", [1, 0.1, 0.01])


def harm_by_strength(at_budget, at_count):
    deepened = noisy(STRENGTHS**at_count).assign_coords(corruption=5 * STRENGTHS)
    from_above = fine_measure.fits_from_above("", noisy(STRENGTHS**at_budget), deepened)
    return [*from_above, fine_measure.fit_from_below("", deepened)]


def spread_thin(holds):
    return harm_by_strength(0 if holds else -1, 1)


@pytest.mark.parametrize(("power", "ratios"), [(0, [100, 10]), (1, [1, 1]), (2, [0.1, 0.01])])
def test_at_a_fixed_count_only_harm_that_follows_the_budget_passes(power, ratios):
    fits = harm_by_strength(0, power)
    assert [each.value for each in fits[1:]] == pytest.approx(ratios, rel=0.06)
    assert overall(fits[:2]) == (BORNE_OUT if power >= 1 else NOT_BORNE_OUT)
    assert overall(fits) == (BORNE_OUT if power == 1 else NOT_BORNE_OUT)


def recovered(holds):
    gaps = xr.DataArray([0, 0.2, 0.6], dims="arm")
    estimates = noisy(gaps * (1 if holds else 2), spread=0.1)
    return bandit_warm_up.fit_rule(estimates, noisy(xr.DataArray(0.95), spread=0.01), gaps)


def listed(holds):
    policies = axis("policies", [8, 64, 512])
    powers = xr.DataArray([1, 0.1 if holds else 0.8], {"learner": ["barbar", "barbar-rl"]})
    return naive_extension.fit_rule(noisy(policies**powers), noisy(policies**0.1))


def estimated(holds):
    """At the last two budgets the allowance is 0.1 + 2 * 1000 / 5000 = 0.5, and 0.9."""
    errors = [[[0.05, 0.05, 0.47 if holds else 0.53, np.nan]]]
    names = {"method": ["ESTALL"], "attack": ["any"], "budget": [0, 100, 1000, 2000]}
    found = xr.Dataset({"error": noisy(xr.DataArray(errors, names), 0.01), "episodes": 5000})
    return estall.fit_rule(found.assign(spent=found.budget))


def test_an_error_within_the_allowance_still_counts_as_misleading():
    *_, over_epsilon, multiple = estimated(holds=True)
    assert (over_epsilon.value, over_epsilon.verdict) == (pytest.approx(1), "")
    assert multiple.value == pytest.approx((0.47 - 0.1) * 5, abs=0.005)


@pytest.mark.parametrize(
    "judged", [clean, added, combined, tolerated, spread_thin, recovered, listed, estimated]
)
def test_each_claim_can_go_either_way(judged):
    assert overall(judged(holds=True)) == BORNE_OUT
    assert overall(judged(holds=False)) == NOT_BORNE_OUT


def test_the_league_ranks_by_the_geometric_mean_and_shows_each_learners_best_setting():
    """1 + regret is 1 and 100 for `a`, 8 and 8 at its other setting, and 2 and 18 for `b`."""
    means = {"a": [0, 99], "a:scale=2": [7, 7], "b": [1, 17], "c": [0, np.nan]}
    rows = pd.DataFrame({"learner": np.repeat(list(means), 2), "mean": np.ravel([*means.values()])})
    scores = league.standings(rows)
    assert scores.index.tolist() == ["b", "a:scale=2", "c"]
    assert scores.tolist() == pytest.approx([6, 8, np.inf])
