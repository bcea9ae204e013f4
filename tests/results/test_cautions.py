"""What tables say beside their means."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from sweep_results import BUDGET, made_up

import jaxcorrl as jc
from jaxcorrl.results.summary import summarise
from jaxcorrl.results.tables import readable


def notes(results):
    from jaxcorrl.results.cautions import cautions

    return list(cautions(results))


def with_stuck_seeds(episodes):
    """Three of ucb's 16 seeds grow linearly from episode 100. All others grow as a square root."""
    results = made_up(seeds=16).isel(episode=[0] * len(episodes)).assign_coords(episode=episodes)
    stuck = (results.learner == "ucb") & (results.seed < 3) & (results.episode > 100)
    law = xr.where(stuck, results.episode / 10, results.episode**0.5)
    return results.assign(regret=results.regret * law)


@pytest.mark.parametrize("episodes", [[50, 100, 5000, 1e4], [10, 100, 1000, 1e4]])
def test_every_table_counts_the_seeds_that_still_grow_linearly(episodes):
    results = with_stuck_seeds(episodes)
    expected = ([3] * 3 + [0] * 3) * 2
    assert jc.table(results).unsettled.tolist() == expected
    assert jc.table(results.regret).unsettled.tolist() == expected
    assert jc.table(results, variable="my_cost").unsettled.tolist() == expected
    assert summarise(results).unsettled.tolist() == expected
    assert jc.table(results, where={"episode": 100}).unsettled.tolist() == [0] * 12
    paired = jc.compare(results, "uniform", "ucb")
    assert (set(paired.unsettled_first), set(paired.unsettled_second)) == ({0}, {3})
    grid = jc.table(results, ["learner", "mdp"], BUDGET).formatted()
    assert grid[0].str.endswith(", 3 unsettled").tolist() == [True, True, False, False]
    shown = readable(summarise(results))
    assert shown.rows[0][shown.headings.index("unsettled")] == "3"


@pytest.mark.parametrize(("second_half", "count"), [(0.89, 0), (0.91, 2)])
def test_a_seed_is_unsettled_if_its_second_half_costs_nine_tenths_of_its_first(second_half, count):
    regret = [[7.5, 7.5 * (1 + second_half)]] * 2
    results = xr.DataArray(regret, {"seed": [0, 1], "episode": [500, 1000]}, name="regret")
    assert jc.table(results).unsettled.item() == count


@pytest.mark.parametrize(("second_half", "count"), [(39, 0), (41, 8)])
def test_a_few_late_mistakes_are_settled_and_a_lasting_near_tie_is_not(second_half, count):
    """The uniform policy loses 0.4 an episode, and so 40 in sqrt(10,000) episodes."""
    results = made_up().isel(episode=[0, 1]).assign_coords(episode=[10_000, 20_000])
    results["regret"][...] = [3, 3 + second_half]
    cells = results.policy_set_gap
    results = results.assign(optimal_value=cells + 0.9, uniform_value=cells + 0.5)
    assert set(summarise(results).unsettled) == {count}
    assert set(jc.table(results.sel(mdp="lake"), where={"learner": "ucb"}).unsettled) == {count}


@pytest.mark.parametrize("episodes", [[1e4], [1, 1e4], [9999, 1e4]])
def test_without_a_record_near_half_time_nothing_is_said_to_have_settled(episodes):
    assert jc.table(with_stuck_seeds(episodes)).unsettled.isna().all()


def test_every_table_says_what_rate_of_failure_its_seeds_could_miss():
    results = made_up(seeds=16)
    flat, paired = jc.table(results), jc.compare(results, "ucb", "uniform")
    for table in (flat, paired, summarise(results)):
        np.testing.assert_allclose(stats.binom.pmf(0, 16, table.could_miss), 0.05)
    for table in (
        flat,
        paired,
        *(jc.table(results, "learner", x) for x in (BUDGET, ["mdp", BUDGET])),
    ):
        assert all("17%" in text for text in (repr(table), table.to_markdown()))
        assert r"$17\%$" in table.to_latex()
    assert "17%" in readable(summarise(results)).text(80)


def test_a_broken_learner_is_named_with_its_cell_and_first_episode():
    results = made_up()
    assert notes(results) == []
    results.regret[0, 1, 0, 2, 3:] = results.regret[1, 1, 2, 5, 2:] = np.nan
    # An attack that reads the broken policy may follow it.
    results.reward_corruption[1, 1, 2, 5, 3:] = np.nan
    [note] = notes(results)
    assert note.startswith(
        "the regret of uniform is NaN by episode 1,000 (mdp lake, adversary_reward_budget 1000, "
        "seed 5; 2 of 48 runs in all): the learner"
    )


@pytest.mark.parametrize("measure", ["reward_corruption", "transition_corruption"])
def test_an_invalid_attack_is_not_blamed_on_the_learner(measure):
    results = made_up()
    results.regret[0, 0, 0, :, 1:] = results[measure][0, 0, 0, :, 1:] = np.nan
    [note] = notes(results)
    assert note.startswith("the attack on ucb is invalid by episode 100 (mdp river, ")
