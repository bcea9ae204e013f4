"""The settings of JAX that people debug with: no `jit`, and strict promotion of dtypes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import BANDIT_ONLY, assert_same_tree, keys, make, quick_only, river

import jaxcorrl as jc
from jaxcorrl.adversaries import Flip, Sequence
from jaxcorrl.engines.tracing import digest_of_program

KEY = jax.random.key(0)
CALLS = []


def note(method, *arguments):
    leaves = jax.tree.leaves(arguments)
    CALLS.append((method, not any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)))


@pytest.fixture(autouse=True)
def no_calls_yet():
    CALLS.clear()


class Watched(jc.learners.UCBVI):
    def init(self, key, spec):
        note("init", key, spec)
        return super().init(key, spec)

    def act(self, state, key):
        note("act", self, state, key)
        return super().act(state, key)

    def update(self, state, trajectory, key):
        note("update", state, trajectory)
        return super().update(state, trajectory, key)

    def diagnostics(self, state):
        note("diagnostics", state)
        return {}


class Doubling(jc.PhasedLearner):
    """It mixes two policies in phases of doubling length, and keeps the rewards of the last."""

    def init(self, key, spec):
        return jnp.ones(()), jnp.zeros(())

    def num_slots(self, state):
        return 2

    def plan(self, state, counts, key):
        note("plan", state, counts, key)
        policies = jnp.stack([jnp.zeros((4, 3), int), jnp.ones((4, 3), int)])
        return (2 * state[0], counts.rewards.sum()), jc.Phase(policies, jnp.ones(2), state[0])

    def diagnostics(self, state):
        return {"seen": state[1]}


class Late(jc.Adversary):
    """Its count changes only under a branch, and its table never does."""

    def init(self, key, mdp):
        note("attack init", key, mdp)
        return jnp.zeros((), int), jnp.zeros_like(mdp.rewards)

    def corrupt(self, state, episode):
        note("corrupt", state, episode)
        return jc.Corruption(state[1], reward_strength=state[0] > 1)

    def update(self, state, policy, trajectory):
        note("attack update", state, policy, trajectory)
        return jax.lax.cond(
            trajectory.actions.any(), lambda: (state[0] + 1, state[1]), lambda: state
        )


class Darken(jc.StepAdversary):
    def tamper(self, state, step):
        note("tamper", step)
        return state, step.replace(reward=step.reward / 2)


def numbers(run):
    return run.episodes, run.regret, run.reward_corruption, run.diagnostics


def assert_close(first, second):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, rtol=1e-5), first, second)


@pytest.mark.parametrize(
    ("learner", "attack", "engine", "methods"),
    [
        (Doubling(), Late(), "scan", {"plan", "attack init", "corrupt", "attack update"}),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in (
                (
                    Watched(),
                    Sequence([Darken(reward_budget=0.5), Flip(measure="visited")]),
                    "scan",
                    {"init", "act", "update", "diagnostics", "tamper"},
                ),
                (Doubling(), Flip(reward_budget=9), "leap", {"plan"}),
            )
        ),
    ],
)
def test_without_jit_methods_see_values_and_the_run_is_the_same(learner, attack, engine, methods):
    def run(records, **options):
        players = river(), learner, attack
        return jc.simulate(KEY, *players, episodes=99, records=records, engine=engine, **options)

    early = run([10, 30])
    late = run([35, 40], resume=early)
    CALLS.clear()
    with jax.disable_jit():
        assert_close(numbers(run([10, 30])), numbers(early))
        assert_close(numbers(run([35, 40], resume=early)), numbers(late))
    assert set(CALLS) == {(method, True) for method in methods}
    assert early.regret[-1] > 0 < early.reward_corruption[-1]


def test_without_jit_a_batch_of_seeds_is_still_one_program():
    """Its values cannot be seen anyway, and unrolling its loops would take hours."""
    with jax.disable_jit():
        program = jax.make_jaxpr(
            jax.vmap(lambda key: jc.simulate(key, river(), Watched(), episodes=10**4).regret)
        )(keys(2))
    assert "while" in str(program)
    assert sum(method == "act" for method, _ in CALLS) < 10


def assert_same_program(function, *arguments):
    """The same program gives the same numbers, and tracing it costs much less than running it."""

    def digest(promotion):
        with jax.numpy_dtype_promotion(promotion):
            program = jax.make_jaxpr(lambda *given: function(*given))(*arguments)
        return digest_of_program(program, list(map(str, range(len(program.in_avals)))))

    assert digest("strict") == digest("standard")


def model_for(name):
    return jc.mdps.bandit() if name in BANDIT_ONLY else river()


@pytest.mark.parametrize("name", quick_only(["ucb"], ["ucb", "barbar-rl-cover", "ftrl-known"]))
def test_strict_promotion_changes_no_learner(name):
    def runs(key):
        players = model_for(name), make("learner", name), Flip(reward_budget=9)
        return jc.simulate(key, *players, episodes=10**7, records=2).regret

    assert_same_program(runs, KEY)


@pytest.mark.parametrize("name", quick_only(["demote"], ["demote", "push-down", "teach"]))
def test_nor_an_attack_in_a_loop_of_ones_own(name):
    def episode(key):
        environment = jc.Environment(river(), make("adversary", name))
        learner = jc.learners.QLearning()
        state, policy = learner.act(learner.init(key, environment.spec(9)), key)
        run, trajectory = environment.play(environment.init(key), policy)
        return run.regret, learner.update(state, trajectory, key)

    assert_same_program(episode, KEY)


@pytest.mark.slow
def test_nor_a_run_whose_seeds_are_batched_after_it_is_traced():
    def regrets(seeds):
        def one_seed(key, reward):
            mdp = jc.mdps.riverswim(3, 4, small_reward=reward)
            run = jc.simulate(key, mdp, jc.learners.UCBVI(), episodes=30, records=2)
            return run.regret, jc.rollout(key, mdp, [1, 1, 1]), mdp.rescale(jnp.arange(2))

        return jax.vmap(jax.jit(one_seed), (0, None))(seeds, 0.1)

    seeds = keys(3)
    with jax.numpy_dtype_promotion("strict"):
        strict = jax.jit(regrets)(seeds)
    assert_same_tree(strict, jax.jit(regrets)(seeds))
