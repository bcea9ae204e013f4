"""What cannot work is refused early and by name, and what goes wrong is marked."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxcorrl as jc
from jaxcorrl.base.errors import InputError

SMALL = {"mdp": "bandit", "learners": ["uniform"], "episodes": 10, "seeds": 2, "records": [10]}
HUNGRY = """
import jax, jax.numpy as jnp, jaxcorrl as jc

class Hungry(jc.Learner):
    kept: int = jc.static(default=1)
    passing: int = jc.static(default=1)

    def init(self, key, spec):
        return jnp.zeros((self.kept, self.kept))

    def act(self, state, key):
        side = jax.random.uniform(key, (self.passing,))
        middle = jnp.sort(side[:, None] - side[None], axis=0)[self.passing // 2, 0]
        return state, jnp.full((1, 1), middle > 0, int)

    def update(self, state, trajectory, key):
        return state
"""


@pytest.mark.parametrize("flag", ["--dry-run", ""])
@pytest.mark.parametrize("table", ["kept", pytest.param("passing", marks=pytest.mark.slow)])
def test_what_cannot_fit_in_memory_is_refused(command, tmp_path, table, flag):
    (tmp_path / "hungry.py").write_text(HUNGRY)
    learner = f"hungry.py:Hungry:{table}=2000000"
    status, _, errors = command(f"run --mdp bandit --learner {learner} --seeds 1 {flag}")
    assert status == 2
    assert "TB of memory" in errors
    assert learner in errors
    assert not list(tmp_path.rglob("*.np*"))


@pytest.mark.slow
def test_tiles_shrink_to_fit(tmp_path, jobs):
    """A seed sorts 4 MB, and holds next to nothing."""
    (tmp_path / "hungry.py").write_text(HUNGRY)
    learner = f"{tmp_path}/hungry.py:Hungry:passing=1000"
    found = jc.sweep(
        **SMALL | {"learners": [learner], "seeds": 8, "episodes": 1, "records": 1}, memory="20MB"
    )
    assert max(job.shape.size for job in jobs) <= 4
    assert np.isfinite(found.regret).all()


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x], lambda x: lambda horizon: x])
def test_a_horizon_beside_an_mdp_that_has_another_is_refused(wrap):
    with pytest.raises(InputError, match=r"horizon is 5, but .* has 4"):
        jc.sweep(**SMALL | {"mdp": wrap(jc.mdps.riverswim(3, 4)), "horizon": 5})


class Faulty(jc.learners.Uniform):
    when: str = jc.static(default="never")

    def __post_init__(self):
        self.fail("build")

    def fail(self, now):
        if now == self.when:
            raise KeyError("my mistake")

    def init(self, key, spec):
        self.fail("start")
        return super().init(key, spec)

    def act(self, state, key):
        self.fail("trace")
        jax.debug.callback(lambda _: self.fail("play"), jnp.zeros(()))
        return super().act(state, key)


@pytest.mark.parametrize(
    "when", ["build", "start", "trace", pytest.param("play", marks=pytest.mark.slow)]
)
def test_an_error_in_a_cell_names_the_cell(when, tmp_path):
    learners = ["uniform", {"name": Faulty, "label": "the culprit", "when": when}]
    with pytest.raises(InputError, match=r"(?s)my mistake.*the culprit"):
        jc.sweep(**SMALL | {"learners": learners[when == "play" :]}, out=tmp_path)
    assert jc.sweep(**SMALL, out=tmp_path).sizes["seed"] == 2


@pytest.mark.parametrize(
    "changes",
    [
        {"learners": [{"name": "ucb", "label": "a\0b"}]},
        {"learners": [{"name": "ucb", "label": "a\udc80"}]},
        {"mdp": "a\0.csv"},
        {"learners": [Faulty], "sweep": {"learner.when": ["a\0"]}},
    ],
)
def test_a_label_that_cannot_be_stored_is_refused(changes, tmp_path):
    with pytest.raises(InputError, match="NUL"):
        jc.sweep(**SMALL | changes, out=tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_regret_that_overflows_is_marked(command, tmp_path):
    mdps = "--mdp bandit:means=[1e37,0],bernoulli=false --mdp bandit:bernoulli=false"
    with jax.enable_x64(False):
        status, printed, errors = command(f"run {mdps} --learner uniform --episodes 1000 --seeds 2")
    assert status == 0
    assert "overflow" in printed
    assert "the regret of uniform overflows" in errors
    assert "cannot be played" not in errors
    assert pd.read_csv(tmp_path / "results/summary.csv").overflowed.tolist() == [True, False]


class Undefined(jc.learners.Uniform):
    """From episode 5 on, it plans with means of 0 / 0."""

    def init(self, key, spec):
        return 0

    def act(self, state, key):
        means = jnp.zeros((1, 2)) / (state < 4)
        return state + 1, jc.plan(jnp.ones((1, 2, 1)), means, 1).policy


def test_a_nan_is_named_with_its_learner_and_episode():
    with pytest.warns(UserWarning, match=r"Undefined.*NaN.*episode 5\b"):
        found = jc.sweep(**SMALL | {"learners": [Undefined], "records": 10})
    assert found.regret.isnull().values[0, 0].tolist() == [False] * 4 + [True] * 6


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it needs a limit on the address space")
def test_huge_requests_are_refused_before_memory_runs_out():
    code = """
import resource, jaxcorrl as jc
jc.sweep
resource.setrlimit(resource.RLIMIT_AS, (5 * 10**9,) * 2)
for call in (
    lambda: jc.sweep(mdp="bandit", records=range(1, 10**9), episodes=10**9),
    lambda: jc.sweep(mdp="bandit", learners="ucb", sweep={"learner.scale": range(10**9)}),
    lambda: jc.sweep(mdp="bandit", learners="ucb", seeds=4e6, records=range(1, 101)),
    lambda: jc.sweep(mdp="bandit", learners="ucb", seeds=1e6, records=range(1, 101)),
    lambda: jc.tune({"ucb": {"scale": range(10**9)}}, trials=3, mdp="bandit"),
):
    try:
        call()
    except jc.InputError as error:
        print(error)
"""
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    causes = ["records", "fewer values", "lower records or seeds", "lower records", "scale has"]
    assert [cause in line for cause, line in zip(causes, lines, strict=True)] == [True] * 5
