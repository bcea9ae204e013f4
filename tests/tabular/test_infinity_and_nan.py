"""Planning with infinite terms, and what NaN leads to."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import keys, river, run_seeds
from tables import random_tables

import jaxcorrl as jc

SEEDS = 6
# Each gives a kernel: its states, the actions, and whether the table is in lists.
LAYOUTS = {"unrolled": (5, 2, False), "lists": (24, 2, True), "matrices": (24, 2, False)}


def times(weight, value):
    return 0.0 if weight == 0 or value == 0 else weight * value


def action_values(table, horizon, rewards, cap, deviation_weight, horizon_weight):
    """The formula of `plan`, a number at a time, in which 0 times infinity is 0."""
    found, values = np.zeros((horizon, *rewards.shape)), np.zeros(len(table))
    for step in reversed(range(horizon)):
        for pair in np.ndindex(rewards.shape):
            moves = [(table[pair][t], values[t]) for t in np.flatnonzero(table[pair])]
            mean = sum(chance * value for chance, value in moves)
            square = sum(chance * value**2 for chance, value in moves)
            variance = square - mean**2 if np.isfinite(mean) else 0
            bonus = times(deviation_weight[pair], np.sqrt(max(variance, 0)))
            bonus += horizon_weight[pair] * (horizon - step)
            total = -np.inf if rewards[pair] == -np.inf else rewards[pair] + mean + bonus
            found[step, *pair] = min(total, cap[step])
        values = found[step].max(-1)
    return found


@functools.partial(jax.jit, static_argnames=("horizon", "finite"))
def plans(table, terms, horizon, finite=False):
    def solve(own, key):
        return jc.plan(table, horizon=horizon, key=key, finite=finite, **own)

    return jax.vmap(solve)(terms, keys(SEEDS))


def problem(layout, horizon):
    """A table whose last state lacks some mass, the same as it is kept, and each seed's terms."""
    states, actions, in_lists = LAYOUTS[layout]
    table = random_tables(states, actions)[0]
    table[-1, -1], table[-1, 0] = 0, table[-1, 0] / 2
    slots = np.argsort(-table, -1)[..., :2]
    kept = jc.Successors(slots, np.take_along_axis(table, slots, -1)) if in_lists else table
    drawn = np.random.default_rng(0).random((3, SEEDS, states, actions))
    terms = dict(zip(("rewards", "deviation_weight", "horizon_weight"), drawn, strict=True))
    return table, kept, terms | {"cap": np.full((SEEDS, horizon), 500.0)}


def assert_solved(found, table, terms, horizon):
    tolerance = 2e-2  # A deviation keeps only half the digits of the values behind it.
    for seed in range(SEEDS):
        expected = action_values(table, horizon, **{name: x[seed] for name, x in terms.items()})
        np.testing.assert_allclose(found.action_values[seed], expected, tolerance, tolerance)
        np.testing.assert_allclose(found.values[seed], expected.max(-1), tolerance, tolerance)
        chosen = np.take_along_axis(expected, np.asarray(found.policy[seed])[..., None], -1)
        np.testing.assert_allclose(chosen[..., 0], expected.max(-1), tolerance, tolerance)
    assert found.policy.min() == 0


@pytest.mark.parametrize(
    ("layout", "horizon"),
    [*((name, 4) for name in LAYOUTS), pytest.param("unrolled", 130, marks=pytest.mark.slow)],
)
def test_an_infinite_term_counts_wherever_it_has_a_chance_and_nowhere_else(layout, horizon):
    table, kept, terms = problem(layout, horizon)
    terms["horizon_weight"] /= horizon
    assert_solved(plans(kept, terms, horizon), table, terms, horizon)
    terms["cap"][:5] = np.inf
    terms["rewards"][0, 0, 1] = terms["rewards"][5, 0, 1] = np.inf
    terms["rewards"][1, 0] = -np.inf  # a state with no way on
    terms["rewards"][2, 0, 1], terms["rewards"][2, 1:, 0] = np.inf, -np.inf
    terms["horizon_weight"][3, -1, -1] = np.inf
    terms["deviation_weight"][4, -1, -1] = np.inf
    terms["deviation_weight"][4, (table > 0).sum(-1)[:, 0].argmax(), 0] = np.inf
    assert_solved(plans(kept, terms, horizon), table, terms, horizon)


