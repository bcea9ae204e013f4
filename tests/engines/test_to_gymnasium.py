"""A model under attack, for an agent that chooses one action at a time."""

import gymnasium
import jax
import numpy as np
import oracle
import pytest
from gymnasium.utils.env_checker import check_env
from support import assert_mean, spread_start

import jaxcorrl as jc
from jaxcorrl.adversaries import Ambush, Demote, Flip, PushDown, Scheduled

MDP = spread_start()
POLICY = np.array([[0, 1, 1], [1, 0, 0], [0, 0, 1], [1, 1, 0]])
ARMS = jc.mdps.bandit([-1.0, 20.0, -10.0], bernoulli=False)


def play(env, policy):
    """An episode's return, its sum of gaps, and the last info."""
    (step, state), _ = env.reset()
    totals, terminated = np.zeros(2), False
    while not terminated:
        (step, state), reward, terminated, truncated, info = env.step(policy[step, state])
        totals += reward, info["gap"]
        assert (terminated, truncated) == (step == len(policy), False)
    return *totals, info


@pytest.mark.parametrize(
    ("mdp", "attack"), [(MDP, None), (ARMS, Flip()), (MDP, PushDown(reward_budget=2.5))]
)
def test_gymnasiums_own_check_passes(mdp, attack):
    check_env(jc.to_gymnasium(mdp, attack))


def test_returns_and_gaps_have_the_right_means_and_the_regret_is_exact():
    env = jc.to_gymnasium(MDP, policy=lambda: POLICY)
    env.reset(seed=0)
    returns, gaps, infos = zip(*(play(env, POLICY) for _ in range(300)), strict=True)
    value = oracle.value(MDP, POLICY)
    gap = float(jc.optimal_value(MDP)) - value
    assert_mean(returns, value)
    assert_mean(gaps, gap)
    assert infos[-1]["regret"] == pytest.approx(300 * gap, rel=1e-5)


def test_a_corrupted_model_is_the_one_that_is_stepped():
    other = spread_start(seed=1)
    env = jc.to_gymnasium(MDP, Scheduled(rewards=other.rewards, transitions=other.transitions))
    env.reset(seed=0)
    returns = [play(env, POLICY)[0] for _ in range(300)]
    assert_mean(returns, oracle.value(other.replace(start=MDP.start), POLICY))
    assert abs(np.mean(returns) - oracle.value(MDP, POLICY)) > 0.2


def test_a_budget_lasts_for_a_run_and_rewards_are_in_the_users_units():
    env, first = jc.to_gymnasium(ARMS, Flip(reward_budget=2.5)), np.array([[0]])
    for _ in range(2):
        env.reset(seed=1)
        rewards, gaps, infos = zip(*(play(env, first) for _ in range(4)), strict=True)
        assert rewards[:3] == pytest.approx([11, 11, 5])
        assert (rewards[3], gaps[3]) == (-1, 21)
        assert [info["reward_corruption"] for info in infos] == [1, 2, 2.5, 2.5]
        assert "regret" not in infos[-1]

    def reseed_each_episode(env):
        for seed in range(12):
            env.reset(seed=seed)
            env.step(0)

    with pytest.raises(jc.InputError, match="budgets anew"):
        reseed_each_episode(env)
    reseed_each_episode(jc.to_gymnasium(ARMS, Flip()))


def test_an_episode_that_is_cut_short_is_paid_for():
    class Darken(jc.StepAdversary):
        def tamper(self, state, step):
            return state, step.replace(reward=step.reward - 1)

    env = jc.to_gymnasium(MDP, Darken(reward_budget=2))
    env.reset(seed=0)
    for spent in (1, 2, 2):
        env.step(0)
        env.reset()
        assert env.reset()[1]["reward_corruption"] == spent
    assert env.reset()[1]["episodes"] == 3


def test_an_attack_that_reads_the_policy_needs_one_that_the_agent_follows():
    for attack in (Ambush(), Demote()):
        with pytest.raises(jc.InputError, match="reads each episode's policy"):
            jc.to_gymnasium(MDP, attack)
    best = np.asarray(jc.plan(MDP.transitions, MDP.rewards, MDP.horizon).policy)
    env = jc.to_gymnasium(MDP, Ambush(reward_budget=3), policy=lambda: best)
    info = [play(env, best) for _ in range(9)][-1][2]
    assert (info["regret"], info["reward_corruption"]) == (0, 3)
    with pytest.raises(jc.InputError, match="the episode's policy has"):
        play(env, 1 - best)


def test_bad_input_is_refused_by_name():
    env = jc.to_gymnasium(MDP)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env.reset(seed=0)
    for action in (2, -1, 0.5, [0], "left", None):
        with pytest.raises(jc.InputError, match="action must be an integer from 0 to 1"):
            env.step(action)
    with pytest.raises(jc.InputError, match="policy must be a function"):
        jc.to_gymnasium(MDP, policy=POLICY)
    with pytest.raises(jc.InputError, match="policy must have shape"):
        jc.to_gymnasium(MDP, policy=lambda: POLICY.T).reset()


def test_an_observation_is_a_key_of_a_dict_and_an_index_of_a_table():
    env, visits = jc.to_gymnasium(MDP), {}
    for seed in (0, None, None, None):
        observation, _ = env.reset(seed=seed)
        for _ in range(MDP.horizon):
            visits[observation] = visits.get(observation, 0) + 1
            observation, *_ = env.step(POLICY[observation])
    assert sum(count for (step, _), count in visits.items() if step == 0) == 4
    assert len(visits) <= MDP.horizon * MDP.num_states
    assert all(key in env.observation_space for key in visits)


@pytest.mark.slow
def test_strict_promotion_changes_no_step():
    def episode():
        env = jc.to_gymnasium(MDP)
        env.reset(seed=0)
        return play(env, POLICY)

    with jax.numpy_dtype_promotion("strict"):
        strict = episode()
    assert strict == episode()
