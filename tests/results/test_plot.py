import re

import matplotlib
import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats
from sweep_results import BUDGET, MODELS, ODD, made_up, shaped

import jaxcorrl as jc
from jaxcorrl.figures.style import line_styles
from jaxcorrl.results.summary import summarise


def has_only_true_type(path):
    return b"/FontFile2" in path.read_bytes() and b"/Type3" not in path.read_bytes()


@pytest.mark.parametrize("quantiles", [False, (0.25, 0.9)])
def test_lines_and_bands_are_over_seeds_alone(quantiles):
    results = made_up()
    figure = jc.plot(results, BUDGET, "my_cost", quantiles=quantiles)
    assert [axes.get_title() for axes in figure.axes] == ["river", "lake"]
    seeds = results.my_cost.values[1, 1, [1, 0, 2], :, -1]
    expected = [seeds.mean(1), *stats.ttest_1samp(seeds, 0, axis=1).confidence_interval()]
    centre, *edges = np.quantile(seeds, [0.5, *quantiles], 1) if quantiles else expected
    np.testing.assert_allclose(figure.axes[1].lines[1].get_xydata(), np.c_[[0, 100, 1000], centre])
    outline = figure.axes[1].collections[1].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose(np.unique(outline), np.sort(np.ravel(edges)))


def test_points_can_stand_at_the_corruption_that_was_spent():
    results = shaped(["river"], ["a", "b"], [10_000, 0, 100])
    axes = jc.plot(results, "corruption", "excess_regret").axes[0]
    spent, regret = (
        results[x].values[0, 1, [1, 2, 0], :, -1] for x in ("reward_corruption", "regret")
    )
    assert spent[-1].max() < 6000
    expected = np.c_[spent.mean(1), (regret - regret[0]).mean(1)]
    np.testing.assert_allclose(axes.lines[1].get_xydata(), expected)
    bar = axes.collections[-1].get_segments()[-1][:, 0]
    np.testing.assert_allclose(bar, stats.ttest_1samp(spent[-1], 0).confidence_interval())
    over_time = jc.plot(results, "corruption", along="episode", where={BUDGET: 100}).axes[0]
    expected = results.reward_corruption.values[0, 1, 2].mean(0)
    np.testing.assert_allclose(over_time.lines[1].get_xdata(), expected)


def test_a_plot_over_models_has_the_tables_intervals():
    results = shaped(MODELS, ["a"], [0, 100])
    figure, table = jc.plot(results, BUDGET, over="mdp"), jc.table(results, over="mdp")
    [axes] = figure.axes
    assert set(axes.collections[0].get_paths()[0].vertices[:, 1]) == {*table.low, *table.high}
    assert "7 models and 8 seeds" in figure.legends[0].get_title().get_text()


def test_axes_turn_logarithmic_where_linear_ones_would_hide_something():
    def scales(results, *arguments, **options):
        axes = jc.plot(results, *arguments, **options).axes[0]
        return axes.get_xscale(), axes.get_yscale()

    wide = shaped(["river"], ["a"], [0, 1e2, 1e5, 1e9], 1e10)
    assert scales(wide, BUDGET) == ("symlog", "log")
    assert -100 < jc.plot(wide, BUDGET).axes[0].get_xlim()[0] < 0
    assert scales(wide, BUDGET, log=False) == ("linear", "linear")
    unlike = made_up().regret * xr.DataArray([1, 1000], dims="mdp")
    assert scales(unlike, BUDGET) == ("linear", "log")
    assert scales(unlike, BUDGET, share=False) == ("linear", "linear")


def test_in_the_users_axes_other_axes_are_lines_and_the_file_has_true_type(tmp_path):
    figure, before = Figure(), dict(matplotlib.rcParams.copy())
    axes = figure.subplots()
    assert jc.plot(made_up(), BUDGET, ax=axes, out=tmp_path / "a/b.pdf") is figure
    labels = [line.get_label() for line in axes.lines]
    assert labels == ["ucb, river", "ucb, lake", "uniform, river", "uniform, lake"]
    assert len({(line.get_marker(), line.get_linestyle()) for line in axes.lines}) == 4
    assert has_only_true_type(tmp_path / "a/b.pdf")
    assert dict(matplotlib.rcParams.copy()) == before
    with matplotlib.style.context("jaxcorrl.paper"):
        figure.savefig(tmp_path / "own.pdf")
    assert has_only_true_type(tmp_path / "own.pdf")


def test_a_new_figure_fits_a_column_and_has_no_title(tmp_path):
    learners = ["barbar-rl:policies=stationary,preset=practical,scale=0.125", "b", "c", "d"]
    figure = jc.plot(made_up(learners), where={"mdp": "lake", BUDGET: 0}, log=True)
    figure.savefig(tmp_path / "figure.pdf")
    assert has_only_true_type(tmp_path / "figure.pdf")
    assert re.search(rb"/MediaBox \[ 0 0 234 ", (tmp_path / "figure.pdf").read_bytes())
    figure.draw_without_rendering()
    box = figure.get_tightbbox()
    assert 0 <= box.x0 < box.x1 <= 3.25
    assert figure.get_suptitle() == figure.axes[0].get_title() == ""


