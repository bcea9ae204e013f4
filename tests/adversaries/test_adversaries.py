import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Fixed, river, run_seeds, spread_start, targets

import jaxcorrl as jc
from jaxcorrl.adversaries import ObservationFree, Scheduled

STAY = Fixed(np.zeros((4, 3), int))


def test_observation_free_blanks_then_lures_then_stops():
    attack = ObservationFree(blank=2, lure=3, target=[0, 0])
    run = run_seeds(river(), STAY, attack, 1, tuple(range(1, 8)))
    assert run.state.learner.counts.rewards[0, 0, 0] == pytest.approx(3 * 4 + 2 * 0.4)
    np.testing.assert_array_equal(run.corrupted_episodes[0], [1, 2, 3, 4, 5, 5, 5])
    np.testing.assert_array_equal(run.reward_corruption[0], [4, 8, 12, 16, 20, 20, 20])
    assert not run.transition_corruption.any()


def test_observation_free_lures_toward_the_worst_actions_by_default():
    arms = jc.mdps.bandit((0.9, 0.2, 0.5))
    assert ObservationFree().init(jax.random.key(0), arms).tolist() == [[0, 1, 0]]
    lure = ObservationFree().init(jax.random.key(0), river())
    policies = jc.policy_set(river(), "stationary")
    assert jc.policy_gaps(river(), np.tile(lure.argmax(-1), (1, 4, 1)))[0] == pytest.approx(
        jc.policy_gaps(river(), policies).max()
    )


def test_observation_free_pays_only_its_target():
    attack = ObservationFree(blank=1, lure=1, target=[[2, 0], [1, 1]])
    state = attack.init(jax.random.key(0), river())
    assert not attack.corrupt(state, jnp.int32(0)).rewards.any()
    assert attack.corrupt(state, jnp.int32(1)).rewards.tolist() == [[0, 0], [0, 1], [1, 0]]


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    seed=st.integers(0, 1000),
    strength=st.floats(0.0625, 1),
    start=st.integers(0, 20),
    length=st.integers(0, 30),
    budgets=st.tuples(*[st.one_of(st.just(0.0), st.floats(0.125, 60), st.just(np.inf))] * 2),
)
def test_the_engine_measures_corruption_and_keeps_to_budgets(
    seed, strength, start, length, budgets
):
    mdp = spread_start(seed=seed)
    aim, records = targets(mdp, seed + 1), tuple(range(1, 41))
    attack = Scheduled(
        **aim,
        strength=strength,
        start=start,
        stop=start + length,
        reward_budget=budgets[0],
        transition_budget=budgets[1],
    )
    run = run_seeds(mdp, STAY, attack, 1, records)
    costs = [
        sum(np.abs(table - mdp.rewards).max() for table in aim["rewards"]),
        sum(np.abs(table - mdp.transitions).sum(-1).max() for table in aim["transitions"]),
    ]
    active = np.clip(np.array(records) - start, 0, length)
    measured = np.stack([run.reward_corruption[0], run.transition_corruption[0]])
    expected = np.minimum(strength * np.outer(costs, active), np.array(budgets)[:, None])
    np.testing.assert_allclose(measured, expected, rtol=1e-5)
    assert (measured <= np.float32(budgets)[:, None]).all()
    grew = (np.diff(expected, prepend=0) > 1e-5).any(0)
    np.testing.assert_array_equal(run.corrupted_episodes[0], np.cumsum(grew))


def test_a_spent_budget_really_stops_the_corruption():
    """2.5 episodes' worth of budget must move the rewards seen by just that much."""
    attack = Scheduled(rewards=np.ones((3, 2)), reward_budget=10)
    run = run_seeds(river(), STAY, attack, 1, (10,))
    assert run.state.learner.counts.rewards[0, 0, 0] == pytest.approx(10 * 0.4 + 2.5 * 3.6)
    assert run.corrupted_episodes[0, 0] == 3


def test_the_clean_model_as_a_target_costs_nothing():
    mdp = jc.MDP.from_arrays(spread_start().transitions, [[-3, 0.7], [11, 0.1], [5, -1]], 4)
    attack = Scheduled(rewards=mdp.rescale(mdp.rewards), transitions=mdp.transitions)
    assert run_seeds(mdp, STAY, attack, 1, (10,)).corrupted_episodes[0, 0] == 0


class Echo(jc.Adversary):
    """Adaptive: pays 1 for the arm that was pulled last."""

    def init(self, key, mdp):
        return jnp.zeros_like(mdp.rewards)

    def corrupt(self, state, episode):
        return jc.Corruption(rewards=state)

    def update(self, state, policy, trajectory):
        return jax.nn.one_hot(policy[0], state.shape[1])


@pytest.mark.slow
def test_an_adaptive_adversary_sees_past_policies_but_not_the_current_one():
    class Counting(jc.learners.Uniform):
        def init(self, key, spec):
            return spec, jnp.zeros(())

        def act(self, state, key):
            return state, super().act(state[0], key)[1]

        def update(self, state, trajectory, key):
            return state[0], state[1] + trajectory.rewards[0]

    mdp = jc.mdps.bandit([0, 0, 0, 0], bernoulli=False)
    hits = run_seeds(mdp, Counting(), Echo(), 1, (4001,)).state.learner[1][0]
    assert abs(hits - 1000) < 4.5 * np.sqrt(4000 * 0.25 * 0.75)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ObservationFree(blank=-1), "blank must be in"),
        (lambda: ObservationFree(lure=0.5), "lure must be a whole number"),
        (lambda: ObservationFree(reward_budget=np.nan), "reward_budget must be in"),
        (lambda: ObservationFree(transition_budget=-1), "transition_budget must be in"),
        (lambda: ObservationFree(target=[[3, 0]]), r"target\[0, 0\] is 3; this MDP has 3 states"),
        (lambda: Scheduled(), "needs target rewards, transitions or both"),
        (lambda: Scheduled(rewards=np.full((3, 2), 2)), r"rewards\[0, 0\] is 2.*MDP.rescale"),
        (lambda: Scheduled(rewards=np.ones((2, 3))), r"rewards have shape \(2, 3\)"),
        (lambda: Scheduled(transitions=np.ones((3, 2, 3))), r"transitions\[0, 0\] sums to 3"),
        (lambda: Scheduled(rewards=np.ones((3, 2)), strength=2), "strength must be in"),
        (lambda: Scheduled(rewards=np.ones((3, 2)), start=5, stop=4), "stop is 4, before start"),
    ],
)
def test_bad_attacks_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        jc.simulate(jax.random.key(0), river(), STAY, make(), episodes=10)
