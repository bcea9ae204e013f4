import getpass
import json
import os
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxcorrl as jc
from jaxcorrl.base.devices import device_profile, paths_for
from jaxcorrl.checkup import devices, engines, exact, interruption, report, speed, supervising
from jaxcorrl.checkup.__main__ import MARK
from jaxcorrl.sweeps.store import Store

# In place of the real steps: one has a trial that raises, one crashes, and two hang.
STEPS = """
import getpass, os, sys, time
from jaxcorrl.checkup.__main__ import carry_out

def trials(step):
    if step == "exact":
        yield "first", lambda: open(os.path.expanduser(f"~/secret/{getpass.getuser()}.txt"))
    yield "fine", lambda: ("ok", "a | b")
    if step == "engines":
        yield "crash", lambda: os._exit(9)
    if step in ("sweep", "ucbvi"):
        yield "hang", lambda: time.sleep(600)

carry_out(trials(sys.argv[1]))
"""


# This platform computes on the CPU, but under its own name, so JAX has no backend called "cpu".
OWN_PLATFORM = """
from jax.extend.backend import register_backend_factory
from jaxlib import xla_client

def initialize(): register_backend_factory("pretended", xla_client.make_cpu_client)
"""


def rows_of(file):
    lines = file.read_text("utf-8").splitlines()
    return [[cell.strip() for cell in line.split(" | ")] for line in (x[2:-2] for x in lines)]


@pytest.mark.slow
def test_a_step_that_fails_is_reported_and_the_others_go_on(command, tmp_path, monkeypatch):
    run = supervising._run_step
    monkeypatch.setattr(supervising, "_COMMAND", [sys.executable, "-c", STEPS])
    monkeypatch.setattr(
        supervising, "_run_step", lambda name, x: run(name, 4 if name in ("sweep", "ucbvi") else x)
    )
    status, printed, _ = command("check")
    file = tmp_path / "jaxcorrl-check.md"
    assert [row[:3] for row in rows_of(file) if len(row) == 4][1:] == [
        ["devices", "fine", "ok"],
        ["exact", "first", "FAILED"],
        ["exact", "fine", "ok"],
        ["engines", "fine", "ok"],
        ["engines", "crash", "FAILED"],
        ["sweep", "fine", "ok"],
        ["sweep", "hang", "FAILED"],
        ["ucbvi", "fine", "ok"],
        ["ucbvi", "hang", "skipped"],
        ["barbar-rl", "fine", "ok"],
    ]
    assert status == 1
    assert "6 ok, 3 failed, 1 skipped" in printed
    text = file.read_text("utf-8")
    assert ["jaxcorrl", jc.__version__] in rows_of(file)
    assert "FileNotFoundError" in text
    assert not any(word in text for word in ("secret", str(Path.home()), getpass.getuser()))


