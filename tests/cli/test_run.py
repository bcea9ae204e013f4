import json
import re
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import river

import jaxcorrl as jc
from jaxcorrl.base.files import write_whole
from jaxcorrl.figures.regret import attacked_spans, overview
from jaxcorrl.sweeps import store

LEARNERS = ["ucbvi", "barbar-rl:policies=stationary"]


def test_a_run_writes_results_that_a_user_can_replay_and_plot(command, tmp_path):
    status, printed, errors = command(
        f"run --learner {LEARNERS[0]} --learner {LEARNERS[1]} --episodes 3e3 --seeds 67 --seed 5 "
        "--adversary observation-free:blank=100,lure=100 --out a/b"
    )
    out = tmp_path / "a/b"
    assert status == 0
    assert {path.name for path in out.iterdir()} == set(store.FILES)
    assert (out / "regret.png").read_bytes().startswith(b"\x89PNG")
    results = xr.load_dataset(out / "results.nc")
    assert results.regret.dims == ("learner", "seed", "episode")
    assert results.learner.values.tolist() == LEARNERS
    assert results.episode.dtype == np.float64
    assert results.attrs["format_version"] == 3
    assert json.loads(results.attrs["experiment"])["seed"] == 5
    assert results.engine.values.tolist() == ["scan", "scan"]
    assert results.epoch[0].isnull().all()
    assert (results.rolled_out[1] > 0).all()

    key, attack = (
        jax.random.fold_in(jax.random.key(5), 66),
        jc.adversaries.ObservationFree(blank=100, lure=100),
    )
    alone = jc.simulate(key, river(), jc.learners.UCBVI(), attack, episodes=3000)
    np.testing.assert_array_equal(results.episode, alone.episodes)
    np.testing.assert_allclose(results.regret[0, 66], alone.regret, rtol=1e-5)

    summary, last = pd.read_csv(out / "summary.csv"), results.regret[0, :, -1].values.astype(float)
    low, high = jc.table(results).loc["ucbvi", ["low", "high"]]
    expected = {
        "episodes": 3000,
        "seeds": 67,
        "regret_mean": last.mean(),
        "regret_low": low,
        "regret_high": high,
    }
    assert summary.loc[0, list(expected)].to_dict() == pytest.approx(expected)
    shown = re.search(r"(?m)^(?:learner = )?ucbvi\s+([\d.]+)", printed)[1]
    assert float(shown) == pytest.approx(last.mean(), abs=0.5)
    gap = jc.optimal_value(river()) - jc.evaluate(river(), [1, 1, 1])
    assert summary.policy_set_gap.tolist() == pytest.approx([0, float(gap)], abs=1e-6)
    assert "short of V*" in errors

    [(first, last)] = attacked_spans(results)
    assert first == 0
    assert 200 <= last < 210
    figure = overview(results)
    np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata()[-1], expected["regret_mean"])


@pytest.mark.slow
def test_a_leap_run_records_its_engine_and_replays(command, tmp_path):
    assert command("run --mdp bandit --learner ucbvi-phased --episodes 1e20 --seeds 2")[0] == 0
    results = xr.load_dataset(tmp_path / "results/results.nc")
    key = jax.random.fold_in(jax.random.key(0), 1)
    alone = jc.simulate(key, jc.mdps.bandit(), jc.learners.UCBVIPhased(), episodes=1e20)
    assert (results.engine.item(), results.episode[-1]) == ("leap", 1e20)
    np.testing.assert_allclose(results.regret[0, 1], alone.regret, rtol=1e-5)


def test_results_are_replaced_only_when_asked(command, tmp_path):
    (tmp_path / "results").mkdir()
    kept = tmp_path / "results/summary.csv"
    kept.write_text("mine")
    line = "run --mdp bandit:means=[0] --learner uniform --episodes 1 --seeds 1"
    status, _, errors = command(line)
    assert (status, kept.read_text()) == (2, "mine")
    assert "--overwrite" in errors
    assert command(f"{line} --overwrite")[0] == 0
    assert pd.read_csv(kept).regret_mean.tolist() == [0]


