import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from jaxcorrl.claims import catalogue, claim, league
from jaxcorrl.sweeps.experiment import make_experiment
from jaxcorrl.sweeps.names import look_up

DOCS = Path(__file__).parents[2] / "docs/claims"


@pytest.mark.slow
def test_a_quick_figure_is_written_with_its_data_and_is_not_played_twice(
    command, tmp_path, monkeypatch
):
    small = {"learners": ["barbar", "ucb"], "episodes": 20_000, "seeds": 4}
    fields = claim.Lab.fields
    monkeypatch.setattr(claim.Lab, "fields", lambda *arguments: fields(*arguments) | small)
    status, printed, _ = command("figures bandit-warm-up --quick")
    assert status == 0
    out = tmp_path / "figures"
    report, data = (out / "report.md").read_text("utf-8"), pd.read_csv(out / "bandit-warm-up.csv")
    assert (out / "bandit-warm-up.pdf").read_bytes().startswith(b"%PDF")
    assert all(words in report for words in ("upper bounds", "at most 0.5", "quick run"))
    assert not re.search("borne out|inconclusive", report + printed)
    shares = data[data.measure == "share of pulls"].groupby("epoch")["mean"].sum()
    assert shares.tolist() == pytest.approx([1] * len(shares))

    monkeypatch.setattr("jaxcorrl.sweeps.tiles.play", None)
    assert command("figures bandit-warm-up --quick")[0] == 0
    assert (out / "report.md").read_text("utf-8") == report


@pytest.mark.parametrize("quick", [False, True])
def test_every_experiment_file_is_valid(tmp_path, quick):
    lab = claim.Lab(tmp_path, quick, None, None)
    for name in claim._read("quick").keys() - {"league"}:
        experiment = make_experiment(None, {"mdp": "bandit"} | lab.fields(name))
        assert (experiment.seeds <= 32 and experiment.seeds < claim._read(name)["seeds"]) == quick


def test_a_wrong_name_or_a_users_own_report_stops_it(command, tmp_path):
    assert "did you mean 'league'" in command("figures leage")[2]
    (tmp_path / "report.md").write_text("mine")
    assert "--overwrite" in command("figures --out .")[2]
    assert (tmp_path / "report.md").read_text() == "mine"


@pytest.mark.slow
def test_a_published_value_stands_beside_ours_in_a_report_of_its_own(
    command, tmp_path, monkeypatch
):
    fields = claim.Lab.fields

    def ucb_only(lab, name):
        return fields(lab, name) | {"learners": fields(lab, name)["learners"][-1:]}

    monkeypatch.setattr(claim.Lab, "fields", ucb_only)
    monkeypatch.setattr(catalogue, "PUBLISHED", {"zimmert-seldin": None})
    (tmp_path / "report.md").write_text("mine")
    assert command("figures --published --quick --out .")[0] == 0
    data = pd.read_csv(tmp_path / "zimmert-seldin.csv")
    assert data.published.tolist() == [287, 414, 395, 245]
    assert (abs(data["mean"] - data.published) < 4.5 * data.standard_error).all()
    report = (tmp_path / "published.md").read_text("utf-8")
    assert "| UCB1, gap 1/4 " in report
    assert "borne out" not in report
    assert "--overwrite" in command("figures --out .")[2]
    assert (tmp_path / "report.md").read_text() == "mine"


@pytest.mark.parametrize("name", catalogue.FIGURES)
def test_each_figure_of_the_manual_can_be_drawn_from_its_data(name):
    figure = catalogue.FIGURES[name].figure(pd.read_csv(DOCS / f"{name}.csv"))
    assert not figure.get_suptitle()
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if axis.get_scale() == "symlog" and axis.get_label_text():
            assert "symlog" in axis.get_label_text()
    assert b"/Type3" not in (DOCS / f"{name}.pdf").read_bytes()


@pytest.mark.parametrize("name", ["additive", "ambush", "reward-only", "naive-extension"])
def test_the_data_of_the_manual_are_of_the_learners_that_the_command_plays(name):
    files = (claim._read(file) for file in claim._read("quick") if file.startswith(name))
    played = {learner for fields in files for learner in fields["learners"]}
    assert set(pd.read_csv(DOCS / f"{name}.csv").learner) == played


def test_the_league_in_the_manual_has_every_round_and_setting():
    fields, data = claim._read("league"), pd.read_csv(DOCS / "league.csv")
    assert set(zip(data.mdp, data.episode, data.learner, data.budget, strict=True)) == {
        (each["model"], each["episodes"], learner, budget)
        for each in fields["rounds"]
        for name in each["learners"]
        for learner in league.entrants(fields, name)
        for budget in [0, *each["budgets"]]
    }


@pytest.mark.parametrize("name", claim._read("league")["settings"])
def test_the_leagues_settings_are_the_default_and_two_more_a_factor_of_10_apart(name):
    fields = claim._read("league")
    (constant,) = fields["settings"][name]
    learners = [look_up("learner", each).build() for each in league.entrants(fields, name)]
    low, middle, high = sorted(float(getattr(learner, constant)) for learner in learners)
    assert [middle / low, high / middle] == pytest.approx([10, 10])


def test_redrawing_needs_only_the_data(command, tmp_path):
    assert "measure it first" in command("figures reward-only --redraw --out .")[2]
    (tmp_path / "reward-only.csv").write_text("a,b\n1,2\n")
    assert "lacks what its figure needs" in command("figures reward-only --redraw --out .")[2]
    shutil.copy(DOCS / "reward-only.csv", tmp_path)
    assert command("figures reward-only --redraw --out .")[0] == 0
    assert {path.suffix for path in tmp_path.iterdir()} == {".csv", ".png", ".pdf"}
    assert b"/FontFile2" in (tmp_path / "reward-only.pdf").read_bytes()
