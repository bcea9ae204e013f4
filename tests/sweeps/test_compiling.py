"""The cache of compiled programs."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

from jaxcorrl.sweeps import compiling


@pytest.fixture
def folder(monkeypatch, tmp_path):
    """The cache, which the tests' own cache in JAX otherwise keeps off."""
    monkeypatch.setenv("JAXCORRL_CACHE_DIR", str(tmp_path / "cache"))
    before = jax.config.values["jax_compilation_cache_dir"]
    jax.config.update("jax_compilation_cache_dir", None)
    compilation_cache.reset_cache()
    yield tmp_path / "cache"
    jax.config.update("jax_compilation_cache_dir", before)
    compilation_cache.reset_cache()


@pytest.fixture
def call(monkeypatch):
    """A function's result on (3, 5), and whether it had to be compiled."""
    compiled, real = [], jax.stages.Lowered.compile
    monkeypatch.setattr(jax.stages.Lowered, "compile", lambda *x: compiled.append(x) or real(*x))

    def call(function):
        compiled.clear()
        arguments = np.float32(3), np.float32(5)
        traced = jax.jit(lambda *x: function(*x)).trace(*arguments)
        return float(compiling.compile_once(traced, jax.devices()[:1])(*arguments)), bool(compiled)

    return call


def test_a_program_is_compiled_once_and_no_edit_gets_the_old_one(folder, call):
    table = np.zeros(10_000, np.float32)
    settings = dict(jax.config.values)
    assert call(lambda a, b: 2 * a) == (6, True)
    assert call(lambda a, b: 2 * a) == (6, False)
    assert call(lambda a, b: 2 * b) == (10, True)
    assert call(lambda a, b: (2 + 2**-22) * a) == (np.float32(6 + 3 * 2**-22), True)
    assert call(lambda a, b: jnp.sum(table * a)) == (0, True)
    table = np.where(np.arange(10_000) == 5000, 1, table)
    assert call(lambda a, b: jnp.sum(table * a)) == (3, True)
    assert jax.config.values == settings


def test_a_program_with_a_callback_is_not_kept(folder, call):
    assert call(lambda a, b: jax.pure_callback(np.negative, a, a)) == (-3, True)
    assert call(lambda a, b: jax.pure_callback(np.square, a, a)) == (9, True)
    assert not folder.exists()


def test_other_flags_for_the_compiler_make_another_program(folder, call, monkeypatch):
    call(jnp.add)
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=true")
    assert call(jnp.add) == (8, True)


def test_a_damaged_program_costs_one_compilation(folder, call):
    call(jnp.multiply)
    [other] = folder.iterdir()
    call(jnp.add)
    [entry] = set(folder.iterdir()) - {other}
    whole = entry.read_bytes()
    flipped = whole[:-200] + bytes([whole[-200] ^ 1]) + whole[-199:]
    for damaged in (b"", whole[:100], flipped, other.read_bytes()):
        entry.write_bytes(damaged)
        assert call(jnp.add) == (8, True)
        assert call(jnp.add) == (8, False)


def test_a_folder_that_cannot_be_made_costs_only_time(folder, call):
    folder.write_text("a file is in its place")
    assert call(jnp.add) == call(jnp.add) == (8, True)


def test_the_programs_that_were_used_longest_ago_make_room(folder, call, monkeypatch):
    call(jnp.add), call(jnp.subtract)
    sizes = [path.stat().st_size for path in folder.iterdir()]
    monkeypatch.setattr(compiling, "MAX_BYTES", 2.5 * max(sizes))
    (folder / "notes.txt").write_text("the user's")
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    call(jnp.add), call(jnp.multiply)
    assert len(list(folder.iterdir())) == 3
    assert (folder / "notes.txt").exists()
    assert not call(jnp.add)[1]
    assert call(jnp.subtract)[1]


def test_the_cache_can_be_turned_off(folder, call):
    jax.config.update("jax_enable_compilation_cache", False)
    try:
        call(jnp.add)
    finally:
        jax.config.update("jax_enable_compilation_cache", True)
    assert not folder.exists()


SCRIPT = """
import jax, jax.numpy as jnp, jaxcorrl as jc

class Puller(jc.learners.Uniform):
    first: float = 0
    second: float = 1

    def act(self, state, key):
        return state, jnp.full((1, 1), self.FIELD, jnp.int32)

compiled, real = [], jax.stages.Lowered.compile
jax.stages.Lowered.compile = lambda *x: compiled.append(x) or real(*x)
found = jc.sweep(mdp="bandit:means=[1,0.5]", learners=[Puller], episodes=10, seeds=2)
print(found.regret.max().item(), len(compiled))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it moves the user's cache as Linux does")
def test_a_new_process_compiles_only_what_an_edit_has_changed(tmp_path):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "JAXCORRL_CACHE_DIR": ""}
    del environment["JAX_COMPILATION_CACHE_DIR"]

    def run(field):
        command = [sys.executable, "-c", SCRIPT.replace("FIELD", field)]
        return subprocess.check_output(command, env=environment, text=True).split()

    assert run("first") == ["0.0", "3"]
    assert run("first") == ["0.0", "0"]
    assert run("second") == ["5.0", "1"]
