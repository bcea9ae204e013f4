"""Arrays in the forms in which users of other toolboxes hold them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse
from tables import T, best_value, random_tables, value_of

import jaxcorrl as jc

from_arrays, from_steps = jc.MDP.from_arrays, jc.MDP.from_steps
ORDERS = {"sas": (-3, -2, -1), "ass": (-2, -3, -1), "ssa": (-3, -1, -2)}
SIZES = [(3, 3), (24, 3)]  # S = A, and large enough to be kept in lists
R = np.array([[0.1, 0], [0, 1]])
FORBIDDING = np.array([[-np.inf, 0], [0, 1]])
ZEROED = np.where(np.isinf(FORBIDDING)[..., None], 0, T)


def ordered(table, order):
    return table.transpose(*range(table.ndim - 3), *ORDERS[order])


def boxed(matrices):
    """As pymdptoolbox holds one matrix for each action."""
    box = np.empty(len(matrices), object)
    for action, matrix in enumerate(matrices):
        box[action] = matrix
    return box


HOLDERS = {
    "matrices": lambda table: [sparse.csr_matrix(x) for x in table],
    "arrays": lambda table: tuple(sparse.csc_array(x) for x in table),
    "boxed": lambda table: boxed([sparse.lil_matrix(x) for x in table]),
    "boxed dense": boxed,
    "mixed": lambda table: [sparse.dok_array(table[0]), *table[1:]],
}


@pytest.mark.parametrize(
    ("transitions", "rewards", "options", "expected"),
    [
        (HOLDERS["matrices"](ordered(T, "ass")), R, {"order": "ass"}, 1.275),
        (T, np.broadcast_to([0, 2], T.shape), {}, 4.25),
        (T, [0, 1], {}, 1.25),
        (ordered(T, "ssa"), R, {"order": "ssa"}, 1.275),
        (T, FORBIDDING, {}, 1.25),
        (ZEROED, FORBIDDING, {}, 1.25),
        (T, [[50, 0], [0, 1]], {"allowed": [[False, True], [True, True]]}, 1.25),
        (np.where(T == 0, -1e-17, T), R, {}, 1.275),
    ],
)
def test_cases_worked_by_hand(transitions, rewards, options, expected):
    mdp = from_arrays(transitions, rewards, 3, **options)
    assert jc.optimal_value(mdp) == pytest.approx(expected)
    assert (mdp.reward_low, mdp.reward_high) == (0, 2 if expected > 4 else 1)
    assert mdp.transitions.min() == 0


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("size", [*SIZES, (2, 5)])
def test_each_order_takes_each_form_of_rewards(size, order):
    table, paid, _ = random_tables(*size)
    means, by_state = (table * paid).sum(-1), paid[:, 0, 0]
    for given, meant in (
        (means, means),
        (ordered(paid, order), means),
        (by_state, by_state[:, None]),
    ):
        mdp = from_arrays(ordered(table, order), given, 4, order=order)
        np.testing.assert_allclose(mdp.transitions, table, atol=1e-7)
        np.testing.assert_allclose(mdp.rewards, np.broadcast_to(meant, size), atol=1e-6)


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("size", SIZES)
def test_a_matrix_for_each_action(size, holder):
    table, paid, _ = random_tables(*size)
    means = (table * paid).sum(-1)
    given, by_outcome = ordered(table, "ass"), ordered(paid * (paid > 0), "ass")
    for transitions in (holder(given), given):
        for rewards, meant in (
            (sparse.csr_array(means), means),
            (holder(by_outcome), (table * paid.clip(0)).sum(-1)),
        ):
            mdp = from_arrays(transitions, rewards, 4, order="ass")
            np.testing.assert_allclose(mdp.transitions, table, atol=1e-7)
            np.testing.assert_allclose(mdp.rewards, meant, atol=1e-6)


def test_repeated_entries_of_a_sparse_matrix_add_up():
    matrix = sparse.coo_array(([0.25, 0.25, 0.5, 1], ([0, 0, 0, 1], [1, 1, 0, 1])))
    mdp = from_arrays([matrix], [0, 1], 3, order="ass")
    assert mdp.transitions[:, 0].tolist() == [[0.5, 0.5], [0, 1]]


@pytest.mark.parametrize("steps", [(), (3,)])
@pytest.mark.parametrize("size", SIZES)
def test_forbidden_actions_leave_the_best_value_and_the_range(size, steps):
    table, paid, allowed = random_tables(*size, steps)
    means = (table * paid).sum(-1)
    barred, rows = np.where(allowed, means, -np.inf), allowed[..., None]
    build = from_steps if steps else lambda *tables, **more: from_arrays(*tables, 3, **more)
    for mdp in (
        build(table, barred),
        build(table * rows, barred),
        build(table, np.where(rows, paid, -np.inf)),
        build(np.where(rows, table, np.nan), np.where(allowed, means, np.nan), allowed=allowed),
        build(ordered(table, "ssa"), means + 99 * ~allowed, allowed=allowed, order="ssa"),
    ):
        assert value_of(mdp) == pytest.approx(best_value(table, barred, 3), abs=1e-5)
        payable = means[allowed] if mdp.outcomes is None else paid[rows & (table > 0)]
        ends = payable.min(), payable.max()
        np.testing.assert_array_equal(mdp.allowed, allowed)
        assert (mdp.reward_low, mdp.reward_high) == pytest.approx(ends)
        np.testing.assert_allclose(mdp.transitions.sum(-1), 1, atol=1e-6)


def test_a_forbidden_action_acts_as_the_first_allowed_one():
    mdp = from_arrays(np.ones((1, 4, 1)), [[9, 0.2, 0.7, 9]], 1, allowed=[[0, 1, 1, 0]])
    np.testing.assert_allclose(mdp.rewards, [[0.2, 0.2, 0.7, 0.2]])


@pytest.mark.parametrize("steps", [(), pytest.param((3,), marks=pytest.mark.slow)])
@pytest.mark.parametrize("size", SIZES)
def test_traced_tables_give_the_same_value(size, steps):
    table, paid, allowed = random_tables(*size, steps)
    barred = np.where(allowed, (table * paid).sum(-1), -np.inf)
    flipped = ordered(table * allowed[..., None], "ssa")
    build = from_steps if steps else lambda *tables, **more: from_arrays(*tables, 3, **more)

    @jax.jit
    def models(transitions, rewards, by_outcome, mask):
        return [
            build(transitions, rewards, order="ssa"),
            build(transitions, barred, order="ssa"),
            build(table, by_outcome, allowed=mask),
            build(table, by_outcome, allowed=allowed),
            build(table, rewards, allowed=allowed if steps else None),
        ]

    for mdp in models(flipped, barred, paid, allowed):
        assert value_of(mdp) == pytest.approx(best_value(table, barred, 3), abs=1e-5)
        np.testing.assert_array_equal(mdp.allowed, allowed)


def test_traced_rewards_that_forbid_at_some_steps_only_are_marked_in_lists():
    table, paid, allowed = random_tables(24, 3, (3,))
    barred = np.where(allowed, (table * paid).sum(-1), -np.inf)
    assert np.isnan(value_of(jax.jit(lambda rewards: from_steps(table, rewards))(barred)))


@pytest.mark.slow
def test_the_gradient_of_the_best_value_is_the_best_policy_s_occupancy():
    def best(rewards):
        matrices = HOLDERS["arrays"](ordered(T, "ass"))
        return jc.optimal_value(from_arrays(matrices, rewards, 3, order="ass"))

    np.testing.assert_allclose(jax.jit(jax.grad(best))(jnp.array([0.0, 1.0])), [1.75, 1.25])


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("size", SIZES)
def test_models_that_differ_by_step(size, order):
    table, paid, _ = random_tables(*size, (4,))
    means = (table * paid).sum(-1)
    given = ordered(table, order)
    cases = [
        (given, means, table, means),
        (given, ordered(paid, order), table, means),
        (given, means[0], table, means[0]),
        (given[0], means, table[0], means),
    ]
    if order == "ass":
        cases.append(([HOLDERS["arrays"](each) for each in given], means, table, means))
    for transitions, rewards, *meant in cases:
        mdp = from_steps(transitions, rewards, order=order)
        assert (mdp.horizon, mdp.by_step) == (4, True)
        assert value_of(mdp) == pytest.approx(best_value(*meant, 4), abs=1e-5)


def test_lists_may_repeat_a_state_and_be_padded_with_anything():
    following = [[[0, -1, -1], [1, 0, 1]], [[0, 0, 7], [1, 1, 1]]]
    chances = [[[1, 0, 0], [0.25, 0.5, 0.25]], [[0.5, 0.5, 0], [0, 1, 0]]]
    mdp = jc.MDP.from_successors(following, chances, R, 3)
    np.testing.assert_array_equal(mdp.transitions, T)


def test_rewards_that_could_be_by_outcome_or_by_step_are_settled_by_name():
    following, rewards = np.broadcast_to([0, 1], T.shape), np.broadcast_to([0, 2], T.shape)
    with pytest.raises(ValueError, match="by outcome or by step; say which with by_step"):
        jc.MDP.from_successors(following, T, rewards, 2)
    either = [jc.MDP.from_successors(following, T, rewards, 2, by_step=x) for x in (False, True)]
    assert [value_of(mdp) for mdp in either] == [1 + 1.5, 2 + 2]


def test_a_row_that_sums_to_nearly_1_does_not_scale_its_rewards():
    table, paid = np.full((3, 1, 3), 0.3333333), np.array([[[0, 1, 2]], [[1, 1, 1]], [[3, 0, 0]]])
    traced = jax.jit(lambda table: from_arrays(table, paid, 2))(table.round(6))
    np.testing.assert_allclose(traced.rewards, 1, rtol=2e-7)
    with jax.enable_x64():
        np.testing.assert_allclose(from_arrays(table, paid, 2).rewards, 1, rtol=1e-15)


def test_the_gradient_of_a_mean_reward_is_each_outcome_s_chance():
    gradient = jax.jit(jax.grad(lambda paid: from_arrays(T, paid, 3).rewards.sum()))(0 * T)
    np.testing.assert_array_equal(gradient, T)


def test_a_stated_range_is_what_bernoulli_rewards_pay():
    mdp = from_arrays(np.ones((1, 2, 1)), [[3, 5]], 1, bernoulli=True, reward_range=(0, 10))
    keys = jax.random.split(jax.random.key(0), 4000)
    paid = jax.jit(jax.vmap(lambda key: jc.rollout(key, mdp, np.array([[0]])).rewards))(keys)
    assert set(np.unique(paid)) == {0, 10}
    assert float(paid.mean()) == pytest.approx(3, abs=4.5 * 10 * np.sqrt(0.21 / 4000))


CUBE = random_tables(3, 3)[0]


@pytest.mark.parametrize(
    ("transitions", "rewards", "options", "message"),
    [
        (ordered(CUBE, "ssa"), np.zeros(3), {}, "as all rows do with order='ssa'"),
        (CUBE, np.zeros(3), {"order": "ssa"}, "as all rows do with order='sas' or order='ass'"),
        (CUBE.transpose(2, 1, 0), np.zeros(3), {}, "swap the state's axis"),
        (np.ones((2, 2, 3)) / 2, R, {}, r"got \(2, 2, 3\).*that fits order='ssa'"),
        (HOLDERS["arrays"](T), R, {}, "with order='ass'"),
        (sparse.csr_array(T.reshape(4, 2)), R, {}, r"got \(4, 2\).*a row for each pair"),
        ([sparse.eye(2), sparse.eye(3)], R, {"order": "ass"}, "must have one shape"),
        ([sparse.eye(2), sparse.eye(2) / 2], R, {"order": "ass"}, r"transitions\[1, 0\] sums"),
        (np.stack([T] * 3), R, {}, "MDP.from_steps takes a table for each step"),
        (ZEROED, R, {}, r"transitions\[0, 0\] sums to 0.*`allowed`"),
        (np.where(T == 0, -1e-3, T), R, {}, "cannot be negative"),
        (T, [[-np.inf, -np.inf], [0, 1]], {}, "state 0 has no allowed action"),
        (T, R, {"allowed": [True, False]}, r"allowed must have shape \[S, A\]"),
        (T, R, {"allowed": [[0, 2], [1, 1]]}, "it must be true or false"),
        (T, [[np.finfo(float).min, 0], [0, 1]], {}, "too large to compute with"),
        (T, R, {"reward_range": (0, 0.5)}, r"rewards\[1, 1\] is 1; it must be in reward_range"),
        (T, R, {"reward_range": (1, 0)}, "low < high"),
        (T, np.ma.masked_array(R, np.isinf(FORBIDDING)), {}, "rewards has masked entries"),
        (T, R, {"noise": -1}, "noise must be in"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(transitions, rewards, options, message):
    with pytest.raises(ValueError, match=message):
        from_arrays(transitions, rewards, 3, **options)


def test_rewards_with_the_wrong_number_of_steps_are_not_taken_to_be_by_outcome():
    with pytest.raises(ValueError, match="have 2 steps where the transitions have 3"):
        from_steps([T] * 3, [R] * 2)
    with pytest.raises(ValueError, match="the number of steps must be"):
        from_steps(T, np.zeros((0, 2, 2)))


def test_rewards_by_step_and_state_are_not_taken_for_rewards_by_pair():
    with pytest.raises(ValueError, match=r"could be \[H, S\] or \[S, A\]; give rewards as"):
        from_steps(np.stack([T, T]), R)
