"""The manual's Python runs as written."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_examples_run(page, capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    exec("\n".join(blocks), {"__name__": __name__})
    printed = capsys.readouterr().out
    assert printed
    assert "nan" not in printed


def test_the_notebook_runs_and_shows_what_it_says(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    cells = json.loads((ROOT / "notebooks/first-experiment.ipynb").read_text("utf-8"))["cells"]
    scope = {}
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), scope)
    final = {name: run.regret[:, -1].mean() for name, run in scope["runs"].items()}
    assert final["BARBAR-RL"] < final["UCBVI, phased"] / 100
