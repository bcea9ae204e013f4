import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from sweep_results import BUDGET, made_up, two_learners

import jaxcorrl as jc
from jaxcorrl.results.summary import summarise


def last(results, learner, budget, mdp="river", name="regret"):
    return results[name].sel(mdp=mdp, learner=learner, adversary_reward_budget=budget).values[:, -1]


def test_a_table_holds_students_intervals_and_averages_only_over_seeds():
    results = made_up()
    table = jc.table(results, rows="learner", columns=BUDGET)
    assert table.index.tolist() == list(itertools.product(["ucb", "uniform"], ["river", "lake"]))
    assert table["mean"].columns.tolist() == [100, 0, 1000]
    for (learner, mdp), budget in itertools.product(table.index, [0, 100, 1000]):
        seeds = last(results, learner, budget, mdp)
        expected = [seeds.mean(), *stats.ttest_1samp(seeds, 0).confidence_interval()]
        found = [table[part].loc[(learner, mdp), budget] for part in ("mean", "low", "high")]
        assert found == pytest.approx(expected)


def test_episodes_can_be_named_and_an_array_stands_for_a_variable():
    results, where = made_up(), {"mdp": "lake", BUDGET: 1e2, "learner": "uniform"}
    rate = results.regret / results.episode
    expected = rate.sel(mdp="lake", adversary_reward_budget=100, learner="uniform").mean("seed")
    np.testing.assert_allclose(jc.table(rate, "episodes", where=where)["mean"], expected)
    assert jc.table(rate, where=where | {"episode": 10})["mean"].item() == pytest.approx(
        expected[0]
    )
    backwards = rate.isel(episode=slice(None, None, -1))
    assert jc.table(backwards, where=where)["mean"].item() == pytest.approx(expected[-1])
    assert jc.table(results.sel(learner="ucb"), "learner").index[0][0] == "ucb"


def test_where_takes_the_nearest_record_and_says_which():
    results = made_up()
    for read in (jc.table, lambda x, where: jc.compare(x, "ucb", "uniform", where=where)):
        with pytest.warns(UserWarning, match="episode 700 was not recorded.* 1,000") as said:
            near = read(results, where={"episode": 700})
        assert said[0].filename == __file__
        assert near.equals(read(results, where={"episode": 1000}))
        assert "at episode 1,000" in repr(near)


def test_excess_regret_is_above_the_same_seeds_clean_run():
    results = made_up()
    table = jc.table(results, ["mdp", "learner", BUDGET], variable="excess_regret")
    for (mdp, learner, budget), row in table.iterrows():
        excess = last(results, learner, budget, mdp) - last(results, learner, 0, mdp)
        reach = stats.t.ppf(0.975, 7) * stats.sem(excess)
        assert row.tolist()[:3] == pytest.approx(excess.mean() + np.array([0, -reach, reach]))


def test_the_clean_run_is_found_wherever_the_grid_has_it():
    """Here it takes two axes to name it, and the learner's own axis is no part of that."""
    axes = {"learner_scale": [1, 2], "adversary_blank": [5, 0], "adversary_lure": [7, 0, 9]}
    zeros = xr.DataArray(np.zeros((2, 2, 3, 2)), axes | {"seed": [0, 1]})
    blank, lure = zeros + zeros.adversary_blank, zeros + zeros.adversary_lure
    regret = zeros.learner_scale * (100 + zeros.seed + blank + lure)
    results = xr.Dataset(
        {"regret": regret, "reward_corruption": blank, "transition_corruption": lure}
    )
    spent = [12, 5, 14, 7, 0, 9]
    assert jc.table(results, variable="corruption")["mean"].tolist() == spent * 2
    excess = jc.table(results, variable="excess_regret")["mean"]
    assert excess.tolist() == [*spent, *(2 * each for each in spent)]


def test_an_audits_clean_run_and_its_variables_without_seeds_are_read():
    sweep = made_up().isel(episode=-1, mdp=0).rename(adversary_reward_budget="budget")
    clean = sweep.regret.sel(budget=0, drop=True)
    audit = sweep.sel(budget=[100, 1000]).assign(clean=clean, breakdown=("learner", [100, np.inf]))
    audit.attrs["audit"] = "a lower bound"
    expected = jc.table(sweep, variable="excess_regret", where={"budget": [100, 1000]})
    assert jc.table(audit, variable="excess_regret").equals(expected)
    assert jc.table(audit, variable="breakdown").formatted()["mean"].tolist() == ["100", "inf"]
    assert "more harm" in " ".join(repr(jc.table(audit)).split())
    assert jc.plot(audit).axes[0].lines[0].get_xdata().tolist() == [100, 1000]


