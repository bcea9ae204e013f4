"""A folder is known by what is played in it: the user's code, defaults and drawn models."""

import functools
import os
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

import jaxcorrl as jc
from jaxcorrl.base.pytree import added
from jaxcorrl.learners.presets import Constant
from jaxcorrl.sweeps.sweep import prepare

ARMS = {"mdp": "bandit:means=[0.9,0.5]", "episodes": 10, "seeds": 1, "records": [10]}
NOTEBOOK = """
import enum, functools, logging, threading, types, typing
import jax, jax.numpy as jnp, numpy as np, optax
import jaxcorrl as jc

ARM, TABLE, WORDS, LOCK = 0, np.zeros(100), {"a", "b", "c"}, threading.Lock()
settings = types.SimpleNamespace(offset=0)
library = types.ModuleType("library")
exec("def shift(): return 0 + 0\\ndef unused(): return 1", vars(library))
optimiser, log, KEY = optax.sgd(0.1), logging.getLogger("mine"), jax.random.key(3)

class Mode(enum.Enum):
    LOW = 10

class Pair(typing.NamedTuple):
    left: int = 20

def times(factor):
    return lambda x: factor * x

def power(x, exponent, unused=30):
    return x**exponent

@jax.jit
def jitted(x):
    return jnp.minimum(x, 40)

@functools.cache
def cached():
    return cached and 50

scaled, raised, mapped = times(1), functools.partial(power, exponent=1), jax.vmap(lambda x: x + 60)

class Base(jc.Learner):
    def init(self, key, spec):
        return ()

    def update(self, state, trajectory, key):
        return state

    @property
    def arm(self):
        TABLE, WORDS, LOCK, optimiser, log, KEY, Mode.LOW, Pair, cached, mapped
        return raised(scaled(ARM)) + library.shift() + settings.offset

class Mine(Base):
    rate: float = 0.25
    rule: typing.Any = jc.static(default=lambda: 70)

    def act(self, state, key):
        '''Plays one arm.'''
        return state, jnp.full((1, 1), jitted(self.arm), dtype=int)  # always
"""


def cell(source):
    scope = {"__name__": "__main__"}
    exec(source, scope)
    return scope


def identity(learner):
    return prepare(None, ARMS | {"learners": [learner]}).identity


def final(results):
    return results.regret.values.ravel().tolist()


class Ruled(jc.Learner):
    rule: object = jc.static()

    def init(self, key, spec):
        return ()

    def act(self, state, key):
        return state, jnp.full((1, 1), self.rule())

    def update(self, state, trajectory, key):
        return state


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("self.arm)", "1 - self.arm)"),
        ("return state\n", "return ()\n"),
        ("LOCK = 0,", "LOCK = 1,"),
        ("zeros(100)", "ones(100)"),
        ('"c"', '"d"'),
        ("offset=0", "offset=1"),
        ("0 + 0", "0 + 1"),
        ("sgd(0.1)", "sgd(0.2)"),
        ("key(3)", "key(4)"),
        ("times(1)", "times(2)"),
        ("exponent=1", "exponent=2"),
        ("jnp.minimum", "jnp.maximum"),
        ("dtype=int", "dtype='int32'"),
        ("0.25", "0.5"),
        *((f" {n}", f" {n + 1}") for n in (10, 20, 40, 50, 60, 70)),
        ("=30", "=31"),
    ],
)
def test_an_edit_to_anything_that_the_code_uses_is_seen(old, new):
    assert old in NOTEBOOK
    assert identity(cell(NOTEBOOK.replace(old, new))["Mine"]) != identity(cell(NOTEBOOK)["Mine"])


def test_comments_docstrings_lines_unused_code_and_running_it_are_not():
    edited = (
        NOTEBOOK.replace("# always", "").replace("one arm", "an arm").replace("\n\n", "\n\n#\n")
    )
    learner = cell(edited.replace("return 1", "return 2"))["Mine"]()
    assert identity(learner) == identity(learner) == identity(cell(NOTEBOOK)["Mine"]())


def test_another_process_agrees():
    ending = (
        "\nfrom jaxcorrl.sweeps.sweep import prepare\n"
        f"print(prepare(None, {ARMS} | dict(learners=[Mine])).cells[0].key)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", NOTEBOOK + ending],
        text=True,
        env=os.environ | {"PYTHONHASHSEED": "1"},
    )
    assert (
        printed.strip() == prepare(None, ARMS | {"learners": [cell(NOTEBOOK)["Mine"]]}).cells[0].key
    )


def test_an_edited_global_is_refused_by_name_and_then_really_played(tmp_path):
    scope = cell(NOTEBOOK)
    sweep = functools.partial(jc.sweep, **ARMS, learners=[scope["Mine"]()], out=tmp_path)
    assert final(sweep()) == final(sweep()) == [0]
    scope["ARM"] = 1
    with pytest.raises(ValueError, match="the learner Mine has changed"):
        sweep()
    assert final(sweep(overwrite=True)) == pytest.approx([4])


