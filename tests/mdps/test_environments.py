"""Environments that are given as objects, and their rewards by outcome."""

from types import SimpleNamespace

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv
from support import assert_mean, keys, make
from tables import value_of

import jaxcorrl as jc

from_gymnasium = jc.mdps.from_gymnasium


def lake(**options):
    return gymnasium.make("FrozenLake-v1", **options)


class Gamble:
    """Stop for 1, or toss for 3 or for another round."""

    def __init__(self, prize=3):
        self.P = {0: {0: [(1, 0, 1, True)], 1: [(0.5, 0, prize, True), (0.5, 0, 0, False)]}}
        self.isd = [1]


def test_an_environment_gives_the_model_of_its_id():
    for made in (lake(), lake().unwrapped, wrappers.RecordEpisodeStatistics(lake())):
        assert value_of(from_gymnasium(made, horizon=20)) == pytest.approx(0.1991327, rel=1e-5)


def test_a_class_of_the_user_s_own():
    listed = SimpleNamespace(P=[list(Gamble().P[0].values())], initial_state_distrib=np.ones(1))
    for given in (Gamble(), Gamble, listed):
        assert value_of(from_gymnasium(given, 2)) == 1.5 + 0.5 * 1.5
    assert value_of(from_gymnasium(Gamble, 2, prize=0.5)) == 1


class Bonus(gymnasium.Wrapper):
    def step(self, action):
        state, reward, *rest = self.env.step(action)
        return state, reward + 1, *rest


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: wrappers.TransformReward(env, lambda reward: 2 * reward),
        lambda env: wrappers.TransformAction(env, lambda action: 3 - action, env.action_space),
        wrappers.FlattenObservation,
        wrappers.Autoreset,
        Bonus,
    ],
)
def test_a_wrapper_that_changes_the_model_is_refused_by_name(wrap):
    wrapped = wrap(lake())
    for given in (wrapped, wrappers.TimeLimit(wrapped, 50)):
        with pytest.raises(ValueError, match=f"the wrapper {type(wrapped).__name__} may change"):
            from_gymnasium(given, 20)


@pytest.mark.parametrize("method", ["step", "reset"])
def test_a_subclass_that_may_play_otherwise_than_its_table_is_refused(method):
    class Playable(Gamble, gymnasium.Env):
        def step(self, action): ...
        def reset(self): ...

    patched = FrozenLakeEnv()
    setattr(patched, method, print)
    children = [type("Env", (parent,), {method: print})() for parent in (FrozenLakeEnv, Playable)]
    for environment in (*children, wrappers.TimeLimit(children[0], 50), patched):
        with pytest.raises(ValueError, match=f"Env overrides {method}.*SimpleNamespace"):
            from_gymnasium(environment, 20)
    assert value_of(from_gymnasium(Playable, 1)) == 1.5
    assert from_gymnasium(type("Lake", (FrozenLakeEnv,), {"render": print}), 20).num_states == 16


@pytest.mark.parametrize("random_rewards", [None, False, True])
@pytest.mark.parametrize(("chance", "outcomes"), [(0.333333, 3), (0.166667, 6), (0.1, 10)])
def test_rounded_probabilities_do_not_change_a_sure_reward(chance, outcomes, random_rewards):
    actions = [[(chance, state, 1, False) for state in range(outcomes)], [(1, 0, 1, False)]]
    environment = SimpleNamespace(P=[actions] * outcomes, isd=np.eye(outcomes)[0])
    with jax.enable_x64():
        mdp = from_gymnasium(environment, 3, reward_range=(0, 1), random_rewards=random_rewards)
    assert (np.asarray(mdp.rewards) == 1).all()


def test_an_outcome_that_cannot_happen_changes_nothing():
    never = [(0, 0, -np.inf, False), (-1e-17, 0, 5, False)]
    table = [[[(1, 1, 1, True), *never], [(1, 0, 0, False)]], [[(1, 1, 0, True), *never]] * 2]
    mdp = from_gymnasium(SimpleNamespace(P=table, isd=[1, 0]), 2)
    assert (mdp.num_states, mdp.allowed, mdp.outcomes, value_of(mdp)) == (2, None, None, 1)


