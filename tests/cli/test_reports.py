import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxcorrl as jc

STORED = Path(__file__).parent.parent / "stored/v1/results"


@pytest.fixture
def results(tmp_path):
    return jc.load(shutil.copytree(STORED, tmp_path / "results"))


@pytest.mark.parametrize(
    ("arguments", "file", "beginning"),
    [
        ("", "results/regret.png", b"\x89PNG"),
        ("--x adversary.stop --format PDF", "results/regret-by-adversary_stop.pdf", b"%PDF"),
        (
            "--y corrupted_episodes --x learner",
            "results/corrupted_episodes-by-learner.png",
            b"\x89",
        ),
        (
            "--x corruption --over adversary.stop --linear",
            "results/regret-by-corruption-over-adversary.stop.png",
            b"\x89",
        ),
        ("--quantiles --log --where adversary_stop=1e1 --out a/b.svg", "a/b.svg", b"<?xml"),
    ],
)
def test_plot_writes_each_format(results, command, tmp_path, arguments, file, beginning):
    assert command(f"plot results {arguments}")[0] == 0
    assert (tmp_path / file).read_bytes().startswith(beginning)


def test_lines_are_means_or_medians_over_seeds(results):
    last = results.regret.values[1, :, :, -1]
    for quantiles, expected in ((False, last.mean(1)), (True, np.median(last, 1))):
        line = jc.plot(results, "adversary.stop", quantiles=quantiles).axes[0].lines[1]
        np.testing.assert_allclose(line.get_xydata(), np.c_[results.adversary_stop, expected], 1e-6)


def test_table_prints_a_row_for_each_cell(results, command):
    rows = [line.split("|") for line in command("table results")[1].splitlines()[2:]]
    means = [float(row[4].split()[0].replace(",", "")) for row in rows]
    np.testing.assert_allclose(means, results.regret[..., -1].mean("seed").values.ravel(), 0.06)


def test_table_takes_the_nearest_record_and_says_which(results, command):
    record = results.episode.values[-2]
    status, printed, errors = command(f"table results --where episode={record + 0.25}")
    assert status == 0
    assert f"the nearest record is taken, {record:,.0f}" in errors
    mean = float(printed.splitlines()[2].split("|")[4].split()[0])
    assert mean == pytest.approx(results.regret.values[0, 0, :, -2].mean(), rel=0.06)


def test_a_table_is_printed_without_the_heavy_imports():
    code = (
        "import sys; from jaxcorrl.cli import reports; import jaxcorrl as jc; "
        f"reports.print_summary(results := jc.load({str(STORED)!r})); print(jc.table(results)); "
        "print({'matplotlib', 'scipy.stats', 'jaxcorrl.engines'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("set()\n")


@pytest.mark.parametrize("kind", ["markdown", "latex", "text"])
def test_each_format_of_the_table_says_what_its_seeds_could_miss(results, command, kind):
    printed = command(f"table results --format {kind}")[1]
    assert "settled" in printed
    assert f"{100 * (1 - 0.05 ** (1 / results.sizes['seed'])):.0f}%" in printed.replace("\\", "")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plot results --x adversary_stp", "did you mean 'adversary_stop'"),
        ("plot results --out a.jpeg", "choose from png, pdf, svg"),
        ("table results --where adversary_stop=3", "has no 3"),
        ("table elsewhere", "there is no elsewhere"),
    ],
)
def test_bad_requests_get_one_line(results, command, line, message):
    status, _, errors = command(line)
    assert (status, errors.count("\n")) == (2, 1)
    assert message in errors


def test_odd_labels_stay_text_everywhere(command, tmp_path):
    labels = ["=1+1", "$x_$", "../a/b", "_[5%]|"]
    learners = [{"name": "uniform", "label": label} for label in labels]
    jc.sweep(mdp="bandit", learners=learners, episodes=9, seeds=6, out=tmp_path / "results")
    assert pd.read_csv(tmp_path / "results/summary.csv").learner.tolist() == ["'=1+1", *labels[1:]]
    assert jc.load(tmp_path / "results").learner.values.tolist() == labels
    # One learner under two labels: seeds differ, and each pairs with itself.
    assert jc.table(tmp_path / "results").eval("high > low").all()
    assert jc.compare(tmp_path / "results", *labels[:2]).iloc[0, :5].tolist() == [0, 0, 0, 1, 6]

    assert command("plot results --format svg")[0] == 0
    drawing = (tmp_path / "results/regret.svg").read_text("utf-8")
    assert all(f"{label} -->" in drawing for label in labels)
    latex = command("table results --format latex")[1]
    assert all(text in latex for text in ("=1+1", r"\$x\_\$", r"\_[5\%]\textbar{}"))
    assert r"\_\[5%\]\|" in command("table results")[1]
    written = {path.name for path in tmp_path.rglob("*")} - {".lock"}
    assert written == {"results", "results.nc", "summary.csv", "regret.png", "regret.svg"}
