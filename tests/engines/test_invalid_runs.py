"""A run whose learner or attack has gone wrong never reports a plausible regret."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import FixedMixture, run_seeds

import jaxcorrl as jc
from jaxcorrl.adversaries import Ambush, Flip, Hide, ObservationFree, PushDown, Together
from jaxcorrl.attacks.budget.totals import most_corruption

KEY = jax.random.key(0)
ARMS = jc.mdps.bandit([0.9, 0.1], bernoulli=False)
SECOND_ARM = FixedMixture(np.ones((1, 1, 1), int), np.ones(1), 5.0)
SLOW = pytest.mark.slow


class Cheat(jc.Adversary):
    """From episode 3 on, its target pays a million."""

    def corrupt(self, state, episode):
        return jc.Corruption(rewards=jnp.where(episode < 3, ARMS.rewards, 1e6))

    def next_change(self, episode):
        return jnp.where(episode < 3, 3, jnp.inf)


class SightedCheat(jc.PolicyAdversary):
    def corrupt(self, state, episode, policy):
        return jc.Corruption(rewards=ARMS.rewards, reward_strength=jnp.where(episode < 3, 1, 2))


class StepCheat(jc.StepAdversary):
    def tamper(self, state, step):
        return state, step.replace(next_state=jnp.where(step.episode < 3, 0, 5))


class Divides(jc.PhasedLearner):
    """Its second phase rests on means of 0 / 0, which it plans with or keeps."""

    plans: bool = jc.static(default=True)
    pool_slots = True

    def init(self, key, spec):
        return jnp.zeros((1, 2))

    def num_slots(self, state):
        return 1

    def plan(self, state, counts, key):
        means = jnp.where(counts.visits.any(), counts.rewards / counts.visits, state)
        if self.plans:
            policy = jc.plan(counts.mean_transitions, means, 1).policy
            return state, jc.Phase(policy[None], jnp.ones(1), 3)
        return state + means.sum(), jc.Phase(state.argmax(-1)[None, None], jnp.ones(1), 3)


@pytest.mark.parametrize(
    ("attack", "engine"),
    [
        (Cheat(), "scan"),
        pytest.param(Cheat(), "leap", marks=SLOW),
        pytest.param(SightedCheat(), "scan", marks=SLOW),
        pytest.param(StepCheat(), "scan", marks=SLOW),
        pytest.param(Together([Cheat(measure="visited"), Flip(strength=0)]), "scan", marks=SLOW),
    ],
)
def test_an_invalid_attack_is_refused_or_under_jit_makes_the_regret_nan(attack, engine):
    run = run_seeds(ARMS, SECOND_ARM, attack, 1, (3, 4, 6), engine)
    np.testing.assert_allclose(run.regret[0], [2.4, np.nan, np.nan], rtol=1e-6)
    assert run.state.learner.rewards.sum() == pytest.approx(0.5)
    with pytest.raises(
        jc.InputError, match=f"{type(attack).__name__} asked for .* cannot be played"
    ):
        jc.simulate(KEY, ARMS, SECOND_ARM, attack, episodes=6, engine=engine)


def test_a_loop_of_ones_own_refuses_it_too():
    environment, env = jc.Environment(ARMS, Cheat()), jc.to_gymnasium(ARMS, Cheat())
    state = environment.init(KEY)
    for _ in range(3):
        state, _ = environment.play(state, [1])
        env.reset()
        env.step(1)
    env.reset()
    for call in (lambda: environment.play(state, [1]), lambda: env.step(1)):
        with pytest.raises(jc.InputError, match="Cheat asked for rewards"):
            call()
    assert np.isnan(jax.jit(environment.play)(state, jnp.ones(1, int))[0].regret)


@SLOW
@pytest.mark.parametrize("estimate", [jc.estall, jc.reward_free])
def test_so_do_the_estimates(estimate):
    with pytest.raises(jc.InputError, match="Cheat asked for rewards"):
        estimate(KEY, ARMS, "all", adversary=Cheat())
    assert np.isnan(jax.jit(lambda: estimate(KEY, ARMS, "all", adversary=Cheat()).values)()).all()


@pytest.mark.parametrize("plans", [True, False])
@pytest.mark.parametrize("engine", ["scan", pytest.param("leap", marks=SLOW)])
def test_a_learner_that_has_nan_has_no_regret_from_then_on(plans, engine):
    run = run_seeds(ARMS, Divides(plans), None, 1, (3, 4, 20), engine)
    assert np.isnan(run.regret[0]).tolist() == [False, True, True]


class Network(jc.Learner):
    """Acts on a policy that `update` has made from its weights, which a huge rate makes NaN."""

    rate: float

    def init(self, key, spec):
        unknown = {"loss": jnp.nan, "means": jnp.full(2, jnp.nan)}
        return unknown | {"weights": jnp.array([1.0, 2.0]), "policy": jnp.ones((1, 1), int)}

    def act(self, state, key):
        return state, state["policy"]

    def update(self, state, trajectory, key):
        weights = state["weights"] * self.rate
        weights /= weights.sum()
        means = state["means"].at[trajectory.actions].set(trajectory.rewards)
        scores = state["weights"] + jnp.where(jnp.isnan(means), 0, means)
        return state | {"weights": weights, "means": means, "policy": scores.argmax()[None, None]}


def test_nan_may_stand_for_what_is_unknown_or_unused_but_weights_that_diverge_show():
    sound, diverged = (run_seeds(ARMS, Network(rate), None, 1, (1, 5)) for rate in (1.0, np.inf))
    np.testing.assert_allclose(sound.regret[0], [0.8, 4], rtol=1e-6)
    assert np.isnan(sound.state.learner["loss"] + sound.state.learner["means"][0, 0])
    assert np.isnan(diverged.regret).all()


@SLOW
def test_the_contract_suite_fails_such_a_learner():
    with pytest.raises(AssertionError, match="planning with NaN"):
        jc.testing.check_learner(Divides(), ARMS)


@SLOW
def test_a_traced_field_that_is_nan_makes_the_regret_nan():
    def regret(threshold):
        attack = Ambush(threshold=threshold)
        return jc.simulate(KEY, ARMS, SECOND_ARM, attack, episodes=2, records=1).regret[0]

    np.testing.assert_allclose(jax.jit(jax.vmap(regret))(jnp.array([0, np.nan])), [1.6, np.nan])


class Told(FixedMixture):
    def fill_known(self, transitions, horizon, corruption):
        return self.replace(length=corruption().sum())


@pytest.mark.parametrize(
    ("attack", "most"),
    [
        (Flip(), [np.nan, 0]),
        (Flip(strength=0), [0, 0]),
        (Flip(stop=10, measure="visited"), [8, 0]),
        (ObservationFree(blank=10, lure=10), [18, 0]),
        (PushDown(), [np.nan, 0]),
        (Together([Ambush(), Hide()], reward_budget=7), [7, np.nan]),
    ],
)
def test_a_learner_is_told_the_corruption_unless_that_is_unlimited(attack, most):
    told = jax.jit(most_corruption, static_argnums=3)(KEY, ARMS, attack, 100.0)
    np.testing.assert_allclose(told, most, rtol=1e-6)
    if np.isnan(most).any():
        lacking = "reward_budget" if np.isnan(most[0]) else "transition_budget"
        with pytest.raises(jc.InputError, match=f"give the attack a {lacking}, or"):
            jc.simulate(KEY, ARMS, Told(**vars(SECOND_ARM)), attack, episodes=100)
