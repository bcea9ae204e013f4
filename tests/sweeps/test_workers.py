"""Sharing a node's GPUs among local workers. The GPUs are pretended, and nothing is played."""

import os
import subprocess
import sys

import pytest

from jaxcorrl.base import machines
from jaxcorrl.sweeps import pools

pytestmark = pytest.mark.slow


def test_each_worker_sees_one_of_the_gpus_that_the_job_was_given(monkeypatch):
    monkeypatch.setattr(machines.Survey, "of_a_new_process", lambda: machines.Survey("gpu", 2, []))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, GPU-ab12")
    with pools.local_cluster(2) as client:
        seen = client.run(os.getenv, "CUDA_VISIBLE_DEVICES")
    assert sorted(seen.values()) == ["3", "GPU-ab12"]
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "3, GPU-ab12"


def test_the_command_leaves_the_devices_to_its_workers(tmp_path):
    """JAX is told of a platform that does not exist, so to touch it would be an error."""
    code = (
        "import os, sys, jax; from jaxcorrl import cli; from jaxcorrl.sweeps import pools\n"
        "pools.local_cluster = lambda _: sys.exit(f'{jax.default_backend()} '"
        "+ os.environ['JAX_PLATFORMS'])\n"
        "cli.main()"
    )
    line = "run --mdp bandit --learner uniform --workers 2"
    done = subprocess.run(
        [sys.executable, "-c", code, *line.split(), "--out", tmp_path],
        env=os.environ | {"JAX_PLATFORMS": "unheard"},
        capture_output=True,
        text=True,
    )
    assert done.stderr.splitlines()[-1] == "cpu unheard"
