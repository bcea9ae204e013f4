"""The notebook and every code block of the README and the manual run, and print what they show."""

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
from jaxcorrl.sweeps.names import ADVERSARIES, LEARNERS

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(
    r"(?:`([\w.]+)`:\n\n|(<!-- needs a cluster -->)\n)?```(\w*)\n(.*?)```", re.DOTALL
)
NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d*)?(?:e[-+]\d+)?")
PAGES = [
    str(page.relative_to(ROOT))
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if {found[2] for found in BLOCK.findall(page.read_text("utf-8"))} - {"math"}
]


@pytest.fixture
def scope(monkeypatch, tmp_path):
    """A module to run code in, from an empty folder."""
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.chdir(tmp_path)
    return vars(module)


def assert_reads_alike(printed, shown):
    """Another machine may round differently, break a tie the other way, and so move a mean."""

    def words(text):
        return re.findall(r"[A-Za-z_]+", NUMBER.sub(" ", text))

    def numbers(text):
        without_intervals = re.sub(r"± [\d.,]+|(?<=\d) \[[^\]\n]*, [^\]\n]*\]", "", text)
        return [float(each.replace(",", "")) for each in NUMBER.findall(without_intervals)]

    assert words(printed) == words(shown)
    assert numbers(printed) == pytest.approx(numbers(shown), rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_the_blocks_of_a_page_run(page, scope, command, capsys):
    printed = ""
    for file, exempt, language, text in BLOCK.findall((ROOT / page).read_text("utf-8")):
        if file:
            Path(file).write_text(text)
        if language == "python":
            exec(text, scope)
            printed = capsys.readouterr().out
            assert "nan" not in printed
        elif language == "text":
            assert_reads_alike(printed, text)
        elif language == "console" and not exempt:
            for line in text.splitlines():
                assert line.startswith("$ jaxcorrl ")
                status, printed, errors = command("", *shlex.split(line)[2:])
                assert status == 0, errors
        else:
            # Of the README's two commands, one runs these tests and the other has tests of its own.
            assert file or exempt or language == "math" or (language, page) == ("sh", "README.md")


def python_blocks(page):
    blocks = BLOCK.findall((ROOT / page).read_text("utf-8"))
    return [text for _, _, language, text in blocks if language in ("python", "py")]


@pytest.mark.parametrize("page", PAGES)
def test_the_python_of_a_page_uses_names_that_exist(page):
    for node in ast.walk(ast.parse("\n".join(python_blocks(page)))):
        if isinstance(node, ast.Attribute) and re.fullmatch(r"jc(\.\w+)+", ast.unparse(node)):
            assert operator.attrgetter(ast.unparse(node).removeprefix("jc."))(jc) is not None


def test_the_example_of_a_learner_is_short():
    example = python_blocks("docs/guides/extending.md")[0]
    assert "class MyLearner" in example
    assert len(example.splitlines()) < 40


@pytest.mark.parametrize(
    ("pages", "names", "headings"),
    [
        ("*-learners.md", LEARNERS, ["Rule", "Sources", "Guarantee", "Needs", "Parameters"]),
        ("attacks.md", ADVERSARIES, ["Rule", "Sources", "Parameters"]),
    ],
)
def test_the_reference_has_one_entry_for_each_name_with_the_same_headings(pages, names, headings):
    text = "\n".join(page.read_text("utf-8") for page in (ROOT / "docs/reference").glob(pages))
    entries = re.findall(r"(?ms)^## `([\w-]+)`$(.*?)(?=^##? |\Z)", text)
    assert sorted(name for name, _ in entries) == sorted(names)
    for name, entry in entries:
        assert re.findall(r"(?m)^### (.*)", entry) == headings
        assert entry.rstrip().endswith(f"`jaxcorrl list {name}` prints them.")


def test_the_links_of_the_readme_lead_to_files():
    targets = re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text("utf-8"))
    assert targets
    assert not [target for target in targets if not (ROOT / target).exists()]


def notebook_code():
    cells = json.loads((ROOT / "notebooks/a-paper.ipynb").read_text("utf-8"))["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*at the edge of its grid")
def test_the_paper_notebook_ends_with_its_figure_and_table(scope):
    with matplotlib.rc_context():
        exec(notebook_code(), scope)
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
    code = notebook_code()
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
