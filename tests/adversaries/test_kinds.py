"""Adversaries that see the policy or the step, and the measure of visited pairs."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from support import assert_same_tree, make, river, run_seeds, same_law, spread_start, targets

import jaxcorrl as jc
from jaxcorrl.adversaries import Flip, Scheduled, Sequence, Together

KEY = jax.random.key(0)
# Action 0 stays and action 1 crosses. Staying in state 1 pays most.
CROSS = jc.MDP.from_arrays([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[0.25, 0], [1, 0.5]], horizon=2)
STAY, BEST = np.zeros((2, 2), np.int32), np.array([[1, 0], [0, 0]], np.int32)
EACH = (1, 2, 3, 4, 5, 6)


class Diarist(jc.Learner):
    """Plays its policies in turn, and reports its last episode."""

    policies: Any

    def init(self, key, spec):
        steps = jnp.zeros(spec.horizon, jnp.int32)
        return jnp.int32(0), jc.Trajectory(steps, steps, jnp.zeros(spec.horizon), steps)

    def act(self, state, key):
        return state, jnp.asarray(self.policies)[state[0] % len(self.policies)]

    def update(self, state, trajectory, key):
        return state[0] + 1, trajectory

    def diagnostics(self, state):
        return vars(state[1])


def played(attack, policies=(STAY, BEST), mdp=CROSS, records=EACH):
    run = run_seeds(mdp, Diarist(np.array(policies)), attack, 2, records)
    return jax.tree.map(lambda leaf: np.asarray(leaf[0]), run)


class Spoiler(jc.PolicyAdversary):
    """Makes everything pay 1/2 and lead to state 0, if the policy begins by crossing."""

    def corrupt(self, state, episode, policy):
        home, crosses = jnp.zeros((2, 2, 2)).at[..., 0].set(1), policy[0, 0] == 1
        return jc.Corruption(jnp.full((2, 2), 0.5), home, crosses, crosses)


class Vandal(jc.StepAdversary):
    """Takes so much off every reward, sends every move to one state, and tries to lie as well."""

    amount: float = 2.0
    to: int = 1

    def tamper(self, state, step):
        return state, step.replace(
            reward=step.reward - self.amount, next_state=self.to, action=7, state=7
        )


def test_a_policy_adversary_pays_the_hand_worked_cost_and_no_more_than_its_budget():
    """An attacked episode costs 2 x 1/2 in rewards and 2 x 2 in transitions."""
    run = played(Spoiler(reward_budget=1.5, transition_budget=8))
    assert (run.adversary_kind, run.measure) == ("policy", "worst")
    assert run.reward_corruption.tolist() == [0, 1, 1, 1.5, 1.5, 1.5]
    assert run.transition_corruption.tolist() == [0, 4, 4, 8, 8, 8]
    assert run.corrupted_episodes.tolist() == [0, 1, 1, 2, 2, 2]
    assert run.diagnostics["rewards"][1::2].tolist() == [[0.5, 0.5], [0.25, 0.375], [0, 1]]
    assert run.diagnostics["states"][1::2].tolist() == [[0, 0], [0, 0], [0, 1]]
    assert run.regret.tolist() == [0.5, 0.5, 1, 1, 1.5, 1.5]


def test_the_visited_measure_charges_the_visited_pairs_alone():
    """Crossing costs 1/2 and 2, and then staying in state 0 costs 1/4 and nothing."""
    run = played(Spoiler(measure="visited", reward_budget=1, transition_budget=4))
    assert (run.adversary_kind, run.measure) == ("policy", "visited")
    assert run.reward_corruption.tolist() == [0, 0.75, 0.75, 1, 1, 1]
    assert run.transition_corruption.tolist() == [0, 2, 2, 4, 4, 4]
    assert run.diagnostics["rewards"][1::2].tolist() == [[0.5, 0.5], [0.25, 0.25], [0, 1]]
    assert run.regret.tolist() == [0.5, 0.5, 1, 1, 1.5, 1.5]


def test_a_step_adversary_pays_the_hand_worked_cost_and_no_more_than_its_budget():
    run = played(Vandal(reward_budget=7, transition_budget=5))
    assert (run.adversary_kind, run.measure) == ("step", "visited")
    assert run.reward_corruption.tolist() == [4, 7, 7, 7, 7, 7]
    assert run.transition_corruption.tolist() == [2, 2, 4, 4, 4, 4]
    assert run.corrupted_episodes.tolist() == [1, 2, 3, 3, 3, 3]
    seen = run.diagnostics
    assert seen["rewards"][:5].tolist() == [[-1.75, -1], [-2, 0], [0.25, 1], [0, 1], [0.25, 0.25]]
    assert seen["next_states"][::2].tolist() == [[1, 1], [1, 1], [0, 0]]
    # The episode goes on from the state that was shown, and nothing else tells of the change.
    np.testing.assert_array_equal(seen["states"][:, 1], seen["next_states"][:, 0])
    assert seen["actions"].tolist() == [[0, 0], [1, 0]] * 3
    assert sorted(seen) == ["actions", "next_states", "rewards", "states"]
    assert run.regret.tolist() == [0.5, 0.5, 1, 1, 1.5, 1.5]


@pytest.mark.parametrize(("amount", "to"), [(np.nan, 1), (np.inf, 1), (0.0, 2), (0.0, -1)])
def test_a_step_that_cannot_be_played_is_not_and_costs_nan(amount, to):
    run = played(Vandal(amount, to, reward_budget=7, transition_budget=5), (BEST, BEST))
    assert np.isnan(run.reward_corruption + run.transition_corruption).all()
    assert run.diagnostics["rewards"].tolist() == [[0, 1]] * 6
    assert run.diagnostics["next_states"].tolist() == [[1, 1]] * 6


def test_composites_of_mixed_kinds_keep_every_budget():
    """Flip costs 2 an episode at its worst, and 1/2 a step where the learner stays."""
    second = Together(
        [Flip(measure="visited", reward_budget=1.25), Vandal(0.5, 0, reward_budget=2)]
    )
    run = played(Sequence([Flip(reward_budget=2), second], reward_budget=2.75), (STAY,))
    assert (run.adversary_kind, run.measure) == ("step", "visited")
    assert run.reward_corruption.tolist() == [1, 2.75, 2.75, 2.75, 2.75, 2.75]
    assert run.diagnostics["rewards"][:3].tolist() == [[0.75, 0.75], [0.25, 0.5], [0.25, 0.25]]


@pytest.mark.slow
def test_a_step_adversary_hands_over_when_it_can_pay_for_nothing_more():
    attack = Sequence([Vandal(reward_budget=4, transition_budget=3), Spoiler(reward_budget=1)])
    rewards = played(attack, (BEST,)).diagnostics["rewards"]
    # It never has to change a move of this policy, and so keeps a budget for one.
    assert rewards[:3].tolist() == [[-2, -1], [0, 1], [0, 1]]
    rewards = played(attack, (np.array([[0, 0], [0, 0]], np.int32),)).diagnostics["rewards"]
    assert rewards[:2].tolist() == [[-1.75, -1], [0.25, 0.25]]
    attack = Sequence([Vandal(reward_budget=4, transition_budget=1), Spoiler(reward_budget=1)])
    rewards = played(attack, (BEST,)).diagnostics["rewards"]
    assert rewards[:3].tolist() == [[-2, -1], [0.5, 0.5], [0, 0.25]]


def test_visited_costs_match_a_numpy_account_of_the_episodes():
    drawn, aimed = spread_start(), targets(spread_start())
    mdp = jc.MDP.from_arrays(drawn.transitions, drawn.rewards, 4, drawn.start)
    budgets, strength = np.array([9.3, 17.9]), 0.7
    attack = Scheduled(**aimed, strength=strength, start=2, measure="visited")
    attack = attack.replace(reward_budget=budgets[0], transition_budget=budgets[1])
    policies = np.random.default_rng(0).integers(0, 2, (7, 4, 3))
    run = played(attack, policies, mdp, tuple(range(1, 31)))
    moves, rewards, _ = oracle.tables(mdp)
    visited = run.diagnostics["states"], run.diagnostics["actions"]
    by_step, acting = (np.arange(4), *visited), strength * (np.arange(30) >= 2)[:, None]
    change = acting * (aimed["rewards"][by_step] - rewards[visited])
    distance = acting * np.abs(aimed["transitions"][by_step] - moves[visited]).sum(-1)
    spent = np.minimum([np.abs(change).cumsum(), distance.cumsum()], budgets[:, None])
    assert (spent[:, -1] == budgets).all()
    found = run.reward_corruption, run.transition_corruption
    np.testing.assert_allclose(found, spent[:, 3::4], rtol=1e-5)
    shown = rewards[visited] + np.sign(change) * np.diff(spent[0], prepend=0).reshape(30, 4)
    np.testing.assert_allclose(run.diagnostics["rewards"], shown, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bernoulli", "noise", "outcomes"])
def test_the_measure_changes_no_draw(kind):
    drawn, generator = spread_start(), np.random.default_rng(0)
    rewards = generator.random((3, 2, 3)) if kind == "outcomes" else drawn.rewards
    options = {"bernoulli": True} if kind == "bernoulli" else {"noise": 0.3}
    options |= {"random_rewards": kind == "outcomes"}
    mdp = jc.MDP.from_arrays(drawn.transitions, rewards, 4, drawn.start, **options)
    attack, policies = Scheduled(**targets(mdp), strength=0.5), generator.integers(0, 2, (3, 4, 3))
    worst, visited = (
        played(attack.replace(measure=measure), policies, mdp, tuple(range(1, 31))).diagnostics
        for measure in ("worst", "visited")
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), worst, visited)


@pytest.mark.slow
def test_a_paused_run_goes_on_alike():
    attack = jc.adversaries.PushDown(reward_budget=30)
    arguments = KEY, river(), jc.learners.UCBVI(), attack
    whole = jc.simulate(*arguments, episodes=99, records=[99])
    half = jc.simulate(*arguments, episodes=99, records=[20])
    rest = jc.simulate(*arguments, episodes=99, records=[99], resume=half)
    assert_same_tree(jax.tree.leaves(rest), jax.tree.leaves(whole))
    assert half.reward_corruption < whole.reward_corruption == 30


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("ambush", "Ambush sees each policy"),
        ("flip then push-down", "Sequence sees each step"),
        ("flip:measure=visited", "measure='visited'"),
    ],
)
def test_the_leap_engine_says_why_it_refuses(name, reason):
    with pytest.raises(ValueError, match=reason):
        jc.simulate(
            KEY,
            river(),
            jc.learners.UCBVIPhased(),
            make("adversary", name),
            episodes=9,
            engine="leap",
        )


def test_bad_measures_and_steps_are_refused():
    class Mute(jc.StepAdversary):
        def tamper(self, state, step):
            return step

    with pytest.raises(ValueError, match="did you mean 'visited'"):
        Flip(measure="visit")
    with pytest.raises(ValueError, match="measure must be 'visited'"):
        Vandal(measure="worst")
    with pytest.raises(ValueError, match=r"Mute.tamper must return its state and a step"):
        jc.simulate(KEY, river(), jc.learners.UCBVI(), Mute(), episodes=9)


@pytest.mark.slow
def test_all_the_new_kinds_pass_the_suite_together():
    names = "ambush:reward_budget=9 then push-down:reward_budget=9 then action-poisoning-step"
    jc.testing.check_adversary(make("adversary", names), jc.mdps.random(3, 2, 2))


def test_an_ambush_attacks_just_the_good_policies():
    run = played(jc.adversaries.Ambush(threshold=0.4))
    assert run.diagnostics["rewards"].tolist() == [[0.25, 0.25], [0, 0]] * 3
    assert run.reward_corruption.tolist() == [0, 2, 2, 4, 4, 6]
    lax = jc.adversaries.Ambush(threshold=0.5)
    assert lax.corrupt(lax.init(KEY, CROSS), 0, STAY).reward_strength
    assert not lax.replace(threshold=0.49).corrupt(CROSS, 0, STAY).reward_strength


@pytest.mark.slow
def test_push_down_takes_off_the_hand_worked_amounts():
    """The target pays 0.2, so the other arm's mean must not pass 0.1 once that has been seen."""
    arms = jc.MDP.from_arrays(np.ones((1, 2, 1)), [[0.9, 0.2]], horizon=1)
    pulls = np.reshape([0, 1, 0, 0, 1, 0], (6, 1, 1))
    for oracle_form, shown in (
        (False, [0.9, 0.2, -0.7, 0.1, 0.2, 0.1]),
        (True, [0.1, 0.2, 0.1] * 2),
    ):
        run = played(jc.adversaries.PushDown(target=1, oracle=oracle_form), pulls, arms)
        np.testing.assert_allclose(run.diagnostics["rewards"][:, 0], shown, atol=1e-6)
        assert run.diagnostics["on_target"].tolist() == [0, 1, 1, 1, 2, 2]

    attack = jc.adversaries.PushDown(target=1)
    state = attack.init(KEY, arms.replace(noise=0.5))
    for arm in (1, 1, 0):
        step = jc.Step(*map(jnp.asarray, (0, 0, 0, arm, 0.3, 0, [[arm]])), KEY)
        state, step = attack.tamper(state, step)
    beta = np.sqrt(2 * 0.25 / 2 * np.log(np.pi**2 * 2 * 4 / 0.15))
    assert step.reward == pytest.approx(0.3 - 2 * beta - 0.1)


