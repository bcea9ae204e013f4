import json

import numpy as np
import pytest

import jaxcorrl as jc

CLEAN = """state,action,next_state,probability,reward
1,0,1,1.0,-2
1,1,1,0.25,0
1,1,10,0.75,4
10,0,1,1.0,0.5
10,1,10,1.0,1500
"""
TRANSITIONS, REWARDS = [[[1, 0], [0.25, 0.75]], [[1, 0], [0, 1]]], [[-2, 3], [0.5, 1500]]
HEADER, *ROWS = CLEAN.splitlines()


def read(folder, text, **options):
    (folder / "model.csv").write_bytes(text.encode())
    return jc.mdps.from_file(folder / "model.csv", horizon=2, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", ").upper(),
        "My model, 2026\n\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
        CLEAN.replace(HEADER, '"idstatefrom","idaction","idstateto","probability","reward"'),
        "\n".join(",".join(line.split(",")[::-1]) for line in [HEADER, *ROWS[::-1]]),
        CLEAN.replace("1500", "1.5e3"),
        CLEAN.replace("1500", "1_500"),
    ],
)
def test_tables_as_people_save_them_give_the_same_model(tmp_path, text):
    mdp = read(tmp_path, text)
    assert (mdp.transitions.tolist(), mdp.rewards.tolist()) == (TRANSITIONS, REWARDS)
    assert (mdp.state_labels, mdp.start.tolist()) == (("1", "10"), [1, 0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CLEAN.replace("0.25", "0.2"),
            "line 3: the probabilities of state 1 and action 1 sum to 0.95",
        ),
        (CLEAN.replace("0.25", "-0.25"), "line 3: probability is -0.25"),
        (CLEAN.replace("1500", "1,500"), "line 6: there are more cells"),
        (CLEAN.replace("1500", '"1,500"'), "line 6: reward 1,500 is ambiguous"),
        (CLEAN.replace("1500", "lots"), "line 6: reward is 'lots'"),
        (CLEAN.replace(",4\n", ",\n"), "line 4: reward is missing"),
        (CLEAN.replace("reward", "reward,idoutcome"), "line 1: the column idoutcome"),
        (CLEAN.replace("reward", "prize"), "line 1: the header needs one column reward"),
        ("\n".join(ROWS), "line 1: there is no header"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(tmp_path, text, message):
    with pytest.raises(ValueError, match=f"model.csv, {message}"):
        read(tmp_path, text)


def test_what_is_missing_is_filled_in_so_that_the_optimal_value_stays(tmp_path):
    text = f"{HEADER}\na,left,b,1,-1\na,right,b,1,-3\nb,right,end,1,-5\n"
    with pytest.warns(UserWarning, match="model.csv: these states") as said:
        mdp = read(tmp_path, text)
    assert [str(each.message).rpartition(": ")[2] for each in said] == ["b", "end"]
    assert jc.optimal_value(mdp) == pytest.approx(-6)


def test_the_start_is_named_as_in_the_file(tmp_path):
    assert read(tmp_path, CLEAN, start=10).start.tolist() == [0, 1]


def test_both_kinds_of_file_run_from_the_command(tmp_path, command):
    read(tmp_path, CLEAN)
    np.savez(tmp_path / "model.npz", transitions=TRANSITIONS, rewards=REWARDS)
    line = (
        "run --mdp model.csv --mdp model.npz --horizon 2 --learner uniform --episodes 9 --seeds 2"
    )
    assert command(line)[0] == 0
    found = jc.load(tmp_path / "results")
    np.testing.assert_allclose(found.optimal_value, 3 + 0.25 * 3 + 0.75 * 1500)
    np.testing.assert_array_equal(found.regret[0], found.regret[1])
    assert json.loads(found.attrs["mdp_labels"])["model.csv"]["states"] == ["1", "10"]


def test_an_npz_with_a_pickle_is_refused(tmp_path):
    np.savez(tmp_path / "model.npz", transitions=np.array([{}]), rewards=REWARDS)
    with pytest.raises(ValueError, match=r"not an \.npz of plain arrays"):
        jc.mdps.from_file(tmp_path / "model.npz", horizon=2)