def test_a_comparison_pairs_the_seeds():
    results = made_up(seeds=400)
    found = jc.compare(results, "ucb", "uniform", where={"mdp": "river", BUDGET: [0, 100]})
    assert found.index.tolist() == [0, 100]
    for budget, row in found.iterrows():
        ucb, uniform = (last(results, name, budget) for name in ("ucb", "uniform"))
        interval = stats.ttest_rel(ucb, uniform).confidence_interval()
        assert row.difference == pytest.approx((ucb - uniform).mean())
        assert [row.low, row.high] == pytest.approx(interval)
        assert row.p_value == pytest.approx(stats.ttest_rel(ucb, uniform).pvalue)
        assert np.ptp(interval) < np.ptp(stats.ttest_ind(ucb, uniform).confidence_interval()) / 5
    alone = jc.compare(results, "ucb", "uniform", where={"mdp": "river", BUDGET: 100})
    np.testing.assert_array_equal(alone.iloc[0], found.loc[100])


@pytest.mark.parametrize(("gap", "p_value"), [(0, 1), (2.5, 2 / 2**8)])
def test_a_constant_difference_is_its_own_interval(gap, p_value):
    values = xr.DataArray(np.arange(8) + np.c_[[gap, 0]], {"learner": ["a", "b"], "seed": range(8)})
    assert jc.compare(values, "a", "b").iloc[0, :5].tolist() == [gap, gap, gap, p_value, 8]


def test_few_seeds_are_not_passed_off_as_certainty():
    assert jc.table(made_up(seeds=1)).low.isna().all()
    with pytest.raises(jc.InputError, match="one seed"):
        jc.compare(made_up(seeds=1), "ucb", "uniform")
    agreeing = jc.compare(two_learners([3.5, 4.5, 5.5], [1, 2, 3]), "a", "b").iloc[0]
    assert (agreeing.difference, agreeing.p_value) == (2.5, 0.25)
    assert np.isnan([agreeing.low, agreeing.high]).all()


@pytest.mark.parametrize("hole", [np.nan, np.inf])
def test_a_seed_without_a_number_is_named_and_never_skipped(hole):
    results = made_up()
    results.regret[1, 0, 2, 5, -1] = hole
    for read, column in ((jc.table, "mean"), (lambda x: jc.compare(x, "ucb", "uniform"), "low")):
        with pytest.warns(UserWarning, match="mdp lake, learner ucb, adversary_reward_budget 1000"):
            assert (~np.isfinite(read(results)[column])).sum() == 1


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda x: jc.table(x, "adversary.reward_budgt"), "mean 'adversary_reward_budget'"),
        (lambda x: jc.table(x, "learner", "learner"), "named twice"),
        (lambda x: jc.table(x, variable="engine"), "does not hold numbers"),
        (lambda x: jc.table(x, variable="my_cots"), "mean 'my_cost'"),
        (lambda x: jc.table(x, where={BUDGET: 5}), "has no 5, only 100, 0, 1000"),
        (lambda x: jc.table(xr.concat([x.regret] * 2, "seed")), "the seed 0 twice"),
        (lambda x: jc.table(pd.DataFrame()), "got a DataFrame"),
        (lambda x: jc.table(x, where={"episode": 2e4}), "the records go up to 10,000"),
        (lambda x: jc.table(x, where={"episode": "last"}), "episode has no last"),
        (lambda x: jc.table(x, "mdp", over="mdp"), "named twice"),
        (lambda x: jc.table(x, over="mdp", where={"mdp": "lake"}), "at least two values of mdp"),
        (lambda x: jc.table(x, over=["mdp", BUDGET]), "one axis"),
        (lambda x: jc.table(x, over="seed"), "always averaged"),
        (lambda x: jc.table(x, over="episode"), "must name a sample"),
        (
            lambda x: jc.table(x.isel(adversary_reward_budget=[0, 2]), variable="excess_regret"),
            "needs a clean run",
        ),
        (lambda x: jc.compare(x, "ucb", "ucb"), "both ucb"),
        (lambda x: jc.compare(x, "ucb", "unifrom"), "mean 'uniform'"),
    ],
)
def test_a_bad_request_is_refused_by_name(read, message):
    with pytest.raises(jc.InputError, match=message):
        read(made_up())


def test_the_summary_ends_with_the_corrupted_samples_if_they_were_counted():
    results = made_up()
    summary = summarise(results.assign(corrupted_samples=results.corrupted_episodes * 2))
    assert summary.columns.tolist() == [*summarise(results), "corrupted_samples"]
    assert summary.corrupted_samples.tolist() == [50, 0, 500] * 4


def test_the_summary_gives_the_worst_seeds_number():
    results = made_up().isel(seed=slice(2, None))
    results.regret[0, 0, 0, 3, -1], results.regret[0, 0, 1, 1, -1] = 1e9, np.nan
    expected = 2 + results.regret.values[..., -1].argmax(-1).ravel()
    assert expected[:2].tolist() == [5, 3]
    assert summarise(results).worst_seed.tolist() == expected.tolist()
