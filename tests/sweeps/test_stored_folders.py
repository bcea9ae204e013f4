"""Folders of formats 1 and 2 open whole, and go on with the constants that they began with."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from support import assert_same_tree

import jaxcorrl as jc
from jaxcorrl.base.archives import read_archive, write_archive
from jaxcorrl.base.devices import paths_for
from jaxcorrl.sweeps import batching, defaults, grid, names, replay
from jaxcorrl.sweeps.keys import describe

STORED = Path(__file__).parent.parent / "stored"
SAMPLES = ["v1/lake-leap", "v1/lake-scan", "v1/river-scan", "v1/objects", "v1/target-leap"]
SAMPLES += ["v1/target-scan", "v2/defaults", "v2/sound", "v2/own", "v2/lake", "v2/units"]
QUICK = ["v1/objects", "v2/units"]
# Format 2 gave the first three new random streams. The code generator changes a solver's rounding.
MAY_DIVERGE = {
    "v1": ["cobe", "crane", "psrl", "ftrl-known", "ftrl-unknown"],
    "v2": ["ftrl-unknown"],
}
TOTALS = ("regret", "reward_corruption", "transition_corruption", "corrupted_episodes")

pytestmark = pytest.mark.filterwarnings("ignore:.*goes on with the defaults")
every_sample = pytest.mark.parametrize(
    "sample", [pytest.param(x, marks=() if x in QUICK else pytest.mark.slow) for x in SAMPLES]
)


def experiment(sample):
    if sample != "v1/objects":
        measures = {"sums": {"paid": lambda e: e.rewards.sum()}} if sample == "v2/own" else {}
        return STORED / sample / "experiment.toml", measures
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
    if stage is not None:
        shutil.copytree(STORED / sample / stage, out, dirs_exist_ok=True)
    file, fields = experiment(sample)
    return jc.sweep(file, **fields | changes, out=out)


def finished(sample):
    return jc.load(STORED / sample / "finished")


def assert_kept(found, stored):
    """V* is worked out afresh, and more exactly than format 1 did."""
    kept = [name for name in stored if name != "optimal_value"]
    xr.testing.assert_equal(found[kept], stored[kept])
    np.testing.assert_allclose(found.optimal_value, stored.optimal_value, rtol=1e-6)


@every_sample
def test_a_half_finished_folder_finishes_as_it_would_have(sample, tmp_path, jobs):
    found, stored = resume(sample, "half", tmp_path), finished(sample)
    assert min(job.tiles[0].played for job in jobs if job.records[-1] == 300) == 100
    if "target" in sample:  # Format 1 did not count followers, so nobody knows how many.
        assert found.on_target.isnull().all()
    assert_kept(found.sel(episode=[10, 100]), stored.sel(episode=[10, 100]))
    assert np.isfinite(found.regret).all()
    same = {"learner": [x for x in stored.learner.values if x not in MAY_DIVERGE[sample[:2]]]}
    for name in (*TOTALS, *({"paid"} & set(stored))):
        np.testing.assert_allclose(found[name].sel(same), stored[name].sel(same), rtol=1e-4)
    assert found.attrs["jaxcorrl_version"] == f"0.1.0, {jc.__version__}"
    assert not (tmp_path / "checkpoint").exists()
    jobs.clear()
    xr.testing.assert_identical(resume(sample, None, tmp_path), found)
    assert not jobs


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_finished_folder_opens_whole(sample):
    plain = xr.load_dataset(STORED / sample / "finished/results.nc")
    xr.testing.assert_identical(finished(sample), plain)
    assert jc.table(finished(sample)).size


@every_sample
def test_a_finished_folder_is_recognised(sample, tmp_path, jobs):
    found = resume(sample, "finished", tmp_path)
    if sample == "v2/own":  # Its code is known only once a seed has been replayed.
        assert_kept(found, finished(sample))
        jobs.clear()
        resume(sample, None, tmp_path)
    else:
        xr.testing.assert_identical(found, finished(sample))
    assert not jobs


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_saved_attack_opens_whole(version):
    attack = jc.adversaries.Trained(file=STORED / version / "attack.npz")
    with np.load(STORED / version / "attack.npz") as arrays:
        stored = {name: arrays[name] for name in arrays if name[0].isdigit()}
    assert len(stored) > 5
    for name, values in stored.items():
        value = getattr(attack.attacks[int(name[0])], name[2:])
        assert_same_tree(value if values.ndim or values.dtype.kind == "U" else float(value), values)


def test_an_old_default_is_named_once_and_overwrite_leaves_it_behind(tmp_path):
    with pytest.warns(UserWarning, match="begun with: spread=0 in UCBVI. For today's") as said:
        old = resume("v1/objects", "finished", tmp_path)
    assert len(said) == 1
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        new = resume("v1/objects", None, tmp_path, overwrite=True)
        xr.testing.assert_identical(resume("v1/objects", None, tmp_path), new)
    assert not new.regret.equals(old.regret)


@pytest.mark.slow
def test_the_old_sound_preset_is_found_by_its_constants_and_is_no_preset_elsewhere(tmp_path, jobs):
    learners = [{"name": "epsilon-greedy:scale=64,decay=1", "label": "epsilon-greedy:preset=sound"}]
    found = resume("v2/lake", "finished", tmp_path, learners=learners)
    assert_kept(found, finished("v2/lake").isel(learner=[1]))
    assert not jobs
    xr.testing.assert_identical(jc.load(tmp_path / "earlier/results-1.nc"), finished("v2/lake"))
    with pytest.raises(jc.InputError, match="preset"):
        resume("v2/lake", None, tmp_path / "new")


@pytest.mark.parametrize("sample", QUICK)
def test_a_finished_folder_takes_more_seeds_and_a_label(sample, tmp_path, jobs):
    stored, learner = finished(sample), experiment(sample)[1].get("learners", ["ucb"])[0]
    learners = [{"name": learner, "label": "new"}]
    found = resume(sample, "finished", tmp_path, seeds=4, learners=learners)
    assert {first for _, first, _ in jobs.begun} == {2}
    assert_kept(found.isel(seed=[0, 1]).assign_coords(learner=stored.learner), stored)
    xr.testing.assert_identical(jc.load(tmp_path), found)
    replay._recent.clear()
    first = found.isel(mdp=0) if "mdp" in found.dims else found
    given = {} if "mdp" in found.dims else {"mdp": jc.mdps.riverswim(3, 4)}
    for seed in (1, 3):  # Both follow the old constants.
        run = jc.replay(first, seed=seed, **given)
        np.testing.assert_allclose(run.regret, first.regret[0, seed], rtol=1e-5)


@pytest.mark.slow
def test_a_swept_grid_of_format_2_takes_a_new_budget_with_its_old_constants(tmp_path, jobs):
    lines = {"adversary.reward_budget": [400, 399.999, 20], "learner.growth": [0.25, 1]}
    found, stored = resume("v2/sound", "finished", tmp_path, sweep=lines), finished("v2/sound")
    assert len({cell for cell, _, _ in jobs.begun}) == 4
    assert_kept(found.sel(adversary_reward_budget=[20, 400]), stored)
    early = found.regret.sel(episode=[10, 100])
    np.testing.assert_allclose(early[:, 1], early[:, 0], rtol=1e-5)
    assert not np.allclose(early[0], early[1])


@pytest.mark.slow
def test_code_that_was_edited_since_format_2_is_played_anew(tmp_path):
    shutil.copytree(STORED / "v2/own", tmp_path, dirs_exist_ok=True)
    (tmp_path / "mine.py").write_text((tmp_path / "mine.py").read_text().replace("0.1)", "9.0)"))
    fields = experiment("v2/own")[1] | {"adversary": ["ambush:reward_budget=250"]}
    found = jc.sweep(tmp_path / "experiment.toml", **fields, out=tmp_path / "finished")
    xr.testing.assert_equal(found, jc.sweep(tmp_path / "experiment.toml", **fields))
    assert not np.allclose(found.regret[0, 0], finished("v2/own").regret[0, 0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sample", "cell"),
    [
        ("v1/target-scan", {}),
        ("v2/lake", {"learner": "ucbvi"}),
        ("v2/sound", {"learner": "ucbvi-phased:preset=sound", "learner_growth": 1}),
    ],
)
def test_an_old_seed_is_replayed(sample, cell):
    stored = finished(sample).sel(cell)
    stored = stored.isel(adversary_reward_budget=1) if "sound" in sample else stored
    run = jc.replay(stored, seed=1)
    np.testing.assert_allclose(run.regret, stored.regret.squeeze()[1], 1e-5)


@pytest.mark.slow
def test_a_half_finished_folder_finishes_on_an_accelerator(tmp_path, jobs, monkeypatch):
    """Its tile is cut in two, as if the device were small."""
    monkeypatch.setattr(batching, "batch_bytes", lambda _, shape, __, room: shape.size * room)
    with paths_for("gpu"):
        found = resume("v1/objects", "half", tmp_path)
    assert {(0, 100), (1, 100)} <= {begun[1:] for begun in jobs.begun}
    assert min(played for _, _, played in jobs.begun) == 100
    np.testing.assert_allclose(found.regret, finished("v1/objects").regret, 1e-5)


@pytest.mark.slow
def test_a_checkpoint_with_a_swept_parameter_goes_on_to_its_results(tmp_path, command, jobs):
    """The checkpoint's regret has 1,000 added, so a tile that began anew would show."""
    shutil.copytree(STORED / "v1/checkpoint", tmp_path / "checkpoint")
    assert command(f"run {STORED}/v1/experiment.toml --out .")[0] == 0
    found, stored = jc.load(tmp_path), jc.load(STORED / "v1/results")
    assert float(stored.regret.sum()) == pytest.approx(1500.7202)
    np.testing.assert_allclose(found.regret, stored.regret + 1000, rtol=1e-5)
    others = [name for name in stored if name != "regret"]
    xr.testing.assert_allclose(found[others], stored[others])
    jobs.clear()
    shutil.copytree(STORED / "v1/results", tmp_path / "finished")
    assert command(f"run {STORED}/v1/experiment.toml --out finished")[0] == 0
    assert not jobs


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["half", "finished"])
def test_a_learner_whose_rules_have_changed_is_played_anew_and_its_old_files_stay(stage, tmp_path):
    with pytest.warns(UserWarning, match="scout is played anew, since its rules have changed"):
        found = resume("v2/scout", stage, tmp_path)
    old, fresh = finished("v2/scout"), resume("v2/scout", None, tmp_path / "fresh")
    xr.testing.assert_equal(found.regret.sel(learner="ucb"), old.regret.sel(learner="ucb"))
    xr.testing.assert_equal(found.regret.sel(learner="scout"), fresh.regret.sel(learner="scout"))
    if stage == "half":
        assert len(list((tmp_path / "checkpoint").glob("*.npz"))) == 1
    else:
        xr.testing.assert_equal(jc.load(tmp_path / "earlier" / "results-1.nc").regret, old.regret)
    with warnings.catch_warnings(action="error"):
        resume("v2/scout", None, tmp_path)


