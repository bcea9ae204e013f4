import jax
import numpy as np
import pytest

import jaxcorrl as jc


@pytest.mark.parametrize(
    ("env_id", "horizon", "expected", "states"),
    [
        ("FrozenLake-v1", 20, 0.1991327008, 16),
        ("FrozenLake-v1", 100, 0.7441902878, 16),
        ("CliffWalking-v1", 20, -13, 49),
        ("Taxi-v4", 30, 7.93, 501),
    ],
)
def test_gymnasium_optima_match_pymdptoolbox(env_id, horizon, expected, states):
    mdp = jc.mdps.from_gymnasium(env_id, horizon)
    assert mdp.num_states == states
    assert jc.optimal_value(mdp) == pytest.approx(expected, rel=1e-5)


def test_riverswim_optimum_matches_pymdptoolbox():
    assert jc.optimal_value(jc.mdps.riverswim(6, 20)) == pytest.approx(3.3972639592, rel=1e-5)


def test_options_reach_gymnasium():
    dry = [jc.mdps.from_gymnasium("FrozenLake-v1", steps, is_slippery=False) for steps in (5, 6)]
    assert [jc.optimal_value(mdp) for mdp in dry] == [0, 1]


@pytest.mark.parametrize(
    ("env_id", "options", "message"),
    [
        ("Blackjack-v1", {}, "no transition table"),
        ("Taxi-v4", {"fickle_passenger": True}, "not its real model"),
        ("FrozenLak-v1", {}, "did you mean 'FrozenLake-v1'"),
        ("FrozenLake-v1", {"slippery": False}, "unexpected keyword argument 'slippery'"),
    ],
)
def test_environments_without_a_true_table_are_refused(env_id, options, message):
    with pytest.raises(ValueError, match=message):
        jc.mdps.from_gymnasium(env_id, 10, **options)


@pytest.mark.slow
def test_one_stationary_choice_opens_the_lock():
    lock = jc.mdps.combination_lock(states=4, actions=3)
    gaps = np.asarray(jc.policy_gaps(lock, jc.policy_set(lock, "stationary")))
    assert jc.optimal_value(lock) == 1
    assert (gaps == 0).sum() == 3  # the last state's action is free
    assert set(gaps) == {0, 1}


def test_fork_values():
    fork = jc.mdps.fork(0.55, 0.5, 12)
    values = [jc.evaluate(fork, [action, 0, 0]) for action in (0, 1)]
    np.testing.assert_allclose(values, [0.55 * 11, 0.5 * 11], rtol=1e-6)


def test_random_models_depend_on_their_seed_alone():
    first, again, other = (jc.mdps.random(seed=seed).transitions for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_oversized_models_are_refused_before_they_are_built():
    with pytest.raises(ValueError, match="over the limit"):
        jc.mdps.riverswim(states=10**7)


def test_building_a_model_compiles_nothing(tmp_path, caplog):
    """The sizes are ones that no other test has compiled for."""
    generator = np.random.default_rng(0)
    table, paid = generator.dirichlet(np.ones(7), (7, 11)), generator.random((7, 11, 7))
    np.savez(tmp_path / "m.npz", transitions=table, rewards=paid, allowed=paid[..., 0] > 0.2)
    with jax.log_compiles():
        jc.mdps.from_file(tmp_path / "m.npz", 3, noise=0.1)
        jc.mdps.from_gymnasium("FrozenLake-v1", 3, desc=["S" + "F" * 21 + "G"], is_slippery=False)
        jc.mdps.combination_lock(11, 7).replace(horizon=3)
        jc.mdps.fork()
        assert "Compiling" not in caplog.text
        jax.numpy.zeros((7, 11, 13))
        assert "Compiling" in caplog.text


def test_a_subnormal_probability_is_0_whether_or_not_the_model_is_traced():
    """Stored results know their model by its bits."""

    def build(chances):
        return jc.MDP.from_successors([[[0, 1]]] * 2, chances, [0, 1], 2).table

    chances = np.float32([[[1, 1e-40]]] * 2)
    for table in (build(chances), jax.jit(build)(chances)):
        assert np.asarray(table).tobytes() == np.float32([[[1, 0]]] * 2).tobytes()