def test_the_textbook_bonus_seeks_the_pair_that_has_not_been_seen():
    mdp = jc.mdps.combination_lock(3, 2)
    secret = np.asarray(mdp.transitions)[[0, 1], :, [1, 2]].argmax(-1)
    visits = jnp.ones((3, 2)).at[2, 1].set(0)
    best = jc.plan(mdp.transitions, 1 / jnp.sqrt(visits), 3)
    assert np.diagonal(best.policy).tolist() == [*secret, 1]
    assert best.values.tolist() == [[np.inf] * 3, [2, np.inf, np.inf], [1, 1, np.inf]]


@pytest.mark.slow
def test_a_deviation_keeps_its_digits_at_a_long_horizon():
    """The next value is about 1,000, and is one of two that differ by 0.02."""
    rewards = np.array([[1], [1.02]])
    found = jc.plan(np.full((2, 1, 2), 0.5), rewards, 1000, deviation_weight=np.ones((2, 1)))
    assert found.values[0, 0] == pytest.approx(1 + 999 * (1.01 + 0.01), abs=0.05)


@pytest.mark.parametrize(
    ("layout", "finite"), [*((name, False) for name in LAYOUTS), ("unrolled", True)]
)
def test_a_state_whose_action_values_hold_nan_has_no_action(layout, finite):
    _, kept, terms = problem(layout, 4)
    terms["rewards"][0, 1, 0] = terms["rewards"][1, 1, 1] = np.nan
    terms["deviation_weight"][2, -1, -1] = terms["horizon_weight"][3, 1, 1] = np.nan
    terms["cap"][4, 2] = 500.0 if finite else np.nan
    found = jax.tree.map(np.asarray, plans(kept, terms, 4, finite))
    has_nan = np.isnan(found.action_values).any(-1)
    assert has_nan[:, 0].any(-1).tolist() == [True] * 4 + [not finite, False]
    np.testing.assert_array_equal(found.policy == -1, has_nan)
    np.testing.assert_array_equal(np.isnan(found.values), has_nan)


def test_so_has_one_whose_row_is_0_over_0():
    _, table, terms = problem("unrolled", 4)
    table[2, 1] = np.nan
    assert (plans(table, terms, 4).policy[:, :-1, 2] == -1).all()


def test_a_traced_action_that_does_not_exist_gives_nan():
    @jax.jit
    def results(policy):
        episode = jc.rollout(jax.random.key(0), river(), policy)
        return jc.evaluate(river(), policy), jc.occupancy(river(), policy), episode.rewards

    for action in (1, -1, 2, 0.5, np.nan):
        found = results(np.where(np.eye(4, 3), action, 1.0))
        assert [np.isnan(each).all() for each in found] == [action != 1] * 3


class Textbook(jc.Learner):
    """Plans with the bonus 1 / sqrt(n), and if `careless` with means of 0 / 0."""

    careless: float = 0.0

    def init(self, key, spec):
        return spec, jc.Tally.of(spec)

    def act(self, state, key):
        spec, counts = state[0], state[1].counts
        means = jnp.where(self.careless, counts.rewards / counts.visits, counts.mean_rewards)
        hoped = means + 1 / jnp.sqrt(counts.visits)
        return state, jc.plan(counts.mean_transitions, hoped, spec.horizon, key).policy

    def update(self, state, trajectory, key):
        return state[0], state[1].add(trajectory)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["dense", "lists"])
def test_a_learner_with_the_textbook_bonus_learns_and_one_with_nan_has_nan_regret(layout):
    mdp = river().with_layout(layout)
    regret = np.asarray(run_seeds(mdp, Textbook(), None, 8, (1000, 2000)).regret)
    assert (np.diff(regret) < 0.01 * 1000).all()
    assert np.isnan(run_seeds(mdp, Textbook(1.0), None, 8, (1000, 2000)).regret).all()


@pytest.mark.slow
def test_the_gradient_of_a_value_passes_a_forbidden_action_by():
    def value(rewards):
        return jc.plan(np.ones((1, 3, 1)), rewards, 2).values[0, 0]

    rewards = np.array([[[-np.inf, 1, 2]], [[3, 1, 2]]])
    assert jax.jit(jax.vmap(jax.grad(value)))(rewards).tolist() == [[[0, 0, 2]], [[2, 0, 0]]]