def test_a_seed_of_a_learner_whose_rules_have_changed_is_not_replayed():
    with pytest.raises(ValueError, match="rules of scout have changed since jaxcorrl"):
        jc.replay(finished("v2/scout"), learner="scout")


def test_a_state_that_does_not_fit_is_refused_and_kept(tmp_path):
    shutil.copytree(STORED / "v1/objects/half", tmp_path, dirs_exist_ok=True)
    [file] = (tmp_path / "checkpoint").glob("*.npz")
    write_archive(file, 1, read_archive(file, 1)[1] | {"state/.gone": np.zeros(2)})
    with pytest.raises(ValueError, match=r"UCBVI against Flip.* does not fit.*\.gone"):
        resume("v1/objects", None, tmp_path)
    assert file.exists()


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["half", "finished"])
def test_a_cell_keeps_its_engine_though_auto_would_now_choose_another(
    stage, tmp_path, monkeypatch, jobs
):
    def eager(engine, mdp, learner, *_):
        return "leap" if engine == "auto" and isinstance(learner, jc.PhasedLearner) else "scan"

    engines, jobs.stop_at = set(), 0
    monkeypatch.setattr(grid, "choose_engine", eager)
    monkeypatch.setattr(batching, "batch_bytes", lambda own, *_: engines.add(own.engine) or 1)
    with pytest.raises(KeyboardInterrupt):
        resume("v1/lake-scan", stage, tmp_path, seeds=2 if stage == "half" else 4)
    assert engines == {"scan"}


