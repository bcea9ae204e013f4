"""A user's code is known by what it computes."""

import contextvars
import subprocess
import sys
import types
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcorrl as jc
from jaxcorrl.engines.behaviour import Code
from jaxcorrl.engines.measures import check_measures
from jaxcorrl.engines.simulate import trace_measures

ARMS = jc.mdps.bandit((0.9, 0.5, 0.1))
CLEAN = jc.adversaries.NoAdversary()
KEY = jax.random.key(0)
OPTIONS = types.SimpleNamespace(arm=0, pay=0.9, table=np.arange(3), edge=10.0**12, unread=0)
ARM = contextvars.ContextVar("arm", default=0)


@jax.jit
def compiled_helper(zeros):
    return zeros + OPTIONS.arm


class Pulls(jc.Learner):
    choose: Callable = jc.static(default=compiled_helper)

    def init(self, key, spec):
        return jnp.zeros((spec.horizon, spec.num_states), jnp.int32)

    def act(self, state, key):
        return state, self.choose(state)


class PullsInPhases(jc.PhasedLearner):
    def init(self, key, spec):
        return ()

    def num_slots(self, state):
        return 1

    def plan(self, state, counts, key):
        return state, jc.Phase(compiled_helper(jnp.zeros((1, 1, 1), int)), jnp.ones(1), jnp.inf)


class Pays(jc.Adversary):
    def corrupt(self, state, episode):
        return jc.Corruption(rewards=jnp.array([[OPTIONS.pay, 0.5, 0.1]]))

    def next_change(self, episode):
        return jnp.where(episode < OPTIONS.edge, OPTIONS.edge, jnp.inf)


class Shows(jc.StepAdversary):
    def tamper(self, state, step):
        return state, step.replace(reward=OPTIONS.pay)


def code_digest(*run):
    return Code.of(*run).digest


def digest(learner=None, adversary=CLEAN, mdp=ARMS):
    return code_digest(mdp, learner or jc.learners.UCBVI(), adversary, 100)


def test_built_in_classes_have_no_digest():
    attack = jc.adversaries.Sequence([jc.adversaries.Flip(), jc.adversaries.Ambush()])
    assert digest(jc.as_learner(jc.learners.BarbarRL()), attack) == ""


@pytest.mark.parametrize(
    ("option", "value", "learner", "adversary"),
    [
        ("arm", 1, Pulls(), CLEAN),
        ("arm", 1, jc.as_learner(PullsInPhases()), CLEAN),
        ("table", np.array([1, 1, 2]), Pulls(lambda s: jnp.asarray(OPTIONS.table)[s]), CLEAN),
        ("pay", 0.8, None, jc.adversaries.Together([jc.adversaries.Flip(), Pays()])),
        ("pay", 0.8, None, Shows()),
        ("edge", 10.0**12 + 1, None, Pays()),
    ],
)
def test_the_digest_follows_what_the_code_reads(monkeypatch, option, value, learner, adversary):
    before = digest(learner, adversary)
    monkeypatch.setattr(OPTIONS, "unread", 1)
    assert digest(learner, adversary) == before != ""
    monkeypatch.setattr(OPTIONS, option, value)
    assert digest(learner, adversary) != before


def test_the_digest_sees_context_variables_and_class_attributes(monkeypatch):
    learner = Pulls(lambda state: state + ARM.get())
    before, token = digest(learner), ARM.set(1)
    assert digest(learner) != before
    ARM.reset(token)
    before = digest(PullsInPhases())
    monkeypatch.setattr(PullsInPhases, "pool_slots", True)
    assert digest(PullsInPhases()) != before


def test_the_digest_ignores_names_order_dead_code_and_printing():
    def first(state):
        doubled, shifted = state * 2, state + 1
        return doubled - shifted

    def second(zeros):
        more = jax.jit(lambda x: x + 1)(zeros)
        jnp.sin(zeros)
        jax.debug.print("{}", more)
        return zeros * 2 - more

    one, other = (Code.of(ARMS, Pulls(each), CLEAN, 100) for each in (first, second))
    assert one.digest == other.digest != digest(Pulls(lambda state: state + 1 - state * 2))
    assert one.cache_key != other.cache_key


def test_the_digest_needs_only_shapes_and_is_the_same_on_every_device():
    class Planner(jc.learners.UCBVI):
        pass

    players = jc.mdps.garnet(13, 2, 2, 2), Planner(), jc.adversaries.Hide()
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(np.shape(x), jnp.result_type(x)), players)
    seen = {code_digest(*players, 100)}
    with jc.testing.paths_for("gpu"):
        seen.add(code_digest(*shapes, 100))
    jax.eval_shape(lambda *traced: seen.add(code_digest(*traced, 100)), *players)
    assert len(seen) == 1


