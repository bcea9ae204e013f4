"""A short job that touches each dependency. `.ci/run` also runs it on the oldest that we allow."""

from pathlib import Path

import numpy as np
import pytest

import jaxcorrl as jc

pytestmark = pytest.mark.slow

LAKE = "run --mdp FrozenLake-v1 --horizon 8 --learner uniform --episodes 20 --seeds 4"
EXPERIMENT = """
mdp = "bandit:means=[0.7,0.4]"
learners = ["ucb", { name = "uniform", label = "a|b_c" }]
adversary = "flip"
episodes = 200
seeds = 4
memory = "2GB"
sweep.adversary.reward_budget = [0, 10]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("dependencies")
    (out / "experiment.toml").write_text(EXPERIMENT)
    jc.sweep(out / "experiment.toml", out=out / "results")
    return out / "results"


def test_a_sweep_is_stored(folder):
    regret = jc.load(folder).regret.sel(learner="a|b_c").isel(episode=-1)
    np.testing.assert_allclose(regret.mean(), 200 * 0.15, rtol=0.2)


@pytest.mark.parametrize(
    ("form", "label"), [("text", "a|b_c"), ("markdown", r"a\|b\_c"), ("latex", r"b\_c")]
)
def test_the_command_writes_a_table(folder, command, form, label):
    status, printed, _ = command(f"table --format {form}", str(folder))
    assert status == 0
    assert label in printed


def test_tables_and_comparisons_become_latex(folder):
    assert r"\caption{Regret}" in jc.table(folder).to_latex(caption="Regret")
    assert r"\toprule" in jc.compare(folder, "ucb", "a|b_c").to_latex()


@pytest.mark.parametrize(("form", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_the_command_draws_a_plot(folder, command, form, start):
    assert command(f"plot --out plot.{form}", str(folder))[0] == 0
    assert Path(f"plot.{form}").read_bytes().startswith(start)


def test_a_gymnasium_model_is_played_on_a_worker(command):
    status, _, errors = command(f"{LAKE} --workers 1 --out lake")
    assert status == 0, errors
    assert (jc.load("lake").regret.isel(episode=-1) > 0).all()


def test_a_model_becomes_a_gymnasium_environment():
    environment = jc.to_gymnasium(jc.mdps.riverswim(3, 4))
    observation, _ = environment.reset(seed=0)
    assert environment.observation_space.contains(observation)


def test_an_attack_is_trained_saved_and_read(command):
    line = "attack --mdp bandit --learner ucb --episodes 20 --seeds 4 --steps 1 --out trained"
    status, _, errors = command(line)
    assert status == 0, errors
    assert jc.adversaries.Trained(file="trained/attack.npz").attacks


def test_a_step_of_the_check_passes(command, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    assert command("check devices")[0] == 0
    assert "| devices " in Path("jaxcorrl-check.md").read_text("utf-8")
