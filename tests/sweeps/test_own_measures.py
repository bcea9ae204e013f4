"""A user's sums and snapshots in a sweep."""

import dataclasses
import pickle
import shutil
from pathlib import Path

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcorrl as jc
from jaxcorrl.sweeps import gathering, pools, tiles
from jaxcorrl.sweeps.sweep import prepare

SMALL = {"mdp": "bandit:means=[0.9,0.5]", "learners": ["ucb"], "episodes": 300, "seeds": 2}
SUMS = {"pulls": lambda e: jax.nn.one_hot(e.policy[0, 0], 2), "on_target": lambda e: e.regret == 0}
SNAPSHOTS = {"policy": lambda e: e.policy, "best, %": lambda e: e.regret == 0}


def test_a_stopped_sweep_goes_on_to_the_same_measures(tmp_path, monkeypatch):
    def play_briefly(job):
        if job.tiles[0].played >= 50:
            raise KeyboardInterrupt
        return tiles.play(dataclasses.replace(job, seconds=1e-9))

    def play_on(job):
        begun.append(job.tiles[0].played)
        return tiles.play(job)

    begun, fields = [], SMALL | {"sums": SUMS, "snapshots": SNAPSHOTS, "tile": 2}
    whole = jc.sweep(**fields | {"seeds": 4})
    monkeypatch.setattr(pools, "play", play_briefly)
    with pytest.raises(KeyboardInterrupt):
        jc.sweep(**fields, out=tmp_path)
    monkeypatch.setattr(pools, "play", play_on)
    for other in ({"sums": None}, {"sums": SUMS | {"pulls": lambda e: e.policy[0]}}):
        with pytest.raises(jc.InputError, match="another experiment: sums"):
            jc.sweep(**fields | other, out=tmp_path)
    jc.sweep(**fields, out=tmp_path)
    assert begun[0] >= 50
    jc.sweep(**fields | {"seeds": 4}, out=tmp_path)

    found = jc.load(tmp_path)
    assert found.identical(whole)
    assert found.pulls.dims == ("learner", "seed", "episode", "pulls_axis0")
    assert (found.policy.dtype, found["best, %"].dtype) == (np.int32, bool)
    np.testing.assert_allclose(0.4 * found.pulls[..., 1], found.regret, 1e-5)
    np.testing.assert_array_equal(found.on_target, found.pulls[..., 0])
    np.testing.assert_array_equal(found["best, %"], found.policy[..., 0, 0] == 0)


def test_measures_count_in_the_identity_only_when_given(tmp_path):
    plain, measured = prepare(None, SMALL), prepare(None, SMALL, {"sums": SUMS})
    assert set(measured.identity) - set(plain.identity) == {"sums"}
    assert plain.cells[0].key != measured.cells[0].key
    signature = measured.cells[0].signature
    assert pickle.loads(cloudpickle.dumps(signature)) == signature  # so a worker compiles once

    stored = Path(__file__).parents[1] / "stored/v1/river-scan"
    shutil.copytree(stored / "finished", tmp_path / "old")
    with pytest.raises(jc.InputError, match="sums was not given"):
        jc.sweep(stored / "experiment.toml", out=tmp_path / "old", sums={"x": lambda e: 1})


def test_each_cell_gets_an_engine_and_room_that_suit_the_measures():
    fields = SMALL | {"mdp": ["riverswim:states=3,horizon=2", "bandit"], "learners": "ucbvi-phased"}
    grid = prepare(None, fields | {"episodes": 1e7}, {"snapshots": SNAPSHOTS})
    assert {cell.signature.engine for cell in grid.cells} == {"leap"}
    assert gathering.layout(grid)["policy"] == ((2, 3), np.float64)
    grid = prepare(None, fields | {"episodes": 1e7}, {"sums": {"paid": lambda e: e.rewards}})
    assert {cell.signature.engine for cell in grid.cells} == {"scan"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        *(
            ({"sums": {name: lambda e: 1}}, "already use")
            for name in ("regret", "learner", "seed", "measure", "x_axis0")
        ),
        ({"sums": {"phases": lambda e: 1}, "learners": "ucbvi-phased"}, "already use"),
        ({"sums": SUMS, "adversary": "teach"}, r"sums\['on_target'\] has a name"),
        ({"sums": SUMS, "snapshots": {"pulls": lambda e: 1}}, r"snapshots\['pulls'\] has a name"),
        *(
            ({"sums": {name: lambda e: 1}}, "cannot be stored")
            for name in ("", "a/b", "a\n", "a ", "_a", "a" * 300, "a\ud800")
        ),
        ({"snapshots": {"x": lambda e: e.trajectory}}, "one array"),
        ({"snapshots": {"x": lambda e: jnp.zeros(0)}}, "empty"),
        ({"sums": {"x": "regret"}}, "must be a function"),
        (
            {"sums": {"x": lambda e: e.rewards}, "learners": "ucbvi-phased", "engine": "leap"},
            "reads",
        ),
    ],
)
def test_what_cannot_be_stored_is_refused_before_any_work(given, message, tmp_path):
    with pytest.raises(jc.InputError, match=message):
        jc.sweep(**SMALL | given, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