def test_a_model_whose_outcomes_pay_alike_is_the_plain_one():
    for env_id, options in (("CliffWalking-v1", {}), ("FrozenLake-v1", {"is_slippery": False})):
        mdp = from_gymnasium(env_id, 5, **options)
        assert (mdp.outcomes, mdp.allowed) == (None, None)


def test_lakes_with_and_without_slip_stack_if_both_keep_their_outcomes():
    lakes = [
        from_gymnasium("FrozenLake-v1", 5, is_slippery=slips, random_rewards=True)
        for slips in (False, True)
    ]
    stack = jax.tree.map(lambda *leaves: np.stack(leaves), *lakes)
    np.testing.assert_allclose(stack.rewards[:, 14, 2], [1, 1 / 3])


def test_a_range_must_hold_what_is_paid_after_the_end():
    with pytest.raises(ValueError, match="reward_range must hold 0"):
        from_gymnasium("CliffWalking-v1", 20, reward_range=(-100, -1))


def test_a_time_limit_below_the_horizon_is_refused():
    with pytest.raises(ValueError, match="max_episode_steps is 5"):
        make("MDP", "FrozenLake-v1:max_episode_steps=5,horizon=20")
    with pytest.raises(ValueError, match="max_episode_steps is 19"):
        from_gymnasium(wrappers.TimeLimit(lake(max_episode_steps=19), 50), 20)
    assert from_gymnasium("FrozenLake-v1", 20, max_episode_steps=20).horizon == 20
    assert from_gymnasium("FrozenLake-v1", 500).horizon == 500


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"P": Gamble().P}, "no first distribution, initial_state_distrib or isd"),
        ({"P": np.ones((1, 2, 1)), "isd": [1]}, "P holds arrays, and not lists of outcomes"),
        ({"P": [[[(1, 0)]], []], "isd": [1]}, r"must be a list of \(probability, next state"),
        ({"P": [[[(1, 1, 0, False)]]], "isd": [1]}, r"P\[0\]\[0\] leads to 1"),
        ({"P": [[[(0.9, 0, 0, False)]]], "isd": [1]}, r"\[0, 0\] sums to 0.9"),
    ],
)
def test_a_bad_table_is_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        from_gymnasium(SimpleNamespace(**fields), 5)


def first_rewards(mdp, state, action):
    mdp, policy = mdp.replace(start=state), np.full((1, mdp.num_states), action)
    found = jax.jit(jax.vmap(jc.rollout, (0, None, None)))(keys(3000), mdp, policy)
    return np.round(found.rewards[:, 0], 4), found.next_states[:, 0]


def test_the_lake_pays_0_or_1_unless_it_is_asked_for_its_mean():
    paid, _ = first_rewards(make("MDP", "FrozenLake-v1:horizon=1,random_rewards=false"), 14, 2)
    np.testing.assert_allclose(paid, 1 / 3, atol=1e-4)
    paid, reached = first_rewards(from_gymnasium("FrozenLake-v1", 1), 14, 2)
    np.testing.assert_array_equal(paid, reached == 15)
    assert_mean(paid, 1 / 3)


def test_one_next_state_may_pay_two_rewards():
    """From the start, up slips into the wall or off the cliff, and both end at the start."""
    cliff = from_gymnasium("CliffWalkingSlippery-v1", 1)
    paid, reached = first_rewards(cliff, 36, 0)
    assert set(paid[reached == 36].tolist()) == {-1, -100}
    assert (cliff.reward_low, cliff.reward_high) == pytest.approx((-100, 0))
    assert_mean(paid, -34)


def test_noise_and_a_range_are_not_passed_to_gymnasium():
    mdp = make("MDP", "FrozenLake-v1:horizon=5,noise=0.25,reward_range=[-1,2]")
    assert (mdp.noise, mdp.reward_low, mdp.reward_high) == (0.25, -1, 2)
