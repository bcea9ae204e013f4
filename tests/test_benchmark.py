"""A race is fair only if both sides compute the same thing."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import oracle
import pytest
from benchmarks import native_kernels, native_lanes, native_ucbvi
from support import run_seeds

import jaxcorrl as jc

pytestmark = pytest.mark.slow


def test_the_native_evaluation_is_right():
    mdp = jc.mdps.from_gymnasium("FrozenLake-v1", 10)
    columns = np.random.default_rng(0).integers(0, 4, (10, 16, 2 * native_kernels.BLOCK), np.int8)
    tables = map(np.array, (mdp.transitions, mdp.rewards, mdp.start))
    expected = [oracle.value(mdp, policy) for policy in np.moveaxis(columns, -1, 0)]
    assert max(expected) > 0
    np.testing.assert_allclose(native_kernels.make_evaluate(*tables)(columns), expected, rtol=1e-4)


@pytest.mark.optimised
@pytest.mark.parametrize(
    "make_ucbvi",
    [
        pytest.param(
            native_lanes.make_ucbvi,
            marks=pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler"),
        ),
        native_ucbvi.make_ucbvi,
    ],
    ids=["C", "Numba"],
)
def test_a_hand_written_ucbvi_has_our_regret(make_ucbvi):
    """The lake pays by outcome, and is small enough to be learned, so that the bonus matters."""
    mdp = jc.mdps.from_gymnasium("FrozenLake-v1", 8, desc=["SFF", "FHF", "FFG"])
    ours = run_seeds(mdp, jc.learners.UCBVI(), None, 64, (10_000,)).regret
    assert make_ucbvi(mdp)(64, 10_000).mean() == pytest.approx(float(ours.mean()), rel=0.04)


def test_a_section_joins_the_json_and_its_rivals_agree(tmp_path):
    file, script = tmp_path / "benchmark.json", Path(__file__).parents[1] / "scripts/benchmark.py"
    file.write_text(json.dumps({"format_version": 1, "sections": {"earlier": {}}}))
    subprocess.run([sys.executable, script, "estall", "--offline", "--out", tmp_path], check=True)
    sections = json.loads(file.read_text())["sections"]
    assert list(sections) == ["earlier", "estall"]
    ours, native = (row["mean result"] for row in sections["estall"]["rows"])
    assert ours == pytest.approx(native, rel=1e-5)
