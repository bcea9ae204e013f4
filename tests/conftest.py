import gc
import os
import sys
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


@pytest.fixture(autouse=True, scope="session")
def compilation_cache(tmp_path_factory):
    """Commands that the tests start share their compilations, and leave the user's cache alone."""
    folder = str(tmp_path_factory.mktemp("compiled"))
    jax.config.update("jax_enable_compilation_cache", False)
    jax.config.update("jax_compilation_cache_dir", folder)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


@pytest.fixture(autouse=True)
def compile_quickly(request):
    """Most tests run for less time than optimising their code would take."""
    jax.config.update(
        "jax_disable_most_optimizations", not request.node.get_closest_marker("optimised")
    )


@pytest.fixture(autouse=True, scope="module")
def release_compiled_programs():
    """A process may map only so many pieces of memory, and every compiled kernel takes some."""
    yield
    jax.clear_caches()


@pytest.fixture(autouse=True)
def release_them_sooner_if_needed():
    """Linux allows 65,530, and one file's programs may come near that."""
    yield
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 40_000:
        jax.clear_caches()


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Run the command in this process, and return its status, output and errors."""

    def run(line, *more):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["jaxcorrl", *line.split(), *more])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code or 0, *capsys.readouterr()

    return run