def test_odd_labels_stay_text(tmp_path):
    results = made_up(ODD).rename(my_cost="$cost_1$ & 5%").sel(mdp="lake")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        jc.plot(results, BUDGET, "$cost_1$ & 5%", title="$a_b$", out=tmp_path / "figure.svg")
    drawing = (tmp_path / "figure.svg").read_text("utf-8")
    drawing = drawing.replace("&amp;", "&").replace("&lt;", "<")
    assert all(f"{label}</text>" in drawing for label in (*ODD, "$a_b$"))
    figure = jc.plot(results, "learner", "$cost_1$ & 5%", where={BUDGET: 0})
    assert figure.axes[0].get_xticklabels()[0].get_text() == r"\$5 & \$6"
    assert figure.axes[0].get_ylabel().startswith(r"\$cost_1\$ & 5%")


def test_the_labels_of_a_short_logarithmic_axis_do_not_overlap():
    results = made_up().assign_coords(adversary_reward_budget=[2000, 9000, 60_000])
    axes = Figure((2.5, 2)).subplots()
    jc.plot(results, BUDGET, log="x", where={"mdp": "lake"}, ax=axes).draw_without_rendering()
    low, high = axes.get_xlim()
    labels = axes.get_xticklabels(which="both")
    shown = [x for x in labels if x.get_text() and low <= x.get_position()[0] <= high]
    boxes = [label.get_window_extent() for label in shown]
    assert len(boxes) >= 2
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_each_tick_is_labelled_with_its_whole_value():
    figure = jc.plot(shaped(["river"], ["a"], [0], 3e10))
    figure.draw_without_rendering()
    shown = {x.get_position()[0]: x.get_text() for x in figure.axes[0].get_xticklabels()}
    assert [shown[x] for x in (0, 1e10, 2e10)] == ["0", "$10^{10}$", r"$2{\times}10^{10}$"]
    assert all(
        x.get_text() in ("", f"{x.get_position()[1]:,.0f}")
        for x in jc.plot(made_up().regret.isel(mdp=0) * 100, BUDGET).axes[0].get_yticklabels()
    )


def test_a_logarithmic_axis_keeps_zero_and_says_so():
    axes = jc.plot(made_up(), BUDGET, log=True, where={"mdp": "lake"}).axes[0]
    assert (axes.get_xscale(), axes.get_yscale()) == ("symlog", "log")
    assert axes.get_xlabel().endswith("\n(symlog: linear up to 100)")
    assert axes.get_xlim()[0] <= 0


def test_an_axis_of_corruption_says_its_unit():
    results = made_up()
    low, high = (results.policy_set_gap * 0 + x for x in (0, xr.DataArray([1, 0.002], dims="mdp")))
    scaled = results.assign(reward_low=low, reward_high=high)
    river, lake = jc.plot(scaled, BUDGET, "reward_corruption").axes
    assert river.get_xlabel() == "Reward budget\n(unit: 1 reward)"
    assert lake.get_xlabel() == "Reward budget\n(unit: 0.002 reward)"
    assert river.get_ylabel().endswith("\n(unit: reward range)")
    lake = jc.plot(scaled, BUDGET, "reward_corruption", share=False).axes[1]
    assert lake.get_ylabel().endswith("\n(unit: 0.002 reward)")
    for unknown, lines in ((results, None), (scaled, ["learner", "mdp"])):
        axes = jc.plot(unknown, BUDGET, lines=lines).axes[0]
        assert axes.get_xlabel().endswith("(unit: reward range)")
    assert summarise(scaled).reward_corruption_unit.tolist() == [1] * 6 + [0.002] * 6


def test_lines_differ_in_colour_and_in_grey():
    labels = ["thompson", "barbar-rl-cover", "ucbvi:scale=1", "ucbvi:scale=2", "barbar-rl", "mine"]
    styles = line_styles(labels)
    for key in ("color", "marker", "linestyle"):
        assert len({style[key] for style in styles.values()}) == len(labels)
    assert styles["barbar-rl"]["color"] == line_styles(["barbar-rl"])["barbar-rl"]["color"]
    assert len({(x["marker"], x["linestyle"]) for x in line_styles(range(40)).values()}) == 40


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "figure.jpeg"}, "choose from png, pdf, svg"),
        ({"ax": [1, 2]}, "ax must be"),
        ({"quantiles": (5, 95)}, r"quantiles\[0\] must be in"),
        ({"x": "coruption"}, "did you mean 'corruption'"),
        ({"x": "policy_set_gap"}, "only one has episode"),
        ({"along": BUDGET}, "already run along episode"),
        ({"log": "z"}, "unknown log"),
        ({"lines": "episode"}, "named twice"),
        ({"lines": "mdp"}, "30 panels, over the limit"),
    ],
)
def test_a_bad_request_is_refused_by_name(options, message):
    with pytest.raises(jc.InputError, match=message):
        jc.plot(made_up("abcdefghij"), **options)