@pytest.mark.slow
def test_the_digest_is_the_same_in_another_process():
    script = (
        "import jaxcorrl as jc; from jaxcorrl.engines.behaviour import Code\n"
        "class Mine(jc.learners.PSRL): pass\n"
        "class Foe(jc.adversaries.TeachCheapest): pass\n"
        "print(Code.of(jc.mdps.riverswim(3, 4), Mine(), Foe(), 100).digest)"
    )
    printed = {subprocess.check_output([sys.executable, "-c", script]) for _ in range(2)}
    assert [len(each.strip()) for each in printed] == [32]


def test_a_schedule_may_be_written_for_the_scan_engines_clock_alone():
    class Looks(Pays):
        def corrupt(self, state, episode):
            return jc.Corruption(ARMS.rewards, reward_strength=jnp.array([0, OPTIONS.pay])[episode])

    assert digest(adversary=Looks()) not in ("", digest(adversary=Pays()))


def test_a_callback_whose_result_is_used_is_never_taken_as_unchanged():
    learner = Pulls(lambda state: jax.pure_callback(np.copy, jax.typeof(state), state))
    assert Code.of(ARMS, learner, CLEAN, 100).is_opaque
    assert digest(learner) != digest(learner)


def test_the_digest_of_measures_follows_their_constants_and_helpers(monkeypatch):
    def of(function):
        asked = check_measures({"mine": function}, None)
        return trace_measures(asked, ARMS, jc.learners.Uniform(), CLEAN, 100).digest

    def measure(episode):
        return jnp.asarray(OPTIONS.table)[compiled_helper(episode.policy)]

    digests = [of(measure), of(lambda episode: measure(episode))]
    monkeypatch.setattr(OPTIONS, "table", np.arange(3) + 1)
    digests.append(of(measure))
    monkeypatch.setattr(OPTIONS, "arm", 1)
    assert digests[0] == digests[1]
    assert len({*digests, of(measure)}) == 3


def test_simulate_plays_the_code_as_it_is_now(monkeypatch):
    for arm, regret in ((0, 0), (1, 4), (0, 0)):
        monkeypatch.setattr(OPTIONS, "arm", arm)
        run = jc.simulate(KEY, ARMS, Pulls(), episodes=10, records=1)
        assert run.regret[-1] == pytest.approx(regret)
    monkeypatch.setattr(OPTIONS, "arm", 1)
    with pytest.raises(jc.InputError, match="another version of your code"):
        jc.simulate(KEY, ARMS, Pulls(), episodes=10, records=1, resume=run)


@pytest.mark.slow
def test_a_batch_on_the_leap_engine_plays_the_code_as_it_is_now(monkeypatch):
    def regret(key):
        return jc.simulate(key, ARMS, PullsInPhases(), episodes=1e6, records=1).regret[-1]

    for arm in (0, 1):
        monkeypatch.setattr(OPTIONS, "arm", arm)
        regrets = jax.vmap(jax.jit(lambda key: regret(key)))(jax.random.split(KEY))
        np.testing.assert_allclose(regrets, 4e5 * arm, rtol=1e-6)


@pytest.mark.slow
def test_an_environment_plays_the_attack_as_it_is_when_a_run_begins(monkeypatch):
    environment, env = jc.Environment(ARMS, Pays()), jc.to_gymnasium(ARMS, Shows())
    for pay in (0.9, 0.25):
        monkeypatch.setattr(OPTIONS, "pay", pay)
        state, _ = environment.play(environment.init(KEY), [0])
        assert state.reward_corruption == pytest.approx(0.9 - pay)
        env.reset(seed=0)
        assert env.step(0)[1] == pytest.approx(pay)


@pytest.mark.slow
def test_estall_and_the_contract_suite_play_the_code_as_it_is_now(monkeypatch):
    jc.testing.check_learner(Pulls(), ARMS)
    monkeypatch.setattr(OPTIONS, "arm", 3)
    with pytest.raises(AssertionError, match="cannot be played"):
        jc.testing.check_learner(Pulls(), ARMS)
    for pay in (0.9, 0.25):
        monkeypatch.setattr(OPTIONS, "pay", pay)
        found = jc.estall(KEY, ARMS, "all", 0.02, adversary=Pays())
        assert found.values[0] == pytest.approx(pay, abs=0.02)


def test_a_run_asks_for_exact_products_in_a_users_code():
    learner = Pulls(lambda state: (state @ jnp.ones((1, 1))).astype(int))
    program = jax.jit(lambda key: jc.simulate(key, ARMS, learner, episodes=10).regret)
    lines = jax.jit(jax.vmap(program)).lower(jax.random.split(KEY)).as_text().splitlines()
    products = [line for line in lines if "dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)
