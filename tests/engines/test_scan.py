import subprocess
import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from support import (
    Fixed,
    FixedMixture,
    Spy,
    assert_mean,
    assert_same_tree,
    keys,
    river,
    run_seeds,
    same_law,
    spread_start,
    targets,
)

import jaxcorrl as jc
from jaxcorrl.adversaries import ObservationFree, Scheduled
from jaxcorrl.learners import UCBVI, BarbarRL

KEY = jax.random.key(0)


class Forgetful(Fixed):
    def update(self, state, trajectory, key):
        return None


@pytest.mark.slow
def test_the_engine_has_the_law_of_a_numpy_protocol():
    mdp, records = spread_start(), (5, 20, 40, 80)
    aim, generator = targets(mdp), np.random.default_rng(0)
    attack = Scheduled(**aim, strength=0.8, start=3, stop=50, reward_budget=70.5)
    budgets = np.array([70.5, np.inf])
    expected = np.array(
        [
            oracle.play_ucbvi(generator, mdp, *aim.values(), 0.8, (3, 50), budgets, 80)
            for _ in range(300)
        ]
    )[:, np.array(records) - 1]
    run = run_seeds(mdp, UCBVI(), attack, 2000, records)
    assert same_law(run.regret, expected[..., 0]) > 1e-3
    spent = (run.reward_corruption, run.transition_corruption, run.corrupted_episodes)
    np.testing.assert_allclose(np.stack(spent, -1)[0], expected[0, :, 1:], rtol=1e-5)
    # The test has the power to notice an attack that is left out.
    clean = run_seeds(mdp, UCBVI(), attack.replace(strength=0), 2000, records)
    assert same_law(clean.regret, expected[..., 0]) < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("size", [(3, 2), (34, 2)])
def test_trajectories_come_from_the_corrupted_model_step_by_step(size):
    mdp = spread_start(*size)
    aim, policy = targets(mdp), np.random.default_rng(0).integers(2, size=(4, size[0]))
    run = run_seeds(mdp, Fixed(policy), Scheduled(**aim, strength=0.3), 200, (200,))
    transitions, rewards, mass = oracle.tables(mdp)
    moves, earned, states = np.zeros_like(transitions), np.zeros_like(rewards), np.arange(size[0])
    for step, actions in enumerate(policy):
        rows = (0.7 * transitions + 0.3 * aim["transitions"][step])[states, actions]
        moves[states, actions] += mass[:, None] * rows
        earned[states, actions] += (
            mass * (0.7 * rewards + 0.3 * aim["rewards"][step])[states, actions]
        )
        mass = mass @ rows
    assert_mean(run.state.learner.counts.transitions.sum((1, 2)), 200 * moves.sum((0, 1)))
    assert_mean(run.state.learner.counts.rewards.sum(1), 200 * earned.sum(0))


def test_regret_is_measured_in_the_clean_model():
    arms, swap = jc.mdps.bandit([0.9, 0.1]), Scheduled(rewards=[[0.1, 0.9]], stop=200)
    best, worst = (run_seeds(arms, Fixed(np.array([[arm]])), swap, 1, (1000,)) for arm in (0, 1))
    assert best.regret[0, 0] == 0
    assert worst.regret[0, 0] == pytest.approx(800, rel=1e-6)
    assert worst.reward_corruption[0, 0] == pytest.approx(160, rel=1e-6)


def test_regret_is_in_the_users_units():
    run = run_seeds(jc.mdps.bandit([20, -10]), Fixed(np.array([[1]])), None, 1, (10,))
    assert run.regret[0, 0] == 300


@pytest.mark.slow
@pytest.mark.parametrize(
    "learner", [Fixed(np.array([[1]])), FixedMixture(np.array([[[1]]]), np.ones(1), 10.0**6 - 1)]
)
def test_long_sums_do_not_drift(learner):
    run = run_seeds(jc.mdps.bandit([0.2, 0.1], bernoulli=False), learner, None, 1, (10**6,))
    counts = getattr(run.state.learner, "counts", run.state.learner)
    assert run.regret[0, 0] == pytest.approx(1e5, rel=1e-6)
    assert counts.rewards.sum() / counts.visits.sum() == pytest.approx(0.1, rel=1e-6)


