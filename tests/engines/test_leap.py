import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import (
    FixedMixture,
    assert_same_tree,
    keys,
    river,
    run_as_users_do,
    run_seeds,
    same_law,
    spread_start,
    targets,
)

import jaxcorrl as jc
from jaxcorrl.adversaries import NoAdversary, ObservationFree, Scheduled
from jaxcorrl.engines import leap
from jaxcorrl.engines.choice import choose_engine
from jaxcorrl.learners import UCBVI, Barbar, BarbarRL, BarbarRLCover, Barbat, UCBVIPhased

KEY = jax.random.key(0)
HORIZONS = (100, 1000, 4000, 10_000, 25_000)
MDP = spread_start(horizon=2, seed=3)
# Both budgets run out part of the way through an episode.
ATTACK = Scheduled(
    **targets(MDP),
    strength=0.7,
    start=50,
    stop=9000,
    reward_budget=2500.3,
    transition_budget=3000.7,
)
ARMS = FixedMixture(np.arange(2).reshape(2, 1, 1), np.array([0.75, 0.25]), np.inf)
LEVEL = 0.01 / 600  # shared among some 600 seeded comparisons


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize(
    "learner",
    [BarbarRL(scale=0.25), BarbarRLCover(), UCBVIPhased(), Barbar(), Barbat(policies="stationary")],
    ids=["barbar-rl", "barbar-rl-cover", "ucbvi-phased", "barbar", "barbat"],
)
def test_the_engines_agree_with_and_without_attack(learner):
    """One of them leaps with the real code generator, which compiles five times as slowly."""
    run_leaps = run_as_users_do if isinstance(learner, BarbarRLCover) else run_seeds
    for attack in (ATTACK.replace(strength=0), ATTACK):
        scanned = run_seeds(MDP, learner, attack, 512, HORIZONS, "scan")
        leapt = run_leaps(MDP, learner, attack, 512, HORIZONS, "leap", root=1)
        assert (scanned.engine, leapt.engine) == ("scan", "leap")
        assert same_law(scanned.regret, leapt.regret) > LEVEL
        for name in scanned.diagnostics:
            assert same_law(scanned.diagnostics[name], leapt.diagnostics[name]) > LEVEL
        np.testing.assert_allclose(scanned.reward_corruption, leapt.reward_corruption, rtol=1e-6)
        np.testing.assert_allclose(
            scanned.transition_corruption, leapt.transition_corruption, rtol=1e-6
        )
        np.testing.assert_array_equal(scanned.corrupted_episodes, leapt.corrupted_episodes)


@pytest.mark.slow
@pytest.mark.optimised
def test_the_comparison_fails_when_the_leaps_weights_are_skewed(monkeypatch):
    class Skewed(BarbarRL):
        """A type of its own, so that no compiled program is reused."""

    honest = leap.split_episodes
    monkeypatch.setattr(
        leap, "split_episodes", lambda s, n, weights: honest(s, n, jnp.sqrt(weights))
    )
    scanned = run_seeds(MDP, BarbarRL(scale=0.25), ATTACK, 512, HORIZONS, "scan")
    skewed = run_seeds(MDP, Skewed(scale=0.25), ATTACK, 512, HORIZONS, "leap", root=1)
    assert same_law(scanned.regret, skewed.regret) < LEVEL


@pytest.mark.slow
def test_each_slots_counts_have_the_same_law_in_both_engines():
    mdp = spread_start(horizon=3)
    policies = np.random.default_rng(0).integers(2, size=(13, 3, 3))
    weights = np.array([2, 0, 1, 1, 3, 1, 1, 1, 2, 1, 1, 1, 4.0])
    attack = Scheduled(**targets(mdp), strength=0.6, start=100, stop=250, reward_budget=77.7)
    found = []
    for root, engine in enumerate(("scan", "leap")):
        run = run_seeds(
            mdp, FixedMixture(policies, weights, 300.0), attack, 2000, (150, 301), engine, root
        )
        counts = run.state.learner[:, np.array([0, 1, 2, 12])]
        assert (run.state.learner.visits.sum((1, 2, 3)) == 900).all()
        found.append(np.hstack([table.reshape(2000, -1) for table in jax.tree.leaves(counts)]))
    assert same_law(*found) > LEVEL


@pytest.mark.slow
def test_huge_runs_are_right_under_jit_and_two_vmaps_and_leave_x64_alone():
    def one(key, budget):
        attack = Scheduled(
            rewards=[[0, 1]], start=10**12 + 1, stop=10**12 + 8, reward_budget=budget
        )
        records = [1e12, 1e12 + 3, 1e15, 1e24]
        return jc.simulate(
            key, jc.mdps.bandit([1, 0]), ARMS, attack, episodes=1e24, records=records
        )

    before = jax.enable_x64.value
    grid = jax.jit(jax.vmap(jax.vmap(one, (0, None)), (None, 0)))(keys(200), jnp.array([4.5, 99]))
    assert jax.enable_x64.value == before
    assert grid.regret.dtype == jnp.zeros(()).dtype
    assert grid.corrupted_episodes[:, 0].tolist() == [[0, 2, 5, 5], [0, 2, 7, 7]]
    assert grid.reward_corruption[:, 0, -1].tolist() == [4.5, 7]
    np.testing.assert_allclose(grid.regret[..., -1], 0.25e24, rtol=1e-6)
    spread = np.asarray(grid.regret[0, :, 0], float).std() / np.sqrt(1e12 * 3 / 16)
    assert abs(spread - 1) < 4.5 / np.sqrt(2 * 200)


