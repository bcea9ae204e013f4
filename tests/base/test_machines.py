"""Finding devices, and sharing them among workers. Every accelerator here is pretended."""

import sys

import jax
import pytest
from jaxlib import xla_client

import jaxcorrl as jc
from jaxcorrl.base import machines
from jaxcorrl.base.machines import Machine, Survey

SHARE, OLD_SHARE = "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"
FAILS_TO_LOAD = "def initialize(): raise RuntimeError('the driver is too old')"
FAILS_QUIETLY = """
from jax.extend.backend import register_backend_factory

def client(): raise RuntimeError('the driver is too old')
def initialize(): register_backend_factory('pretended', client, priority=500, fail_quietly=True)
"""


@pytest.fixture
def node(monkeypatch):
    def pretend(platform, count):
        monkeypatch.setattr(Survey, "of_a_new_process", lambda: Survey(platform, count, []))

    for name in ("CUDA_VISIBLE_DEVICES", SHARE, OLD_SHARE):
        monkeypatch.delenv(name, raising=False)
    return pretend


@pytest.fixture
def tpu_host(monkeypatch, choose_platforms):
    def pretend(platforms, **variables):
        choose_platforms(platforms)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return pretend


def test_each_worker_gets_one_of_the_gpus_that_the_job_was_given(node, monkeypatch):
    node("gpu", 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, GPU-ab12")
    assert machines.worker_environments(2) == [
        {"CUDA_VISIBLE_DEVICES": name} for name in ("3", "GPU-ab12")
    ]


def test_more_workers_than_gpus_share_their_memory(node):
    node("gpu", 2)
    assert machines.worker_environments(3) == [
        {"CUDA_VISIBLE_DEVICES": name, SHARE: "0.375"} for name in "010"
    ]


@pytest.mark.parametrize("name", [SHARE, OLD_SHARE])
def test_jax_reads_a_workers_part_of_the_share_that_the_user_set(node, monkeypatch, name):
    node("gpu", 1)
    monkeypatch.setenv(name, "0.9")
    environment = machines.worker_environments(3)[0]
    assert environment[SHARE] == "0.3"
    for variable, value in environment.items():
        monkeypatch.setenv(variable, value)
    assert xla_client.generate_pjrt_gpu_plugin_options()["memory_fraction"] == 0.3


def test_a_tpu_is_not_shared(node):
    node("tpu", 4)
    with pytest.raises(jc.InputError, match="leave out --workers"):
        machines.worker_environments(2)


@pytest.mark.parametrize(
    "plugin",
    [FAILS_TO_LOAD, pytest.param(FAILS_QUIETLY, marks=pytest.mark.slow)],
    ids=["loud", "quiet"],
)
def test_workers_say_why_they_fall_back_to_the_cpu(install_plugin, plugin):
    install_plugin(plugin)
    with pytest.warns(UserWarning, match="will run on the CPU: .*the driver is too old"):
        assert machines.worker_environments(2) == [{}, {}]


@pytest.mark.slow
def test_a_platform_that_was_asked_for_and_failed_is_refused_with_the_reason(
    install_plugin, monkeypatch
):
    install_plugin(FAILS_TO_LOAD)
    monkeypatch.setenv("JAX_PLATFORMS", "pretended")
    with pytest.raises(jc.InputError, match=r"cannot start.*the driver is too old"):
        machines.worker_environments(2)


@pytest.mark.slow
def test_a_plugin_that_loads_is_no_failure(install_plugin):
    install_plugin("def initialize(): pass")
    assert not [each for each in Survey.of_a_new_process().failures if "NVIDIA" not in each]


@pytest.mark.parametrize(
    "variables",
    [
        {"TPU_WORKER_HOSTNAMES": "a,b,c,d"},
        {"TPU_PROCESS_ADDRESSES": "a:1,b:1,c:1,d:1"},
        {"TPU_HOST_BOUNDS": "2,1,2"},
    ],
)
def test_a_slice_is_refused_before_jax_waits_for_its_other_hosts(tpu_host, monkeypatch, variables):
    tpu_host("tpu,cpu", **variables)
    monkeypatch.setattr(jax, "local_devices", lambda: pytest.fail("this would hang"))
    with pytest.raises(jc.InputError, match=r"one of 4 hosts.*TPU_PROCESS_BOUNDS=1,1,1"):
        Machine.here()


@pytest.mark.parametrize(
    ("platforms", "variables"),
    [
        ("tpu,cpu", {"TPU_WORKER_HOSTNAMES": "localhost"}),
        ("tpu,cpu", {"TPU_HOST_BOUNDS": "2,1,2", "TPU_PROCESS_BOUNDS": "1,1,1"}),
        ("cpu", {"TPU_WORKER_HOSTNAMES": "a,b"}),
    ],
)
def test_a_host_that_works_alone_is_accepted(tpu_host, platforms, variables):
    tpu_host(platforms, **variables)
    assert Machine.here().device_count == jax.local_device_count()


def test_a_slice_that_only_jax_knows_of_is_refused_too(monkeypatch):
    monkeypatch.setattr(jax, "process_count", lambda: 4)
    with pytest.raises(jc.InputError, match="one of 4 processes"):
        Machine.here()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has cgroups")
def test_a_limit_on_a_batch_job_is_the_hosts_memory(tmp_path, monkeypatch):
    (tmp_path / "none").write_text("max\n")
    (tmp_path / "job").write_text("123456789\n")
    files = [tmp_path / name for name in ("none", "missing", "job")]
    monkeypatch.setattr(machines, "_cgroup_limits", lambda: files)
    assert machines.host_memory() == 123456789
