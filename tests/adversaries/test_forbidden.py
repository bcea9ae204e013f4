"""A forbidden action is its stand-in under attack too."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import NEEDS_MORE, FixedMixture, make, quick_only, run_seeds

import jaxcorrl as jc
from jaxcorrl.adversaries import ObservationFree, Scheduled, Teach
from jaxcorrl.attacks import ATTACKS
from jaxcorrl.attacks import trained as attack_files

KEY = jax.random.key(0)
H, S, A, EPISODES = 2, 4, 3, 40
ARMS = jc.MDP.from_arrays(np.ones((1, 3, 1)), [[0.9, 0.5, -np.inf]], horizon=1)
ZERO_THE_BEST = Scheduled(rewards=[[0, 0.5, 0.9]])
OPTIONS = {
    "observation-free": ":blank=5,lure=20",
    "demote": ":threshold=1.2,memory=2",
    "ambush": ":threshold=0.4",
}


class Script(jc.Learner):
    """Plays its policies in turn, and reports its last episode."""

    policies: Any

    def init(self, key, spec):
        return jnp.int32(0), jnp.zeros(H), jnp.zeros(H, jnp.int32)

    def act(self, state, key):
        return state, self.policies[state[0]]

    def update(self, state, trajectory, key):
        return state[0] + 1, trajectory.rewards, trajectory.next_states

    def diagnostics(self, state):
        return {"rewards": state[1], "next_states": state[2]}


class Pair:
    """A random model, and the same with two forbidden actions put anywhere in each state."""

    def __init__(self, seed, layout="dense"):
        self.generator = generator = np.random.default_rng(seed)
        self.allowed = generator.permuted(np.tile(np.arange(A + 2) < A, (S, 1)), axis=1)
        self.plain_action = np.where(self.allowed, self.allowed.cumsum(1) - 1, 0)
        moves, rewards = self.rows(), generator.random((S, A))
        options = {"horizon": H, "start": np.full(S, 1 / S), "reward_range": (0, 1)}
        self.plain = jc.MDP.from_arrays(moves, rewards, **options).with_layout(layout)
        self.masked = jc.MDP.from_arrays(
            **self.widened(rewards, moves), allowed=self.allowed, **options
        ).with_layout(layout)

    def rows(self, actions=A):
        """Each has two successors."""
        chances = np.pad(self.generator.dirichlet([2, 2], (S, actions)), ((0, 0), (0, 0), (0, 2)))
        return self.generator.permuted(chances, axis=-1)

    def widened(self, rewards, moves):
        """The tables, with unrelated numbers for the forbidden actions."""
        wide = {"rewards": self.generator.random((S, A + 2)), "transitions": self.rows(A + 2)}
        wide["rewards"][self.allowed] = rewards.ravel()
        wide["transitions"][self.allowed] = moves.reshape(-1, S)
        return wide

    def attacks(self, name, folder):
        if name not in NEEDS_MORE:
            return [make("adversary", name + OPTIONS.get(name, ""))] * 2
        rewards, moves = self.generator.random((S, A)), self.rows()
        own = (
            Scheduled(rewards=rewards, transitions=moves),
            Scheduled(**self.widened(rewards, moves)),
        )
        if name == "scheduled":
            return own
        if name != "trained":
            first = make("adversary", "teach:measure=visited,reward_budget=5")
            return [ATTACKS[name]([first, each]) for each in own]
        loaded = []
        for each in own:
            with (folder / "attack.npz").open("wb") as file:
                attack_files.write(file, (H, *each.rewards.shape), (each,))
            loaded.append(jc.adversaries.Trained(file=folder / "attack.npz"))
        return loaded


def assert_alike(name, layout, folder):
    for seed in range(8):
        pair = Pair(seed, layout)
        policies = pair.generator.integers(A + 2, size=(EPISODES, H, S))
        scripts = Script(pair.plain_action[np.arange(S), policies]), Script(policies)
        runs = [
            run_seeds(mdp, script, attack, 1, tuple(range(1, EPISODES + 1)))
            for mdp, script, attack in zip(
                (pair.plain, pair.masked), scripts, pair.attacks(name, folder), strict=True
            )
        ]
        plain, masked = (
            (run.regret, run.reward_corruption, run.transition_corruption, run.diagnostics)
            for run in runs
        )
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-5, False), masked, plain
        )
    assert name == "none" or runs[0].corrupted_episodes[0, -1] > 0


@pytest.mark.parametrize("name", quick_only(["demote"], [x for x in ATTACKS if x != "negate"]))
def test_forbidden_actions_change_no_episode_cost_or_target(name, tmp_path):
    assert_alike(name, "dense", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hide", "swap-actions"])
def test_nor_do_they_in_lists_of_successors(name, tmp_path):
    assert_alike(name, "lists", tmp_path)


@pytest.mark.parametrize("layout", quick_only(["lists"], ["dense", "lists"]))
def test_a_stand_in_may_differ_by_step(layout):
    """Action 1 is action 0 in the second step, where that is sent to state 3 and pays 0."""
    moves = np.tile(np.eye(4)[[[0, 1], [1, 2], [2, 2], [3, 3]]], (2, 1, 1, 1))
    allowed = np.ones((2, 4, 2), bool)
    allowed[1, :, 1] = False
    mdp = jc.MDP.from_steps(moves, np.full((2, 4, 2), 0.5), allowed=allowed).with_layout(layout)
    targets = jc.Successors(np.tile([[3], [1]], (4, 1, 1)), np.ones((4, 2, 1)))
    environment = jc.Environment(
        mdp, Scheduled(rewards=np.tile([0, 1], (4, 1)), transitions=targets)
    )
    state, seen = environment.play(environment.init(KEY), np.ones(4, int))
    assert (seen.rewards.tolist(), seen.next_states.tolist()) == ([1, 0], [1, 3])
    assert (state.reward_corruption, state.transition_corruption) == (1, 4)


@pytest.mark.parametrize("engine", quick_only(["scan"], ["scan", "leap"]))
def test_the_copy_of_an_arm_that_is_zeroed_pays_nothing(engine):
    learner = FixedMixture(np.full((1, 1, 1), 2), np.ones(1), 100.0)
    run = run_seeds(ARMS, learner, ZERO_THE_BEST, 1, (101,), engine)
    assert run.state.learner.visits.ravel().tolist() == [0, 0, 100]
    assert not run.state.learner.rewards.any()


@pytest.mark.slow
def test_ucb_cannot_escape_through_the_copy():
    assert (
        3800 < run_seeds(ARMS, jc.learners.UCB(), ZERO_THE_BEST, 1, (10_000,)).regret[0, 0] < 4000
    )


def test_a_gymnasium_agent_meets_the_stand_in_and_a_forbidden_target_costs_nothing():
    env = jc.to_gymnasium(ARMS, Scheduled(rewards=[[0.8, 0.5, 0]]))
    env.reset(seed=0)
    _, reward, *_, info = env.step(2)
    assert (reward, info["reward_corruption"]) == pytest.approx((0.8, 0.1))


def test_a_forbidden_action_is_no_target():
    for attack in (Teach(target=2), ObservationFree(target=[0, 2])):
        with pytest.raises(jc.InputError, match="target names only actions that this MDP forbids"):
            jc.Environment(ARMS, attack)
    both = ObservationFree(target=[[0, 1], [0, 2]])
    assert both.target_actions(ARMS).tolist() == [[True, True, False]]
