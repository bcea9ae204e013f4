import functools
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import river

import jaxcorrl as jc
from jaxcorrl.audits import demonstration
from jaxcorrl.audits.attackers import Trial, within_budget
from jaxcorrl.audits.audit import Audit
from jaxcorrl.audits.figure import audit_figure
from jaxcorrl.audits.portfolio import Portfolio
from jaxcorrl.audits.rounds import Outcome, breaks, repeatable_mean
from jaxcorrl.audits.search import Search
from jaxcorrl.sweeps import tiles
from jaxcorrl.sweeps.names import look_up

ARMS = "bandit:means=[0.8,0.5,0.2]"
NARROW, WIDE = "ucbvi-phased", "ucbvi-phased:spread=35"
FIELDS = {"mdp": ARMS, "episodes": 1e9, "seeds": 4, "records": [1e8, 5e8, 1e9]}
SMALL = FIELDS | {"learners": [NARROW, WIDE], "trials": 9, "budgets": [1, 1e4]}
PRICES = (
    {"clean": 0, "blank": 2.2, "lure": 4, "flip": 4, "bury": 2, "sink": 0.03},
    {"clean": 0, "swap": 6.9, "trap": 8, "detour": 6.9},
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("audit")


@functools.cache
def audit_in(folder):
    return jc.audit(**SMALL, out=folder)


@pytest.fixture
def audit(folder):
    """A fixture of the module's scope would be made before optimisation is switched off."""
    return audit_in(folder)


def test_a_narrow_bonus_breaks_and_a_wide_one_bears_the_same_budget(audit):
    assert audit.regret.dims == ("learner", "budget", "seed")
    assert audit.clean.dims == ("learner", "seed")
    assert audit.breakdown.values.tolist() == [1e4, np.inf]
    # Kept from the best arm, it loses at least 0.3 in nearly every episode.
    assert audit.regret.sel(learner=NARROW, budget=1e4).min() > 0.299e9
    assert audit.regret.sel(learner=WIDE).max() < 1e6
    assert audit.clean.sel(learner=NARROW).max() < audit.clean.sel(learner=WIDE).min()
    assert (audit.reward_corruption + audit.transition_corruption <= audit.budget).all()
    assert "lower bound" in audit.attrs["audit"]


@pytest.mark.slow
def test_each_named_attack_gives_the_same_regret_alone(audit):
    names = list(dict.fromkeys(audit.attack.values.flat))
    alone = jc.sweep(**FIELDS, learners=[NARROW, WIDE], adversary=names).isel(episode=-1)
    again = alone.regret.sel(learner=audit.learner, adversary=audit.attack)
    np.testing.assert_allclose(again.transpose(*audit.regret.dims), audit.regret, rtol=1e-5)
    run = jc.replay(audit, learner=WIDE, budget=1e4, seed=3)
    assert run.regret[-1] == pytest.approx(audit.regret[1, 1, 3].item(), rel=1e-5)


def test_tables_plots_and_files_read_it(audit, folder):
    means = audit.regret.astype(float).mean("seed")
    np.testing.assert_allclose(jc.table(audit, "learner", "budget")["mean"], means)
    np.testing.assert_allclose(jc.plot(audit, x="budget").axes[0].lines[0].get_ydata(), means[0])
    summary = pd.read_csv(folder / "summary.csv", index_col=["learner", "budget"])
    assert summary.attack[WIDE, 1e4] == audit.attack.sel(learner=WIDE, budget=1e4)
    assert summary.regret_mean[WIDE, 0] == pytest.approx(audit.clean[1].mean().item())
    figure = audit_figure(jc.load(folder))
    figure.draw_without_rendering()
    labels = {each.get_text(): each.get_window_extent() for each in figure.axes[0].texts}
    assert not labels[NARROW].overlaps(labels[WIDE])
    np.testing.assert_allclose(figure.axes[0].lines[1].get_ydata(), means[0])


@pytest.mark.slow
def test_a_folder_plays_only_what_it_lacks(audit, folder, monkeypatch):
    budgets, play = set(), tiles.play

    def watched(job, *more):
        budgets.update(each.adversary.reward_budget for each in job.players)
        return play(job, *more)

    monkeypatch.setattr(tiles, "play", watched)
    xr.testing.assert_equal(jc.audit(**SMALL, out=folder), audit)
    assert not budgets
    grown = jc.audit(**SMALL | {"budgets": [1, 1e4, 1e5]}, out=folder)
    assert budgets == {1e5}
    xr.testing.assert_equal(grown.regret.sel(budget=audit.budget), audit.regret)


def test_too_few_records_do_not_hide_a_break():
    plan = Audit.of(**SMALL | {"records": [10]})
    assert plan.arena.fields["records"].tolist() == [10, 1e8, 5e8, 1e9]


def test_the_command_prints_the_table_and_that_it_is_a_lower_bound(command, tmp_path):
    status, printed, _ = command(
        f"audit --mdp {ARMS} --learner {NARROW} --budget 1e4 --episodes 1e9 --trials 2 --seeds 4"
    )
    assert status == 0
    assert ["breaks", "at", "10000"] in [line.split() for line in printed.splitlines()]
    assert "lower bound" in " ".join(printed.split())
    assert (tmp_path / "audit/regret.png").read_bytes().startswith(b"\x89PNG")
    assert command("table audit")[0] == 0


@pytest.mark.slow
def test_run_with_no_options_is_the_demonstration(command, tmp_path, monkeypatch):
    """The last two learners are stand-ins, so that all five share a program."""
    listed = demonstration.DEMONSTRATION["learners"]
    learners = [each | {"name": NARROW} for each in listed]
    small = FIELDS | {"learners": learners, "budgets": [1e4], "trials": 1}
    monkeypatch.setattr(demonstration, "DEMONSTRATION", small)
    status, printed, _ = command("run")
    assert status == 0
    assert "very wide does not beat BARBAR-RL" in printed
    assert jc.load(tmp_path / "results").breakdown.size == 5


@pytest.mark.slow
def test_it_takes_a_users_learner_and_attacks_and_the_stronger_kinds():
    class Stubborn(jc.Learner):
        """It takes the best arm until that pays exactly a quarter, and the worst ever after."""

        def init(self, key, spec):
            return np.int32(0)

        def act(self, state, key):
            return state, state.reshape(1, 1)

        def update(self, state, trajectory, key):
            return state | 2 * (abs(trajectory.rewards[0] - 0.25) < 1e-4)

    def quarter(budget):
        return jc.adversaries.Scheduled(rewards=[[0.25, 0.5, 0.2]], start=budget)

    mdp = jc.mdps.bandit([0.8, 0.5, 0.2], bernoulli=False)
    options = {"mdp": mdp, "learners": [Stubborn()], "episodes": 1000, "seeds": 2, "trials": 0}
    found = jc.audit(**options, budgets=[5], attacks=[quarter], sees="policy")
    np.testing.assert_allclose(found.regret, 0.6 * 994, rtol=1e-5)
    np.testing.assert_allclose(found.reward_corruption, 5, rtol=1e-5)
    assert found.attack.item().startswith("attacks[0] (Scheduled)")
    assert found.breakdown.item() == 5


@pytest.mark.slow
def test_it_runs_on_a_linear_bandit_with_fresh_arms():
    fields = {"mdp": jc.mdps.linear_bandit(), "learners": ["oful"], "episodes": 500, "seeds": 4}
    found = jc.audit(**fields, budgets=[100], trials=3)
    assert found.regret.min() > 100 > 5 * found.clean.max()
    assert found.reward_corruption.max() <= 100


@pytest.mark.parametrize(
    "name", ["flip", "flip:start=3", "flip:reward_budget=99", "flip:reward_budget=99, start=3"]
)
def test_a_given_name_comes_back_with_its_budget(name):
    [trial] = within_budget(name, 0, 5.5, jc.mdps.bandit(), (True, False))
    attack = look_up("adversary", trial.label).build()
    assert (attack.reward_budget, attack.transition_budget) == (5.5, 0)
    assert attack.start == 3 * ("start" in name)


def test_a_trained_attack_comes_back_as_its_file_with_budgets():
    file = Path(__file__).parent.parent / "stored/v1/attack.npz"
    trials = within_budget(f"trained:{file}", 0, 6, river(), (True, True))
    attacks = [look_up("adversary", trial.label).build() for trial in trials]
    assert [(x.reward_budget, x.transition_budget) for x in attacks] == [(6, 0), (0, 6), (3, 3)]


@pytest.mark.parametrize("episodes", [10, 1e5, 1e10, 2.0**51])
@pytest.mark.parametrize("budget", [0.3, 800, 1e7 / 3])
def test_every_shape_and_step_is_an_attack_that_spends_its_budget(episodes, budget):
    portfolio, chance = Portfolio(*PRICES, episodes), random.Random(0)
    shapes = list(portfolio.shapes(budget))
    for _ in range(100):
        shapes.append(portfolio.neighbour(chance.choice(shapes), budget, chance))
    for shape in shapes:
        if name := portfolio.name(shape, budget):
            attack = look_up("adversary", name).build()
            assert 0.9999 * budget <= attack.reward_budget + attack.transition_budget <= budget
            main = PRICES[0][shape.rewards] + PRICES[1][shape.moves]
            asked = attack.opening_length * PRICES[0][shape.opening] + attack.length * main
            room = episodes * (0.1 if shape.is_brief else 1) - attack.start
            is_cut_short = attack.opening_length + attack.length > room - 1
            assert is_cut_short or 0.999999 * budget <= attack.strength * asked <= budget + main


def test_the_search_climbs_to_a_peak_that_the_portfolio_lacks():
    class Peaked:
        """Harm is greatest for an attack that starts at episode 20,000."""

        learners = ("only",)

        def outcomes(self, trials, title, seeds, root):
            assert root >= 2**31
            harm = {x: 30 - abs(np.log((x.shape.start + 1) / 2e4)) for x in trials[0]}
            return [{x.label: Outcome(x, each, each, True, False) for x, each in harm.items()}]

    def best_start(trials):
        search = Search(Portfolio(*PRICES, 1e10), trials, 2, 0)
        finals = search.finals(Peaked(), {1e3: search.first_trials(1e3)})
        return search.worst(Peaked(), finals)[0][0].shape.start

    assert not 1e4 < best_start(8) < 4e4
    assert 1.5e4 < best_start(90) < 2.6e4


class Tabled:
    """An arena in which each attack's seeds have the regrets that are listed for their number."""

    learners = ("only",)

    def __init__(self, regrets):
        self.regrets, self.played = regrets, []

    def outcome(self, trial, seeds):
        regrets = np.array(self.regrets[trial.label][seeds], float)
        return Outcome(trial, regrets.mean(), repeatable_mean(regrets), True, False)

    def outcomes(self, trials, title, seeds, root):
        self.played += [trial.label for trial in trials[0]]
        return [{trial.label: self.outcome(trial, seeds) for trial in trials[0]}]

    def picks(self):
        finals = {float(x): [self.outcome(Trial(x, None), 4)] for x in self.regrets}
        return [trial.label for trial in Search(None, 0, 1, 0).worst(self, [finals])[0]]


def test_a_larger_budget_may_use_a_smaller_ones_attack_and_not_the_reverse():
    arena = Tabled({"1": {4: [5] * 4}, "2": {4: [9] * 4}, "3": {4: [7] * 4}})
    assert arena.picks() == ["1", "2", "2"]
    assert arena.played == []


@pytest.mark.parametrize(("trapped", "picked"), [(0, "2"), (1, "2"), (2, "1")])
def test_one_rare_seed_cannot_hide_an_attack_that_harms_every_seed(trapped, picked):
    rare = {4: [10, 10, 10, 1e9], 16: [1e9] * trapped + [10] * (16 - trapped)}
    arena = Tabled({"1": rare, "2": {4: [1e6] * 4, 16: [1e6] * 16}})
    assert arena.picks() == ["1", picked]
    assert arena.played == ["1", "2"]


def test_the_repeatable_mean_lowers_the_worst_seed_to_the_next_worst():
    assert repeatable_mean(np.array([[1.0, 100, 4], [2, 2, 2]])).tolist() == [3, 2]
    assert repeatable_mean(np.array([7.0])) == 7


@pytest.mark.parametrize(
    ("regrets", "corrupted", "is_broken"),
    [
        ([[10, 50, 100], [10, 50, 100]], [5, 5, 5], True),
        ([[1e5, 5e5, 1e6], [10, 11, 12]], [5, 5, 5], True),
        ([[10, 22, 32], [10, 22, 32]], [5, 5, 5], False),
        ([[10, 50, 100], [10, 50, 100]], [5, 6, 6], False),
    ],
)
def test_a_break_is_linear_regret_long_after_the_attack(regrets, corrupted, is_broken):
    axes = ("seed", "episode")
    variables = {"regret": (axes, regrets), "corrupted_episodes": (axes, [corrupted] * 2)}
    assert breaks(xr.Dataset(variables, {"episode": [100.0, 500, 1000]})).item() == is_broken
    assert not breaks(xr.Dataset(variables, {"episode": [200.0, 500, 1000]}))


def test_the_demonstrations_words_follow_its_numbers():
    labels = [each["label"] for each in demonstration.DEMONSTRATION["learners"]][1:4]
    means = np.array([[1, 2, 900], [50, 50, 50], [10, 10, 20]])
    regret = means[..., None, None] * (1 + 1e-6 * np.array([[-1], [0], [1]]))
    results = xr.Dataset(
        {
            "regret": (("learner", "budget", "seed", "episode"), regret),
            "breakdown": ("learner", [7, np.inf, np.inf]),
        },
        {"learner": labels, "budget": [0, 3.0, 7], "episode": [1e4]},
    )
    wins, loses = demonstration.findings(results)
    assert "beats BARBAR-RL until its cliff" in wins
    assert "up to 3 (2 against 10)" in wins
    assert "breaks at 7 (900 against 20)" in wins
    assert "does not beat" in loses


class Reporting(jc.learners.Uniform):
    def diagnostics(self, state):
        return {"clean": np.float32(1)}


@pytest.mark.slow
def test_a_learner_that_is_told_the_budget_can_be_audited():
    small = {"episodes": 100, "seeds": 2, "trials": 1}
    found = jc.audit(mdp=ARMS, learners=["ucbvi-robust"], budgets=[5], **small)
    assert found.budget.values.tolist() == [5]
    np.testing.assert_allclose(found.reward_corruption, 5, rtol=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"budgets": [1e3, 2e9]}, r"budgets\[1\] is 2e\+09; no attack can spend over 1e\+09"),
        ({"budgets": [-1, 5]}, "cannot be negative"),
        ({"budgets": [np.inf]}, "must be finite"),
        ({"budgets": []}, "must list numbers above 0"),
        ({"budgets": [5, 5]}, "twice"),
        ({"corrupts": "transitions"}, "one state"),
        ({"learners": ["ucbvi"], "episodes": 1e10}, "needs a phased learner"),
        ({"sees": "past", "episodes": 1e10}, "may adapt to history"),
        ({"attacks": ["hide"]}, "cannot corrupt"),
        ({"attacks": ["flop"]}, "did you mean 'flip'"),
        ({"adversary": "flip"}, "attacks="),
        ({"mdp": [ARMS, "fork"]}, "one mdp"),
        ({"learners": [Reporting()], "episodes": 1e9}, "diagnostic cannot be called 'clean'"),
        ({"trials": 0}, "no attack can spend"),
        ({"trials": 1e4}, "over the limit"),
    ],
)
def test_bad_input_is_refused_before_any_work(tmp_path, changes, message):
    with pytest.raises(jc.InputError, match=message):
        jc.audit(**SMALL | changes, out=tmp_path / "audit")
    assert not list(tmp_path.iterdir())
