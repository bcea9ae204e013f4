"""A folder is a store of cells: it plays only what it lacks, and deletes nothing unasked."""

import errno
import functools
import json
import os

import filelock
import numpy as np
import pytest
import xarray as xr

import jaxcorrl as jc
from jaxcorrl.learners.presets import Constant
from jaxcorrl.results import storage
from jaxcorrl.sweeps import batching, store

SMALL = {"mdp": "bandit", "learners": ["ucb"], "adversary": "flip:stop=30", "episodes": 100}
SMALL |= {"seeds": 3, "records": [10, 40, 100]}


@pytest.fixture
def sweep(tmp_path):
    return functools.partial(jc.sweep, **SMALL, out=tmp_path)


def cells_played(jobs):
    return {cell for cell, _, _ in jobs.begun}


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("learners", "seeds"),
    [
        (["ucb", "ucb:scale=1", "ucb:scale=2", "ucb:scale=4", "ucb:scale=8"], 3),
        pytest.param(["ucb", "ucbvi", "thompson", "scout", "psrl"], 70, marks=pytest.mark.slow),
    ],
)
def test_a_fifth_learner_a_budget_and_a_label_give_one_fresh_sweep(
    learners, seeds, sweep, jobs, tmp_path
):
    old = sweep(learners=learners[:4], seeds=seeds, sweep={"adversary.reward_budget": [2, 9]})
    grown = {
        "learners": [learners[4], {"name": learners[0], "label": "renamed"}, *learners[1:4]],
        "sweep": {"adversary.reward_budget": [2, 5, 9]},
        "seeds": seeds,
    }
    jobs.clear()
    found = sweep(**grown)
    assert cells_played(jobs) == set(found.cell.values.flat) - set(old.cell.values.flat)
    assert len(cells_played(jobs)) == 15 - 8
    xr.testing.assert_identical(found, sweep(**grown, out=None))
    xr.testing.assert_identical(jc.load(tmp_path), found)
    assert files_in(tmp_path) == set(store.FILES)
    assert "renamed" in (tmp_path / "summary.csv").read_text()


def test_a_finished_folder_is_loaded_and_more_seeds_add_to_it(sweep, jobs, tmp_path):
    first = sweep()
    jobs.clear()
    xr.testing.assert_identical(sweep(), first)
    assert not jobs
    more = sweep(seeds=6, tile=3)
    assert {first for _, first, _ in jobs.begun} == {3}
    xr.testing.assert_identical(more, sweep(seeds=6, tile=3, out=None))
    xr.testing.assert_identical(jc.load(tmp_path), more)


def test_a_half_finished_cell_goes_on_in_a_larger_grid(sweep, jobs):
    jobs.interrupt(sweep)
    found = sweep(learners=["ucb:scale=2", {"name": "ucb", "label": "begun"}])
    first_jobs = {cell: played for cell, _, played in reversed(jobs.begun)}
    assert [first_jobs[name] for name in found.cell.values] == [0, 40]
    xr.testing.assert_equal(found.isel(learner=1, drop=True), sweep(out=None).squeeze(drop=True))


@pytest.mark.parametrize(
    "change", [{"learners": ["ucb:scale=2"]}, {"seeds": 2}, {"seed": 1}, {"records": [10, 100]}]
)
def test_results_that_another_experiment_lacks_are_kept_whole(change, sweep, jobs, tmp_path):
    first, other = sweep(), sweep(**change, tile=3)
    xr.testing.assert_equal(other, sweep(**change, tile=3, out=None))
    assert not other.equals(first)
    xr.testing.assert_identical(jc.load(tmp_path / "earlier/results-1.nc"), first)
    jobs.clear()
    xr.testing.assert_identical(sweep(), first)
    xr.testing.assert_equal(sweep(**change, tile=3), other)
    assert not jobs
    assert len(list(tmp_path.glob("earlier/*"))) == 1


def test_a_half_finished_cell_outlives_another_experiment(sweep, jobs):
    jobs.interrupt(sweep)
    sweep(learners=["ucb:scale=2"])
    jobs.clear()
    xr.testing.assert_identical(found := sweep(), sweep(out=None))
    assert jobs.begun[0] == (found.cell.item(), 0, 40)


def test_results_that_the_user_has_sorted_and_saved_again_keep_their_cells(sweep, jobs, tmp_path):
    first = sweep(learners=["ucb:scale=2", "ucb"])
    first.sortby("learner").to_netcdf(tmp_path / "results.nc")
    jobs.clear()
    xr.testing.assert_identical(sweep(learners=["ucb:scale=2", "ucb"]), first)
    assert not jobs
    first.isel(seed=[2, 1]).to_netcdf(tmp_path / "results.nc")
    xr.testing.assert_identical(sweep(learners=["ucb:scale=2", "ucb"]), first)


