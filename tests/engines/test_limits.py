"""What a run refuses or marks, in place of giving a wrong number."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend import core
from support import Fixed, FixedMixture, make, quick_only, river, run_seeds

import jaxcorrl as jc
from jaxcorrl.adversaries import Flip, Teach

KEY = jax.random.key(0)
ARMS = jc.mdps.bandit([0.9, 0.1])
MIXTURE = FixedMixture(np.arange(2).reshape(2, 1, 1), np.array([0.5, 0.5]), 50.0)
PLAYERS = {"mdp": ARMS, "learner": MIXTURE, "adversary": Flip(stop=100), "episodes": 600}


@pytest.mark.parametrize("engine", quick_only(["scan"], ["scan", "leap"]))
def test_only_the_same_run_can_be_resumed(engine):
    first = jc.simulate(KEY, **PLAYERS, records=[70], engine=engine)
    for change, message in (
        ({"episodes": 6000}, "planned for 600 episodes"),
        ({"mdp": jc.mdps.bandit([0.1, 0.9])}, "another mdp"),
        ({"mdp": jc.mdps.bandit([0.9, 0.1], bernoulli=False)}, "another mdp"),
        ({"learner": MIXTURE.replace(length=51.0)}, "another learner"),
        ({"adversary": Flip(stop=101)}, "another adversary"),
        ({"adversary": Teach(stop=100)}, "another adversary"),
    ):
        for earlier in (first, jax.device_get(first)):
            with pytest.raises(ValueError, match=message):
                jc.simulate(KEY, **PLAYERS | change, records=[600], resume=earlier)
    assert jc.simulate(KEY, **PLAYERS, records=[600], resume=first).episodes[0] == 600


def test_the_least_change_in_a_large_model_is_seen_on_resuming():
    mdp, learner = jc.mdps.riverswim(3000, 1), jc.learners.Uniform()
    first = jc.simulate(KEY, mdp, learner, episodes=4, records=[2])
    for change in (0.03, 1e-30):
        rewards = np.array(mdp.rewards)
        rewards[1500, 0] += change
        with pytest.raises(jc.InputError, match="another mdp"):
            jc.simulate(KEY, mdp.replace(rewards=rewards), learner, episodes=4, resume=first)
    with pytest.raises(jc.InputError, match="pass the whole run"):
        jc.simulate(KEY, mdp, learner, episodes=4, resume=first.state)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jc.simulate(KEY, ARMS, MIXTURE, episodes=1e9, records=range(1, 10**9)), "records"),
        (
            lambda: jc.simulate(KEY, ARMS, MIXTURE, episodes=1e25, records=range(1, 10**25)),
            "records",
        ),
        (lambda: jc.to_gymnasium(jc.mdps.riverswim(200_000, 10_000)), "shorter horizon"),
        (lambda: jc.Environment(jc.mdps.riverswim(20_000, 10_000), Teach(target=0)), "horizon"),
        (
            lambda: jc.simulate(KEY, jc.mdps.riverswim(20_000, 10_000), MIXTURE, episodes=1),
            "horizon",
        ),
        (
            lambda: jc.simulate(
                KEY,
                ARMS,
                MIXTURE,
                episodes=1e6,
                records=10**6,
                snapshots={"large": lambda e: jnp.zeros(10**4)},
            ),
            "use fewer records",
        ),
    ],
)
def test_a_run_that_memory_cannot_hold_is_refused_at_once(call, message):
    with pytest.raises(jc.InputError, match=message):
        call()


def test_the_cheapest_teaching_says_what_to_set_without_a_cpu(monkeypatch):
    def no_cpu(backend=None):
        raise RuntimeError(f"Unknown backend {backend}")

    monkeypatch.setattr(jax, "local_devices", no_cpu)
    with pytest.raises(jc.InputError, match=r"teach-cheapest needs the host's CPU.*JAX_PLATFORMS"):
        jc.simulate(KEY, ARMS, MIXTURE, jc.adversaries.TeachCheapest(), episodes=9)


@pytest.mark.slow
def test_under_jit_another_run_is_refused_or_marked():
    @jax.jit(static_argnums=2)
    def regret(earlier, attack, episodes=600):
        players = PLAYERS | {"adversary": attack, "episodes": episodes}
        return jc.simulate(KEY, **players, records=[600], resume=earlier).regret[0]

    first = jc.simulate(KEY, **PLAYERS, records=[70])
    assert regret(first, Flip(stop=100)) > 0
    assert np.isnan(regret(first, Flip(stop=101)))
    with pytest.raises(ValueError, match="planned for 600 episodes"):
        regret(first, Flip(stop=100), 6000)


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        lambda mdp: jc.simulate(KEY, mdp, MIXTURE, episodes=9).regret[-1],
        jax.jit(lambda mdp: jc.simulate(KEY, mdp, MIXTURE, episodes=1e9).regret[-1]),
        lambda mdp: jc.estall(KEY, mdp, "all").values[0],
        lambda mdp: jc.reward_free(KEY, mdp, "all").values[0],
    ],
    ids=["scan", "leap", "estall", "reward-free"],
)
def test_a_derivative_is_refused_with_advice(function):
    with pytest.raises(ValueError, match=r"cannot be differentiated.*jaxcorrl\.evaluate"):
        jax.eval_shape(jax.grad(function), ARMS)
    stopped = jax.grad(lambda mdp: function(jax.lax.stop_gradient(mdp)) * mdp.rewards.sum())
    assert jax.eval_shape(stopped, ARMS).rewards.shape == (1, 2)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["scan", "leap"])
def test_a_regret_that_overflows_is_infinite_and_stays_so(engine):
    def regret(reward, weights):
        mdp = jc.MDP.from_arrays(np.ones((1, 2, 1)), [[reward, 0]], 10)
        policies = np.arange(2).repeat(10).reshape(2, 10, 1)
        learner = FixedMixture(policies, np.array(weights, float), 7.0)
        return run_seeds(mdp, learner, None, 1, (1, 5, 100), engine).regret[0]

    with jax.enable_x64(False):
        np.testing.assert_allclose(regret(1e37, [0, 1]), [1e38, np.inf, np.inf], rtol=1e-6)
        # Here even one episode's value overflows.
        np.testing.assert_array_equal(regret(1e38, [0, 1]), np.inf)
        np.testing.assert_array_equal(regret(1e38, [1, 1e-20]), 0)


def longest_axis(jaxpr):
    shapes = (getattr(x.aval, "shape", ()) for each in jaxpr.eqns for x in each.outvars)
    own = max((length for shape in shapes for length in shape), default=0)
    return max([own, *map(longest_axis, core.subjaxprs(jaxpr))])


@pytest.mark.slow
def test_no_tile_has_a_flat_table_that_int32_cannot_index(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    mdp, seeds = jc.mdps.random(12, 3, 2), 6 * 10**6
    learner = Fixed(np.zeros((2, 12), int))
    play = jax.vmap(lambda key: jc.simulate(key, mdp, learner, episodes=2, records=1).regret)
    program = jax.make_jaxpr(play)(jax.ShapeDtypeStruct((seeds,), KEY.dtype))
    assert seeds * math.prod((12, 3, 12)) > 2**31
    assert longest_axis(program.jaxpr) < 2**31


@pytest.mark.parametrize(
    "name",
    [
        "teach and flip then action-poisoning and hide",
        "swap-actions and observation-free",
        "stall and demote",
    ],
)
def test_attacks_need_no_rank_promotion(name):
    attack, mdp = make("adversary", name), river()
    with jax.numpy_rank_promotion("raise"):
        asked = jax.eval_shape(lambda: attack.corrupt(attack.init(KEY, mdp), jnp.int32(0)))
    assert asked.transitions.shape[-3:] == (3, 2, 3)