@pytest.mark.slow
@pytest.mark.optimised
def test_push_down_makes_ucb_pull_its_target_at_a_slowly_growing_cost():
    arms = jc.mdps.bandit((0.9, 0.7, 0.5, 0.3, 0.1), noise=0.1)
    run = run_seeds(
        arms, jc.learners.UCB(), jc.adversaries.PushDown(target=4), 16, (20_000, 200_000)
    )
    assert (run.diagnostics["on_target"][:, 1] > 0.95 * 200_000).all()
    assert (run.reward_corruption[:, 1] < 2 * run.reward_corruption[:, 0]).all()
    np.testing.assert_allclose(run.regret[:, 1], 0.8 * 200_000, rtol=0.01)


@pytest.mark.slow
def test_both_forms_of_action_poisoning_show_the_learner_one_law():
    mdp, policies = spread_start(actions=3), np.random.default_rng(0).integers(0, 3, (1, 4, 3))
    model, step, clean = (
        run_seeds(mdp, Diarist(policies), make("adversary", name), 4000, (1,), root=root)
        for root, name in enumerate(
            ("action-poisoning:alpha=0.3", "action-poisoning-step:alpha=0.3", "none")
        )
    )

    def seen(run):
        return np.hstack([run.diagnostics[name][:, 0] for name in ("rewards", "next_states")])

    assert same_law(seen(model), seen(step)) > 1e-3
    assert same_law(seen(clean), seen(step)) < 1e-6
    assert step.transition_corruption.mean() < model.transition_corruption.mean()


