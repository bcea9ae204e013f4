import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from sweep_results import BUDGET, ODD, made_up

import jaxcorrl as jc
from jaxcorrl.results.frames import Frame
from jaxcorrl.results.summary import summarise
from jaxcorrl.results.tables import readable


def last(results, learner, budget, mdp="river", name="regret"):
    return results[name].sel(mdp=mdp, learner=learner, adversary_reward_budget=budget).values[:, -1]


def test_a_table_holds_students_intervals_and_averages_only_over_seeds():
    results = made_up()
    table = jc.table(results, rows="learner", columns=BUDGET, variable="my_cost")
    assert table.index.tolist() == list(itertools.product(["ucb", "uniform"], ["river", "lake"]))
    assert table["mean"].columns.tolist() == [100, 0, 1000]
    for (learner, mdp), budget in itertools.product(table.index, [0, 100, 1000]):
        seeds = last(results, learner, budget, mdp, "my_cost")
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


@pytest.mark.parametrize(
    ("band", "text", "latex"),
    [
        ((12.345, 11.9, 12.79), "12.35 ± 0.44", r"$12.35 \pm 0.44$"),
        ((-14500.4, -14800, -14200.8), "-14,500 ± 300", r"$-14{,}500 \pm 300$"),
        ((3.14e15, 3e15, 3.28e15), "(3.14 ± 0.14)e+15", r"$(3.14 \pm 0.14) \times 10^{15}$"),
        ((2.0, 2 - 1e-9, 2 + 1e-9), "2.0000 ± 0.0000", r"$2.0000 \pm 0.0000$"),
        ((3.0, 2.5, 4.5), "3.0 [2.5, 4.5]", r"$3.0\ [2.5, 4.5]$"),
        ((7.5, np.nan, np.nan), "7.5", "$7.5$"),
        ((np.nan,) * 3, "-", "--"),
    ],
)
def test_an_estimate_is_rounded_as_its_interval_warrants(band, text, latex):
    frame = Frame([band], ["a"], ["mean", "low", "high"])
    assert frame.formatted()["mean"].item() == text
    assert text in repr(frame)
    assert f" & mean \\\\\n\\midrule\na & {latex} \\\\" in frame.to_latex()


def test_labels_stay_text_in_latex_also_after_pandas_has_worked_on_the_table():
    results = made_up(learners=ODD).sel(mdp="river")
    escaped = [r"\$5 \& \$6", r"\_top\_1\%", r"{}[a]\textbackslash{}b\textless{}\#-{}-c"]
    table = jc.table(results, "learner", BUDGET)
    for each in (table, table.iloc[::-1], table["mean"].T, jc.table(results, BUDGET, "learner")):
        assert all(text in each.to_latex() for text in (*escaped, r"adversary\_reward\_budget"))
    assert "$C$ &" in table.rename(index={ODD[0]: "$C$"}).to_latex(escape=False)
    assert escaped[0] in jc.compare(results.sel(adversary_reward_budget=0), *ODD[:2]).to_latex()
    assert f"${last(made_up(ODD), ODD[0], 0).mean():.3f} " in table.to_latex(float_format="%.3f")


def test_a_comparison_pairs_the_seeds():
    results = made_up(seeds=400)
    found = jc.compare(results, "ucb", "uniform", where={"mdp": "river", BUDGET: [0, 100]})
    assert found.index.tolist() == [0, 100]
    for budget, row in found.iterrows():
        ucb, uniform = (last(results, name, budget) for name in ("ucb", "uniform"))
        interval = stats.ttest_rel(ucb, uniform).confidence_interval()
        assert row.difference == pytest.approx((ucb - uniform).mean())
        assert [row.low, row.high] == pytest.approx(interval, abs=0.04 * np.ptp(interval))
        assert np.ptp(interval) < np.ptp(stats.ttest_ind(ucb, uniform).confidence_interval()) / 5
    alone = jc.compare(results, "ucb", "uniform", where={"mdp": "river", BUDGET: 100})
    np.testing.assert_array_equal(alone.iloc[0], found.loc[100])


def test_the_p_value_counts_the_flips_of_sign():
    results = made_up().sel(mdp="lake", learner="ucb")
    results["regret"] -= results.regret.mean("seed") * 0.999
    gaps = (results.regret[2] - results.regret[0]).values[:, -1]
    flipped = np.array(list(itertools.product([1, -1], repeat=len(gaps)))) @ gaps
    found = jc.compare(results, 1000, 100, along=BUDGET)
    assert found.p_value.item() == pytest.approx(np.mean(abs(flipped) >= abs(gaps.sum()) - 1e-9))


@pytest.mark.parametrize(("gap", "p_value"), [(0, 1), (2.5, 2 / 2**8)])
def test_a_constant_difference_is_its_own_interval(gap, p_value):
    values = xr.DataArray(np.arange(8) + np.c_[[gap, 0]], {"learner": ["a", "b"], "seed": range(8)})
    assert jc.compare(values, "a", "b").iloc[0].tolist() == [gap, gap, gap, p_value, 8]


def test_few_seeds_are_not_passed_off_as_certainty():
    assert jc.table(made_up(seeds=1)).low.isna().all()
    with pytest.raises(jc.InputError, match="one seed"):
        jc.compare(made_up(seeds=1), "ucb", "uniform")
    with pytest.warns(UserWarning, match="3 seeds cannot show"):
        assert (jc.compare(made_up(seeds=3), "ucb", "uniform").p_value >= 0.25).all()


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
        (lambda x: jc.compare(x, "ucb", "ucb"), "both ucb"),
        (lambda x: jc.compare(x, "ucb", "unifrom"), "mean 'uniform'"),
    ],
)
def test_a_bad_request_is_refused_by_name(read, message):
    with pytest.raises(jc.InputError, match=message):
        read(made_up())


def test_the_summary_gives_the_worst_seeds_number():
    results = made_up().isel(seed=slice(2, None))
    results.regret[0, 0, 0, 3, -1], results.regret[0, 0, 1, 1, -1] = 1e9, np.nan
    expected = 2 + results.regret.values[..., -1].argmax(-1).ravel()
    assert expected[:2].tolist() == [5, 3]
    assert summarise(results).worst_seed.tolist() == expected.tolist()


@pytest.mark.parametrize("learners", [["ucb", "x"], ["barbar-rl:policies=stationary," * 2, "x"]])
def test_the_commands_table_keeps_every_number_and_label_whole_in_80_columns(learners):
    table = readable(summarise(made_up(learners).pipe(lambda x: x.assign(regret=x.regret * 4321))))
    lines = table.text(80).splitlines()
    assert max(map(len, lines)) <= 80
    for row in table.rows:
        [at] = [i for i, line in enumerate(lines) if line.split()[-6:] == list(row[-6:])]
        above = next((line for line in lines[at::-1] if "learner " in line), "")
        assert row[1] in lines[at].split() + above.replace(";", "").split()
