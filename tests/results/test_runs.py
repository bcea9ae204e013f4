"""A user's own vmapped runs are read like a sweep's results."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxcorrl as jc

BUDGETS = jnp.array([0, 0.1, 20])


@pytest.fixture(scope="module")
def runs():
    """[budget, seed]"""

    def play(key, budget):
        attack, sums = jc.adversaries.Flip(reward_budget=budget), {"paid": lambda x: x.rewards}
        return jc.simulate(
            key, jc.mdps.bandit([0.7, 0.4]), jc.learners.UCB(), attack, episodes=100, sums=sums
        )

    keys = jax.random.split(jax.random.key(0), 6)
    return jax.device_get(jax.vmap(jax.vmap(play, (0, None)), (None, 0))(keys, BUDGETS))


def part(runs, *index):
    return jax.tree.map(lambda x: x[index], runs)


def test_runs_go_straight_into_a_table_a_comparison_and_a_plot(runs):
    clean, attacked = part(runs, 0), part(runs, 2)
    last = attacked.regret[:, -1].astype(float)
    expected = [last.mean(), *stats.ttest_1samp(last, 0).confidence_interval()]
    assert jc.table(attacked).iloc[0, :3].tolist() == pytest.approx(expected)
    both = {"attacked": attacked, "clean": clean}
    assert jc.table(both).loc["attacked"].tolist()[:3] == pytest.approx(expected)
    paired = jc.compare(both, "attacked", "clean")
    assert paired.p_value.item() == pytest.approx(
        stats.ttest_rel(last, clean.regret[:, -1]).pvalue, 1e-4
    )
    line = jc.plot(both).axes[0].lines[1]
    assert line.get_label() == "clean"
    np.testing.assert_allclose(line.get_xydata(), np.c_[1:101, clean.regret.mean(0)], 1e-6)
    assert jc.table(part(runs, 2, 0))["mean"].item() == last[0]


def test_the_seeds_are_the_axis_along_which_the_keys_differ(runs):
    expected = runs.regret[..., -1].mean(1)
    for batch in (runs, jax.tree.map(lambda x: x.swapaxes(0, 1), runs)):
        np.testing.assert_allclose(jc.table(batch)["mean"], expected, 1e-6)
    one_key = jc.table(part(runs, slice(None), 0))
    np.testing.assert_array_equal(one_key["mean"], runs.regret[:, 0, -1])
    assert one_key.low.isna().all()
    assert jc.table(part(runs, 2).replace(state=None))["mean"].item() == pytest.approx(expected[2])


def test_named_axes_and_a_users_measures_are_read_like_a_sweeps(runs):
    results = jc.as_results({"river": {"ucb": runs}}, ["mdp", "learner"], budget=BUDGETS)
    assert results.regret.dims == ("mdp", "learner", "budget", "seed", "episode")
    assert results.budget.values.tolist() == [0, 0.1, 20]
    np.testing.assert_array_equal(results.paid[0, 0], runs.sums["paid"])
    excess = jc.table(results, variable="excess_regret")["mean"]
    np.testing.assert_allclose(excess, (runs.regret - runs.regret[0])[..., -1].mean(1), 1e-5)
    np.testing.assert_array_equal(results.corrupted_samples[0, 0], runs.corrupted_samples)
    lacking = jc.as_results({"a": runs, "b": runs.replace(sums={})})
    assert lacking.paid.sel(learner="b").isnull().all()


def test_a_resumed_runs_repeated_records_count_once(runs):
    clean, records = part(runs, 0), [49, 49, 49, 99]
    arrays = ("episodes", "regret", "reward_corruption", "transition_corruption")
    fields = {name: getattr(clean, name)[:, records] for name in (*arrays, "corrupted_episodes")}
    resumed = clean.replace(**fields, sums={}, diagnostics={})
    np.testing.assert_array_equal(jc.as_results(resumed).regret, clean.regret[:, [49, 99]])


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda x: jc.table(x.replace(state=None)), "several axes of the runs could be the seeds"),
        (lambda x: jc.as_results(x, budget=[0, 1]), r"batched as \(3, 6\)"),
        (lambda x: jc.as_results(x, budget=5), "budget must list the values"),
        (lambda x: jc.as_results(x, paid=BUDGETS), "two things called 'paid'"),
        (lambda x: jc.table({"a": {"b": x}}), "name each level"),
        (lambda x: jc.table([x, x]), "got a list"),
        (lambda x: jc.table({"a": x, "b": part(x, slice(3), slice(2))}), "number of seeds"),
        (lambda x: jc.table({"a": x, "b": x.replace(episodes=2 * x.episodes)}), "their records"),
        (lambda x: jax.jit(jc.table)(x), "inside jit or vmap"),
    ],
)
def test_runs_that_cannot_be_read_are_refused_by_name(runs, read, message):
    with pytest.raises(jc.InputError, match=message):
        read(runs)