def test_two_lambdas_are_two_cells_with_two_labels():
    first, second = Ruled(lambda: 0), Ruled(lambda: 1)
    found = jc.sweep(**ARMS, learners=[lambda: first, lambda: second])
    assert found.learner.values.tolist() == ["<lambda> #1", "<lambda> #2"]
    assert final(found) == pytest.approx([0, 4])
    found = jc.sweep(**ARMS, learners=[Ruled], sweep={"learner.rule": [first.rule, second.rule]})
    assert found.learner_rule.values.tolist() == ["<lambda> #1", "<lambda> #2"]
    assert final(found) == pytest.approx([0, 4])


def test_two_classes_of_one_name_are_two_cells():
    classes = [cell(NOTEBOOK.replace("LOCK = 0,", f"LOCK = {arm},"))["Mine"] for arm in (0, 1)]
    named = [{"name": each(), "label": label} for each, label in zip(classes, "ab", strict=True)]
    assert len(prepare(None, ARMS | {"learners": named}).cells) == 2


@pytest.mark.parametrize("inside", [False, True])
def test_a_plugin_gets_its_own_neighbour_as_it_is_now(tmp_path, inside):
    source = (
        "import jaxcorrl as jc\n"
        + "import neighbour\n" * (not inside)
        + "class Mine(jc.learners.UCB):\n    def arm(self):\n"
        + "        import neighbour\n" * inside
        + "        return neighbour.ARM\n"
    )

    def look(name, arm):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "mine.py").write_text(source)
        (tmp_path / name / "neighbour.py").write_text(f"ARM = {arm}")
        grid = prepare(None, ARMS | {"learners": [f"{tmp_path / name}/mine.py"]})
        assert grid.cells[0].players.learner.arm() == arm
        return grid.cells[0].key

    assert look("a", 0) != look("a", 1) != look("b", 2) != look("c", 0) == look("a", 0)


def test_a_field_added_at_its_old_value_changes_nothing():
    def release(**fields):
        members = {"__annotations__": dict.fromkeys(fields, float), **fields}
        ours = type("UCB", (jc.learners.UCB,), {"__module__": "jaxcorrl.learners", **members})
        return ours, type("Mine", (ours,), {"__module__": "__main__"})

    for old, new, retuned in zip(
        release(), release(more=added(was=0)), release(more=added(was=0, default=1)), strict=True
    ):
        assert identity(new()) == identity(old()) == identity(retuned(more=0.0))
        assert identity(new(more=2)) != identity(old()) != identity(retuned())


def test_a_changed_default_is_refused_until_the_old_value_is_given(tmp_path, monkeypatch):
    sweep = functools.partial(jc.sweep, **ARMS, out=tmp_path)
    first = sweep(learners=["ucb"])
    with monkeypatch.context() as release:
        release.setitem(jc.learners.UCB.constants, "scale", Constant(1, 3))
        with pytest.raises(ValueError, match=r"ucb has changed: scale was 0\.5 and is now 3"):
            sweep(learners=["ucb"])
        assert sweep(learners=[{"name": "ucb", "label": "ucb", "scale": 0.5}]).identical(first)
    monkeypatch.setitem(jc.mdps.bandit.__kwdefaults__, "bernoulli", False)
    with pytest.raises(ValueError, match="bandit has changed: bernoulli was true"):
        sweep(learners=["ucb"])


@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLake8x8-v1"])
def test_a_random_map_comes_from_the_root_seed(name):
    fields = {"mdp": f"{name}:map_name=None", "learners": "uniform", "sweep": {"horizon": [2, 3]}}
    expected = jc.mdps.from_gymnasium(name, 2, desc=generate_random_map(seed=5))
    for each in prepare(None, fields | {"seed": 5}).cells:
        np.testing.assert_array_equal(each.players.mdp.transitions, expected.transitions)


def test_a_model_that_is_drawn_again_is_never_mixed_in(tmp_path):
    chance = np.random.default_rng(0)

    def drawn(bernoulli=True):
        return jc.mdps.bandit(chance.random(2), bernoulli=bernoulli)

    fields = ARMS | {"mdp": drawn, "learners": ["ucb"]}
    jc.sweep(**fields, out=tmp_path)
    with pytest.raises(ValueError, match="mdp drawn has changed: rewards was"):
        jc.sweep(**fields | {"seeds": 2}, out=tmp_path)
    with pytest.raises(ValueError, match="drawn comes out differently"):
        jc.sweep(**fields, sweep={"mdp.bernoulli": [True, False]})
