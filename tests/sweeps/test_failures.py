"""What cannot work is refused early and by name, and what goes wrong is marked."""

import errno
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxcorrl as jc
from jaxcorrl.base.errors import InputError
from jaxcorrl.sweeps import pools, tiles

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
@pytest.mark.parametrize("table", ["kept", "passing"])
def test_what_cannot_fit_in_memory_is_refused(command, tmp_path, table, flag):
    (tmp_path / "hungry.py").write_text(HUNGRY)
    learner = f"hungry.py:Hungry:{table}=2000000"
    status, _, errors = command(f"run --mdp bandit --learner {learner} --seeds 1 {flag}")
    assert status == 2
    assert "TB of memory" in errors
    assert learner in errors
    assert not list(tmp_path.rglob("*.np*"))


def test_tiles_shrink_to_fit(tmp_path, monkeypatch):
    """A seed sorts 4 MB, and holds next to nothing."""
    (tmp_path / "hungry.py").write_text(HUNGRY)
    sizes = []
    monkeypatch.setattr("jaxcorrl.sweeps.memory.host_memory", lambda: 20_000_000)
    monkeypatch.setattr(
        pools, "play", lambda job: sizes.append(job.tiles[0].size) or tiles.play(job)
    )
    learner = f"{tmp_path}/hungry.py:Hungry:passing=1000"
    found = jc.sweep(**SMALL | {"learners": [learner], "seeds": 8, "episodes": 1, "records": 1})
    assert max(sizes) <= 4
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


@pytest.mark.parametrize("when", ["build", "start", "trace", "play"])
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


def test_a_regret_that_overflows_is_marked(command, tmp_path):
    mdps = "--mdp bandit:means=[1e37,0],bernoulli=false --mdp bandit:bernoulli=false"
    with jax.enable_x64(False):
        status, printed, errors = command(f"run {mdps} --learner uniform --episodes 1000 --seeds 2")
    assert status == 0
    assert "overflow" in printed
    assert "the regret of uniform overflows" in errors
    assert "cannot be played" not in errors
    assert pd.read_csv(tmp_path / "results/summary.csv").overflowed.tolist() == [True, False]


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_folder_without_flock_works_and_keeps_others_out(code, tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    def play(job):
        with pytest.raises(InputError, match="another process is running"):
            jc.sweep(**SMALL, out=tmp_path)
        return tiles.play(job)

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    monkeypatch.setattr(pools, "play", play)
    assert jc.sweep(**SMALL, out=tmp_path).identical(jc.sweep(**SMALL, out=tmp_path))


def test_a_damaged_compilation_is_replaced(tmp_path):
    """The command is given a small program of its own, since a sweep's would be slow."""
    code = (
        "import jax; from jaxcorrl import cli\n"
        "@cli.app.command()\n"
        "def double(): print(jax.jit(lambda x: 2 * x)(21))\n"
        "cli.main()"
    )

    def run():
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, "-c", code, "double"], env=environment, capture_output=True, text=True
        )
        assert done.stdout == "42\n"
        return done.stderr

    run()
    [entry] = tmp_path.glob("*lambda*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    assert "was damaged" in run()
    assert entry.stat().st_size > 100
