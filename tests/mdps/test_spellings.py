"""Models as people really write and type them, and the advice that a refusal gives."""

import re
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from scipy import sparse
from support import assert_same_tree, make
from tables import T, value_of

import jaxcorrl as jc
from jaxcorrl.sweeps.sweep import prepare

HEADER = "state,action,next_state,probability,reward"
ROWS = "0,go,1,0.5,1\n0,go,0,0.5,0\n1,go,1,1,2"
VALUE = 0.5 + 0.5 * 2 + 0.5 * 0.5  # of two steps of those rows, from state 0


@pytest.fixture(autouse=True)
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name, text: (tmp_path / name).write_bytes(text.encode())


def model(text, horizon=2):
    return make("MDP", {"name": text, "horizon": horizon})


def refusal(function, *arguments, **options):
    with pytest.raises(jc.InputError) as error:
        function(*arguments, **options)
    return str(error.value)


def two_states(poor, rich):
    return f'{HEADER}\n"{poor}",go,"{poor}",1,0\n"{rich}",go,"{rich}",1,1'


@pytest.mark.parametrize(
    ("poor", "rich", "typed"),
    [
        ("(1, 0)", "(0, 1)", "(0, 1)"),
        ("(1, 0)", "(0, 1)", "(0,1)"),
        ("(1, 0)", "(0, 1)", "0,1"),
        ("(0, 0)", "(1, 0)", "[1,0]"),
        ("[1, 0]", "[0, 1]", "[0, 1]"),
        ("[1 0]", "[0 1]", "(0, 1)"),
        ("(0.5, 0.5)", "(0.25, 0.75)", "(0.25,0.75)"),
        ("(a, b)", "('a', 1)", "(a,1)"),
        ("12", "1_2", "1_2"),
        ("1000", "1e3", "1e3"),
        ("7", "007", "007"),
        ("1.5", "1.50", "1.50"),
        ("a", "None", "None"),
        ("True", "true", "true"),
        ("a", "@home", "@home"),
        ("a", "b, c", "'b, c'"),
    ],
)
def test_a_typed_start_is_the_state_of_that_name(write, poor, rich, typed):
    write("m.csv", two_states(poor, rich))
    if typed == "[1,0]":  # As a distribution it would mean the other state.
        typed = refusal(model, f"m.csv:start={typed}").rpartition("start=")[2]
    assert value_of(model(f"m.csv:start={typed},horizon=2")) == 2
    grid = prepare(None, {"mdp": "m.csv", "horizon": 2, "learners": "uniform"} | swept(typed))
    assert [value_of(cell.players.mdp) for cell in grid.cells.values()] == [2]


def swept(start):
    return {"sweep": {"mdp.start": [start]}}


def test_a_start_may_still_be_a_distribution_but_not_by_a_slip(write):
    write("m.csv", two_states("(0, 0)", "(1, 1)"))
    assert "did you mean" in refusal(model, "m.csv:start=(0, 1)")
    assert "unknown start" in refusal(jc.mdps.from_file, "m.csv", 2, start=(0, 1))
    write("first.txt", "0.25\n0.75\n")
    for typed in ("[0.25,0.75]", "@first.txt"):
        assert value_of(model(f"m.csv:start={typed}")) == 1.5
    write("m.csv", two_states("very poor", "very rich"))
    assert value_of(jc.mdps.from_file("m.csv", 2, start=(0.25, 0.75))) == 1.5


def test_typed_text_gets_the_type_of_its_parameter():
    def own(label: str = "", note: "str | None" = "", flag=True, sizes=None):
        return label, note, flag, sizes

    typed = {"label": "x", "note": "1e3", "flag": "No", "sizes": "[[1 2] [inf true]]"}
    assert make("MDP", {"name": own} | typed)[1:] == ("1e3", False, [[1, 2], [np.inf, True]])
    assert make("MDP", {"name": own, "note": "none"})[1] is None
    assert value_of(model("FrozenLake-v1:is_slippery=no", 6)) == 1
    assert "must be true or false" in refusal(model, "FrozenLake-v1:is_slippery=flase")


