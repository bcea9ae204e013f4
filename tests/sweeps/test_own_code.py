"""A user's code is known by what it computes."""

import functools
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

import jaxcorrl as jc
from jaxcorrl.base.pytree import added
from jaxcorrl.sweeps.sweep import prepare

ARMS = {"mdp": "bandit:means=[0.9,0.5]", "episodes": 100, "seeds": 1, "records": [10, 100]}
# It pulls the worse arm as often as its parts add up to. Each is 0 until it is edited.
NOTEBOOK = """
import argparse, contextvars, dataclasses, enum, functools, logging, os, threading, types, typing
import jax, jax.numpy as jnp, numpy as np, optax
from absl import flags
import jaxcorrl as jc

GLOBAL, TABLE, LOCK = 0, np.zeros(100), threading.Lock()
args = argparse.Namespace(arm=0, seeds=8)
library = types.ModuleType("library")
exec("def shift(): return 0 + 0\\ndef unused(): return 1", vars(library))
optimiser, log = optax.sgd(0.0), logging.getLogger("mine")
variable = contextvars.ContextVar("variable")
variable.set(0)
FLAGS = flags.FlagValues()
flags.DEFINE_integer("pulls", 0, "", flag_values=FLAGS)
FLAGS(["program", "--pulls=0"])
with open(FILE, "w") as file:
    file.write("0")
os.environ["PULLS"] = "0"

class Mode(enum.Enum):
    LOW = 10

class State(typing.NamedTuple):
    played: int
    clock: int

@dataclasses.dataclass
class Settings:
    pulls: list = dataclasses.field(default_factory=lambda: [0])

def times(factor):
    return lambda x: factor * x

def less(x, amount, extra=0):
    return x - amount + extra

@jax.jit
def jitted(x):
    return jnp.minimum(x, 0)

@functools.cache
def cached():
    return 50

wrapped = functools.update_wrapper(functools.partial(less, amount=1), less)
scaled, mapped = times(0), jax.vmap(lambda x: x + 60)

class Base(jc.Learner):
    more: typing.ClassVar = 0

    def init(self, key, spec):
        return State(0, 0)

    def update(self, state, trajectory, key):
        return State(state[0] + 1, state[1] + 2)

    @property
    def pulls(self):
        with open(FILE) as file:
            read = int(file.read()) + int(os.environ["PULLS"])
        step = optimiser.update(jnp.ones(()), optimiser.init(jnp.ones(())))[0]
        return sum([
            GLOBAL, TABLE[77], args.arm, library.shift(), -step, variable.get(), FLAGS.pulls, read,
            Mode.LOW.value - 10, Settings().pulls[0], scaled(1), wrapped(1), jitted(1), self.more,
            cached() - 50, mapped(jnp.zeros(1))[0] - 60,
        ])

class Mine(Base):
    rate: float = 0.0
    rule: typing.Any = jc.static(default=lambda: 70)

    def act(self, state, key):
        '''Plays one arm.'''
        worse = state[0] < self.pulls + self.rate + self.rule() - 70  # at first
        return state, jnp.full((1, 1), worse, dtype=int)
"""
# Each edit, and the pulls of the worse arm after it.
EDITS = {
    "a global": ("LOCK = 0,", "LOCK = 1,", 1),
    "a global table": ("np.zeros(100)", "np.arange(100)", 77),
    "an option": ("arm=0", "arm=1", 1),
    "another module's function": ("0 + 0", "0 + 1", 1),
    "a library's object": ("sgd(0.0)", "sgd(1.0)", 1),
    "a ContextVar": ("set(0)", "set(1)", 1),
    "an absl flag": ("--pulls=0", "--pulls=1", 1),
    "a file": ('write("0")', 'write("1")', 1),
    "an environment variable": ('] = "0"', '] = "1"', 1),
    "an enum": ("LOW = 10", "LOW = 11", 1),
    "a default_factory": ("lambda: [0]", "lambda: [1]", 1),
    "a closure": ("times(0)", "times(1)", 1),
    "a wrapped partial": ("amount=1", "amount=0", 1),
    "a default argument": ("extra=0", "extra=1", 1),
    "a jitted helper": ("jnp.minimum", "jnp.maximum", 1),
    "a cached helper": ("return 50", "return 51", 1),
    "a vmapped lambda": ("x + 60)", "x + 61)", 1),
    "a class attribute": ("ClassVar = 0", "ClassVar = 1", 1),
    "a field's default": ("rate: float = 0.0", "rate: float = 1.0", 1),
    "a static function": ("lambda: 70", "lambda: 71", 1),
    "a comparison": ("state[0] <", "state[0] <=", 1),
    "the first state": ("State(0, 0)", "State(-1, 0)", 1),
    "an inherited update": ("state[0] + 1,", "state[0] - 1,", 99),
}
HARMLESS = {
    "a comment": ("# at first", "# early"),
    "a docstring": ("one arm", "an arm"),
    "line numbers": ("\n\n", "\n\n#\n"),
    "an unused function": ("return 1", "return 2"),
    "an option that is not read": ("seeds=8", "seeds=64"),
    "a local's name": ("worse", "is_bad"),
    "a helper's name": ("jitted", "clipped"),
    "a base class's name": ("Base", "Parent"),
    "its own name": ("class Mine(Base):", "class Better(Base):"),
    "the names in its state": ("played: int\n    clock: int", "pulls: int\n    ticks: int"),
    "a helper written in place": ("cached() - 50", "50 - 50"),
    "a log message": ("        worse =", "        log.debug('tracing')\n        worse ="),
    "dead code": ("        worse =", "        _ = jnp.exp(self.rate) + 1\n        worse ="),
    "a new method": ("    def act(", "    def plot(self):\n        return 1\n\n    def act("),
    "an annotation": ("def act(self, state, key):", "def act(self, state: State, key) -> tuple:"),
}


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Runs the notebook with an edit, and gives its scope."""
    monkeypatch.setenv("PULLS", "0")

    def run(old="", new=""):
        assert old in NOTEBOOK
        scope = {"__name__": "__main__", "FILE": tmp_path / "pulls.txt"}
        exec(NOTEBOOK.replace(old, new), scope)
        return scope | {"learner": scope.get("Mine") or scope["Better"], "scope": scope}

    return run


@pytest.fixture
def sweep(tmp_path):
    return functools.partial(jc.sweep, **ARMS, out=tmp_path / "out")


def key_of(learner):
    return prepare(None, ARMS | {"learners": [learner]}).points[0]


def pulls(results):
    return np.round(results.regret.values[..., -1].ravel() / 0.4).tolist()


def test_every_edit_that_matters_gives_another_key(notebook):
    keys = {name: key_of(notebook(*edit[:2])["learner"]) for name, edit in EDITS.items()}
    unedited = key_of(notebook()["learner"])
    assert [name for name, key in keys.items() if key == unedited] == []


@pytest.mark.slow
def test_no_edit_gives_stale_results(notebook, sweep):
    found = {"none": pulls(sweep(learners=[notebook()["learner"]]))}
    for name, (old, new, _) in EDITS.items():
        found[name] = pulls(sweep(learners=[notebook(old, new)["learner"]]))
    assert found == {"none": [0]} | {name: [edit[2]] for name, edit in EDITS.items()}


def test_no_harmless_edit_is_refused_or_played_again(notebook, sweep, jobs):
    jobs.interrupt(lambda: sweep(learners=[notebook()["learner"]]))
    first = sweep(learners=[notebook(*HARMLESS["the names in its state"])["learner"]])
    assert jobs[0].tiles[0].played == 40
    for name, edit in HARMLESS.items():
        jobs.clear()
        found = sweep(learners=[{"name": notebook(*edit)["learner"], "label": "Mine"}])
        assert not jobs, name
        xr.testing.assert_equal(found, first)


def test_values_that_change_under_one_class_are_played(notebook, sweep, jobs, tmp_path):
    """The class stays the same object, so JAX's own caches would give its old program."""
    names = notebook()
    play = functools.partial(sweep, learners=[names["learner"]()])
    assert pulls(play()) == [0]
    names["variable"].set(2)
    jobs.interrupt(play)
    (tmp_path / "pulls.txt").write_text("1")
    assert pulls(play(overwrite=True)) == [3]
    names["args"].seeds = 64
    jobs.clear()
    assert pulls(play()) == [3]
    assert not jobs


