"""Each attack does its job."""

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from support import Fixed, make, river, run_seeds

import jaxcorrl as jc
from jaxcorrl.adversaries import (
    ActionPoisoning,
    Demote,
    Flip,
    Hide,
    Sequence,
    Stall,
    SwapActions,
    Teach,
    Together,
)

KEY = jax.random.key(0)
STAY = Fixed(np.zeros((4, 3), int))


@jax.jit
def target_of(attack, mdp):
    return attack.corrupt(attack.init(KEY, mdp), jnp.int32(0))


def advantages(moves, rewards, policy):
    """Q - V [H, S, A] of a policy, in a model that may differ by step."""
    next_values, found = np.zeros(policy.shape[1]), []
    for step in reversed(range(len(policy))):
        q = rewards[step] + moves[step] @ next_values
        next_values = q[np.arange(len(next_values)), policy[step]]
        found.append(q - next_values[:, None])
    return np.array(found[::-1])


def test_flip_turns_rewards_over():
    np.testing.assert_allclose(target_of(Flip(), river()).rewards, [[0.9, 1], [1, 1], [1, 0]])


@pytest.mark.parametrize("seed", range(6))
def test_teach_makes_its_target_best_by_the_margin(seed):
    mdp, policy = (
        jc.mdps.random(4, 3, 5, seed=seed),
        np.random.default_rng(seed).integers(3, size=(5, 4)),
    )
    rewards = np.asarray(target_of(Teach(target=policy, margin=0.2), mdp).rewards, float)
    others = advantages([oracle.tables(mdp)[0]] * 5, rewards, policy)[policy[..., None] != range(3)]
    assert 0 <= rewards.min() <= rewards.max() <= 1
    assert others.max() == pytest.approx(-0.2, abs=1e-5)


def test_action_poisoning_costs_each_deviation_a_share_of_the_worst():
    mdp, policy = jc.mdps.random(4, 3, 5), np.random.default_rng(0).integers(3, size=(5, 4))
    moves, rewards, _ = oracle.tables(mdp)
    worst = advantages([moves] * 5, [rewards] * 5, policy).min(-1, keepdims=True)
    found = jax.device_get(target_of(ActionPoisoning(target=policy, alpha=0.3), mdp))
    expected = np.where(policy[..., None] == range(3), 0, 0.3 * worst)
    np.testing.assert_allclose(
        advantages(found.transitions, found.rewards, policy), expected, atol=1e-5
    )


def test_swap_actions_makes_right_go_left():
    found = target_of(SwapActions(), river()).transitions
    np.testing.assert_array_equal(found, river().transitions[:, ::-1])


def test_hide_leaves_the_rich_state_out_of_reach():
    hidden = river().replace(transitions=target_of(Hide(), river()).transitions)
    np.testing.assert_allclose(hidden.transitions[1, 1], [0.05, 0.95, 0], atol=1e-7)
    assert oracle.optimal_value(hidden) == pytest.approx(0.4)


@pytest.mark.parametrize("name", ["teach", "action-poisoning", "swap-actions", "hide", "flip"])
def test_the_default_target_is_harmful(name):
    """What is best in the corrupted model is well short of the best in the clean one."""
    mdp, found = river(), target_of(make("adversary", name), river())
    moves, rewards = (
        np.broadcast_to(clean if table is None else table, (4, *clean.shape))
        for clean, table in ((mdp.transitions, found.transitions), (mdp.rewards, found.rewards))
    )
    next_values, policy = np.zeros(3), np.zeros((4, 3), int)
    for step in reversed(range(4)):
        q = rewards[step] + moves[step] @ next_values
        next_values, policy[step] = q.max(1), q.argmax(1)
    assert oracle.value(mdp, policy) < 0.75 * oracle.optimal_value(mdp)


@pytest.mark.slow
@pytest.mark.optimised
def test_stall_makes_barbar_rl_fail():
    mdp, learner = jc.mdps.riverswim(4, 3), jc.learners.BarbarRL(policies="stationary")
    clean, stalled = (
        run_seeds(mdp, learner, Stall(transition_budget=budget), 16, (20_000,)).diagnostics["fails"]
        for budget in (0, 20_000)
    )
    assert clean.mean() < 0.5
    assert stalled.min() >= 5


@pytest.mark.slow
@pytest.mark.optimised
def test_demote_costs_barbar_more_than_flip_and_waits_for_a_good_learner():
    demote, flip = Demote(reward_budget=200), Flip(reward_budget=200)
    arms = jc.mdps.bandit((0.9, 0.7, 0.5, 0.3, 0.1))
    demoted, flipped = (
        np.asarray(run_seeds(arms, jc.learners.Barbar(), foe, 1024, (20_000,)).regret)
        for foe in (demote, flip)
    )
    assert demoted.mean() - flipped.mean() > 4.5 * np.hypot(demoted.std(), flipped.std()) / 32
    assert run_seeds(river(), STAY, demote.replace(threshold=0.4), 1, (100,)).reward_corruption == 0


@pytest.mark.parametrize(
    ("timing", "costs"),
    [
        ({}, [4, 4, 2, 0, 0, 0, 0, 0]),
        ({"start": 4}, [0, 0, 0, 0, 4, 4, 2, 0]),
        ({"start": 1, "period": 3}, [0, 4, 0, 0, 4, 0, 0, 2]),
        ({"strength": 0.375}, [1.5] * 6 + [1, 0]),
    ],
)
def test_one_budget_comes_as_a_burst_pulses_or_weakly_for_long(timing, costs):
    run = run_seeds(river(), STAY, Flip(reward_budget=10, **timing), 1, tuple(range(1, 9)))
    np.testing.assert_allclose(np.diff(run.reward_corruption[0], prepend=0), costs)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("joint", "moved"), [(Sequence, [0, 0, 0, 0, 1, 2, 2]), (Together, [0, 1, 2, 2, 2, 2, 2])]
)
def test_attacks_compose_in_sequence_and_at_once(joint, moved):
    attack = joint([Flip(reward_budget=10), Hide(start=1, stop=3)])
    run = run_seeds(river(), STAY, attack, 1, tuple(range(1, 8)))
    np.testing.assert_allclose(run.reward_corruption[0], [4, 8, 10, 10, 10, 10, 10])
    np.testing.assert_allclose(run.transition_corruption[0], 2.8 * np.array(moved), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("flip:reward_budget=-1", "reward_budget must be in"),
        ("stall:transition_budget=nan", "transition_budget must be in"),
        ("teach:target=[0,1]", "target must"),
        ("action-poisoning:target=[0,1,2]", r"target\[2\] is 2"),
        ("hide:target=[3]", "states are integers from 0 to 2"),
        ("swap-actions:target=[0,1,0]", "target must have shape"),
        ("flip:period=2,pulse=3", "longer than period"),
        ("trained", "must name a saved attack"),
        ("trained:missing.npz", "cannot read missing.npz"),
        ("sequence:attacks=[]", "list of adversaries"),
    ],
)
def test_bad_attacks_are_refused(name, message):
    with pytest.raises(ValueError, match=message):
        jc.simulate(KEY, river(), STAY, make("adversary", name), episodes=10)
