import json

import jax
import numpy as np
import pytest
from support import keys, make
from tables import T, best_value, random_tables, value_of

import jaxcorrl as jc

CLEAN = """state,action,next_state,probability,reward
1,0,1,1.0,-2
1,1,1,0.25,0
1,1,10,0.75,4
10,0,1,1.0,0.5
10,1,10,1.0,1500
"""
TRANSITIONS, REWARDS = [[[1, 0], [0.25, 0.75]], [[1, 0], [0, 1]]], [[-2, 3], [0.5, 1500]]
ARRIVING = np.broadcast_to([0, 2], T.shape)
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
        CLEAN.replace("1500", '"1,500.00"'),
        CLEAN.replace(",", ";").replace(".", ",").replace("1500", "1.500,0"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1500", "1\u00a0500"),
        CLEAN.replace("0.25", "1/4").replace("0.75", "75%"),
        f"# {HEADER}\n{CLEAN}",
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
        (CLEAN.replace("1500", '"1.500,5"'), "line 6: reward 1.500,5 is ambiguous"),
        (CLEAN.replace("1500", "1/0"), "line 6: reward is '1/0'"),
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
        mdp = read(tmp_path, text, start="a")
    assert mdp.allowed.tolist() == [[True, True], [False, True], [True, True]]
    assert [str(each.message).rpartition(": ")[2] for each in said] == ["b", "end"]
    assert jc.optimal_value(mdp) == pytest.approx(-6)


def test_the_start_is_named_as_in_the_file(tmp_path):
    assert read(tmp_path, CLEAN, start=10).start.tolist() == [0, 1]
    text = f'{HEADER}\n"(0, 0)",go,"(0, 1)",1,0\n"(0, 1)",go,"(0, 0)",1,1'
    assert read(tmp_path, text, start=(0, 1)).start.tolist() == [0, 1]
    assert read(tmp_path, text, start=(0, 0)).start.tolist() == [1, 0]


@pytest.mark.parametrize("random_rewards", [None, False])
@pytest.mark.parametrize(("chance", "outcomes"), [(0.333333, 3), (0.166667, 6), (1.000001, 1)])
def test_rounded_probabilities_leave_a_tie_a_tie(tmp_path, chance, outcomes, random_rewards):
    rows = [f"{s},spread,{t},{chance},1" for s in range(6) for t in range(outcomes)]
    rows += [f"{s},stay,{(s + 1) % 6},1,1" for s in range(6)]
    text = "\n".join([HEADER, *rows]).replace("0,spread,0", "0,spread,1")
    mdp = read(tmp_path, text, reward_range=(0, 1), random_rewards=random_rewards)
    assert (mdp.rewards == 1).all()
    assert mdp.outcomes is None


ACTION_FIRST = "action,state,next_state,probability,reward\ngo,s,s,1,0.25\n"


@pytest.mark.parametrize(
    ("more", "actions"),
    [
        ("#2,s,s,1,1", ("#2", "go")),
        ("#,s,s,1,1", ("#", "go")),
        ('"# 2",s,s,1,1', ("# 2", "go")),
        ('"#go",s,s,1,1', ("#go", "go")),
        ("#checked, twice, by hand, in May, and again", ("go",)),
        ("# go,s,s,1,1", ("go",)),
    ],
)
def test_an_id_may_begin_as_a_comment_does(tmp_path, more, actions):
    mdp = read(tmp_path, ACTION_FIRST + more)
    assert (mdp.action_labels, value_of(mdp)) == (actions, 2 if len(actions) > 1 else 0.5)


def test_a_state_may_begin_so_too(tmp_path):
    mdp = read(tmp_path, f"{HEADER}\n# 1,go,#2,1,1\n#2,go,# 1,1,0", start="# 1")
    assert (mdp.state_labels, value_of(mdp)) == (("# 1", "#2"), 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ACTION_FIRST + "#go,s,s,1,1", "line 3: '#go' could begin a comment or a transition"),
        (ACTION_FIRST + "# 2,s,s,1,1", "line 3: '# 2' could begin a comment or a transition"),
        (ACTION_FIRST + "#2,s,s,1", "line 3: reward is missing"),
        (ACTION_FIRST + '# see,"notes\nstop,s,s,1,1', "a quote in a comment before it is never"),
        ("reward,state,action,next_state,probability\n0,s,a,s,1\n#N/A,s,b,s,1", "reward is '#N/A'"),
    ],
)
def test_no_row_is_dropped_in_silence(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


@pytest.mark.slow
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


def saved(folder, horizon=3, options=None, **arrays):
    np.savez(folder / "model.npz", **{"transitions": T, "rewards": [0, 1]} | arrays)
    return jc.mdps.from_file(folder / "model.npz", horizon, **options or {})


@pytest.mark.parametrize(
    ("arrays", "options", "expected"),
    [
        ({}, {}, 1.25),
        ({"rewards": ARRIVING}, {}, 4.25),
        (
            {"transitions": T.swapaxes(1, 2), "rewards": ARRIVING.swapaxes(1, 2)},
            {"order": "ssa"},
            4.25,
        ),
        ({"rewards": [[-np.inf, 0], [0, 1]]}, {}, 1.25),
        ({"rewards": [[50, 0], [0, 1]], "allowed": [[False, True], [True, True]]}, {}, 1.25),
        ({"rewards": [[50, 0], [0, 1]]}, {"allowed": [[False, True], [True, True]]}, 1.25),
        ({"transitions": np.where(T == 0, -1e-17, T)}, {}, 1.25),
        ({"initial_state_distrib": [0, 1]}, {}, 3),
        ({"isd": [0, 1]}, {"start": 0}, 1.25),
    ],
)
def test_an_npz_takes_the_forms_of_arrays(tmp_path, arrays, options, expected):
    assert value_of(saved(tmp_path, 3, options, **arrays)) == expected


def test_four_axes_in_an_npz_make_a_model_that_differs_by_step(tmp_path):
    table, paid, _ = random_tables(3, 2, (4,))
    means = (table * paid).sum(-1)
    every = np.broadcast_to(np.arange(3), table.shape)
    for arrays, meant in (
        ({"transitions": table, "rewards": means}, table),
        ({"transitions": table, "rewards": paid}, table),
        ({"transitions": table[0], "rewards": means}, table[0]),
        ({"next_states": every, "probabilities": table, "rewards": means}, table),
        ({"next_states": every[0], "probabilities": table[0], "rewards": means}, table[0]),
    ):
        np.savez(tmp_path / "model.npz", **arrays, start=0)
        for horizon in (None, 4):
            mdp = jc.mdps.from_file(tmp_path / "model.npz", horizon)
            assert value_of(mdp) == pytest.approx(best_value(meant, means, 4), abs=1e-5)
        with pytest.raises(ValueError, match="horizon is 5, but the tables have 4 steps"):
            jc.mdps.from_file(tmp_path / "model.npz", 5)


def test_an_npz_whose_rewards_fit_two_readings_needs_by_step(tmp_path):
    with pytest.raises(ValueError, match="say which with by_step"):
        saved(tmp_path, 2, rewards=ARRIVING)
    either = [saved(tmp_path, 2, {"by_step": x}, rewards=ARRIVING) for x in (False, True)]
    assert [value_of(mdp) for mdp in either] == [1 + 1.5, 2 + 2]


def test_what_is_not_read_is_named(tmp_path):
    with pytest.warns(UserWarning, match="arrays are not read: discount, notes; .* no discount"):
        assert value_of(saved(tmp_path, discount=0.9, notes=[1])) == 1.25
    with pytest.warns(UserWarning, match="columns are not read: Gamma; .* no discount"):
        assert value_of(read(tmp_path, f"{HEADER},Gamma\ns,go,s,1,1,0.9")) == 2


@pytest.mark.parametrize("column", ["done", "terminal", "Terminated", "is_done"])
@pytest.mark.parametrize(
    ("yes", "no"), [("true", "false"), ("TRUE", ""), ("1", "0"), ("1.0", "0.0")]
)
def test_a_row_that_is_done_ends_the_pay(tmp_path, column, yes, no):
    for rows, expected in (
        (f"s,go,s,1,1,{yes}", 1),
        (f"s,go,s,1,1,{no}", 2),
        (f"s,go,s,0.5,1,{yes}\ns,go,s,0.5,1,{no}", 1.5),
        (f"s,go,won,1,1,{yes}", 1),
        (f"s,go,t,1,1,{yes}\nt,go,s,1,5,{no}", 1),
    ):
        assert value_of(read(tmp_path, f"{HEADER},{column}\n{rows}", start="s")) == expected


def test_a_done_that_is_neither_true_nor_false_is_refused(tmp_path):
    with pytest.raises(ValueError, match="line 2: done is 'maybe'"):
        read(tmp_path, f"{HEADER},done\ns,go,s,1,1,maybe")


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\ns,a,s,1,-inf\ns,b,s,1,0.5",
        f"{HEADER}\ns,a,s,0,-Inf\ns,b,s,1,0.5",
        f"{HEADER},allowed\ns,a,s,1,9,no\ns,b,s,1,0.5,yes",
        f"{HEADER}\ns,a,s,1,0.5\ns,a,s,-1e-17,9\ns,a,s,0,-inf\ns,b,s,1,0",
    ],
)
def test_a_csv_forbids_actions_and_reads_rounding_as_0(tmp_path, text):
    mdp = read(tmp_path, text)
    assert (value_of(mdp), mdp.reward_low, mdp.reward_high) == (1, 0, 1)