def test_a_real_step_runs_and_a_report_is_replaced_only_when_asked(command, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    (tmp_path / "mine.md").write_text("mine")
    assert "--overwrite" in command("check --out mine.md")[2]
    assert "did you mean 'exact'" in command("check exat")[2]
    assert "minutes must be" in command("check --minutes 0")[2]
    assert command("check devices --out mine.md --overwrite")[0] == 0
    rows = [row[:3] for row in rows_of(tmp_path / "mine.md")]
    assert ["devices", "each one computes", "ok"] in rows
    assert ["devices", "seeds stay apart", "ok"] in rows


def test_a_plugin_that_fails_is_a_failure_with_its_reason(command, tmp_path, install_plugin):
    install_plugin("def initialize(): raise RuntimeError('the driver is too old')")
    assert command("check devices")[0] == 1
    [failure] = [row for row in rows_of(tmp_path / "jaxcorrl-check.md") if "FAILED" in row]
    assert "it took the CPU" in failure[3]
    assert "the driver is too old" in failure[3]


@pytest.mark.slow
def test_a_missing_cpu_is_reported_with_advice_that_works(command, install_plugin, monkeypatch):
    install_plugin(OWN_PLATFORM)
    monkeypatch.setenv("JAX_PLATFORMS", "pretended")
    status, printed, _ = command("check devices")
    assert status == 1
    assert "set JAX_PLATFORMS=pretended,cpu" in printed
    monkeypatch.setenv("JAX_PLATFORMS", "pretended,cpu")
    assert command("check devices --overwrite")[0] == 0


def test_a_slice_is_refused_before_any_step(command, tmp_path, monkeypatch, choose_platforms):
    choose_platforms("tpu,cpu")
    monkeypatch.setenv("TPU_WORKER_HOSTNAMES", "one,two")
    monkeypatch.setattr(supervising, "run_steps", lambda *_: iter(()))
    status, _, errors = command("check")
    assert (status, os.listdir(tmp_path)) == (2, [])
    assert "one of 2 hosts" in errors


def test_an_update_that_reaches_the_next_seed_fails(monkeypatch):
    """This is what the sorted scatter of JAX 0.10.2 computes on a GPU."""

    @jax.custom_batching.custom_vmap
    def add(table, indices, amounts):
        return table

    @add.def_vmap
    def add_flat(seeds, _, tables, indices, amounts):
        flat = indices + tables.shape[1] * np.arange(seeds)[:, None]
        return tables.ravel().at[flat].add(amounts).reshape(tables.shape), True

    monkeypatch.setattr(devices, "_add_or_drop", add)
    verdict, detail = dict(devices.trials())["seeds stay apart"]()
    assert verdict == "FAILED"
    assert "[101.0, 0.0, 1.0]" in detail


def test_a_line_that_a_kill_has_cut_short_is_left_out():
    output = f'noise\n{MARK}{json.dumps(["one"])}\n{MARK}["one", "o'
    assert supervising._read("exact", output.encode()) == ([], "one")


def test_a_report_hides_paths_and_names(monkeypatch):
    monkeypatch.setenv("HOME", "/home/Ada King")
    monkeypatch.setenv("LOGNAME", "ada")
    text = r"at /home/Ada King/x.py, C:\Users\b\y and --dump=/scratch/z; job_ada adapts 3/4"
    assert report.anonymous(text) == "at <path>, <path> and --dump=<path> job_<name> adapts 3/4"


@pytest.mark.parametrize(("error", "verdict"), [(0, "ok"), (3e-5, "FAILED"), (np.nan, "FAILED")])
def test_an_exact_value_that_is_off_on_the_device_fails(error, verdict):
    def function(mdp, policy, rewards):
        return rewards * (1 + error if device_profile().platform == "gpu" else 1)

    with paths_for("gpu"):
        assert exact.compare(function, jc.mdps.bandit)[0] == verdict


def test_runs_that_are_off_in_law_or_in_budget_fail():
    regret, expected = np.random.default_rng(0).normal(100, 8, (2, 128))  # 1 is the standard error
    spent = np.full(128, 50)
    assert engines.judge(regret, expected, spent)[0] == "ok"
    assert engines.judge(regret + 8, expected, spent)[0] == "FAILED"
    assert engines.judge(regret * np.nan, expected, spent)[0] == "FAILED"
    assert engines.judge(regret, expected, spent + 1)[0] == "FAILED"


@pytest.mark.slow
@pytest.mark.parametrize("is_sound", [True, False])
def test_a_sweep_must_resume_from_where_it_stopped(is_sound, monkeypatch):
    small = {"mdp": "bandit", "learners": ["ucb"], "episodes": 500, "seeds": 2}
    monkeypatch.setattr(interruption, "EXPERIMENT", interruption.EXPERIMENT | small)
    if not is_sound:
        monkeypatch.setattr(Store, "save", lambda *_: None)
    [(_, trial)] = interruption.trials()
    with paths_for("gpu"):
        assert trial()[0] == ("ok" if is_sound else "FAILED")


def test_a_speed_counts_whole_jobs_after_the_first(monkeypatch):
    """Jobs of two tiles end at 100, 101, 102 and 104 s, and each tile plays 500 episodes."""
    watch = speed._Stopwatch()

    def hear(*moments):
        for now in moments:
            monkeypatch.setattr(speed.time, "monotonic", lambda now=now: now)
            watch.advance("ucbvi", 500 / speed._EPISODES)

    hear(100, 100.001, 101, 101.001, 102, 102.001)
    with pytest.raises(speed._Timed):
        hear(104)
    assert (watch.episodes, watch.seconds) == pytest.approx((2000, 2))