@pytest.mark.slow
def test_each_episode_of_a_phase_draws_its_own_policy():
    """Any stretch of a phase, however short, holds each policy in its share."""
    arms = jc.mdps.bandit([1, 0, 0.5])
    mixture = FixedMixture(np.arange(3).reshape(3, 1, 1), np.array([3.0, 1.0, 0.0]), 100.0)
    run = run_seeds(arms, mixture, None, 4000, (1, 2, 100, 101))
    first, second = run.regret[:, 0], run.regret[:, 1] - run.regret[:, 0]
    assert_mean(np.stack([first, second, first * second], 1), [0.25, 0.25, 0.0625])
    pulls = run.state.learner.visits[:, :, 0]
    np.testing.assert_array_equal(pulls[:, 1, 1], run.regret[:, 2])
    np.testing.assert_array_equal(pulls[:, 0, 0], 100 - run.regret[:, 2])


@pytest.mark.slow
def test_nested_vmaps_over_budgets_and_models_match_single_runs_and_compile_once():
    traces = []

    @jax.jit
    def sweep(models, budgets):
        def one(key, mdp, budget):
            traces.append(1)
            attack = ObservationFree(blank=budget, lure=20, reward_budget=budget)
            return jc.simulate(key, mdp, UCBVI(), attack, episodes=100, records=5)

        return jax.vmap(jax.vmap(one, (0, None, None)), (None, 0, 0))(keys(3), models, budgets)

    def stack(seeds):
        return jax.tree.map(lambda *x: jnp.stack(x), *[spread_start(seed=seed) for seed in seeds])

    sweep(stack([5, 6]), jnp.array([1.0, 2.0]))
    grid = sweep(stack([0, 1]), jnp.array([0.0, 30.0]))
    assert len(traces) == 1
    for index, budget in enumerate([0, 30]):
        attack = ObservationFree(blank=budget, lure=20, reward_budget=budget)
        alone = jc.simulate(
            keys(3)[2], spread_start(seed=index), UCBVI(), attack, episodes=100, records=5
        )
        np.testing.assert_allclose(grid.regret[index, 2], alone.regret, rtol=1e-5)
        assert grid.reward_corruption[index, 2, -1] == alone.reward_corruption[-1] == budget


@pytest.mark.slow
def test_ten_models_and_budgets_of_one_shape_compile_once(caplog):
    regrets, learner = set(), Fixed(np.zeros((4, 3), int))
    for seed in range(10):
        mdp, attack = spread_start(seed=seed), ObservationFree(blank=seed, reward_budget=seed)
        with jax.log_compiles(seed > 0):
            regrets.add(jc.simulate(KEY, mdp, learner, attack, episodes=7).regret.tolist()[-1])
    assert len(regrets) == 10
    assert "Compiling" not in caplog.text
    with jax.log_compiles():
        jc.simulate(KEY, mdp, learner, attack, episodes=8, records=7)
    assert "Compiling" in caplog.text


@pytest.mark.slow
def test_taxis_tables_are_arguments_and_not_part_of_the_program():
    taxi = jc.mdps.from_gymnasium("Taxi-v4", 30)
    lowered = jax.jit(lambda mdp: jc.simulate(KEY, mdp, UCBVI(), episodes=2).regret).lower(taxi)
    assert len(lowered.as_text()) < 500_000 < taxi.transitions.size
    # Each step loses at most 10, and the best policy earns 7.93 in all.
    assert 0 < lowered.compile()(taxi)[0] <= 307.93


@pytest.mark.slow
@pytest.mark.parametrize("learner", [UCBVI(), BarbarRL()], ids=["ucbvi", "barbar-rl"])
def test_a_seed_plays_the_same_policies_in_any_batch(learner):
    alone = jc.simulate(keys(4)[3], river(), learner, Spy(), episodes=600, records=[600])
    for seeds in (16, 257):  # in one tile, and in two of which the last is padded
        batch = run_seeds(river(), learner, Spy(), seeds, (600,))
        assert batch.state.adversary[3] == alone.state.adversary
        assert len(set(batch.state.adversary.tolist())) == seeds


@pytest.mark.slow
@pytest.mark.parametrize("learner", [UCBVI(), BarbarRL(scale=0.1)], ids=["ucbvi", "barbar-rl"])
def test_a_split_run_equals_the_whole(learner):
    def until(stop, resume=None, key=KEY):
        attack = ObservationFree(blank=100, lure=100, reward_budget=555.5)
        return jc.simulate(
            key, river(), learner, attack, episodes=600, records=[stop], resume=resume
        )

    run = None
    for stop in (1, 137, 200, 600):
        run = until(stop, run and jax.tree.map(np.asarray, run))
    assert_same_tree(run, until(600))
    assert_same_tree(run, until(600, key=jax.random.PRNGKey(0)))
    assert until(50, resume=run).episodes[0] == 600


