"""Every code block of the README and the manual runs, and so do the notebooks."""

import ast
import json
import operator
import re
import shlex
import sys
import types
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import jaxcorrl as jc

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


@pytest.mark.slow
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


def python_blocks(page):
    blocks = BLOCK.findall((ROOT / page).read_text("utf-8"))
    return [text for _, _, language, text in blocks if language in ("python", "py")]


def test_the_first_example_in_python_runs(scope, capsys):
    exec(python_blocks("docs/python.md")[0], scope)
    printed = capsys.readouterr().out
    assert re.search(r"\d", printed)
    assert "nan" not in printed


@pytest.mark.parametrize("page", PAGES)
def test_the_python_of_a_page_uses_names_that_exist(page):
    for node in ast.walk(ast.parse("\n".join(python_blocks(page)))):
        if isinstance(node, ast.Attribute) and re.fullmatch(r"jc(\.\w+)+", ast.unparse(node)):
            assert operator.attrgetter(ast.unparse(node).removeprefix("jc."))(jc) is not None


def test_the_example_of_a_learner_is_short():
    example = BLOCK.search((ROOT / "docs/extending.md").read_text("utf-8"))[4]
    assert "class MyLearner" in example
    assert len(example.splitlines()) < 40


def code_of(name):
    cells = json.loads((ROOT / f"notebooks/{name}.ipynb").read_text("utf-8"))["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")


def run_notebook(name, scope):
    exec(code_of(name), scope)


@pytest.mark.slow
def test_the_first_experiment_shows_what_it_says(scope):
    run_notebook("first-experiment", scope)
    final = {name: run.regret[:, -1].mean() for name, run in scope["runs"].items()}
    assert final["BARBAR-RL"] < final["UCBVI, phased"] / 100


@pytest.mark.slow
def test_the_research_notebook_shows_what_it_says(scope):
    run_notebook("research-code", scope)
    mdp = scope["mdp"]
    assert (np.diff(scope["regrets"].mean(1)) > 0).all()
    assert scope["values"][-1] == pytest.approx(float(jc.optimal_value(mdp)), abs=0.01)
    visits = jc.occupancy(mdp, scope["policy"]).sum(0)
    np.testing.assert_allclose(scope["by_reward"], visits, atol=1e-6)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*at the edge of its grid")
def test_the_paper_notebook_ends_with_its_figure_and_table(scope):
    with matplotlib.rc_context():
        run_notebook("a-paper", scope)
    last, pdf = scope["results"].isel(episode=-1), Path("figure.pdf").read_bytes()
    assert scope["tuned"].trials.learner.value_counts().tolist() == [5, 5, 5]
    assert scope["tuned"].best["Forgetful"].memory == 10_000
    assert abs(last.reward_corruption - last.adversary_reward_budget).max() < 0.01
    assert (last.steps_at_start.mean("seed").diff("adversary_reward_budget") > 0).all()
    assert [len(axes.lines) for axes in scope["figure"].axes] == [3, 3]
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    differences = (last.regret.sel(learner="Forgetful") - last.regret.sel(learner="ucbvi")).values
    written = re.findall(r"(?m)^\d+ & \$(-?[\d.]+)", Path("table.tex").read_text())
    np.testing.assert_allclose(np.array(written, float), differences.mean(1), atol=0.5)


def test_the_paper_notebook_is_short_and_uses_only_public_names():
    code = code_of("a-paper")
    assert len(code.splitlines()) < 60
    assert re.findall(r".*jaxcorrl(?!\.paper).*", code) == ["import jaxcorrl as jc"]
    attributes = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Attribute)]
    assert not [node.attr for node in attributes if node.attr.startswith("_")]
    used = [name.split(".") for name in re.findall(r"\bjc\.([\w.]+)", code)]
    assert {"tune", "sweep", "plot", "compare", "StepAdversary"} <= {path[0] for path in used}
    for first, *rest in used:
        assert first in jc.__all__
        if isinstance(module := getattr(jc, first), types.ModuleType):
            assert rest[0] in module.__all__
