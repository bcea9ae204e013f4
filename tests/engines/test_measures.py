"""A user's sums and snapshots in `simulate`, on both engines."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import Fixed, FixedMixture, assert_mean, keys, river

import jaxcorrl as jc
from jaxcorrl.engines.choice import choose_engine
from jaxcorrl.engines.simulate import trace_measures

KEY = jax.random.key(0)
ARMS = jc.mdps.bandit([3.0, 2.0, -1.0], bernoulli=False)
MIXTURE = FixedMixture(jnp.arange(3).reshape(3, 1, 1), jnp.array([3.0, 1.0, 0.0]), 1e4)


def arm(episode):
    return episode.policy[0, 0]


@pytest.mark.slow
def test_sums_and_snapshots_agree_with_numpy_and_with_a_resumed_run():
    mdp = jc.mdps.gridworld(rows=5, columns=5, horizon=9, slip=0.1)
    attack = jc.adversaries.Flip(reward_budget=20, start=3)

    def play(records, resume=None, step=1):
        sums = {
            "visits": lambda e: jnp.zeros(25, int).at[e.trajectory.states].add(step),
            "late": lambda e: e.number >= 10,
            "costs": lambda e: (e.regret, e.reward_corruption),
        }
        snapshots = {
            "trajectory": lambda e: e.trajectory,
            "policy": lambda e: e.policy,
            "counts": lambda e: e.learner_state.transitions,
        }
        learner = Fixed(jnp.full((9, 25), 1))
        options = {"records": records, "resume": resume, "sums": sums, "snapshots": snapshots}
        return jc.simulate(KEY, mdp, Listing(learner.policy), attack, episodes=40, **options)

    class Listing(Fixed):
        def init(self, key, spec):
            return jc.Tally.of(spec)

    run = play(range(1, 41))
    seen = run.snapshots["trajectory"]
    assert mdp.layout == "lists"
    assert len(np.unique(seen.states, axis=0)) > 5
    visits = np.cumsum([np.bincount(row, minlength=25) for row in seen.states], 0)
    np.testing.assert_array_equal(run.sums["visits"], visits)
    np.testing.assert_array_equal(run.snapshots["counts"].sum((2, 3)), visits)
    np.testing.assert_array_equal(run.sums["late"], np.maximum(np.arange(1, 41) - 10, 0))
    np.testing.assert_allclose(run.sums["costs"], (run.regret, run.reward_corruption), 1e-6)
    assert run.snapshots["policy"].dtype == jnp.int32
    assert (run.snapshots["policy"] == 1).all()

    again, rows = play(range(1, 41), play([17])), np.maximum(np.arange(40), 16)
    np.testing.assert_array_equal(again.snapshots["trajectory"].states, seen.states[rows])
    np.testing.assert_array_equal(again.sums["visits"], visits[rows])
    with pytest.raises(jc.InputError, match="another choice of sums"):
        play(range(1, 41), run, step=2)
    with pytest.raises(jc.InputError, match="another choice of sums"):
        jc.simulate(KEY, mdp, Listing(jnp.full((9, 25), 1)), attack, episodes=40, resume=run)


@pytest.mark.slow
@pytest.mark.optimised
def test_a_float32_sum_is_right_after_millions_of_episodes():
    sums = {"tenth": lambda e: 0.1, "return": lambda e: e.rewards.sum()}
    run = jc.simulate(KEY, ARMS, Fixed(jnp.array([[1]])), episodes=3e6, records=1, sums=sums)
    assert run.sums["tenth"].dtype == jnp.float32
    assert run.sums["tenth"][0] == pytest.approx(3e5, rel=2e-7)
    assert run.sums["return"][0] == pytest.approx(6e6, rel=2e-7)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["scan", "leap"])
def test_a_mixtures_measures_follow_the_policies_that_were_drawn(engine):
    def one_seed(key, scale):
        sums = {
            "pulls": lambda e: jax.nn.one_hot(arm(e), 3),
            "scaled": lambda e: scale * e.reward_corruption,
            "never infinite": jax.jit(lambda e: 1 / (2 - arm(e))),
        }
        attack = jc.adversaries.Flip(reward_budget=50.5)
        options = {"records": [1, 2, 200], "sums": sums, "snapshots": {"arm": arm}}
        return jc.simulate(key, ARMS, MIXTURE, attack, episodes=200, engine=engine, **options)

    run = jax.jit(jax.vmap(one_seed))(keys(400), jnp.arange(400.0))
    pulls, last = np.asarray(run.sums["pulls"]), np.asarray(run.snapshots["arm"])
    np.testing.assert_allclose(pulls @ [0, 1, 4], run.regret, 1e-6)
    np.testing.assert_array_equal(pulls.sum(-1), run.episodes)
    np.testing.assert_allclose(run.sums["never infinite"], pulls @ [0.5, 1, 0], 1e-6)
    np.testing.assert_allclose(run.sums["scaled"][:, -1], 50.5 * np.arange(400), 1e-6)
    np.testing.assert_array_equal(last[:, :2].cumsum(1), pulls[:, :2, 1])
    assert_mean(last, 0.25)


def test_auto_leaps_only_where_every_measure_is_exact():
    def chosen(episodes, engine="auto", **asked):
        players = ARMS, MIXTURE, jc.adversaries.NoAdversary()
        return choose_engine(engine, *players, episodes, trace_measures(asked, *players, episodes))

    paid = {"paid": lambda e: e.rewards.sum()}
    assert chosen(1e7, sums={"arm": jax.jit(arm)}) == "leap"
    assert chosen(1e7, snapshots={"counts": lambda e: e.learner_state}) == "leap"
    assert chosen(1e7, sums=paid) == chosen(1e7, snapshots={"n": lambda e: e.number}) == "scan"
    for episodes, engine in ((1e7, "leap"), (1e12, "auto")):
        with pytest.raises(jc.InputError, match=r"sums\['paid'\] reads an episode's trajectory"):
            chosen(episodes, engine, sums=paid)


def test_equal_functions_share_a_program_and_a_changed_value_is_seen():
    def program(function):
        players = ARMS, MIXTURE, jc.adversaries.NoAdversary()
        return trace_measures({"sums": {"x": function}}, *players, 10).sums["x"].program

    def hits(episode):
        return arm(episode) == wanted[0]

    def table(values):
        return jax.jit(lambda e: jnp.asarray(np.array(values))[arm(e)])

    wanted = [0]
    before, wanted[0] = program(hits), 1
    assert before != program(hits) == program(lambda e: arm(e) == 1)
    assert program(table([1, 2, 3])) != program(table([1, 2, 4]))
    assert program(lambda e: e.regret).digest != program(lambda e: e.reward_corruption).digest


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sums": [arm]}, "sums must be a dict"),
        ({"sums": {1: arm}}, "names in sums must be text"),
        ({"snapshots": {"x": 3}}, r"snapshots\['x'\] must be a function"),
        ({"sums": {"x": lambda: 1}}, r"sums\['x'\] raised TypeError"),
        ({"sums": {"x": lambda e: e.polcy}}, r"sums\['x'\] raised AttributeError.*polcy"),
        ({"sums": {"x": lambda e: 1 if arm(e) else 0}}, r"sums\['x'\] is traced by JAX"),
        ({"sums": {"x": lambda e: None}}, "must give arrays of numbers, got None"),
        ({"snapshots": {"x": lambda e: "left"}}, "must give arrays of numbers, got 'left'"),
        ({"sums": {"x": lambda e: 1j}}, "real numbers or booleans"),
    ],
)
def test_a_bad_measure_is_refused_by_name(given, message):
    with pytest.raises(jc.InputError, match=message):
        jc.simulate(KEY, river(), jc.learners.Uniform(), episodes=10, **given)