def test_every_default_of_the_first_release_can_still_be_built():
    stored = defaults._first_release_defaults()
    for name, kind in (jc.sweeps.names.LEARNERS | jc.sweeps.names.ADVERSARIES).items():
        for preset in ("practical", "theory", "sound", None):
            old = stored.get(marked := defaults.name_of(kind, preset))
            if old is None or name in ("scheduled", "trained", "sequence", "together"):
                continue
            entry = names.Entry(name, name, kind, {"preset": preset} if preset else {}, None)
            built = describe(defaults.Defaults({marked: defaults.FIRST_RELEASE}).build(entry))
            del built["its class"]
            assert built == {field: old.get(field, "absent then") for field in built}, marked


def test_a_random_map_of_format_1_is_in_doubt():
    assert names.look_up("MDP", "FrozenLake-v1:map_name=None,horizon=2").may_be_drawn
    assert names.look_up("MDP", lambda: jc.mdps.bandit()).may_be_drawn
    assert not names.look_up("MDP", "FrozenLake-v1:horizon=2").may_be_drawn


def test_files_of_a_later_release_are_refused(tmp_path):
    later = jc.load(STORED / "v1/results").assign_attrs(format_version=99)
    later.to_netcdf(tmp_path / "results.nc")
    with pytest.raises(ValueError, match="upgrade jaxcorrl"):
        jc.load(tmp_path)
    shutil.copytree(STORED / "v1/objects/half", tmp_path / "half")
    manifest = tmp_path / "half/checkpoint/experiment.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(ValueError, match="upgrade jaxcorrl"):
        resume("v1/objects", None, tmp_path / "half")