@pytest.mark.slow
def test_a_run_resumes_in_a_new_process(tmp_path):
    setup = (
        "import jax, numpy as np, jaxcorrl as jc\n"
        "def until(stop, resume=None):\n"
        "    return jc.simulate(jax.random.key(0), jc.mdps.riverswim(3, 4), jc.learners.UCBVI(),\n"
        "                       episodes=600, records=[stop], resume=resume)\n"
    )
    scope = {}
    exec(setup, scope)
    np.savez(tmp_path / "state.npz", *jax.tree.leaves(scope["until"](137)))
    resume = (
        "structure = jax.tree.structure(until(1))\n"
        "print(float(until(600, structure.unflatten(np.load('state.npz').values())).regret[0]))"
    )
    printed = subprocess.check_output([sys.executable, "-c", setup + resume], cwd=tmp_path)
    assert float(printed) == float(scope["until"](600).regret[0])


def test_a_state_may_be_a_bare_array_and_must_fit_to_resume():
    class Counter(jc.Learner):
        def init(self, key, spec):
            return 0

        def act(self, state, key):
            return state + 1, self.plan()

        def plan(self):
            """A helper of this name does not make a learner phased."""
            return jnp.zeros((4, 3), int)

    first = jc.simulate(KEY, river(), Counter(), episodes=9, records=[4])
    assert (
        jc.simulate(KEY, river(), Counter(), episodes=9, records=[9], resume=first).state.learner
        == 9
    )
    with pytest.raises(ValueError, match="resume does not fit"):
        jc.simulate(KEY, river(), UCBVI(), episodes=9, resume=first)


@pytest.mark.slow
def test_seeds_that_resume_from_different_episodes_are_marked():
    def until(stop, resume=None):
        learner = Fixed(np.array([[1]]))
        return jc.simulate(
            KEY, jc.mdps.bandit([1, 0]), learner, episodes=9, records=[stop], resume=resume
        )

    mixed = jax.tree.map(lambda *x: jnp.stack(x), until(2), until(4))
    np.testing.assert_array_equal(jax.vmap(lambda s: until(9, s).regret[0])(mixed), [np.nan, 9])


@pytest.mark.parametrize("action", [-1, 2])
def test_an_action_that_does_not_exist_shows_as_nan(action):
    run = run_seeds(jc.mdps.bandit([0.9, 0.1]), Fixed(np.array([[action]])), None, 1, (10,))
    assert np.isnan(run.regret).all()


def test_default_records_are_log_spaced_and_end_at_t():
    run = jc.simulate(KEY, jc.mdps.bandit([1, 0]), Fixed(np.array([[1]])), episodes=1e5)
    episodes = np.asarray(run.episodes)
    assert (episodes[0], episodes[-1]) == (1, 100_000)
    assert 150 < len(episodes) <= 200
    assert (np.diff(episodes) > 0).all()
    np.testing.assert_array_equal(run.regret, episodes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"episodes": 0}, "episodes must be in"),
        ({"episodes": 1e12}, "over the scan engine's limit.*ucbvi-phased"),
        ({"records": [5, 3]}, r"records\[1\] is 3"),
        ({"records": [11]}, "rise from 1 to 10"),
        ({"engine": "scna"}, "did you mean 'scan'"),
        ({"engine": "leap"}, "UCBVI chooses a policy in every episode"),
        ({"engine": "leap", "learner": BarbarRL(), "adversary": Spy()}, "Spy may adapt to history"),
        ({"learner": UCBVI}, "learner must be an instance of jaxcorrl.Learner"),
        ({"learner": Fixed("left")}, r"Fixed.policy is text"),
        ({"learner": Fixed(np.zeros((3, 4), int))}, r"integers \[H, S\] = \(4, 3\)"),
        ({"learner": Forgetful(np.zeros((4, 3), int))}, "Forgetful.update must keep the structure"),
        ({"key": 0}, "key must be one key"),
        ({"key": jax.random.split(KEY)}, "use jax.vmap"),
        ({"resume": 3}, "resume must be a Run"),
    ],
)
def test_bad_calls_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        jc.simulate(**{"key": KEY, "mdp": river(), "learner": UCBVI(), "episodes": 10, **changes})


def test_deprecation_warnings_fail_the_tests():
    with pytest.raises(DeprecationWarning):
        warnings.warn("as JAX would", DeprecationWarning, stacklevel=1)