@pytest.mark.parametrize(
    "typed",
    ["[SFF,FHF,FFG]", "[sff, fhf, ffg]", "SFF,FHF,FFG", "['SFF','FHF','FFG']", "@lake.txt"],
)
def test_a_lake_as_a_shell_leaves_it(write, typed):
    write("lake.txt", "\ufeffSFF \r\nFHF\r\nFFG\r\n\r\n")
    lake = jc.mdps.from_gymnasium("FrozenLake-v1", 4, desc=["SFF", "FHF", "FFG"], is_slippery=False)
    assert (lake.num_states, value_of(lake)) == (9, 1)
    assert_same_tree(model(f"FrozenLake-v1:desc={typed},is_slippery=false", 4), lake)


def test_a_lake_takes_no_other_letter_for_ice():
    assert "has '#' in 'S#G'" in refusal(model, "FrozenLake-v1:desc=[S#G]")
    assert "line 2 of the map has 2 cells" in refusal(model, "FrozenLake-v1:desc=[SFF,FG]")


@pytest.mark.parametrize(
    "text",
    [
        "0.25\n0.5\n0.75\n",
        "\ufeffmean\r\n.25 \r\n\r\n5e-1 # the middle\r\n0.75,",
        "0.25,0.5,0.75",
        "0.25 0.5\t0.75",
        "0.25; 0.5; 0.75",
    ],
)
def test_an_array_in_a_text_file(write, text):
    write("arms.txt", text)
    assert make("MDP", "bandit:means=@arms.txt").rewards.tolist() == [[0.25, 0.5, 0.75]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,25\n0,5", "line 1: 0,25 could be one number or two"),
        ("0,25;0,5", "line 1: cannot read"),
        ("O.25\n0.5", "line 1: cannot read 'O.25'"),
        ("0.25\nhigh", "line 2: cannot read 'high'"),
        ("0.25 0.5\n0.75", "line 2: there are 1 numbers"),
        ("", "holds no numbers"),
    ],
)
def test_no_number_of_a_text_file_is_lost(write, text, message):
    write("arms.txt", text)
    assert message in refusal(make, "MDP", "bandit:means=@arms.txt")


@pytest.mark.parametrize(
    "header",
    [
        "s,a,s',p,r",
        "S,A,S\N{RIGHT SINGLE QUOTATION MARK},P,R",
        "state,action,next_state,prob,reward",
        "from,action,to,probability,reward",
        "from_state,act,to_state,transition_prob,Reward (EUR)",
        's_t,a_t,s_{t+1},"P(s\'|s,a)","R(s,a)"',
        "state,action,next.state,p,rewards",
    ],
)
def test_usual_headings_are_read(write, header):
    write("m.csv", f"{header}\n{ROWS}")
    assert value_of(model("m.csv")) == VALUE


def test_a_full_heading_wins_over_a_short_one(write):
    write("m.csv", f"r,{HEADER}\n" + "\n".join(f"9,{row}" for row in ROWS.splitlines()))
    with pytest.warns(UserWarning, match="not read: r$"):
        assert value_of(model("m.csv")) == VALUE


def with_advised_names(text, *yours):
    """The name of a model with the `names` that its refusal advises, filled in."""
    advice = re.search(r"names=\[.*?\]", refusal(model, text))[0]
    return f"{text}:{advice.replace('YOURS', '{}').format(*yours)}"


def test_other_headings_are_named_as_the_refusal_advises(write):
    german = ["von", "Aktion", "nach Zustand", "Anteil (%)", "Lohn"]
    write("m.csv", f"{','.join(german)}\n{ROWS}")
    assert value_of(model(with_advised_names("m.csv", *german))) == VALUE
    write("m.csv", f"s0,a,s1,p,r\n{ROWS}")
    assert value_of(model(with_advised_names("m.csv", "s0", "s1"))) == VALUE
    for names in ("s0=state, s1=next_state", "{s0:state,s1:next_state}"):
        assert value_of(jc.mdps.from_file("m.csv", 2, names=names)) == VALUE
    assert value_of(model("m.csv:names=[s0=state,s1=next_state],horizon=2")) == VALUE
    assert "yours comes first" in refusal(model, "m.csv:names=[state:s0]")
    assert "'s2', which is not among" in refusal(model, "m.csv:names=[s0:state,s2:next_state]")