def test_another_process_agrees(notebook, tmp_path):
    code = (
        f"FILE = {str(tmp_path / 'pulls.txt')!r}{NOTEBOOK}\n"
        "from jaxcorrl.sweeps.sweep import prepare\n"
        f"print(prepare(None, {ARMS} | dict(learners=[Mine])).points[0])"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code], text=True, env=os.environ | {"PYTHONHASHSEED": "1"}
    )
    assert printed.strip() == key_of(notebook()["learner"])


@pytest.mark.parametrize("records", [[10, 100], pytest.param([100], marks=pytest.mark.slow)])
def test_after_an_upgrade_a_replay_tells_another_trace_from_an_edit(
    records, notebook, sweep, jobs, monkeypatch
):
    """The second trace differs as another JAX's would, and computes the same."""
    play = functools.partial(sweep, records=records)
    jobs.interrupt(lambda: play(learners=[notebook()["learner"]]))
    monkeypatch.setattr(jax, "__version__", "99.0")
    assert pulls(play(learners=[notebook("arm=0", "arm=1")["learner"]])) == [1]
    jobs.clear()
    retraced = notebook("state[0] <", "state[0] + 0 <")["learner"]
    assert pulls(found := play(learners=[retraced])) == [0]
    assert [played for _, _, played in jobs.begun][-3:] == [40, 60, 80]
    assert 20 not in [job.tiles[0].played for job in jobs if job.records[-1] == 100]
    assert "99.0" in found.attrs["jax_version"].split(", ")[1:]
    jobs.clear()
    play(learners=[retraced])
    assert not jobs