@pytest.mark.slow
def test_a_split_run_equals_the_whole_and_a_seed_its_place_in_a_batch():
    learner, attack = UCBVIPhased(), ObservationFree(reward_budget=5000.5)
    records = (1500, 10**6 + 1, 10**11 + 1, 10**13)

    def part(chosen, resume=None, key=keys(4)[3]):  # noqa: B008
        return jc.simulate(
            key, river(), learner, attack, episodes=10**13, records=chosen, resume=resume
        )

    rest = part(records[2:], jax.tree.map(np.asarray, part(records[:2])))
    whole = run_seeds(river(), learner, attack, 4, records, "leap")
    assert_same_tree(rest.state, jax.tree.map(lambda leaf: leaf[3], whole.state))
    np.testing.assert_array_equal(rest.regret, whole.regret[3, 2:])


@pytest.mark.slow
def test_the_path_for_accelerators_gives_the_same_numbers(monkeypatch):
    """There a tile's seeds leap side by side, and not one after another."""
    tiles, advance_tile = [], leap._advance_tile

    def watched(axes, arguments):
        tiles.append(len(jax.tree.leaves(arguments)[-1]))
        return advance_tile(axes, arguments)

    def run_on(backend):
        class Fresh(FixedMixture):
            """A type of its own, so that no traced program is reused."""

        monkeypatch.setattr(jax, "default_backend", lambda: backend)
        tiles.clear()
        learner, attack = Fresh(ARMS.policies, ARMS.weights, 1e5), ObservationFree()
        run = run_seeds(jc.mdps.bandit([0.7, 0.4]), learner, attack, 5, (1e3, 1e6), "leap")
        return max(tiles), (run.regret, run.reward_corruption, run.state.learner)

    monkeypatch.setattr(leap, "_advance_tile", watched)
    (one, apart), (five, together) = run_on("cpu"), run_on("gpu")
    assert (one, five) == (1, 5)
    assert_same_tree(together, apart)


def test_auto_leaps_only_where_that_is_exact_and_cheaper():
    def choice(learner, episodes):
        return choose_engine("auto", river(), learner, NoAdversary(), episodes)

    assert choice(BarbarRL(), 1000) == choice(UCBVI(), 10**8) == "scan"
    assert choice(BarbarRL(), 10**8) == "leap"


@pytest.mark.slow
def test_the_theory_preset_bends_from_linear_to_logarithmic():
    mdp, records = jc.mdps.riverswim(2, 2, small_reward=0.1), (1e12, 1e13, 1e20, 1e24, 1e28)
    run = run_seeds(mdp, BarbarRL(preset="theory"), None, 16, records, "leap")
    regret = np.asarray(run.regret, float).mean(0)
    assert np.isfinite(regret).all()
    assert regret[1] / regret[0] == pytest.approx(10, rel=0.1)
    assert (regret[4] - regret[3]) / (regret[3] - regret[2]) == pytest.approx(1, abs=0.5)
    assert not run.diagnostics["fails"].any()


@pytest.mark.slow
def test_many_slots_get_their_shares_in_both_engines():
    """Past a few dozen slots, both engines find a slot by halving."""
    weights = np.arange(101.0) % 7
    mixture = FixedMixture(np.zeros((101, 1, 1), int), weights, 2000.0)
    for engine in ("scan", "leap"):
        run = run_seeds(jc.mdps.bandit([0.5]), mixture, None, 64, (2001,), engine)
        pulls = np.asarray(run.state.learner.visits, float).reshape(64, 101)
        expected = 2000 * weights[weights > 0] / weights.sum()
        assert not pulls[:, weights == 0].any()
        assert (pulls.sum(1) == 2000).all()
        scatter = np.sum((pulls[:, weights > 0] - expected) ** 2 / expected)
        assert 1e-4 < stats.chi2.cdf(scatter, 64 * (len(expected) - 1)) < 1 - 1e-4


@pytest.mark.slow
def test_a_state_that_is_promised_but_never_comes_does_not_keep_phases_short():
    mdp = jc.mdps.riverswim(4, 3)
    target = np.tile(mdp.transitions, (3, 1, 1, 1))
    target[-1] = np.eye(4)[3]
    run = run_seeds(mdp, UCBVIPhased(), Scheduled(transitions=target, stop=1e4), 2, (1e7,), "leap")
    assert run.diagnostics["phases"].max() < 2000
