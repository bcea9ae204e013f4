"""The default constants leave no clean seed stuck, and keep what defines each learner."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import soundness
from support import make, run_seeds

import jaxcorrl as jc
from jaxcorrl.adversaries import Ambush, Flip, PushDown, Scheduled, Together
from jaxcorrl.learners import Cobe, Crane, PolicyElimination, UCBVIPhased, UCBVIRobust

KEY = jax.random.key(0)


@pytest.mark.optimised
@pytest.mark.parametrize(
    "name",
    ["ucbvi", *(pytest.param(x, marks=pytest.mark.slow) for x in ("ucbvi-robust", "q-learning"))],
)
def test_no_seed_stays_on_the_worse_branch(name):
    """The worse branch costs 1.1 an episode."""
    run = run_seeds(jc.mdps.fork(0.55, 0.45), make("learner", name), None, 64, (3000, 6000))
    assert np.diff(run.regret).max() < 0.5 * 1.1 * 3000


@pytest.mark.slow
@pytest.mark.optimised
def test_ftrl_with_unknown_transitions_leaves_no_seed_on_the_worse_branch_of_a_long_fork():
    """With widths of 0.00012 times the theory's, one seed in 13 stays there."""
    fork, learner = jc.mdps.fork(0.45, 0.35, 16), jc.learners.FTRLUnknown()
    assert soundness.clean_runs(fork, learner, 48, 5000, 20_211).late_share.max() < 1


def test_ucbvis_bonus_gives_up_no_arm_that_is_better_by_a_thousandth():
    found = soundness.clean_runs(jc.mdps.bandit((0.5, 0.501)), UCBVIPhased(), 256, 1e9)
    assert found.late_share.max() < 0.1


@pytest.mark.slow
@pytest.mark.optimised
def test_epsilon_greedy_gives_up_no_arm_that_is_better_by_a_small_gap():
    """The worse arm costs 0.05 a round. Exploring with probability 32 / t leaves seeds on it."""
    learner = jc.learners.EpsilonGreedy()
    run = run_seeds(jc.mdps.bandit((0.5, 0.55)), learner, None, 64, (200_000, 400_000))
    assert np.diff(run.regret).max() < 0.5 * 0.05 * 200_000


@pytest.mark.slow
@pytest.mark.optimised
def test_cobe_raises_no_false_alarm():
    run = run_seeds(jc.mdps.bandit((0.9, 0.2)), Cobe(), None, 128, (20_000,))
    assert not run.diagnostics["fails"].any()


def test_policy_elimination_keeps_the_best_arm_through_root_t_corrupted_episodes():
    """It pays 0 in the first 500 of 10^6 episodes. Dropping it would cost 300,000."""
    attack = Scheduled(rewards=[[0, 0.6]], stop=500)
    run = run_seeds(jc.mdps.bandit((0.9, 0.6)), PolicyElimination(), attack, 16, (10**6,), "leap")
    assert run.regret.max() < 30_000


def test_cranes_level_3_keeps_an_arm_that_8_corrupted_episodes_have_buried():
    """Arm 0 always pays 1, but for those 8 episodes of its 16, so its bound must still reach 1."""
    learner = Crane(scale=0, spread=0)
    state = learner.init(KEY, jc.Spec.of(jc.mdps.bandit((1, 0.9)), 8))
    seen = jc.Tally(jnp.full((1, 2, 1), 16, jnp.uint32), state.everything.rewards.add(8.0))
    assert learner._bounds(state.replace(everything=seen))[0][2, 0, 0, 0] == 1


@pytest.mark.parametrize(
    "attack", [Flip(), Ambush(), PushDown(), Together([Flip(stop=10), Flip(start=20)])]
)
def test_ucbvi_robust_refuses_an_attack_with_no_limit_unless_it_is_given_a_budget(attack):
    def regret(learner):
        return jc.simulate(KEY, jc.mdps.bandit(), learner, attack, episodes=9).regret

    with pytest.raises(ValueError, match="budget"):
        regret(UCBVIRobust())
    assert jax.eval_shape(lambda: regret(UCBVIRobust(budget=5))).shape == (9,)


def test_ucbvi_robust_has_no_regret_to_report_under_a_traced_attack_with_no_limit():
    def play(budget):
        attack = Flip(reward_budget=budget)
        return jc.simulate(KEY, jc.mdps.bandit(), UCBVIRobust(), attack, episodes=9)

    run = jax.jit(jax.vmap(play))(jnp.array([3, jnp.inf]))
    assert run.diagnostics["budget"][0, -1] == pytest.approx(3)
    assert np.isnan(run.regret[:, -1]).tolist() == [False, True]


@pytest.mark.slow
def test_the_soundness_script_outwaits_a_slow_learner_and_reports_a_stuck_one():
    arms = jc.mdps.bandit((0.5, 0.6))
    slow = soundness.until_settled(arms, UCBVIPhased(), 16, 200, minutes=1)
    assert slow.episodes > 200
    assert not slow.linear.any()
    greedy = soundness.until_settled(arms, UCBVIPhased(spread=0), 16, 1e17, minutes=1)
    assert greedy.episodes == 5e17
    assert greedy.linear.any()