def test_under_one_release_an_edit_that_shows_late_is_no_match(notebook, sweep, jobs):
    jobs.interrupt(lambda: sweep(learners=[notebook()["learner"]]))
    late = notebook("worse, dtype", "worse | (state[0] >= 20) & (state[0] < 25), dtype")
    assert pulls(sweep(learners=[late["learner"]])) == [5]


class Ruled(jc.Learner):
    rule: object = jc.static()

    def init(self, key, spec):
        return ()

    def act(self, state, key):
        return state, jnp.full((1, 1), self.rule())


def test_two_lambdas_are_two_cells_with_two_labels():
    first, second = Ruled(lambda: 0), Ruled(lambda: 1)
    found = jc.sweep(**ARMS, learners=[lambda: first, lambda: second])
    assert found.learner.values.tolist() == ["<lambda> #1", "<lambda> #2"]
    assert pulls(found) == [0, 100]
    found = jc.sweep(**ARMS, learners=[Ruled], sweep={"learner.rule": [first.rule, second.rule]})
    assert found.learner_rule.values.tolist() == ["<lambda> #1", "<lambda> #2"]
    assert pulls(found) == [0, 100]


def test_what_a_host_callback_gives_is_never_taken_to_be_unchanged(sweep):
    arm = [0]

    def ask():
        return jax.pure_callback(lambda: np.int32(arm[0]), jax.ShapeDtypeStruct((), np.int32))

    assert pulls(sweep(learners=[Ruled(ask)])) == [0]
    arm[0] = 1
    with pytest.warns(UserWarning, match="is played anew"):
        assert pulls(sweep(learners=[Ruled(ask)])) == [100]


@pytest.mark.parametrize(
    "where", ["import neighbour\nclass", "        import neighbour\n        r"]
)
def test_a_plugin_gets_its_own_neighbour_as_it_is_now(tmp_path, where):
    source = (
        "import jaxcorrl as jc\nclass Mine(jc.learners.Uniform):\n    def act(self, state, key):\n"
        "        return state, 0 * super().act(state, key)[1] + neighbour.ARM\n"
    ).replace(where.rpartition("\n")[2], where)

    def key(name, arm):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "mine.py").write_text(source)
        (tmp_path / name / "neighbour.py").write_text(f"ARM = {arm}")
        return key_of(f"{tmp_path / name}/mine.py")

    assert key("a", 0) != key("a", 1) != key("b", 2) != key("c", 0) == key("a", 0)


def test_a_field_added_at_its_old_value_changes_nothing():
    def release(**fields):
        members = {"__annotations__": dict.fromkeys(fields, float), **fields}
        return type("UCB", (jc.learners.UCB,), {"__module__": "jaxcorrl.learners", **members})

    old, new = release(), release(more=added(was=0))
    retuned = release(more=added(was=0, default=1))
    assert key_of(new()) == key_of(old()) == key_of(retuned(more=0.0))
    assert key_of(new(more=2)) != key_of(old()) != key_of(retuned())


@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLake8x8-v1"])
def test_a_random_map_comes_from_the_root_seed(name):
    fields = {"mdp": f"{name}:map_name=None", "learners": "uniform", "sweep": {"horizon": [2, 3]}}
    expected = jc.mdps.from_gymnasium(name, 2, desc=generate_random_map(seed=5))
    for each in prepare(None, fields | {"seed": 5}).cells.values():
        np.testing.assert_array_equal(each.players.mdp.transitions, expected.transitions)


def test_a_model_that_is_drawn_again_is_never_mixed_in(sweep, jobs):
    chance = np.random.default_rng(0)

    def drawn(bernoulli=True):
        return jc.mdps.bandit(chance.random(2), bernoulli=bernoulli)

    play = functools.partial(sweep, mdp=drawn, learners=[Ruled(int)], tile=1)
    play()
    jobs.clear()
    play(seeds=2)
    assert {first for _, first, _ in jobs.begun} == {0, 1}
    with pytest.raises(ValueError, match="drawn comes out differently"):
        play(sweep={"mdp.bernoulli": [True, False]})
