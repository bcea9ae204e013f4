"""A user's sums and snapshots in a sweep."""

import pickle

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcorrl as jc
from jaxcorrl.sweeps import dataset
from jaxcorrl.sweeps.sweep import prepare

SMALL = {"mdp": "bandit:means=[0.9,0.5]", "learners": ["ucb"], "episodes": 300, "seeds": 2}
SUMS = {"pulls": lambda e: jax.nn.one_hot(e.policy[0, 0], 2), "on_target": lambda e: e.regret == 0}
SNAPSHOTS = {"policy": lambda e: e.policy, "best, %": lambda e: e.regret == 0}


def test_a_stopped_sweep_goes_on_to_the_same_measures(tmp_path, jobs):
    fields = SMALL | {"sums": SUMS, "snapshots": SNAPSHOTS, "tile": 2}
    whole = jc.sweep(**fields | {"seeds": 4})
    jobs.interrupt(lambda: jc.sweep(**fields, out=tmp_path))
    jc.sweep(**fields, out=tmp_path)
    assert jobs[0].tiles[0].played >= 40
    jc.sweep(**fields | {"seeds": 4}, out=tmp_path)

    found = jc.load(tmp_path)
    assert found.identical(whole)
    assert found.pulls.dims == ("learner", "seed", "episode", "pulls_axis0")
    assert (found.policy.dtype, found["best, %"].dtype) == (np.int32, bool)
    np.testing.assert_allclose(0.4 * found.pulls[..., 1], found.regret, 1e-5)
    np.testing.assert_array_equal(found.on_target, found.pulls[..., 0])
    np.testing.assert_array_equal(found["best, %"], found.policy[..., 0, 0] == 0)


def test_a_measure_is_known_by_its_name_and_what_it_computes():
    def key(**sums):
        return prepare(None, SMALL, {"sums": sums} if sums else None).points[0]

    assert key(x=lambda e: e.regret) == key(x=lambda episode: episode.regret)
    others = key(), key(y=lambda e: e.regret), key(x=lambda e: 2 * e.regret)
    assert len({key(x=lambda e: e.regret), *others}) == 4
    [cell] = prepare(None, SMALL, {"sums": SUMS}).cells.values()
    # A worker then compiles once.
    assert pickle.loads(cloudpickle.dumps(cell.signature)) == cell.signature


def test_each_cell_gets_an_engine_and_room_that_suit_the_measures():
    fields = SMALL | {"mdp": ["riverswim:states=3,horizon=2", "bandit"], "learners": "ucbvi-phased"}
    grid = prepare(None, fields | {"episodes": 1e7}, {"snapshots": SNAPSHOTS})
    assert {cell.signature.engine for cell in grid.cells.values()} == {"leap"}
    assert dataset.variables_of(grid)["policy"] == ((2, 3), np.float64)
    grid = prepare(None, fields | {"episodes": 1e7}, {"sums": {"paid": lambda e: e.rewards}})
    assert {cell.signature.engine for cell in grid.cells.values()} == {"scan"}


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
