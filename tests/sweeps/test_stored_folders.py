"""Folders of format 1 open, and go on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from support import NEEDS_MORE

import jaxcorrl as jc
from jaxcorrl.base.archives import read_archive, write_archive
from jaxcorrl.base.devices import paths_for
from jaxcorrl.learners.presets import Constant
from jaxcorrl.sweeps import catalogue, folder, format_1, grid, memory, pools, tiles
from jaxcorrl.sweeps.sweep import prepare

STORED = Path(__file__).parent.parent / "stored/v1"
SAMPLES = ["lake-leap", "lake-scan", "river-scan", "objects", "target-leap", "target-scan"]
# These draw from new random streams, or follow a solver whose rounding the code generator changes.
MAY_DIVERGE = ["cobe", "crane", "psrl", "ftrl-known", "ftrl-unknown"]


def experiment(sample):
    if sample != "objects":
        return STORED / sample / "experiment.toml", {}
    return None, {
        "mdp": jc.mdps.riverswim(3, 4),
        "learners": [jc.learners.UCBVI(scale=0.5)],
        "adversary": jc.adversaries.Flip(start=5, stop=150),
        "episodes": 300,
        "seeds": 2,
        "records": [10, 100, 200, 300],
        "tile": 2,
    }


def resume(sample, stage, out, **changes):
    shutil.copytree(STORED / sample / stage, out, dirs_exist_ok=True)
    file, fields = experiment(sample)
    return jc.sweep(file, **fields | changes, out=out)


def assert_kept(found, stored):
    """V* is worked out afresh, and more exactly than it was then."""
    xr.testing.assert_equal(found.drop_vars("optimal_value"), stored.drop_vars("optimal_value"))
    np.testing.assert_allclose(found.optimal_value, stored.optimal_value, rtol=1e-6)


@pytest.fixture
def begun(monkeypatch):
    """The first seed and the episode at which each job began."""
    found = []

    def play(job):
        found.extend((tile.first, tile.played) for tile in job.tiles)
        return tiles.play(job)

    monkeypatch.setattr(pools, "play", play)
    return found


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_half_finished_folder_finishes_and_keeps_its_records(sample, tmp_path, begun):
    found, stored = resume(sample, "half", tmp_path), jc.load(STORED / sample / "finished")
    assert min(played for _, played in begun) == 100
    if sample.startswith("target"):  # Format 1 did not count followers, so nobody knows how many.
        assert found.on_target.isnull().all()
        found = found.drop_vars("on_target")
    assert_kept(found.sel(episode=[10, 100]), stored.sel(episode=[10, 100]))
    assert np.isfinite(found.regret).all()
    same = {"learner": [x for x in stored.learner.values if x not in MAY_DIVERGE]}
    for name in ("regret", "reward_corruption", "transition_corruption", "corrupted_episodes"):
        np.testing.assert_allclose(found[name].sel(same), stored[name].sel(same), rtol=1e-4)


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_finished_folder_opens_whole_and_is_recognised(sample, tmp_path, begun):
    plain = xr.load_dataset(STORED / sample / "finished/results.nc")
    xr.testing.assert_identical(resume(sample, "finished", tmp_path), plain)
    assert not begun


def test_a_finished_folder_takes_more_seeds(tmp_path, begun):
    found = resume("objects", "finished", tmp_path, seeds=4)
    assert {first for first, _ in begun} == {2}
    assert_kept(found.isel(seed=[0, 1]), jc.load(STORED / "objects/finished"))
    fresh = jc.sweep(**experiment("objects")[1] | {"seeds": 4})
    xr.testing.assert_equal(found.isel(seed=[2, 3]), fresh.isel(seed=[2, 3]))
    xr.testing.assert_allclose(found, fresh, rtol=1e-5)
    xr.testing.assert_identical(jc.load(tmp_path), found)


def test_a_half_finished_folder_finishes_on_an_accelerator(tmp_path, begun):
    """Its tile is cut in two, as if the device were small."""
    with paths_for("gpu"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "batch_bytes", lambda _, shape, __, room: shape.seeds * room)
        found = resume("objects", "half", tmp_path)
    assert {(0, 100), (1, 100)} <= set(begun)
    assert min(played for _, played in begun) == 100
    np.testing.assert_allclose(found.regret, jc.load(STORED / "objects/finished").regret, 1e-5)


def test_a_checkpoint_with_a_swept_parameter_goes_on_to_its_results(tmp_path, command):
    """The checkpoint's regret has 1,000 added, so a tile that began anew would show."""
    shutil.copytree(STORED / "checkpoint", tmp_path / "checkpoint")
    assert command(f"run {STORED}/experiment.toml --out .")[0] == 0
    found, stored = jc.load(tmp_path), jc.load(STORED / "results")
    assert float(stored.regret.sum()) == pytest.approx(1500.7202)
    np.testing.assert_allclose(found.regret, stored.regret + 1000, rtol=1e-5)
    xr.testing.assert_allclose(found.drop_vars("regret"), stored.drop_vars("regret"))