@pytest.mark.parametrize(("first", "second"), [("new", "worn"), ("-1", "0"), ("0.5", "1")])
def test_named_states_need_a_start(tmp_path, first, second):
    text = f"{HEADER}\n{first},go,{second},1,1\n{second},go,{first},1,0"
    with pytest.raises(ValueError, match=f"say with start= .* they are {first}, {second}"):
        read(tmp_path, text)
    assert read(tmp_path, text, start=second).start.tolist() == [0, 1]


def test_so_do_numbered_states_if_the_first_is_an_end(tmp_path):
    text = f"{HEADER}\n1,go,1,0.5,1\n1,go,0,0.5,1\n0,go,0,1,0"
    with pytest.raises(ValueError, match=r"first state, 0, leads to no other.*start=0"):
        read(tmp_path, text)
    assert [value_of(read(tmp_path, text, start=start)) for start in (0, 1)] == [0, 1.5]
    with pytest.raises(ValueError, match=r"first state, 0, leads to no other.*start=0"):
        saved(tmp_path, transitions=[[[1, 0]], [[0.5, 0.5]]])


def test_so_does_an_npz_with_a_distribution_under_another_name(tmp_path):
    with pytest.raises(ValueError, match="its array d_0 may be the first state's distribution"):
        saved(tmp_path, d_0=[0, 1])