def test_overwrite_keeps_the_old_results_until_the_new_are_complete(
    sweep, jobs, tmp_path, monkeypatch
):
    sweep(seed=1)
    first = sweep()
    before = files_in(tmp_path)
    with monkeypatch.context() as small_machine:
        small_machine.setattr(batching, "batch_bytes", lambda *_: 10**15)
        with pytest.raises(jc.InputError, match="one seed needs"):
            sweep(overwrite=True)
    assert files_in(tmp_path) == before
    jobs.interrupt(functools.partial(sweep, seed=2, overwrite=True))
    xr.testing.assert_identical(jc.load(tmp_path), first)

    found = sweep(seed=2, overwrite=True)
    assert jobs[0].tiles[0].played == 40
    assert not found.equals(first)
    xr.testing.assert_identical(jc.load(tmp_path), found)
    assert files_in(tmp_path) == set(store.FILES)


@pytest.mark.parametrize("is_finished", [False, True])
def test_overwrite_plays_everything_anew(is_finished, sweep, jobs, tmp_path):
    jobs.interrupt(sweep)
    if is_finished:
        sweep()
    jobs.clear()
    sweep(overwrite=True)
    assert jobs[0].tiles[0].played == 0
    assert files_in(tmp_path) == set(store.FILES)


def test_a_disk_that_fills_at_the_end_leaves_the_old_results(sweep, jobs, tmp_path, monkeypatch):
    def fill_up(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    first = sweep()
    with monkeypatch.context() as disk:
        disk.setattr(storage, "write_whole", fill_up)
        with pytest.raises(OSError, match="No space"):
            sweep(seed=1)
    xr.testing.assert_identical(jc.load(tmp_path), first)
    assert (tmp_path / "summary.csv").exists()
    jobs.clear()
    sweep(seed=1)
    assert not jobs


@pytest.mark.parametrize("learner", ["ucb", jc.learners.UCB])
def test_a_folder_keeps_its_defaults_when_a_release_changes_them(learner, sweep, jobs, monkeypatch):
    """New budgets get them too, so that one label never stands for two learners."""
    fields = {"learners": [learner], "sweep": {"adversary.reward_budget": [2, 9]}}
    expected = sweep(**fields, out=None)
    jobs.interrupt(functools.partial(sweep, **fields | {"sweep": {"adversary.reward_budget": [2]}}))
    monkeypatch.setitem(jc.learners.UCB.constants, "scale", Constant(1, 3))
    monkeypatch.setitem(jc.mdps.bandit.__kwdefaults__, "bernoulli", False)
    with pytest.warns(UserWarning, match=r"bernoulli=null in bandit; scale=0\.5 in UCB") as said:
        found = sweep(**fields)
    assert len(said) == 1
    assert max(played for _, _, played in jobs.begun[:2]) == 40
    xr.testing.assert_identical(found, expected)

    monkeypatch.setitem(jc.mdps.bandit.__kwdefaults__, "bernoulli", None)
    jc.sweeps.replay._recent.clear()
    run = jc.replay(found, adversary_reward_budget=9, seed=1)
    np.testing.assert_array_equal(run.regret, found.regret[0, 1, 1])
    today = sweep(learners=["ucb:scale=3"])
    np.testing.assert_array_equal(sweep(overwrite=True).regret, today.regret)


def test_a_tiles_size_depends_on_neither_the_cores_nor_the_other_cells(monkeypatch, jobs):
    jobs.stop_at, sizes = 0, set()
    monkeypatch.setattr(batching, "batch_bytes", lambda _, shape, *__: sizes.add(shape.size) or 1)
    for cores, learners in ((1, ["ucb"]), (64, ["ucb"]), (2, [f"ucb:scale={x}" for x in range(9)])):
        monkeypatch.setattr(os, "cpu_count", lambda cores=cores: cores)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _, n=cores: range(n), raising=False)
        with pytest.raises(KeyboardInterrupt):
            jc.sweep(**SMALL | {"learners": learners, "seeds": 1024})
    assert sizes == {128}


def test_results_say_which_release_made_them(sweep):
    found = sweep()
    assert found.attrs["jaxcorrl_version"] == jc.__version__ != "0.1.0"
    [cell] = json.loads(found.attrs["identity"])["cells"].values()
    assert cell["tiles"] == [[0, 3, 3]]


@pytest.fixture
def short_lease(monkeypatch):
    monkeypatch.setattr(store, "_LEASE_SECONDS", 0.6)


def test_a_second_writer_is_kept_out_where_flock_excludes_nobody(
    short_lease, sweep, tmp_path, monkeypatch
):
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", lambda *_: None)
    (half_written := tmp_path / "checkpoint/.partial-1").mkdir(parents=True)
    with store.locked(tmp_path), pytest.raises(jc.InputError, match="another process is running"):
        sweep()
    assert half_written.exists()
    sweep()
    assert files_in(tmp_path) == set(store.FILES)


def test_a_writer_that_lost_the_folder_while_it_stood_still_writes_nothing(sweep, monkeypatch):
    first = sweep()
    monkeypatch.setattr(filelock.SoftFileLease, "compromise", "taken over")
    with pytest.raises(jc.InputError, match="another process took over"):
        sweep(seed=1)
    monkeypatch.undo()
    xr.testing.assert_identical(sweep(), first)
