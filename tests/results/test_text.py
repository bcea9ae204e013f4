"""Labels and numbers reach the page as they are."""

import csv
import io
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from markdown_it import MarkdownIt
from sweep_results import BUDGET, LIKE_NUMBERS, ODD, made_up, two_learners

import jaxcorrl as jc
from jaxcorrl.results.frames import Frame
from jaxcorrl.results.summary import as_csv, summarise
from jaxcorrl.results.tables import readable


def rendered_cells(markdown):
    """The text of each cell, as an outside parser of Markdown reads it."""
    tokens = MarkdownIt().enable("table").parse(markdown)
    assert tokens[0].type == "table_open"
    inlines = (token.children for token in tokens if token.type == "inline")
    return ["".join(part.content for part in parts if part.type == "text") for parts in inlines]


def views(results):
    """Tables with the learners' labels in each place where one can stand."""
    one_cell = results.isel(mdp=0, adversary_reward_budget=0)
    flat = jc.table(one_cell)
    yield from (flat, flat.formatted(), flat["mean"], flat.reset_index(), flat[["mean"]].T)
    yield from (jc.table(results), jc.table(results, BUDGET, "learner"))


@pytest.mark.parametrize("labels", [LIKE_NUMBERS, ["a|b", "*c*", "nan"], ODD])
def test_labels_stay_text_in_markdown(labels):
    results = made_up(labels)
    for table in views(results):
        assert set(labels) <= set(rendered_cells(table.to_markdown()))
    assert set(labels) <= set(rendered_cells(readable(summarise(results)).markdown()))


def test_labels_that_look_like_numbers_stay_text_in_every_other_format():
    labels = [*LIKE_NUMBERS, "1e+05", "-1", "inf"]
    results = made_up(labels)
    for table in views(results):
        assert set(labels) <= set(table.to_latex().split())
        assert set(labels) <= set(repr(table).split())
        assert set(labels) <= set(re.split("[<>]", Frame(table)._repr_html_()))
    rows = csv.DictReader(io.StringIO(as_csv(summarise(results))))
    assert {row["learner"] for row in rows} == set(labels)
    axes = jc.plot(results, "learner", where={"mdp": "lake", BUDGET: 0}).axes[0]
    assert [tick.get_text() for tick in axes.get_xticklabels()] == labels


def test_a_notebook_neither_cuts_a_label_nor_reads_it_as_mathematics():
    table = jc.table(made_up(["$5 and $6", "long" * 20])).reset_index()
    assert "mathjax_ignore" in table._repr_html_()
    assert "long" * 20 in table._repr_html_()
    assert "long" * 20 in repr(table)


def test_swept_numbers_that_differ_have_labels_that_differ():
    budgets = [0.1 + 0.2, 12345678901.0, 12345678902.0]
    results = made_up().assign_coords(adversary_reward_budget=budgets)
    cells = rendered_cells(jc.table(results).to_markdown())
    assert {"0.3", "12345678901", "12345678902"} <= set(cells)


@pytest.mark.parametrize("seeds", [1, 3, 16])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_numbers_with_no_spread_print_as_they_are(seeds, kind):
    results = made_up("abc", seeds).isel(mdp=[0], adversary_reward_budget=[0])
    values = xr.DataArray([12.34, 12.26, 1234.567], dims="learner")
    results["regret"] = (0 * results.regret + values).astype(kind)
    table, expected = jc.table(results), ["12.34", "12.26", "1,234.567"]
    assert table.formatted()["mean"].tolist() == expected
    for markdown in (table["mean"].to_markdown(), readable(summarise(results)).markdown()):
        assert set(expected) <= set(rendered_cells(markdown))


@pytest.mark.parametrize(
    ("band", "text", "latex"),
    [
        ((12.345, 11.9, 12.79), "12.35 ± 0.44", r"$12.35 \pm 0.44$"),
        ((-14500.4, -14800, -14200.8), "-14,500 ± 300", r"$-14{,}500 \pm 300$"),
        ((3.14e15, 3e15, 3.28e15), "(3.14 ± 0.14)e+15", r"$(3.14 \pm 0.14) \times 10^{15}$"),
        ((2.0, 2 - 1e-9, 2 + 1e-9), "2", "$2$"),
        ((3.0, 2.5, 4.5), "3.0 [2.5, 4.5]", r"$3.0\ [2.5, 4.5]$"),
        ((3.0, 0, np.inf), "3 [0, inf]", r"$3\ [0, \infty]$"),
        ((7.5, np.nan, np.nan), "7.5", "$7.5$"),
        ((np.nan,) * 3, "-", "--"),
    ],
)
def test_an_estimate_is_rounded_as_its_interval_warrants(band, text, latex):
    frame = Frame([band], ["a"], ["mean", "low", "high"])
    assert frame.formatted()["mean"].item() == text
    assert text in repr(frame)
    assert rendered_cells(frame.to_markdown()) == ["", "mean", "a", text]
    assert f" & mean \\\\\n\\midrule\na & {latex} \\\\" in frame.to_latex()


