"""A flipped bit in a stored file is harmless, or is found."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from support import assert_same_tree

import jaxcorrl as jc
from jaxcorrl.attacks import trained
from jaxcorrl.base.errors import InputError
from jaxcorrl.results import storage
from jaxcorrl.sweeps.store import Store

STORED = Path(__file__).parent.parent / "stored/v1"


def flips(path, count):
    """Damage the file in each of so many ways, half of them in its last quarter."""
    sound, chance = path.read_bytes(), np.random.default_rng(0)
    bits = 8 * len(sound)
    for bit in chance.integers(np.resize([0, 3 * bits // 4], count), bits):
        damaged = bytearray(sound)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        yield


@pytest.mark.parametrize("is_rewritten", [False, True])
def test_a_checkpoint(tmp_path, is_rewritten):
    """Format 1 has no checksum but the zip file's own."""
    shutil.copytree(STORED / "objects/half", tmp_path, dirs_exist_ok=True)
    (tmp_path / "checkpoint/experiment.json").unlink()
    [path], damaged = tmp_path.rglob("*.npz"), []

    def read():
        return Store(tmp_path).saved_tiles(path.stem.partition("-")[0], range(2), damaged.append)

    [sound] = read()
    if is_rewritten:
        path.unlink()
        Store(tmp_path).save(sound)
    for _ in flips(path, 400):
        for tile in read():
            assert_same_tree(vars(tile), vars(sound))
    assert len(damaged) > 150


def test_a_saved_attack(tmp_path):
    sound, path = jc.adversaries.Trained(file=STORED / "attack.npz"), tmp_path / "attack.npz"
    with path.open("wb") as file:
        trained.write(file, sound.shape, sound.attacks)
    found = 0
    for _ in flips(path, 600):
        try:
            assert_same_tree(jc.adversaries.Trained(file=path).attacks, sound.attacks)
        except InputError as error:
            found += "attack.npz is damaged" in str(error)
    assert found > 200


def test_an_archive_whose_arrays_were_changed(tmp_path):
    sound, path = jc.adversaries.Trained(file=STORED / "attack.npz"), tmp_path / "attack.npz"
    with path.open("wb") as file:
        trained.write(file, sound.shape, sound.attacks)
    with np.load(path) as arrays:
        np.savez(tmp_path / "less.npz", **{k: x for k, x in arrays.items() if k != "0.start"})
    with pytest.raises(InputError, match="checksum"):
        jc.adversaries.Trained(file=tmp_path / "less.npz")


def test_results(tmp_path):
    sound = jc.load(STORED / "objects/finished")
    storage.save(sound, tmp_path)
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "results.nc"), sound)
    found = 0
    for _ in flips(tmp_path / "results.nc", 300):
        try:
            xr.testing.assert_identical(jc.load(tmp_path), sound)
        except InputError as error:
            found += "results.nc is damaged" in str(error)
    assert found > 295


def test_a_manifest(tmp_path):
    shutil.copytree(STORED.parent / "v2/units/half", tmp_path, dirs_exist_ok=True)
    [sound] = Store(tmp_path).manifests
    for _ in flips(tmp_path / "checkpoint/experiment.json", 500):
        with contextlib.suppress(InputError):  # It may now claim a later format.
            assert Store(tmp_path).manifests in ([], [sound])


def test_tiles_are_known_without_their_manifest(tmp_path, jobs):
    fields = {"mdp": "bandit", "learners": ["ucb"], "adversary": "flip", "episodes": 100}
    fields |= {"seeds": 3, "out": tmp_path}
    jobs.interrupt(lambda: jc.sweep(**fields))
    [manifest] = tmp_path.rglob("*.json")
    manifest.write_text("{")
    jc.sweep(**fields)
    assert jobs[0].tiles[0].played >= 40
