import numpy as np
import pytest

from jaxcorrl.sweeps.sweep import prepare

CLEAN = """mdp = "riverswim:states=3,small_reward=0.1"
horizon = 4
learners = ["ucbvi", "uniform"]
adversary = "observation-free:lure=1000"
episodes = 1000000
seeds = 256

[sweep]
adversary.blank = [0, 100, 1000]
"""


def grid_of(folder, text, **flags):
    (folder / "experiment.toml").write_bytes(text.encode())
    return prepare(folder / "experiment.toml", flags)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        "# Figure 2\n\n" + CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("1000000", "1e6"),
        CLEAN.replace("1000000", "1_000_000"),
        CLEAN.replace("1000000", '"1e6"'),
        CLEAN.replace("seeds", '"Seeds"').replace("sweep", "SWEEP").replace("blank", "Blank"),
        CLEAN.replace("learners", "learner").replace("100, 1000]", "1e2, 1e3,]"),
    ],
)
def test_files_as_people_save_them_mean_the_same(tmp_path, text):
    found, clean = grid_of(tmp_path, text), grid_of(tmp_path, CLEAN)
    assert (found.points, found.axes, found.experiment.seeds) == (clean.points, clean.axes, 256)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("seeds", "seedss"), "experiment.toml, line 6: .*did you mean 'seeds'"),
        (CLEAN.replace("= 4", "= 4.5"), "experiment.toml, line 2: horizon must be a whole"),
        (CLEAN.replace("1000000", "1,000,000"), r"experiment.toml: .*line 5"),
        ("Figure 2\n" + CLEAN, r"experiment.toml: .*line 1.*# before a title"),
        (CLEAN.replace("= 4", "=\u00a04"), r"line 2.*no-break space \(U\+00A0\)"),
        (CLEAN.replace("seeds =", "seeds\u00a0="), "line 6.*no-break space"),
        (CLEAN.replace('"ucbvi"', "\u201cucbvi\u201d"), "line 3.*double quotation mark"),
        (CLEAN + "seed = 3\n", "sweep: seed must be"),
        ("format_version = 2\n" + CLEAN, "upgrade jaxcorrl"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        grid_of(tmp_path, text)


def test_flags_override_the_file(tmp_path):
    grid = grid_of(tmp_path, CLEAN, learners=["uniform"], episodes="1e3")
    assert (grid.axes["learner"], grid.records[-1], grid.experiment.seeds) == (
        ["uniform"],
        1e3,
        256,
    )


def test_tables_hold_arrays_labels_and_composed_attacks(tmp_path):
    np.save(tmp_path / "means.npy", [0.25, 0.75])
    text = """
    mdp = { name = "bandit", means = "@means.npy" }
    learners = [{ name = "ucb", label = "timid", scale = 0.1 }, { name = "ucb", label = "bold" }]
    [adversary]
    name = "sequence"
    attacks = ["flip:stop=5", { name = "scheduled", rewards = [[1, 0]], stop = 9 }]
    """
    grid = grid_of(tmp_path, text)
    mdp, learner, attack = grid.cells[grid.points[0]].players
    assert grid.axes == {"learner": ["timid", "bold"]}
    assert (mdp.rewards.tolist(), learner.scale) == ([[0.25, 0.75]], 0.1)
    assert [float(part.stop) for part in attack.attacks] == [5, 9]
