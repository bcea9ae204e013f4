import jax
import jax.numpy as jnp
import numpy as np
import pytest
import stress
from support import river, run_seeds

import jaxcorrl as jc
from jaxcorrl.learners import Scout
from jaxcorrl.learners.evidence import Belief
from jaxcorrl.learners.routes import Outlook

KEY = jax.random.key(0)


def after_a_phase(pulls, sums):
    """Two arms with means 0.5 and 0.2 and 8,000 samples each, after a fifth of the run more."""
    state = Scout().init(KEY, jc.Spec.of(jc.mdps.bandit((0.5, 0.2)), 1))
    belief = Belief(jnp.ones((1, 2, 1)), jnp.array([[0.5, 0.2]]), jnp.full((1, 2), 8000.0))
    state = state.replace(belief=belief, played=jnp.float32(1e4), share=jnp.float32(0.2))
    tables = (jnp.zeros((4, 1, 2)).at[0, 0].set(jnp.array(x, float)) for x in (pulls, sums))
    return Scout()._review(state, jc.Counts(next(tables)[..., None], next(tables)))


def test_evidence_fades_by_the_share_and_faster_where_few_samples_come():
    """Arm 0 keeps four fifths, and arm 1 only an eighth of that."""
    belief = after_a_phase([1600, 8], [960, 8]).belief
    np.testing.assert_allclose(belief.evidence, [[6400 + 1600, 800 + 8]])
    np.testing.assert_allclose(belief.rewards, [[(3200 + 960) / 8000, (160 + 8) / 808]], rtol=1e-6)


@pytest.mark.parametrize(("mean", "restarts"), [(0.24, 1), (0.26, 0)])
def test_it_restarts_just_past_the_surprise_and_the_noise(mean, restarts):
    """With 921 samples and ln 10,020 = 9.21, the noise allowed is 0.1."""
    state = after_a_phase([921, 0], [921 * mean, 0])
    assert state.restarts == restarts
    assert (state.played == 0) == (state.belief.evidence.sum() == 0) == bool(restarts)


def test_samples_count_in_full_only_where_their_policy_was_expected():
    credit = Scout()._credit(jnp.array([[3.0, 0.0, 0.0], [0.125, 0.4, 0.0]]))
    np.testing.assert_allclose(credit, [[1, 0, 1], [0.25, 1, 1]])


def test_a_pair_that_seems_to_lead_to_itself_still_gets_a_whole_episode():
    need, evidence, reach = jnp.array([2.0, 80, 80]), jnp.zeros(3), jnp.array([20.0, 20, 0])
    assert Scout()._episodes(need, evidence, 0.1, 0, reach).tolist() == [1, 4, 0]


@pytest.mark.parametrize(("evidence", "best"), [(1e9, 0.8), (3, 0.85), (0, 1)])
def test_the_upside_of_a_pair_counts_on_what_a_little_known_state_might_pay(evidence, best):
    """In two steps, state 0 is worth 0.4 at the last and state 1, with this evidence, 0.8."""
    moves = jnp.array([[[1.0, 0], [0.5, 0.5]], [[0, 1], [0, 1]]])
    rewards = jnp.array([[0.4, 0.1], [0.8, 0.3]])
    belief = Belief(moves, rewards, jnp.array([[1e9, 1e9], [1e9, evidence]]))
    outlook = Outlook.of(jc.Spec.of(jc.MDP.from_arrays(moves, rewards, 2), 1), belief, KEY)
    np.testing.assert_allclose(outlook.upside[0], [0.6 + best - 0.4, 0.9 + best - 0.6], rtol=1e-5)
    np.testing.assert_allclose(outlook.variance[0], [0.24, 0.09 + 0.2**2], rtol=1e-5)


@pytest.mark.slow
@pytest.mark.optimised
def test_it_is_cheap_when_clean_and_loses_less_than_an_attack_spends():
    """Clean, it must stay under 150, where `barbar-rl-cover` loses over 10,000."""
    for kind in ("none", "flip", "swap", "hide"):
        run = run_seeds(
            river(), Scout(), stress.attack(river(), kind, stop=1e4), 16, (10**10,), "leap"
        )
        assert (run.regret < 150 + run.reward_corruption + run.transition_corruption).all()


def test_a_model_with_too_many_pairs_is_refused():
    mdp = jc.mdps.gridworld(rows=30, columns=30, horizon=100)
    with pytest.raises(ValueError, match="over its limit"):
        jc.simulate(KEY, mdp, Scout(), episodes=9)
