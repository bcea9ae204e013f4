from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from support import Fixed, assert_mean, river, run_seeds

import jaxcorrl as jc
from jaxcorrl.adversaries import Trained
from jaxcorrl.search.rivals import scheduled_rivals

KEY = jax.random.key(0)
STORED = Path(__file__).parent.parent / "stored/v1/attack.npz"


@pytest.mark.slow
@pytest.mark.optimised
def test_the_command_finds_a_worse_attack_than_any_by_hand_and_saves_it(command, tmp_path):
    line = (
        "attack --mdp bandit:means=[0.7,0.5,0.1] --learner ucb --reward-budget 20 --episodes 2000"
    )
    status, printed, _ = command(line, "--steps", "30", "--seeds", "128")
    assert status == 0
    assert "trained" in printed
    assert (tmp_path / "attack/attack.png").read_bytes().startswith(b"\x89PNG")
    table = pd.read_csv(tmp_path / "attack/attack.csv", index_col="adversary")
    assert {"none", "demote", "flip, early", "teach, drizzle"} < set(table.index)
    assert table.regret_mean["trained"] >= table.regret_mean.drop("trained").max()
    assert table.unsettled["trained"] > 20 > table.unsettled["none"]

    attack = Trained(file=tmp_path / "attack/attack.npz")
    run = run_seeds(jc.mdps.bandit([0.7, 0.5, 0.1]), jc.learners.UCB(), attack, 128, (2000,))
    assert run.reward_corruption.max() <= 20 * (1 + 1e-6)
    assert not run.transition_corruption.any()
    assert_mean(run.regret, table.regret_mean["trained"], errors=4.5 * np.sqrt(2))

    status, _, errors = command(line)
    assert status == 2
    assert "--overwrite" in errors


def test_a_short_search_keeps_to_its_budget_and_does_harm(tmp_path):
    arms, learner = jc.mdps.bandit([0.7, 0.1]), jc.learners.UCB()
    found = jc.adversaries.search(
        KEY, arms, learner, episodes=99, reward_budget=9, steps=1, seeds=4
    )
    assert found.regrets["trained"].mean() > found.regrets["none"].mean()
    found.save(tmp_path / "attack.npz")
    parts = Trained(file=tmp_path / "attack.npz").attacks
    assert sum(part.reward_budget for part in parts) == pytest.approx(9)


def test_an_attack_of_format_version_1_plays_as_it_did():
    run = run_seeds(river(), Fixed(np.zeros((4, 3), int)), Trained(file=STORED), 1, (5, 50))
    # From episode 2 it pays 1/2 everywhere and swaps the actions, with budgets of 30 and 1,000.
    np.testing.assert_allclose(run.reward_corruption[0], [3 * 2, 30], rtol=1e-5)
    np.testing.assert_allclose(run.transition_corruption[0], [3 * 7.6, 48 * 7.6], rtol=1e-5)


def test_a_saved_attack_is_refused_for_another_shape_or_from_a_later_release(tmp_path):
    with pytest.raises(ValueError, match=r"trained for \(H, S, A\) = \(4, 3, 2\)"):
        jc.simulate(KEY, jc.mdps.riverswim(), jc.learners.UCBVI(), Trained(file=STORED), episodes=1)
    with np.load(STORED) as arrays:
        np.savez(tmp_path / "later.npz", **{**arrays, "format_version": 99})
    with pytest.raises(ValueError, match="upgrade jaxcorrl"):
        Trained(file=tmp_path / "later.npz")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--reward-budget -1", "reward_budget must be in"),
        ("--transition-budget nan", "transition_budget must be in"),
        ("--reward-budget 0", "needs a reward_budget"),
        ("--learner ucb", "needs S = H = 1"),
        ("--seeds 1e7", "over the limit"),
    ],
)
def test_a_bad_search_is_refused_before_any_work(command, tmp_path, arguments, message):
    status, printed, errors = command(f"attack {arguments}")
    assert (status, printed) == (2, "")
    assert message in errors
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_designs_fit_a_model_that_differs_by_step():
    generator = np.random.default_rng(0)
    moves, rewards = generator.dirichlet(np.ones(2), (3, 2, 2)), generator.random((3, 2, 2))
    mdp = jc.MDP.from_steps(moves, rewards)
    design = scheduled_rivals(mdp, (5.0, 5.0), 100)["flip, early"]
    stage = design.attack(mdp, jnp.array([5.0, 5.0]), 100).attacks[0]
    np.testing.assert_allclose(stage.rewards, 1 - rewards, atol=1e-6)
    np.testing.assert_allclose(stage.transitions, moves, atol=1e-6)