def test_tiles_are_known_without_their_manifest(tmp_path, begun):
    shutil.copytree(STORED / "objects/half", tmp_path, dirs_exist_ok=True)
    (tmp_path / "checkpoint/experiment.json").write_text("{")
    fields = experiment("objects")[1]
    with pytest.raises(ValueError, match="other cells"):
        jc.sweep(**fields | {"seed": 1}, out=tmp_path)
    jc.sweep(**fields, out=tmp_path)
    assert begun[0] == (0, 100)


def test_a_state_that_does_not_fit_is_refused_and_kept(tmp_path, begun):
    shutil.copytree(STORED / "objects/half", tmp_path, dirs_exist_ok=True)
    [file] = (tmp_path / "checkpoint").glob("*.npz")
    write_archive(file, 1, read_archive(file, 1)[1] | {"state/.gone": np.zeros(2)})
    fields = experiment("objects")[1]
    with pytest.raises(ValueError, match=r"UCBVI against Flip.* does not fit.*\.gone"):
        jc.sweep(**fields, out=tmp_path)
    assert file.exists()
    jc.sweep(**fields, out=tmp_path, overwrite=True)
    assert begun[0] == (0, 0)


@pytest.mark.parametrize("stage", ["half", "finished"])
def test_a_cell_keeps_its_engine_though_auto_would_now_choose_another(stage, tmp_path, monkeypatch):
    def eager(engine, mdp, learner, *_):
        return "leap" if isinstance(learner, jc.PhasedLearner) else "scan"

    def stop(job):
        raise RuntimeError(f"stopped on the {job.signature.engine} engine")

    monkeypatch.setattr(grid, "choose_engine", eager)
    monkeypatch.setattr(pools, "play", stop)
    monkeypatch.setattr("jaxcorrl.sweeps.memory.batch_bytes", lambda *_: 1)
    engines = []
    monkeypatch.setattr(
        "jaxcorrl.sweeps.tiling.Tiler.need",
        lambda _, cell, size: engines.append((cell.label, cell.signature.engine)) or 1,
    )
    with pytest.raises(ValueError, match="stopped on the scan engine"):
        resume("lake-scan", stage, tmp_path, seeds=2 if stage == "half" else 4)
    assert set(engines) == {("ucbvi", "scan"), ("ucbvi-phased", "scan"), ("cobe", "scan")}


@pytest.mark.parametrize("stage", ["half", "finished"])
@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("learner", "crane: scale was by default 0.016 and is now 0.5"),
        ("attack", "memory was by default 10 and is now 3"),
        ("mdp", "riverswim.*defaults have changed"),
    ],
)
def test_a_default_that_has_changed_is_refused(kind, message, stage, tmp_path, monkeypatch):
    if kind == "learner":
        monkeypatch.setitem(jc.learners.Crane.constants, "scale", Constant(1, 0.5))
    elif kind == "attack":
        check = jc.adversaries.Demote.__post_init__
        monkeypatch.setattr(
            jc.adversaries.Demote, "__post_init__", lambda self: self._set(memory=3) or check(self)
        )
    else:
        monkeypatch.setitem(jc.mdps.riverswim.__kwdefaults__, "bernoulli", True)
    with pytest.raises(ValueError, match=message):
        resume("river-scan", stage, tmp_path)


def test_every_name_of_format_1_still_has_its_defaults():
    names = [
        ("mdp", name) for name in ("riverswim", "random", "combination-lock", "fork", "bandit")
    ]
    names += [("learner", {"name": x, "preset": "theory"}) for x in catalogue.LEARNERS]
    names += [("learner", x) for x in catalogue.LEARNERS]
    names += [("adversary", x) for x in catalogue.ADVERSARIES if x not in NEEDS_MORE]
    names += [("adversary", f"trained:file={STORED}/attack.npz"), ("adversary", "flip then hide")]
    for role, name in names:
        entry = grid.look_up("MDP" if role == "mdp" else role, name)
        assert list(format_1._drift(entry, entry.build())) == [], name


def test_a_random_map_of_format_1_is_not_continued():
    drawn = prepare(None, {"mdp": "FrozenLake-v1:map_name=None,horizon=2", "learners": "uniform"})
    assert "drawn at random" in format_1.obstacles(drawn)[0]


def test_files_of_a_later_release_are_refused(tmp_path):
    jc.load(STORED / "results").assign_attrs(format_version=99).to_netcdf(tmp_path / "results.nc")
    with pytest.raises(ValueError, match="upgrade jaxcorrl"):
        jc.load(tmp_path)
    shutil.copytree(STORED / "objects/half", tmp_path / "half")
    manifest = tmp_path / "half" / folder.CHECKPOINT / "experiment.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(ValueError, match="upgrade jaxcorrl"):
        jc.sweep(**experiment("objects")[1], out=tmp_path / "half")
