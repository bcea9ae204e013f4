"""A flipped bit in a stored file is harmless, or is found."""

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
from jaxcorrl.sweeps import checkpoints, folder
from jaxcorrl.sweeps.sweep import prepare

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


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint(tmp_path, version):
    [path] = (STORED / "objects/half/checkpoint").glob("*.npz")
    path = Path(shutil.copy(path, tmp_path))
    saved = checkpoints.Checkpoints(tmp_path)
    [blank] = saved.tiles(path.stem.partition("-")[0])
    sound, _ = saved.load(blank)
    if version == 2:
        path.unlink()
        checkpoints.Checkpoints(tmp_path).save(sound)
    found = 0
    for _ in flips(path, 800):
        tile, damaged = checkpoints.Checkpoints(tmp_path).load(blank)
        assert_same_tree(vars(tile), vars(blank if damaged else sound))
        found += len(damaged)
    assert found > 300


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
    for _ in flips(tmp_path / "results.nc", 1000):
        try:
            xr.testing.assert_identical(jc.load(tmp_path), sound)
        except InputError as error:
            found += "results.nc is damaged" in str(error)
    assert found > 990


def test_a_manifest(tmp_path):
    grid = prepare(None, {"mdp": "bandit", "learners": "ucb"})
    folder.open_checkpoint(tmp_path, grid)
    (tmp_path / f"checkpoint/{grid.cells[0].key}-0-1-1-5.npz").touch()
    refusals = []
    for _ in flips(tmp_path / "checkpoint/experiment.json", 500):
        try:
            assert folder.earlier_results(tmp_path, grid, overwrite=False) is None
        except InputError as error:
            refusals.append(str(error))
    assert all("format version" in each for each in refusals)
