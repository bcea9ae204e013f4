"""Tuning, on learners whose regret can be worked out by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import tune as script

import jaxcorrl as jc
from jaxcorrl import tuning
from jaxcorrl.sweeps.programs import Program
from jaxcorrl.sweeps.store import Store

MEANS = np.array([0.1, 0.5, 0.9, 0.8])
TASK = {"mdp": jc.mdps.bandit(MEANS), "episodes": 10, "seeds": 8}
ARMS = {"arm": [1.0, 2.0, 3.0]}


class Puller(jc.Learner):
    """Pulls one arm, but in a share of its seeds an arm that does not exist."""

    arm: float = 0.0
    broken: float = 0.0

    def init(self, key, spec):
        draw = jax.random.uniform(key)
        return jnp.where(draw < self.broken, 9, self.arm).astype(int), draw

    def act(self, state, key):
        return state, jnp.full((1, 1), state[0])

    def diagnostics(self, state):
        return {"draw": state[1]}


def pullers(**grids):
    return [({"name": Puller(), "label": label}, values) for label, values in grids.items()]


@pytest.fixture
def played(monkeypatch):
    """The datasets that tuning scores."""
    datasets, play = [], tuning.gather
    monkeypatch.setattr(
        tuning, "gather", lambda *args: datasets.append(play(*args)) or datasets[-1]
    )
    return datasets


def test_scores_are_geometric_means_over_tasks_and_records():
    other = np.array([0.9, 0.85, 0.3, 0.1])
    tasks = [{"records": [4, 10]}, {"mdp": [jc.mdps.bandit(other)], "adversary": ["none"]}]
    tuned = jc.tune({Puller: {"arm": np.arange(4.0)}}, tasks=tasks, **TASK)
    regrets = np.array([4 * (0.9 - MEANS), 10 * (0.9 - MEANS), 10 * (0.9 - other)])
    np.testing.assert_allclose(tuned.trials.score, np.prod(1 + regrets, 0) ** (1 / 3), rtol=1e-5)
    assert list(tuned.trials.outcome) == ["beaten", "beaten", "chosen", "beaten"]
    assert list(tuned.trials.edge) == ["arm", "", "", "arm"]
    assert tuned.best == {"Puller": Puller(arm=2)}


def test_all_trials_share_a_program_and_the_winners_go_into_a_sweep(monkeypatch):
    programs, start = set(), Program.start
    monkeypatch.setattr(Program, "start", lambda *args: programs.add(args[0]) or start(*args))
    with pytest.warns(UserWarning, match="b with arm=3 won at the edge of its grid in arm") as said:
        tuned = jc.tune(pullers(a=ARMS, b={"arm": [0.0, 3.0, 1.0]}), **TASK)
    assert len(said) == len(programs) == 1
    regret = jc.sweep(learners=tuned.learners, **TASK).regret.isel(episode=-1).mean("seed")
    assert regret.to_series().to_dict() == pytest.approx({"a": 0, "b": 1}, abs=1e-5)


def test_trials_share_seeds_that_a_sweep_with_the_same_seed_does_not_play(played):
    jc.tune({Puller: ARMS}, seed=5, **TASK)
    draws = played[0].draw.isel(episode=-1).values
    assert (draws == draws[0]).all()

    def draws_from(root):
        def one_seed(index):
            key = jax.random.fold_in(jax.random.key(np.uint32(root)), index)
            return jc.simulate(key, TASK["mdp"], Puller(), episodes=1).diagnostics["draw"][0]

        return jax.vmap(one_seed)(jnp.arange(8))

    np.testing.assert_array_equal(draws[0], draws_from(2**31 + 5))
    reported = jc.sweep(learners=[Puller()], seed=5, **TASK).draw.isel(episode=-1, learner=0)
    np.testing.assert_array_equal(reported, draws_from(5))
    assert not np.isin(draws, reported).any()
    for root in (2**32, -1):
        with pytest.raises(jc.InputError, match="seed must be in"):
            jc.sweep(learners=[Puller()], seed=root, **TASK)


def test_a_nan_in_some_seeds_never_wins(played):
    def risky(arm):
        return Puller(arm, broken=0.5 * (arm == 2))

    with pytest.warns(UserWarning, match="risky with arm=2 has a regret that is not finite"):
        tuned = jc.tune({risky: {"arm": [2.0, 0.0, 1.0]}}, **TASK)
    assert 0 < played[0].regret.isel(learner=0).isnull().mean() < 1
    assert list(tuned.trials.outcome) == ["failed", "beaten", "chosen"]
    with pytest.raises(jc.InputError, match="no trial of Puller can win: 0 were vetoed, and 3"):
        jc.tune({Puller(broken=1.0): ARMS}, **TASK)


@pytest.mark.filterwarnings("ignore:.*at the edge")
def test_a_folder_lets_a_tuning_go_on_and_grow(tmp_path, monkeypatch):
    saved, save = [], Store.save

    def save_or_stop(store, tile):
        if store.folder.name == "task-2" and None not in saved:
            saved.append(None)
            raise KeyboardInterrupt
        saved.append((store.folder.name, tile.cell))
        save(store, tile)

    def cells_played(grid, **more):
        before = len(saved)
        tuned = jc.tune({Puller: grid}, tasks=[{}, {"records": [4, 10]}], **TASK, **more)
        return tuned, sorted(task for task, _ in set(saved[before:]))

    monkeypatch.setattr(Store, "save", save_or_stop)
    with pytest.raises(KeyboardInterrupt):
        cells_played(ARMS, out=tmp_path)
    resumed, tasks = cells_played(ARMS, out=tmp_path)
    assert set(tasks) == {"task-2"}
    assert resumed.trials.equals(cells_played(ARMS)[0].trials)
    grown, tasks = cells_played({"arm": np.arange(4.0)}, out=tmp_path)
    assert tasks == ["task-1", "task-2"]
    assert grown.trials.score[1:].tolist() == resumed.trials.score.tolist()
    written = pd.read_csv(tmp_path / "trials.csv")
    assert written.parameters.tolist() == ["arm=0", "arm=1", "arm=2", "arm=3"]
    np.testing.assert_allclose(written.score, grown.trials.score)
    assert len(cells_played(ARMS, out=tmp_path, overwrite=True)[1]) == 6


def test_a_sweep_never_takes_a_tunings_seeds_from_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("jaxcorrl.sweeps.sweep.write_reports", lambda *_: None)
    jc.tune({Puller: {"arm": [2.0]}}, out=tmp_path, **TASK)
    tuned_on = jc.load(tmp_path / "task-1").draw
    reported = jc.sweep(learners=[Puller(2.0)], records=1, out=tmp_path / "task-1", **TASK).draw
    assert not np.isin(reported, tuned_on).any()


def test_a_file_of_trials_that_is_not_tunings_own_is_kept(tmp_path, played):
    (tmp_path / "trials.csv").write_text("mine")
    with pytest.raises(jc.InputError, match=r"trials\.csv exists"):
        jc.tune({Puller: ARMS}, out=tmp_path, **TASK)
    assert not played


def test_printed_trials_hide_nothing():
    label, broken = "a long label " * 6, -123456.789
    tuned = jc.tune(pullers(**{label: ARMS | {"broken": [broken]}}), **TASK)
    with pd.option_context(
        "display.width", 40, "display.max_columns", 2, "display.max_colwidth", 9
    ):
        for printed in (str(tuned.trials), str(tuned), tuned.trials._repr_html_()):
            assert all(x in printed for x in (*tuned.trials, label.strip(), str(broken), "chosen"))
        assert str(broken) in str(tuned.trials.parameters)


def test_a_veto_is_asked_from_the_best_trial_down():
    asked = []
    grids = {Puller: {"arm": np.arange(4.0)}}
    tuned = jc.tune(grids, veto=lambda each: asked.append(each.arm) or each.arm > 1, **TASK)
    assert asked == [2, 3, 1]
    assert list(tuned.trials.outcome) == ["beaten", "chosen", "vetoed", "vetoed"]


@pytest.mark.filterwarnings("ignore:.*at the edge")
def test_trials_draws_as_many_points_from_a_larger_grid():
    wide = {"arm": np.arange(4.0), "broken": -np.arange(1000.0)}
    first, again, other = (
        jc.tune(pullers(a=ARMS, b=wide), trials=3, seed=seed, **TASK).trials for seed in (0, 0, 1)
    )
    assert list(first.learner) == list("aaabbb")
    assert [each["arm"] for each in first.parameters[:3]] == ARMS["arm"]
    assert list(first.parameters) == list(again.parameters) != list(other.parameters)
    gaps = [0.9 - MEANS[int(each["arm"])] for each in first.parameters]
    np.testing.assert_allclose(first.score, 1 + 10 * np.array(gaps), rtol=1e-5)


@pytest.mark.parametrize(
    ("grids", "more", "message"),
    [
        ({Puller: ARMS, "ucb": {"scale": [1, 2]}}, {}, "Puller has 3, ucb has 2.*trials=2"),
        ({Puller: ARMS}, {"trials": 4}, "not all get 4 trials: Puller has 3"),
        ({Puller: ARMS}, {"trials": 0}, "trials must be"),
        ({"ucb": {"scale": [1, 2, 1.0]}}, {}, "ucb with scale=1 repeats"),
        ({"ucb:scale=2": {"scale": [1, 2]}}, {}, "given scale twice"),
        ({"ucb": {"scal": [1, 2]}}, {}, "did you mean 'scale'"),
        ({"ucb": {"scale": [1, -2]}}, {}, "scale must be in"),
        ({"ucb": {"scale": 1}}, {}, "scale must be a list"),
        ({"ucb": {"scale": range(30_000)}}, {}, "over the limit"),
        ({"uniform": {}}, {}, "uniform needs values"),
        (["ucb"], {}, "each learner with its values"),
        ({Puller(): ARMS, Puller(broken=1): ARMS}, {}, "own label"),
        ({Puller: ARMS}, {"learners": ["ucb"]}, "takes its learners first"),
        ({Puller: ARMS}, {"sweep": {"learner.arm": [1]}}, "would override the trials"),
        ({Puller: ARMS}, {"tasks": {"episodes": 3}}, "tasks must be a list"),
        ({Puller: ARMS}, {"veto": True}, "veto must be a function"),
        ({"ucb": {"scale": [1]}}, {"tasks": [{}, {"mdp": jc.mdps.riverswim(3, 4)}]}, "ucb with"),
    ],
)
def test_bad_input_is_refused_before_any_play(grids, more, message, played):
    with pytest.raises(jc.InputError, match=message):
        jc.tune(grids, **TASK | more)
    assert not played


def test_the_script_has_a_valid_grid_for_every_learner(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["tune.py"])
    monkeypatch.setattr(script, "tasks", lambda learner: None)
    monkeypatch.setattr(script, "VETOES", {})
    monkeypatch.setattr(tuning, "_grid", lambda trials, fields: len(trials))
    monkeypatch.setattr(tuning, "_mean_regrets", lambda count, *_: np.arange(count)[::-1, None])
    script.main()
    rows = capsys.readouterr().out.splitlines()[2:]
    assert len(rows) == len(script.GRIDS)
    assert "| ucb | scale=5.7 | 1 | 0 | scale | 12 11 10 9 8 7 6 5 4 3 2 1 |" in rows
