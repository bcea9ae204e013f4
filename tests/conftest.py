import functools
import gc
import itertools
import os
import re
import sys
import tempfile
import threading
import time
from pathlib import Path

import jax
import pytest

from jaxcorrl import cli

# Two passes that only move work about take a sixth of a compilation, and XLA's older code generator
# is twice as fast. Set XLA_FLAGS to "" to test with the defaults.
QUICK = "--xla_disable_hlo_passes=while-loop-invariant-code-motion,cpu-parallel-task-assigner"
if jax.__version_info__ < (0, 11):
    QUICK += " --xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
os.environ.setdefault("XLA_FLAGS", QUICK)
# Tracing makes many objects and records where each came from, which takes a sixth of the time.
gc.set_threshold(200_000, 50, 100)
jax.config.update("jax_traceback_in_locations_limit", 0)

jax.config.update("jax_numpy_rank_promotion", "raise")


def reuse_mlir_contexts():
    """Making one takes a third of the time to lower a small program. Later JAX reuses them too."""
    from jax._src.interpreters import mlir

    make, calls = mlir.make_ir_context, itertools.count()
    context_for = functools.lru_cache(maxsize=8)(lambda thread, turn: make())
    mlir.make_ir_context = lambda: context_for(threading.get_ident(), next(calls) // 50)


if jax.__version_info__ < (0, 11):
    reuse_mlir_contexts()


def pytest_configure(config):
    """All workers, and the commands that tests start, share compilations on disk.

    The folder is new for each run, unless JAX_COMPILATION_CACHE_DIR names one. Workers start after
    this, and so inherit it.
    """
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="jaxcorrl-compiled-")
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(autouse=True)
def compile_quickly(request):
    """Most tests run for less time than optimising their code would take."""
    jax.config.update(
        "jax_disable_most_optimizations", not request.node.get_closest_marker("optimised")
    )


@pytest.fixture(autouse=True)
def release_compiled_programs():
    """Linux lets a process map 65,530 pieces of memory, and every compiled kernel takes some.

    Until that is near, programs stay traced for later tests. A very short test compiles too little
    to be worth the count.
    """
    began, maps = time.monotonic(), Path("/proc/self/maps")
    yield
    if time.monotonic() - began > 0.1 and maps.exists() and maps.read_bytes().count(b"\n") > 35_000:
        jax.clear_caches()


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Run the command in this process, and return its status, output and errors."""

    def run(line, *more):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["jaxcorrl", *line.split(), *more])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        output, errors = capsys.readouterr()
        # JAX says this when it meets a compilation that the other worker is still writing.
        errors = re.sub(r"note: Error reading persistent compilation cache.*\n", "", errors)
        return stopped.value.code or 0, output, errors

    return run


@pytest.fixture
def install_plugin(monkeypatch, tmp_path_factory):
    """Give new processes a JAX plugin with this source, and let JAX choose its platform."""

    def install(source):
        folder = tmp_path_factory.mktemp("plugin")
        (folder / "jax_plugins").mkdir()
        (folder / "jax_plugins/pretended.py").write_text(source)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        monkeypatch.delenv("JAX_PLATFORMS", raising=False)

    return install


@pytest.fixture
def choose_platforms():
    """Pretend that JAX started under a value of JAX_PLATFORMS. Its real devices stay."""
    jax.devices()
    before = jax.config.values["jax_platforms"]
    yield functools.partial(jax.config.update, "jax_platforms")
    jax.config.update("jax_platforms", before)