def test_other_arrays_are_named_so_too():
    np.savez("m.npz", tx_mat=T, r_mat=[0, 1], d_0=[0, 1])
    named = with_advised_names("m.npz", "tx_mat", "r_mat")
    assert "add d_0:start to names" in refusal(model, named)
    assert value_of(model(named.replace("]", ",d_0:start]"), 3)) == 3
    names = {"tx_mat": "transitions", "r_mat": "rewards"}
    with pytest.warns(UserWarning, match="not read: d_0"):
        assert value_of(jc.mdps.from_file("m.npz", 3, names=names, start=0)) == 1.25


MAZE = ["S#G", ".#.", "..."]
WALLED = ["#####", "#S#G#", "#.#.#", "#...#", "#####"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("S#G\n # \n   \n", None),
        ("S#G\n.# \n ..", None),
        ("\n".join(WALLED).replace(".", " "), None),
        ("\n\n".join(f"  {row} " for row in WALLED).replace(".", " "), None),
        ("AXE\n-X-\n---", "[A:start,x:wall,E:goal,-:floor]"),
        ("S1G\n010\n000", {1: "#", 0: "."}),
        ("G#S\n.#.\n...", {"G": "S", "S": "G"}),
    ],
)
def test_a_map_with_spaces_or_other_letters(write, text, names):
    write("maze.txt", text)
    expected = jc.mdps.gridworld(MAZE, 10)
    for given in ("maze.txt", text, text.splitlines()):
        assert_same_tree(jc.mdps.gridworld(given, 10, names=names), expected)


def test_spaces_that_an_editor_has_trimmed_are_floor_too():
    for given in ("S\n #\n  G", "\n    S  \n     # \n      G\n    "):
        assert_same_tree(jc.mdps.gridworld(given, 5), jc.mdps.gridworld(["S..", ".#.", "..G"], 5))
    assert "a space after every cell" in refusal(jc.mdps.gridworld, ["S # G", ". . ."], 5)
    for rows in (["S#G", "", " # "], ["S#G", ".#.", "   "]):
        assert "could be a row of floor" in refusal(jc.mdps.gridworld, rows, 5)


def test_a_map_is_sent_to_what_reads_it(write):
    write("lake.txt", "SFF\nFHF\nFFG")
    assert "A map is read by gridworld:map=FILE" in refusal(model, "lake.txt")
    advice = refusal(model, "gridworld:map=lake.txt")
    as_lake = re.search(r"FrozenLake-v1:\S+", advice)[0].replace("FILE", "lake.txt")
    assert model(as_lake).num_states == 9
    call = re.search(r"jaxcorrl\.mdps.*\)", advice)[0]
    assert eval(call, {"jaxcorrl": jc, "horizon": 2, "map": "lake.txt"}).num_states == 9
    assert value_of(model(f"gridworld:map=lake.txt,{advice.split()[-1]}", 5)) == 1
    write("maze.txt", "SXG\n...")
    names = re.search(r"names=\[.*\]", refusal(model, "gridworld:map=maze.txt"))[0]
    assert value_of(model(f"gridworld:map=maze.txt,{names}", 5)) == 1


# From state 0, action 0 pays 1 and ends. Action 1 pays 0.75, and ends half of the time.
ENDING = np.array([[[0, 1], [0.5, 0.5]], [[0, 0], [0, 0]]])
PAID = np.array([[1, 0.75], [0, 0]])


