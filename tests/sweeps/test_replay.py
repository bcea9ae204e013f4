"""Replaying one seed of a sweep, and showing a sweep's progress."""

import itertools
import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from rich import console
from support import Fixed, FixedMixture

import jaxcorrl as jc
from jaxcorrl.sweeps import dataset, keys, migrations, replay
from jaxcorrl.sweeps.sweep import prepare

ARMS = jc.mdps.bandit([0.9, 0.5])
FIELDS = {
    "mdp": "bandit:means=[0.9,0.5]",
    "learners": [{"name": "ucb", "label": "[bold]", "scale": 1}],
    "adversary": jc.adversaries.Flip(start=5),
    "sweep": {"adversary.reward_budget": [0, 20]},
    "episodes": 200,
    "records": 5,
    "seeds": 6,
    "seed": 3,
    "tile": 6,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    jc.sweep(**FIELDS, out=(out := tmp_path_factory.mktemp("replay")))
    return out


@pytest.fixture
def forgotten():
    """As in another process."""
    replay._recent.clear()


def test_a_stored_seed_is_replayed_with_more_records_and_measures(folder, forgotten):
    stored = jc.load(folder).sel(adversary_reward_budget=20)
    final = stored.regret.isel(episode=-1, learner=0).values
    assert len(set(final)) > 3
    options = {"records": range(1, 201), "snapshots": {"arm": lambda e: e.policy[0, 0]}}
    run = jc.replay(folder, adversary_reward_budget=20, **options)
    assert 0.4 * run.snapshots["arm"].sum() == pytest.approx(final.max(), rel=1e-5)
    run = jc.replay(stored.isel(episode=-1), seed=int(final.argmin()), **options)
    assert run.regret[-1] == pytest.approx(final.min(), rel=1e-6)
    with pytest.warns(UserWarning, match="not the stored run"):
        jc.replay(stored.assign(regret=stored.regret + 1), **options)


@pytest.mark.slow
def test_a_leap_of_the_users_own_objects_is_replayed_or_asked_for():
    mixture = FixedMixture(jnp.arange(2).reshape(2, 1, 1), jnp.ones(2), 1e6)
    results = jc.sweep(mdp=ARMS, learners=mixture, episodes=1e8, records=4, seeds=2, tile=2)
    worst = max(results.regret.values[0], key=lambda row: row[-1])
    run = jc.replay(results)
    assert run.engine == "leap"
    np.testing.assert_array_equal(run.regret, worst)
    with pytest.raises(jc.InputError, match="records must be left out"):
        jc.replay(results, records=9)

    replay._recent.clear()
    with pytest.raises(jc.InputError, match="pass mdp= what the sweep was given"):
        jc.replay(results)
    with pytest.raises(jc.InputError, match="learner is not what the sweep played"):
        jc.replay(results, mdp=ARMS, learner=mixture.replace(length=10))
    np.testing.assert_array_equal(jc.replay(results, mdp=ARMS, learner=mixture).regret, worst)


def test_players_are_rebuilt_from_names_tables_and_built_in_objects(tmp_path, forgotten):
    (tmp_path / "mine.py").write_text("import jaxcorrl as jc\nclass Mine(jc.learners.UCBVI): ...")
    both = jc.adversaries.Sequence([jc.adversaries.Flip(stop=9), jc.adversaries.Hide()])
    learners = ["ucbvi:bonus=hoeffding", jc.learners.PSRL(), f"{tmp_path}/mine.py"]
    lines = {"horizon": [2, 3], "adversary.reward_budget": [np.inf]}
    fields = {"mdp": "riverswim:states=2", "adversary": ["flip:stop=4 then hide", both]}
    grid = prepare(None, fields | {"learners": learners, "sweep": lines})
    results = dataset.Gatherer(grid).dataset({key: [] for key in grid.cells})
    manifest, _ = migrations.account_of(results)
    for values, key in zip(itertools.product(*grid.axes.values()), grid.points, strict=True):
        point = dict(zip(grid.axes, values, strict=True))
        if point["learner"] == learners[2]:  # A file is run only when the caller names it.
            part = results.sel(learner=point["learner"])
            others = {axis: value for axis, value in point.items() if axis != "learner"}
            with pytest.raises(jc.InputError, match="pass learner="):
                replay._chosen(part, manifest, others)
        _, players = replay._chosen(results, manifest, point)
        assert keys.describe(list(players)) == keys.describe(list(grid.cells[key].players))


@pytest.mark.slow
def test_a_seed_that_rounds_otherwise_alone_is_replayed_in_its_tile(folder, monkeypatch):
    def simulate(key, *players, **options):
        run = jc.simulate(key, *players, **options)
        return run if isinstance(key, jax.core.Tracer) else run.replace(regret=run.regret + 1)

    monkeypatch.setattr(replay, "simulate", simulate)
    run = jc.replay(folder, adversary_reward_budget=20, seed=4)
    np.testing.assert_array_equal(run.regret, jc.load(folder).regret[0, 1, 4])


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ({}, "choose a cell: pass adversary_reward_budget= one of 0, 20"),
        ({"adversary_reward_budget": 5}, "has no 5"),
        ({"adversary_budget": 0}, "did you mean 'adversary_reward_budget'"),
        ({"adversary.reward_budget": 0, "seed": 6}, "no such seed"),
        ({"adversary_reward_budget": 0, "learner": "bold"}, r"the results have \[bold\]"),
        ({"adversary_reward_budget": 0, "learner": Fixed(0)}, "learner is not what"),
    ],
)
def test_a_cell_that_is_not_there_is_refused(folder, cell, message):
    with pytest.raises(jc.InputError, match=message):
        jc.replay(folder, **cell)


def test_only_a_sweeps_seeds_can_be_replayed(folder):
    cell = jc.load(folder).isel(adversary_reward_budget=0)
    for results in (xr.Dataset(), cell.regret, cell.mean("seed", keep_attrs=True)):
        with pytest.raises(jc.InputError, match="results must"):
            jc.replay(results)


def test_progress_shows_in_a_terminal_and_a_notebook_and_nowhere_else(monkeypatch, capsys):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    jc.sweep(**FIELDS)
    monkeypatch.setattr(console.Console, "is_terminal", True)
    jc.sweep(**FIELDS, progress=False)
    assert capsys.readouterr() == ("", "")
    jc.sweep(**FIELDS)
    printed = capsys.readouterr().err
    assert "[bold]" in printed
    assert "100%" in printed

    shown = []
    handle = types.SimpleNamespace(update=lambda x: shown.append(x._repr_mimebundle_([], [])))
    display = types.SimpleNamespace(display=lambda *_, display_id: handle)
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    monkeypatch.setattr(console, "_is_jupyter", lambda: True)
    jc.sweep(**FIELDS)
    assert "  0%" in shown[0]["text/html"]
    assert "100%" in shown[-1]["text/html"]
    assert ["compiling" in each["text/html"] for each in (shown[1], shown[-1])] == [True, False]
    with pytest.raises(jc.InputError, match="progress must be true or false"):
        jc.sweep(**FIELDS, progress="no")
