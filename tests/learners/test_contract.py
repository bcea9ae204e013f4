"""What every learner must do."""

import chex
import jax
import numpy as np
import pytest
from support import river, run_seeds, spread_start, targets

import jaxcorrl as jc
from jaxcorrl.adversaries import NoAdversary, ObservationFree, Scheduled
from jaxcorrl.sweeps.names import LEARNERS, make_learner

VARIANTS = [*LEARNERS, "ucbvi:bonus=hoeffding", "ucbvi:bonus=bernstein,monotone=true"]
POINT = jc.MDP.from_arrays([[[1]]], [[0]], horizon=1)


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("name", VARIANTS)
def test_state_types_never_change(name, x64):
    with jax.enable_x64(x64):
        learner, key = make_learner(name), jax.random.key(0)
        first = jax.eval_shape(lambda: learner.init(key, jc.Spec.of(river(), 100)))
        run = jax.eval_shape(
            lambda: jc.simulate(key, river(), learner, ObservationFree(), episodes=100)
        )
        chex.assert_trees_all_equal_shapes_and_dtypes(first, run.state.learner)
        assert run.regret.dtype == (np.float64 if x64 else np.float32)


@pytest.mark.parametrize("name", VARIANTS)
def test_the_smallest_model_gives_zeros_and_no_nan(name):
    """S = A = H = T = 1, zero rewards, one seed and no budget."""
    attack = Scheduled(rewards=[[1]], transitions=[[[1]]], reward_budget=0, transition_budget=0)
    run = jc.simulate(jax.random.key(0), POINT, make_learner(name), attack, episodes=1)
    assert run.regret.tolist() == run.reward_corruption.tolist() == [0]
    assert not any(np.isnan(leaf).any() for leaf in jax.tree.leaves(run))


@pytest.mark.parametrize("adversary", [NoAdversary(), ObservationFree(reward_budget=0)])
def test_the_other_adversaries_run_on_the_smallest_model(adversary):
    run = jc.simulate(jax.random.key(0), POINT, jc.learners.UCBVI(), adversary, episodes=1)
    assert run.regret.tolist() == run.corrupted_episodes.tolist() == [0]


@pytest.mark.parametrize("name", LEARNERS)
def test_with_x64_it_learns_and_copes_with_zero_rewards(name):
    with jax.enable_x64(True):
        mdp, learner = spread_start(horizon=2), make_learner(name)
        attack, records = Scheduled(**targets(mdp), stop=10), (150_000, 200_000)
        regret = np.asarray(run_seeds(mdp, learner, attack, 4, records).regret).mean(0)
        uniform = jc.optimal_value(mdp) - jc.evaluate(mdp, np.full((2, 3, 2), 0.5))
        share = (regret[1] - regret[0]) / 50_000 / uniform
        assert share == pytest.approx(1, abs=0.02) if name == "uniform" else share < 0.3
        barren = run_seeds(mdp.replace(rewards=0 * mdp.rewards), learner, attack, 4, records)
        assert not barren.regret.any()
        assert not any(np.isnan(leaf).any() for leaf in jax.tree.leaves(barren))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ucbvi:bonus=hoefding", "did you mean 'hoeffding'"),
        ("ucbvi:scale=-1", "scale must be in"),
        ("ucbvi:delta=nan", "delta must be in"),
        ("ucbvi-phased:growth=0", "growth must be in"),
        ("barbar-rl:preset=paper", "choose from practical, theory"),
        ("barbar-rl:policies=[[[0]]]", r"policies must have shape \[N, H, S\] = \(N, 4, 3\)"),
        ("barbar-rl-cover:room=0", "room must be in"),
    ],
)
def test_bad_parameters_are_refused(name, message):
    with pytest.raises(ValueError, match=message):
        jc.simulate(jax.random.key(0), river(), make_learner(name), episodes=10)