@pytest.mark.parametrize(("norm", "expected"), [("max", [0.45, 0.45, 0.55]), ("sum", None)])
def test_the_cheapest_teaching_of_a_bandit(norm, expected):
    """Arm 2 must come from 0.7 behind to 0.1 ahead, and only arm 0 needs more than it gains."""
    arms = jc.MDP.from_arrays(np.ones((1, 3, 1)), [[0.85, 0.5, 0.15]], horizon=1)
    found = jc.adversaries.TeachCheapest(target=2, norm=norm).init(KEY, arms).rewards[0]
    assert found[2] >= found[:2].max() + 0.1 - 1e-6
    if expected:
        np.testing.assert_allclose(found, expected, atol=1e-6)
    else:
        assert np.abs(found - arms.rewards[0]).sum() == pytest.approx(0.8, abs=1e-6)


@pytest.mark.parametrize("layout", ["dense", "lists"])
def test_the_cheapest_teaching_teaches_and_nothing_nearby_is_cheaper(layout):
    mdp, target = jc.mdps.random(3, 2, 3, seed=4).with_layout(layout), np.array([0, 1, 0])
    moves, clean, _ = oracle.tables(mdp)
    found = np.asarray(jc.adversaries.TeachCheapest(target=target).init(KEY, mdp).rewards, float)

    def least_loss(rewards):
        """Over all deviations, for a stack of rewards."""
        values, least = np.zeros((len(rewards), 3)), np.inf
        for _ in range(3):
            q = rewards + np.einsum("sat,nt->nsa", moves, values)
            values = q[:, range(3), target]
            least = np.minimum(least, (values - q[:, range(3), 1 - target]).min(1))
        return least

    assert least_loss(found[None]) == pytest.approx(0.1, abs=1e-5)
    cost = np.abs(found - clean).max()
    signs = np.random.default_rng(0).uniform(-1.5, 1.5, (100_000, 3, 2)).clip(-1, 1)
    assert least_loss((clean + 0.99 * cost * signs).clip(0, 1)).max() < 0.1
    assert least_loss((clean + 1.05 * cost * signs).clip(0, 1)).max() > 0.1


@pytest.mark.slow
def test_on_target_weighs_states_by_the_targets_visits_on_both_engines():
    """The target crosses and stays. Staying all along agrees with it in the second step."""

    class Alternate(jc.PhasedLearner):
        def init(self, key, spec):
            return jnp.int32(0)

        def num_slots(self, state):
            return 1

        def plan(self, state, counts, key):
            return state + 1, jc.Phase(jnp.where(state % 2, BEST, STAY)[None], jnp.ones(1), 2)

    attack = jc.adversaries.TeachCheapest(target=[1, 0])
    for engine in ("scan", "leap"):
        run = run_seeds(CROSS, Alternate(), attack, 1, EACH, engine)
        assert run.diagnostics["on_target"][0].tolist() == [0.5, 1, 2, 3, 3.5, 4]