def test_an_end_state_whose_rows_are_0_absorbs_and_pays_0(write):
    build, every = jc.MDP.from_arrays, np.broadcast_to([1, 0], ENDING.shape)
    expected = build(np.where(ENDING.any(-1, keepdims=True), ENDING, [0, 1]), PAID, 2)
    assert value_of(expected) == 0.75 + 0.5
    rows = [f"{s},{a},{t},{ENDING[s, a, t]},{PAID[0, a]}" for s, a, t in np.ndindex(2, 2, 2)]
    write("m.csv", "\n".join([HEADER, *rows]))
    matrices = [sparse.csr_array(each) for each in ENDING.swapaxes(0, 1)]
    for mdp in (
        build(ENDING, PAID, 2),
        build(ENDING, [PAID[0], [np.nan, -np.inf]], 2),
        build(ENDING, [PAID[0], [7, 7]], 2, allowed=[[True, True], [False, False]]),
        build(ENDING, np.broadcast_to(PAID[0, :, None], ENDING.shape), 2),
        build(matrices, PAID, 2, order="ass"),
        jc.MDP.from_successors(every, ENDING[..., ::-1], PAID, 2),
        jax.jit(lambda table: build(table, PAID, 2))(ENDING),
        model("m.csv").replace(state_labels=(), action_labels=()),
    ):
        assert_same_tree(mdp, expected)
    assert "its reward is 7; make that 0" in refusal(build, ENDING, [PAID[0], [7, 7]], 2)
    assert "make all its transitions 0" in refusal(build, T, [PAID[0], [-np.inf] * 2], 2)


def test_a_state_may_be_an_end_at_some_steps_only():
    tables, every = np.stack([T, ENDING]), np.broadcast_to([0, 1], T.shape)
    rewards = np.stack([[[0, 0], [0, 5]], PAID])
    expected = jc.MDP.from_steps(np.where(tables.any(-1, keepdims=True), tables, [0, 1]), rewards)
    assert_same_tree(jc.MDP.from_steps(tables, rewards), expected)
    assert_same_tree(jc.MDP.from_successors(every, tables, rewards, 2), expected)


@pytest.mark.parametrize(
    "table", [T, T.swapaxes(1, 2), T.tolist(), [sparse.csr_array(x) for x in T.swapaxes(0, 1)]]
)
def test_an_environment_of_arrays_is_told_the_call_that_reads_it(table):
    env = SimpleNamespace(P=table, R=np.array([[0.1, 0], [0, 1]]))
    call = re.search(r"jaxcorrl\.MDP.*\)", refusal(jc.mdps.from_gymnasium, env, 3))[0]
    assert value_of(eval(call, {"jaxcorrl": jc, "env": env})) == pytest.approx(1.275)


def test_an_environment_without_a_start_is_told_how_to_give_one():
    env = SimpleNamespace(P=[[[(1, 0, 0, False)]], [[(1, 0, 3, True)]]])
    assert "set env.isd to the first state" in refusal(jc.mdps.from_gymnasium, env, 2)
    env.isd = 1
    assert value_of(jc.mdps.from_gymnasium(env, 2)) == 3


def test_an_arm_with_a_huge_penalty_can_be_forbidden_as_advised():
    assert "give it the reward -inf" in refusal(make, "MDP", "bandit:means=[0.25,0.5,-1e9]")
    assert make("MDP", "bandit:means=[0.25,0.5,-inf]").allowed.tolist() == [[True, True, False]]


@pytest.mark.slow
def test_a_root_seed_may_be_any_32_bit_hash():
    class Dice(jc.learners.Uniform):
        def init(self, key, spec):
            return super().init(key, spec), jax.random.bits(key, (), "uint16")

        def act(self, state, key):
            return state, super().act(state[0], key)[1]

        def update(self, state, trajectory, key):
            return state

        def diagnostics(self, state):
            return {"draw": state[1]}

    arms, root = jc.mdps.bandit(), 2**32 - 1
    jc.sweep(mdp=arms, learners=[Dice()], episodes=1, seeds=2, seed=str(root), out="runs")
    alone = jc.simulate(jax.random.fold_in(jax.random.key(root), 1), arms, Dice(), episodes=1)
    assert jc.load("runs").draw.sel(seed=1).item() == alone.diagnostics["draw"].item()
    assert prepare(None, {"mdp": "bandit", "learners": "ucb", "seed": "2147483648"})
    assert "[0, 4294967295], got 4294967296" in refusal(jc.sweep, mdp=arms, seed=2**32)