def test_an_accent_in_two_unicode_forms_is_one_state(tmp_path):
    composed, decomposed = "caf\u00e9", "cafe\u0301"
    mdp = read(tmp_path, f"{HEADER}\n{composed},go,{decomposed},1,1", start=decomposed)
    assert (mdp.state_labels, value_of(mdp)) == ((composed,), 2)


def test_a_table_that_numpy_saved(tmp_path):
    rows = [[float(cell) for cell in row.split(",")] for row in ROWS]
    np.savetxt(tmp_path / "model.csv", rows, delimiter=",", header=HEADER)
    mdp = jc.mdps.from_file(tmp_path / "model.csv", 2, start=10)
    assert (mdp.transitions.tolist(), mdp.rewards.tolist()) == (TRANSITIONS, REWARDS)
    assert mdp.start.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("name", "content", "found"),
    [
        ("tiger.pomdp", b"discount: 0.95\nvalues: reward\n", "only 'discount: 0.95'"),
        ("matrix.csv", b"0.5,0.5\n0,1\n", "only '0.5,0.5'"),
        ("model.mat", b"MATLAB 5.0\xff\x00", r"a binary \.mat file"),
    ],
)
def test_another_format_is_told_what_was_found_and_what_is_read(tmp_path, name, content, found):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{found}; a model is read from an .npz, or from a CSV"):
        make("MDP", f"{tmp_path / name}:horizon=3")


def test_an_npz_of_other_arrays_is_told_so_too(tmp_path):
    np.savez(tmp_path / "model.npz", P=T, R=[0, 1])
    with pytest.raises(ValueError, match=r"only P, R; an \.npz holds transitions and rewards"):
        jc.mdps.from_file(tmp_path / "model.npz", 3)


@pytest.mark.slow
def test_files_take_the_options_of_rewards_by_name(tmp_path):
    read(tmp_path, f"{HEADER}\n0,0,0,1,0\n0,1,0,0.5,0\n0,1,1,0.5,2\n1,0,0,1,0\n1,1,1,1,2")
    saved(tmp_path, rewards=ARRIVING)
    roll = jax.jit(jax.vmap(jc.rollout, (0, None, None)))
    for file in (tmp_path / "model.csv", tmp_path / "model.npz"):
        mdp = make("MDP", f"{file}:horizon=3,noise=0.5,reward_range=[-1,4]")
        assert (value_of(mdp), mdp.noise, mdp.reward_low, mdp.reward_high) == (4.25, 0.5, -1, 4)
        mdp = make("MDP", f"{file}:horizon=3")
        found = roll(keys(50), mdp, np.ones((3, 2), int))
        np.testing.assert_allclose(found.rewards, 2 * found.next_states, atol=1e-6)
