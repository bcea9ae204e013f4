"""Models whose dense tables could not be held, and those past the limits."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from support import make

import jaxcorrl as jc
from jaxcorrl.sweeps.sweep import prepare

STATES = 100_000
NEXT = np.minimum(np.arange(STATES) + 1, STATES - 1)


def from_csv(folder):
    rows = "".join(f"{state},0,{NEXT[state]},1,{state}\n" for state in range(STATES))
    (folder / "chain.csv").write_text("state,action,next_state,probability,reward\n" + rows)
    return jc.mdps.from_file(folder / "chain.csv", 4)


def from_npz(folder):
    lists = {"next_states": NEXT[:, None, None], "probabilities": np.ones((STATES, 1, 1))}
    np.savez(folder / "chain.npz", **lists, rewards=np.arange(STATES))
    return jc.mdps.from_file(folder / "chain.npz", 4)


def from_matrices(_):
    step = sparse.csr_array((np.ones(STATES), (np.arange(STATES), NEXT)), (STATES, STATES))
    return jc.MDP.from_arrays([step], [step * np.arange(STATES)[:, None]], 4, order="ass")


def from_environment(_):
    table = [[[(1, NEXT[state], state, False)]] for state in range(STATES)]
    return jc.mdps.from_gymnasium(SimpleNamespace(P=table, isd=np.arange(STATES) == 0), 4)


@pytest.mark.parametrize("load", [from_csv, from_npz, from_matrices, from_environment])
@pytest.mark.slow
def test_a_chain_of_100_000_states_from_each_source(load, tmp_path):
    mdp = load(tmp_path)
    assert mdp.table.weights.shape == (STATES, 1, 1)
    assert jc.optimal_value(mdp) == 0 + 1 + 2 + 3


@pytest.mark.parametrize(
    "name",
    [
        "riverswim:states=1e5",
        "combination-lock:states=1e5,horizon=9",
        "garnet:states=1e5",
        "gridworld:rows=400,columns=250,slip=0.1,horizon=9",
        "deep-sea:size=447",
    ],
)
@pytest.mark.slow
def test_the_families_reach_100_000_states_in_little_memory(name):
    tracemalloc.start()
    try:
        mdp, (_, peak) = make("MDP", name), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert mdp.num_states >= STATES
    assert peak < 400e6
    np.testing.assert_allclose(np.asarray(mdp.table.weights).sum(-1), 1, rtol=1e-6)


@pytest.mark.parametrize(
    "name",
    [
        "riverswim:states=1e12",
        "combination-lock:states=1000,actions=1e9",
        "garnet:states=1e6,branching=1000",
        "gridworld:rows=1e6,columns=1e6,horizon=9",
        "deep-sea:size=10000",
        "random:states=1e5",
    ],
)
def test_a_family_past_the_limit_is_refused_before_it_is_built(name):
    with pytest.raises(ValueError, match="over the limit"):
        make("MDP", name)


def test_arrays_past_the_limit_are_refused_before_they_are_copied():
    dense, lists = (
        np.broadcast_to(0.0, (10**6, 2, 10**6)),
        np.broadcast_to(0, (10**6, 10**3, 10**3)),
    )
    with pytest.raises(ValueError, match=r"over the limit.*from_successors"):
        jc.MDP.from_arrays(dense, dense[..., 0], 3)
    with pytest.raises(ValueError, match="over the limit"):
        jc.MDP.from_successors(lists, lists, lists[..., 0], 3)
    with pytest.raises(ValueError, match="over the limit"):
        jc.MDP.from_arrays([sparse.coo_array((10**9, 10**9))], [0], 3, order="ass")


@pytest.mark.slow
def test_a_sweep_tells_large_models_apart_without_their_dense_tables():
    first, second = (
        prepare(None, {"mdp": f"garnet:states=1e4,seed={seed}", "learners": ["uniform"]}).cells
        for seed in (0, 1)
    )
    assert first.keys() != second.keys()