def test_a_finished_folder_says_so(command):
    line = "run --mdp bandit:means=[0] --learner uniform --episodes 1 --seeds 1"
    assert "Wrote" in command(line)[1]
    status, printed, _ = command(line)
    assert status == 0
    assert "already holds this experiment, finished" in printed


@pytest.mark.slow
def test_a_dry_run_shows_the_cells_and_writes_nothing(command, tmp_path):
    status, printed, _ = command("run --dry-run --adversary flip --adversary demote")
    rows = [line.split()[:3] for line in printed.splitlines()]
    assert status == 0
    assert ["barbar-rl", "flip", "leap"] in rows
    assert ["barbar-rl", "demote", "scan"] in rows
    assert "MB for the results" in printed
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def fail(path):
        path.write_text("half")
        raise OSError

    (tmp_path / "file").write_text("whole")
    with pytest.raises(OSError):  # noqa: PT011
        write_whole(tmp_path / "file", fail)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--mdp riverswin", "did you mean 'riverswim'"),
        ("--mdp FrozenLake --horizon 5", "did you mean 'FrozenLake-v1'"),
        ("--mdp FrozenLake-v1", "needs a horizon"),
        ("--mdp CartPole-v1 --horizon 5", "no transition table"),
        ("--mdp riverswim:state=3", "did you mean 'states'"),
        ("--mdp riverswim:3", "name=value"),
        ("--mdp riverswim:states=many", "states must be a number"),
        ("--mdp riverswim:states=3,states=4", "states is given twice"),
        ("--mdp riverswim:horizon=3 --horizon 4", "horizon is given twice"),
        ("--mdp bandit --horizon 4", "horizon is 1"),
        ("--mdp bandit:means=0.9,0.8", "write a list as"),
        ("--mdp bandit:means=@missing.npy", "cannot read missing.npy"),
        ("--mdp riverswim --learner barbar-rl", "barbar-rl-cover"),
        ("--learner barbarrl", "did you mean 'barbar-rl'"),
        ("--learner ucbvi --learner ucbvi", "given twice"),
        ("--learner uniform:scale=1", "unknown uniform parameter"),
        ("--adversary observation-free:blanks=1", "did you mean 'blank'"),
        ("--adversary scheduled", "needs target rewards"),
        ("--adversary scheduled:rewards=[[1]]", "rewards have shape (1, 1)"),
        ("--episodes 1e-3", "episodes must be in"),
        ("--episodes 1e12", "over the scan engine's limit"),
        ("--engine leap", "needs a phased learner"),
        ("--seeds 1e9", "seeds must be in"),
        ("--horizon four", "horizon must be a number"),
        ("--learner missing.py:Mine", "cannot read missing.py"),
        ("--workers 2 --scheduler 127.0.0.1:1", "not both"),
        ("--memory 40", "a size with its unit"),
        ("--memory 1,5GB", "a size with its unit"),
        ("--lerner ucbvi", "--learner"),
    ],
)
def test_bad_input_gets_one_line_and_no_work(command, tmp_path, arguments, message):
    status, printed, errors = command(f"run {arguments}")
    assert (status, printed, errors.count("\n")) == (2, "", 1)
    assert message in errors
    assert not list(tmp_path.iterdir())


def test_an_unusable_folder_is_found_before_the_run(command, tmp_path):
    (tmp_path / "file").touch()
    status, printed, errors = command("run --out file/results")
    assert (status, printed) == (2, "")
    assert "cannot write to --out" in errors


def test_importing_the_package_is_light():
    code = (
        "import sys, jaxcorrl.cli; assert 'jax' not in sys.modules; import jaxcorrl as jc; "
        "jc.simulate, jc.mdps, jc.learners, jc.adversaries, jc.testing; "
        "print({'matplotlib', 'xarray', 'gymnasium', 'distributed'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
