import jax
import numpy as np
import pytest
from support import river

import jaxcorrl as jc
from jaxcorrl.sweeps import programs
from jaxcorrl.sweeps.sweep import prepare

SMALL = {"mdp": "bandit", "learners": ["ucb"], "episodes": 50, "seeds": 6, "records": 5}


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_sweep_and_simulate_choose_one_engine():
    mdp, learner = jc.mdps.bandit(), jc.learners.UCBVIPhased()
    attack = jc.adversaries.Flip(period=2, pulse=1)
    options = {"episodes": 1e6, "records": [10, 100]}
    found = jc.sweep(mdp=mdp, learners=learner, adversary=attack, seeds=1, **options)
    alone = jc.simulate(jax.random.fold_in(jax.random.key(0), 0), mdp, learner, attack, **options)
    assert found.engine.item() == alone.engine
    np.testing.assert_allclose(found.regret[0, 0], alone.regret, rtol=1e-5)


def test_a_constant_that_was_given_stays_when_the_preset_is_swept():
    lines = {"learner.preset": ["practical", "theory"]}
    by_object, by_name = (
        prepare(None, {"mdp": "bandit", "learners": learner, "sweep": lines})
        for learner in (jc.learners.UCBVI(scale=4), "ucbvi:scale=4")
    )
    assert by_object.points == by_name.points
    assert [cell.players.learner.scale for cell in by_object.cells.values()] == [4, 4]


def test_the_results_hold_each_models_range_and_its_best_and_worst_values():
    found = jc.sweep(**SMALL | {"mdp": "bandit:means=[-3,5]"}).squeeze()
    names = ("reward_low", "reward_high", "worst_value", "uniform_value", "optimal_value")
    assert [float(found[name]) for name in names] == [-3, 5, -3, 1, 5]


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
