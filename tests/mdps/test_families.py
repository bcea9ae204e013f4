"""Grids, DeepSea, Garnet and Gaussian bandits, against plain NumPy."""

import itertools

import jax
import numpy as np
import pytest
from scipy import stats
from support import assert_mean, keys, make
from tables import value_of

import jaxcorrl as jc

MAZE = ["S#G", ".#.", "..."]


def walked(rows, slip):
    """A map's transitions and rewards, a cell at a time."""
    cells = [(y, x) for y, row in enumerate(rows) for x, mark in enumerate(row) if mark != "#"]
    ways = [(0, -1), (1, 0), (0, 1), (-1, 0)]
    table, rewards = np.zeros((len(cells), 4, len(cells))), np.zeros((len(cells), 4))
    for (state, (y, x)), meant, went in itertools.product(enumerate(cells), range(4), range(4)):
        reached = y + ways[went][0], x + ways[went][1]
        rewards[state] = rows[y][x] == "G"
        following = state if rows[y][x] == "G" or reached not in cells else cells.index(reached)
        table[state, meant, following] += 1 - slip if meant == went else slip / 3
    return table, rewards


@pytest.mark.parametrize("slip", [0, 0.15, 1])
@pytest.mark.parametrize("rows", [MAZE, ["G.#...S", "..#.#..", "....#.G", "S.#...."]])
def test_a_grid_is_its_map(rows, slip):
    mdp, (table, rewards) = jc.mdps.gridworld(rows, horizon=10, slip=slip), walked(rows, slip)
    np.testing.assert_allclose(mdp.transitions, table, atol=1e-7)
    np.testing.assert_array_equal(mdp.rewards, rewards)
    starts = np.array([mark == "S" for mark in "".join(rows).replace("#", "")])
    np.testing.assert_array_equal(mdp.start, starts / starts.sum())


def test_a_goal_pays_for_each_step_that_is_left():
    assert jc.optimal_value(jc.mdps.gridworld(MAZE, horizon=10)) == 10 - 6


def test_an_open_room_goes_from_corner_to_corner():
    room = make("MDP", "gridworld:rows=4,columns=5,slip=0.15,horizon=9")
    table, rewards = walked(["S....", ".....", ".....", "....G"], 0.15)
    np.testing.assert_allclose(room.transitions, table, atol=1e-7)
    assert (room.rewards.tolist(), room.start[0], room.layout) == (rewards.tolist(), 1, "lists")


def test_the_slip_may_be_traced():
    room = jax.jit(lambda slip: jc.mdps.gridworld(rows=4, columns=5, horizon=9, slip=slip))(0.3)
    table, _ = walked(["S....", ".....", ".....", "....G"], 0.3)
    np.testing.assert_allclose(room.transitions, table, atol=1e-6)


def test_a_map_as_people_type_and_save_it(tmp_path):
    file = tmp_path / "maze.txt"
    file.write_bytes("\ufeffs#g \r\n.#.\r\n...\r\n\r\n".encode())
    texts = [
        "\n    S#G\n    .#.\n    ...\n    ",
        "S#G\n    .#.\n    ...",
        np.array([*map(list, MAZE)]),
    ]
    found = [jc.mdps.gridworld(each, 10) for each in (file, str(file), *texts)]
    typed = f"map={file}", "map=[S#G,.#.,...]", "map=['S#G', '.#.', '...']"
    found += [make("MDP", f"gridworld:{each},horizon=10") for each in typed]
    found.append(make("MDP", {"name": f"gridworld:{file}", "horizon": 10}))
    for mdp in found:
        np.testing.assert_array_equal(mdp.transitions, walked(MAZE, 0)[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"map": ["S.G", ".."]}, "line 2 of the map has 2 cells"),
        ({"map": ["SFG"]}, "line 1 of the map has 'F'"),
        ({"map": ["S.."]}, "the map has no G"),
        ({"map": []}, "the map has no S"),
        ({"map": MAZE, "rows": 3, "columns": 3}, "either a map, or both rows and columns"),
        ({"rows": 3}, "either a map, or both rows and columns"),
        ({"map": MAZE, "slip": 15}, r"slip must be in \[0, 1\]"),
        ({"map": "absent.txt"}, "cannot read the map absent.txt"),
    ],
)
def test_a_bad_grid_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        jc.mdps.gridworld(horizon=5, **options)


@pytest.mark.parametrize("size", [1, 2, 30])
def test_the_best_dive_is_worth_099(size):
    assert value_of(make("MDP", f"deep-sea:size={size}")) == pytest.approx(0.99, abs=1e-6)


def test_one_dive_pays_and_every_other_costs_its_moves_to_the_right():
    best = set()
    for seed in range(3):
        sea, returns = jc.mdps.deep_sea(6, seed=seed), {}
        following, rewards = np.asarray(sea.transitions).argmax(-1), np.asarray(sea.rewards)
        for dive in itertools.product((0, 1), repeat=sea.horizon):
            state, returns[dive] = 0, 0
            for action in dive:
                state, returns[dive] = (
                    following[state, action],
                    returns[dive] + rewards[state, action],
                )
        rights = [sum(dive) for dive in itertools.product((0, 1), repeat=6)]
        expected = sorted((count == 6) - 0.01 * count / 6 for count in rights)
        np.testing.assert_allclose(sorted(returns.values()), expected, atol=1e-6)
        best.add(max(returns, key=returns.get))
    assert len(best) == 3


@pytest.mark.parametrize("states", [6, 16])  # the two ways of drawing successors
def test_garnet_has_the_law_of_its_definition(states):
    mdp = jc.mdps.garnet(states, actions=500, branching=3, seed=1)
    rows = np.asarray(mdp.transitions).reshape(-1, states)
    assert ((rows > 0).sum(-1) == 3).all()
    _, sets = np.unique(rows > 0, axis=0, return_counts=True)
    assert len(sets) == states * (states - 1) * (states - 2) // 6
    assert stats.chisquare(sets).pvalue > 1e-3
    # A piece of a uniform partition into 3 is Beta(1, 2).
    assert stats.kstest(rows[rows > 0][::3], stats.beta(1, 2).cdf).pvalue > 1e-3
    assert stats.kstest(np.ravel(mdp.rewards), "uniform").pvalue > 1e-3


def test_garnet_depends_on_its_seed_alone():
    first, again, other = (make("MDP", f"garnet:states=20,seed={seed}") for seed in (1, 1, 2))
    assert value_of(first) == value_of(again) != value_of(other)
    assert jc.optimal_value(first) == pytest.approx(value_of(first), rel=1e-5)


def test_a_bandit_with_noise_is_gaussian_and_without_it_bernoulli():
    pull = jax.jit(jax.vmap(lambda *x: jc.rollout(*x, np.array([[1]])).rewards[0], (0, None)))
    noisy = pull(keys(4000), make("MDP", "bandit:means=[2,0.5,-1],noise=0.5"))
    assert stats.kstest(noisy, stats.norm(0.5, 0.5).cdf).pvalue > 1e-3
    plain = pull(keys(4000), jc.mdps.bandit([2, 0.5, -1]))
    assert set(np.unique(plain)) == {-1, 2}
    assert_mean(plain, 0.5)


@pytest.mark.parametrize(
    "name", ["riverswim", "random", "garnet", "deep-sea", "combination-lock", "fork"]
)
def test_each_family_takes_noise(name):
    mdp = make("MDP", f"{name}:noise=0.5")
    assert (mdp.noise, mdp.bernoulli) == (0.5, False)
