"""Sharing a node's GPUs among local workers. The GPUs are pretended, and nothing is played."""

import os
import subprocess
import sys

import pytest

import jaxcorrl as jc
from jaxcorrl.sweeps import machines, pools

FRACTION = "XLA_PYTHON_CLIENT_MEM_FRACTION"


@pytest.fixture
def node(monkeypatch):
    def pretend(platform, count):
        monkeypatch.setattr(machines, "_devices_of_a_new_process", lambda: (platform, count))

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv(FRACTION, raising=False)
    return pretend


def test_each_worker_sees_one_of_the_gpus_that_the_job_was_given(node, monkeypatch):
    node("gpu", 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, GPU-ab12")
    with pools.local_cluster(2) as client:
        seen = client.run(os.getenv, "CUDA_VISIBLE_DEVICES")
    assert sorted(seen.values()) == ["3", "GPU-ab12"]
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "3, GPU-ab12"


def test_more_workers_than_gpus_share_their_memory(node):
    node("gpu", 2)
    assert machines.worker_environments(1) == [{"CUDA_VISIBLE_DEVICES": "0"}]
    assert machines.worker_environments(3) == [
        {"CUDA_VISIBLE_DEVICES": name, FRACTION: "0.375"} for name in "010"
    ]


def test_a_tpu_is_not_shared(node):
    node("tpu", 4)
    with pytest.raises(jc.InputError, match="leave out --workers"):
        machines.worker_environments(2)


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
