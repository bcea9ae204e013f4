import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxcorrl as jc

MAP = ["S..#G", ".#...", "...#."]
CELLS = [(i, j) for i, row in enumerate(MAP) for j, cell in enumerate(row) if cell != "#"]


def letters(axes):
    return {text.get_text(): tuple(np.round(text.get_position()[::-1])) for text in axes.texts}


@pytest.mark.parametrize("layout", ["dense", "lists"])
def test_a_grid_is_found_from_its_moves_and_shows_the_policy_and_the_spending(layout):
    mdp = jc.mdps.gridworld(MAP, horizon=2, slip=0.3).with_layout(layout)
    policy, spent = np.arange(24).reshape(2, 12) % 3, np.zeros((2, 12, 4))
    policy[1, 0], spent[:, 5] = 3, 0.25
    axes, bar = jc.draw(mdp, policy, step=1, spent=spent).axes
    mesh, arrows = axes.collections
    brightness = mesh.get_array()[..., :3].mean(-1)
    assert (brightness < 0.25).tolist() == [[cell == "#" for cell in row] for row in MAP]
    assert np.argwhere((brightness > 0.25) & (brightness < 1)).tolist() == [list(CELLS[5])]
    assert bar.get_ylim() == (0, 2)
    assert letters(axes) == {"S": (0, 0), "G": (0, 4)}
    shown = dict(zip(CELLS, policy[1], strict=True))
    del shown[0, 4]
    ways = {(-1, 0): 0, (0, 1): 1, (1, 0): 2, (0, -1): 3}
    places = zip(arrows.Y.round(), arrows.X.round(), strict=True)
    actions = [ways[way] for way in zip(np.sign(arrows.U), np.sign(arrows.V), strict=True)]
    assert dict(zip(places, actions, strict=True)) == shown
    assert axes.yaxis_inverted()


def test_a_lake_has_its_holes_and_its_goal():
    axes = jc.draw(jc.mdps.from_gymnasium("FrozenLake-v1", horizon=2)).axes[0]
    assert [text.get_text() for text in axes.texts] == list("SGHHHH")
    assert letters(axes)["G"] == (3, 3)


def test_cells_that_are_cut_off_need_the_map():
    rows = ["S.G#."]
    mdp = jc.mdps.gridworld(rows, horizon=2)
    assert jc.draw(mdp).axes[0].patches
    assert letters(jc.draw(mdp, map=rows).axes[0])["G"] == (0, 2)


def test_a_graph_shows_the_policys_moves_with_their_chances(tmp_path):
    moves = [[[1, 0], [0.25, 0.75]], [[0.6, 0.4], [0, 1]]]
    mdp, axes = jc.MDP.from_arrays(moves, [[0, 0], [0.5, 1]], 2), Figure().subplots()
    jc.draw(mdp, [1, 1], ax=axes, out=tmp_path / "model.pdf")
    assert [text.get_text() for text in axes.texts] == ["0.25", "0.75", "0", "1", "r = 0.5, 1"]
    assert b"/Type3" not in (tmp_path / "model.pdf").read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "41 states is over the limit"),
        ({"spent": [1, 2]}, r"spent must be \[S\]"),
        ({"step": 2}, "step must be in"),
        ({"policy": [0]}, "policy must have shape"),
        ({"map": ["SG"]}, "the map has 2 open cells"),
    ],
)
def test_what_cannot_be_drawn_is_refused(options, message):
    with pytest.raises(jc.InputError, match=message):
        jc.draw(jc.mdps.riverswim(41, 2), **options)
