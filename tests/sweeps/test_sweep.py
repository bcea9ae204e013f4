import jax
import numpy as np
import pytest
import xarray as xr
from support import river

import jaxcorrl as jc
from jaxcorrl.sweeps import programs, tiles

SMALL = {"mdp": "bandit", "learners": ["ucb"], "episodes": 50, "seeds": 6, "records": 5}


@pytest.fixture
def jobs(monkeypatch):
    """Every job that is played."""
    played = []

    def play(job):
        played.append(job)
        return tiles.play(job)

    monkeypatch.setattr("jaxcorrl.sweeps.pools.play", play)
    return played


def test_a_grid_has_a_dimension_for_each_parameter_and_compiles_once_for_each_learner():
    programs._programs.cache_clear()
    found = jc.sweep(
        mdp="riverswim:states=3,small_reward=0.1",
        horizon=4,
        learners=["uniform", {"name": "ucbvi", "label": "bold", "scale": 3}],
        adversary="observation-free:lure=10",
        episodes="2e2",
        seeds=5,
        seed=7,
        sweep={"adversary.blank": [0, 10, 100], "mdp": {"small_reward": [0.2, 0.1]}},
    )
    assert programs._programs.cache_info().misses == 2
    assert found.regret.dims == (
        "learner",
        "adversary_blank",
        "mdp_small_reward",
        "seed",
        "episode",
    )
    attack, key = jc.adversaries.ObservationFree(blank=100, lure=10), jax.random.key(7)
    alone = jc.simulate(
        jax.random.fold_in(key, 4), river(), jc.learners.UCBVI(scale=3), attack, episodes=200
    )
    cell = found.sel(learner="bold", adversary_blank=100, mdp_small_reward=0.1, seed=4)
    np.testing.assert_allclose(cell.regret, alone.regret, rtol=1e-5)
    assert (found.corrupted_episodes.isel(episode=-1) == found.adversary_blank + 10).all()


def test_lists_and_objects_become_dimensions():
    near, far = (jc.mdps.bandit([0.9, worse]) for worse in (0.8, 0.1))
    found = jc.sweep(
        **SMALL
        | {
            "mdp": [{"name": near, "label": "near"}, {"name": far, "label": "far"}],
            "learners": [jc.learners.Uniform()],
            "adversary": ["flip:stop=3", "flip:stop=7"],
        }
    )
    assert found.regret.dims == ("mdp", "learner", "adversary", "seed", "episode")
    np.testing.assert_allclose(found.regret.sel(mdp="far"), 8 * found.regret.sel(mdp="near"), 1e-5)
    assert found.corrupted_episodes[0, 0, :, 0, -1].values.tolist() == [3, 7]


def test_a_finished_folder_is_loaded_and_more_seeds_add_to_it(tmp_path, jobs):
    first = jc.sweep(**SMALL, out=tmp_path)
    jobs.clear()
    xr.testing.assert_identical(jc.sweep(**SMALL, out=tmp_path), first)
    assert not jobs
    more = jc.sweep(**SMALL | {"seeds": 12}, out=tmp_path)
    assert min(tile.first for job in jobs for tile in job.tiles) == 6
    xr.testing.assert_equal(more, jc.sweep(**SMALL | {"seeds": 12, "tile": 6}))
    xr.testing.assert_identical(jc.load(tmp_path), more)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"episodes": 60}, "episodes was 50 and is now 60"),
        ({"learners": ["ucb:scale=2"]}, "learner.scale was not given and is now 2"),
        ({"seeds": 5}, "may only rise"),
    ],
)
def test_a_changed_experiment_is_refused_by_name(tmp_path, changes, message):
    first = jc.sweep(**SMALL, out=tmp_path)
    with pytest.raises(ValueError, match=message):
        jc.sweep(**SMALL | changes, out=tmp_path)
    xr.testing.assert_identical(jc.load(tmp_path), first)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"episods": 5}, "did you mean 'episodes'"),
        ({"sweep": {"learner.scal": [1]}}, "did you mean 'scale'"),
        ({"sweep": {"learner.scale": []}}, "list of values"),
        ({"sweep": {"learner.scale": [1, 1.0]}}, "lists a value twice"),
        ({"sweep": {"learner.scale": [1, -1]}}, "scale must be in"),
        ({"sweep": {"seeds": [1, 2]}}, "cannot vary seeds"),
        ({"sweep": {"learner.scale": range(30_000)}}, "sweep fewer values"),
        ({"seeds": 2**28}, "lower records or seeds"),
        ({"mdp": "random:states=100000"}, "use fewer states"),
        ({"learners": [{"label": "x"}]}, "needs a name"),
    ],
)
def test_a_bad_experiment_is_refused_before_any_work(tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        jc.sweep(**SMALL | changes, out=tmp_path / "out")
    assert not list(tmp_path.iterdir())
