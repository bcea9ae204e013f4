"""The text of a figure, as it is rendered, is whole and stands clear of all other text."""

import itertools
import re

import pytest
from matplotlib.text import Text
from matplotlib.transforms import Bbox
from sweep_results import BUDGET, LEARNERS, MODELS, shaped

import jaxcorrl as jc
from jaxcorrl.figures.regret import overview
from jaxcorrl.results.words import short_labels

BUDGETS = [0, 100, 1000, 10_000]


def rendered(figure):
    """Each text that is drawn, with its box in pixels."""
    drawn, draw = {}, Text.draw

    def noting(text, renderer):
        if text.get_visible() and text.get_text().strip():
            drawn[text] = text.get_text(), text.get_window_extent(renderer).frozen()
        draw(text, renderer)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", noting)
        figure.draw_without_rendering()
    # The boxes of slanted names overlap where their letters do not, so their feet stand for them.
    for text, (words, box) in drawn.items():
        if text.get_rotation() == 45:
            size = 1.5 * text.get_fontsize() * figure.dpi / 72
            assert figure.bbox.contains(box.x0, box.y0)
            drawn[text] = words, Bbox([[box.x1 - size, box.y0], [box.x1, box.y1]])
    return list(drawn.values())


def faults(figure):
    texts = rendered(figure)
    assert texts
    found = [
        f"{x!r} is clipped" for x, box in texts if figure.bbox.count_contains(box.corners()) < 4
    ]
    for (first, box), (second, other) in itertools.combinations(texts, 2):
        found += [f"{first!r} touches {second!r}"] * bool(box.overlaps(other))
    for (words, box), axes in itertools.product(texts, figure.axes):
        found += [f"{words!r} lies on a panel"] * bool(box.overlaps(axes.bbox))
    return found + [
        f"a panel is squeezed to {x.bbox.size}"
        for x in figure.axes
        if min(x.bbox.size) < 0.7 * figure.dpi
    ]


def test_two_models_by_four_budgets_need_no_options():
    figure = jc.plot(shaped(MODELS[:2], LEARNERS[:3], BUDGETS))
    assert faults(figure) == []
    assert figure.axes[0].get_gridspec().get_geometry() == (2, 4)
    assert figure.axes[6].get_title() == "combination-lock\nreward budget = 1,000"
    assert len({(axes.get_xlim(), axes.get_ylim()) for axes in figure.axes}) == 1
    assert not any("_" in words for words, _ in rendered(figure))


def test_long_names_break_between_words_and_lose_nothing():
    figure = jc.plot(shaped(MODELS, LEARNERS[8:10], BUDGETS), BUDGET, "excess_regret")
    assert faults(figure) == []
    for axes, name in zip(figure.axes, short_labels("mdp", MODELS), strict=True):
        assert re.findall(r"[^\W_]+", axes.get_title()) == re.findall(r"[^\W_]+", name)


def test_the_check_sees_text_that_is_clipped_or_overlaps():
    figure = jc.plot(shaped(MODELS[:2], LEARNERS[:2], [0]))
    for axes in figure.axes:
        axes.set_title("long " * 30)
    found = " ".join(faults(figure))
    assert "is clipped" in found
    assert "touches" in found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("grid", "options"),
    [
        ((MODELS[4:6], LEARNERS, [0, 1e4, 31622.776, 1e12], 1e15), {}),
        ((MODELS, LEARNERS[:2], [0, 100]), {"log": True}),
        ((MODELS[:1], LEARNERS[:2], [1, 2, 3, 4, 5, 6, 7], 1e6), {"share": False}),
        ((["W" * 90, "$x$ " * 20], ["M" * 120, "b"], [0, 10]), {"title": "W" * 200}),
        ((MODELS[:2], LEARNERS[7:10], BUDGETS), {"width": 3.25}),
        ((MODELS[:2], LEARNERS[7:10], [0]), {"width": 1.8, "legend": False}),
        ((MODELS[:2], LEARNERS, [0, 100]), {"x": "learner"}),
        ((MODELS[:1], LEARNERS[:8], [100]), {"x": "learner"}),
        ((MODELS[:1], [f"rival {n}" for n in range(60)], [100]), {"x": "learner"}),
        ((MODELS, LEARNERS[:3], [0, 100]), {"x": "mdp"}),
        (
            (MODELS[:5], LEARNERS[:3], [0, 1, 1e6, 1e20], 1e20),
            {"x": "corruption", "y": "excess_regret"},
        ),
        ((MODELS, LEARNERS, [20_000, 30_000, 45_000]), {"x": BUDGET, "over": "mdp", "log": True}),
        ((MODELS[:1], LEARNERS[:3], [100], 1e30), None),
        ((MODELS[:3], LEARNERS[:3], [0, 1e3, 1e6], 1e8), None),
    ],
)
def test_other_grids_have_no_clipped_or_overlapping_text(grid, options):
    figure = overview(shaped(*grid)) if options is None else jc.plot(shaped(*grid), **options)
    assert faults(figure) == []


@pytest.mark.parametrize(
    ("axis", "labels", "expected"),
    [
        (
            "mdp",
            MODELS[:4],
            ["riverswim", "combination-lock", "random (seed = 1)", "random (seed = 2)"],
        ),
        ("mdp", ["bandit:means=[0.7,0.4]", "bandit"], ["bandit (means = [0.7,0.4])", "bandit"]),
        ("mdp", [f"gridworld:map={x * 40}" for x in ".#"], ["gridworld #1", "gridworld #2"]),
        ("mdp", ["a/m.csv", "b/m.csv"], ["a/m.csv", "b/m.csv"]),
        ("learner", ["ucbvi:scale=10", "Note: mine"], ["ucbvi (scale = 10)", "Note: mine"]),
        ("adversary", ["flip:stop=5 then hide:stop=9"], ["flip:stop=5 then hide:stop=9"]),
    ],
)
def test_a_short_name_keeps_what_tells_it_apart(axis, labels, expected):
    assert short_labels(axis, labels) == expected
