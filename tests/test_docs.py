"""Every code block of the README and the manual runs, and so do the notebooks."""

import json
import re
import shlex
import sys
import types
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(
    r"(?:`([\w.]+)`:\n\n|(<!-- needs a cluster -->)\n)?```(\w*)\n(.*?)```", re.DOTALL
)
PAGES = [
    str(page.relative_to(ROOT))
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if "```" in page.read_text("utf-8")
]
SMALLER = {"run": "--episodes 50 --seeds 2", "attack": "--episodes 50 --seeds 4 --steps 1"}


@pytest.fixture
def scope(monkeypatch, tmp_path):
    """A module to run code in, from an empty folder."""
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.chdir(tmp_path)
    return vars(module)


@pytest.mark.parametrize("page", PAGES)
def test_the_blocks_of_a_page_run(page, scope, command, capsys):
    for file, exempt, language, text in BLOCK.findall((ROOT / page).read_text("utf-8")):
        if file:
            Path(file).write_text(text)
        if language == "python":
            exec(text, scope)
            assert "nan" not in capsys.readouterr().out
        elif language in ("console", "sh") and not exempt:
            # The README's other command is the one that runs these tests.
            lines = re.findall(r"(?m)(?:^\$ |\.venv/bin/)jaxcorrl (.*)", text)
            assert len(lines) == len(text.splitlines()) or "pytest" in text
            for words in map(shlex.split, lines):
                status, _, errors = command("", *words, *SMALLER.get(words[0], "").split())
                assert status == 0, errors
        else:
            assert file or exempt


def test_the_example_of_a_learner_is_short():
    example = BLOCK.search((ROOT / "docs/extending.md").read_text("utf-8"))[4]
    assert "class MyLearner" in example
    assert len(example.splitlines()) < 40


def run_notebook(name, scope):
    cells = json.loads((ROOT / f"notebooks/{name}.ipynb").read_text("utf-8"))["cells"]
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), scope)


def test_the_first_experiment_shows_what_it_says(scope):
    run_notebook("first-experiment", scope)
    final = {name: run.regret[:, -1].mean() for name, run in scope["runs"].items()}
    assert final["BARBAR-RL"] < final["UCBVI, phased"] / 100


def test_the_research_notebook_shows_what_it_says(scope):
    run_notebook("research-code", scope)
    jc, mdp = scope["jc"], scope["mdp"]
    assert (np.diff(scope["regrets"].mean(1)) > 0).all()
    assert scope["values"][-1] == pytest.approx(float(jc.optimal_value(mdp)), abs=0.01)
    visits = jc.occupancy(mdp, scope["policy"]).sum(0)
    np.testing.assert_allclose(scope["by_reward"], visits, atol=1e-6)


def test_the_league_notebook_enters_both_of_its_classes(scope):
    run_notebook("own-learner-and-attack", scope)
    assert scope["table"].loc["Forgetful", "Bribe"] > 0
    assert (scope["league"].reward_corruption.isel(episode=-1) == 500).all()
