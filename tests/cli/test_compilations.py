"""Commands keep their compiled programs for one another."""

import os
import subprocess
import sys

import pytest

# The command is given a small program of its own, since a sweep's would be slow.
CODE = """
from jaxcorrl import cli

@cli.app.command()
def double():
    import jax
    print(jax.jit(lambda x: 2 * x)(21))

cli.main()
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it moves the user's cache as Linux does")
def test_a_damaged_compilation_costs_only_time(tmp_path):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    del environment["JAX_COMPILATION_CACHE_DIR"]

    def notes():
        done = subprocess.run(
            [sys.executable, "-c", CODE, "double"], env=environment, capture_output=True, text=True
        )
        assert (done.returncode, done.stdout) == (0, "42\n")
        assert "Traceback" not in done.stderr
        return [line for line in done.stderr.splitlines() if line.startswith("note: ")]

    assert not notes()
    [entry] = tmp_path.glob("jaxcorrl/*lambda*-cache")
    whole = entry.read_bytes()
    for damaged in (whole[:100], whole[:200] + bytes([whole[200] ^ 1]) + whole[201:]):
        entry.write_bytes(damaged)
        assert len(notes()) == 1