def test_labels_stay_text_in_latex_also_after_pandas_has_worked_on_the_table():
    results = made_up(learners=ODD).sel(mdp="river")
    escaped = [r"\$5 \& \$6", r"\_top\_1\%", r"{}[a]\textbackslash{}b\textless{}\#-{}-c"]
    table = jc.table(results, "learner", BUDGET)
    for each in (table, table.iloc[::-1], table["mean"].T, jc.table(results, BUDGET, "learner")):
        assert all(text in each.to_latex() for text in (*escaped, "reward budget"))
    assert escaped[0] in table["mean"][0].to_latex()
    assert "$C$ &" in table.rename(index={ODD[0]: "$C$"}).to_latex(escape=False)
    assert escaped[0] in jc.compare(results.sel(adversary_reward_budget=0), *ODD[:2]).to_latex()
    mean = table["mean"].loc[ODD[0], 0]
    assert f"${mean:.3f} " in table.to_latex(float_format="%.3f")
    assert f" {mean:.3f} " in table.to_markdown(floatfmt=".3f")


def test_headings_are_words_and_nothing_is_hidden():
    results = made_up(["learner_a", "b"]).rename(mdp="mdp_seed")
    flat, paired = jc.table(results), jc.compare(results, "learner_a", "b")
    with pd.option_context("display.width", 30, "display.max_columns", 2, "display.max_rows", 4):
        for table, headings in (
            (flat, ["regret", "unsettled", "learner_a"]),
            (flat.reset_index(), ["regret", "unsettled", "learner_a"]),
            (jc.table(results, BUDGET, "learner"), ["learner_a"]),
            (jc.table(results, "learner", BUDGET), ["1000"]),
            (paired, ["difference", "p-value", "seeds", "unsettled first", "unsettled second"]),
        ):
            for text in (repr(table), table._repr_html_(), table.to_markdown(), table.to_latex()):
                text = text.replace("\\_", "_")
                assert all(
                    x in text for x in (*headings, "reward budget", "model seed", "could miss")
                )
                assert "..." not in text
                assert "_" not in re.sub("learner_a|<.*?>|text-align", "", text)
    assert "reward budget" in readable(summarise(results)).headings


def test_a_printed_table_says_what_it_holds():
    def note(table):
        return " ".join(repr(table).split())

    results = made_up()
    assert "Regret at episode 10,000. Means of 8 seeds, with 95%" in note(jc.table(results))
    paired = jc.compare(results, "ucb", "uniform", over="mdp")
    assert "ucb less uniform, seed by seed. Means of 2 models and 8 seeds" in note(paired)
    assert "treat both as random" in note(paired)
    assert "egret" not in jc.table(results.regret / results.episode).to_markdown()


@pytest.mark.parametrize("best", ["min", "max"])
def test_the_best_learner_of_each_setting_can_be_bold(best):
    results = made_up("abc")
    means = results.regret.isel(episode=-1).mean("seed")
    expected = sorted(f"{x:.4f}" for x in getattr(means, best)("learner").values.ravel())
    grid = jc.table(results, "learner", BUDGET)
    flat, across = jc.table(results), jc.table(results, BUDGET, "learner")
    for table in (grid, grid["mean"], grid.reset_index(), flat, flat.reset_index(), across):
        latex = table.to_latex(bold=best, float_format="%.4f")
        assert sorted(re.findall(r"\\textbf\{\\boldmath \$([\d.]+)", latex)) == expected
        markdown = table.to_markdown(bold=best, floatfmt=".4f")
        assert sorted(re.findall(r" \*\*([\d.]+)", markdown)) == expected
    assert "textbf" not in grid.to_latex()
    with pytest.raises(jc.InputError, match="choose from min, max"):
        grid.to_latex(bold="best")


@pytest.mark.parametrize(
    ("first", "text", "latex"),
    [
        ([2.5] * 8, "≤ 0.0079", r"$\le 0.0079$"),  # Eight signs agree once in 128 times.
        ([2.5] * 4000, "< 0.0001", "$< 0.0001$"),
        (100 + np.arange(8) / 7, "< 0.0001", "$< 0.0001$"),
        ([1.5, 4.5], "0.295", "$0.295$"),  # t = 2 with one degree of freedom.
    ],
)
def test_a_p_value_at_its_floor_is_shown_as_a_bound(first, text, latex):
    paired = jc.compare(two_learners(first, 0), "a", "b")
    assert paired.formatted("%.1f").p_value.item() == text
    assert text in repr(paired)
    assert latex in paired.to_latex()


def test_only_what_a_spreadsheet_would_run_gets_an_apostrophe():
    labels = ["=1+1", " @a", "-2+3", "-1\n=2", "-1e5", "+5", "a=b"]
    _, *rows = csv.reader(io.StringIO(as_csv(pd.DataFrame({"label": labels}))))
    assert [row[0] for row in rows] == [f"'{x}" for x in labels[:4]] + labels[4:]


@pytest.mark.parametrize("learners", [["ucb", "x"], ["barbar-rl:policies=stationary," * 2, "x"]])
def test_the_commands_table_keeps_every_number_and_label_whole_in_80_columns(learners):
    table = readable(summarise(made_up(learners).pipe(lambda x: x.assign(regret=x.regret * 4321))))
    lines = table.text(80).splitlines()
    assert max(map(len, lines)) <= 80
    words = " ".join(" ".join(lines).replace(";", "").split())
    for row in table.rows:
        above, numbers, _ = words.partition(" ".join(row[table.words :]))
        assert numbers
        assert next(word for word in above.split()[::-1] if word in learners) == row[1]
