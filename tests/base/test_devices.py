"""What programs ask of each kind of device. Every accelerator here is pretended."""

import types

import jax
import pytest

import jaxcorrl as jc
from jaxcorrl.base import devices
from jaxcorrl.base.machines import Machine

A_GPU = types.SimpleNamespace(platform="gpu")
ORDERED = "xla_gpu_exclude_nondeterministic_ops"


@pytest.mark.parametrize("version", [(0, 10, 2), (0, 11, 2), (0, 12, 0)])
def test_scatters_are_not_sorted_where_that_mixes_seeds(monkeypatch, version):
    """The options must say so, to prevail over flags that ask for it."""
    monkeypatch.setattr(jax, "__version_info__", version)
    monkeypatch.setenv("XLA_FLAGS", f"--{ORDERED}=true --xla_gpu_deterministic_ops=true")
    assert devices.compiler_options(A_GPU) == {ORDERED: False, "xla_gpu_deterministic_ops": False}
    assert not devices.sums_are_repeatable(A_GPU)


@pytest.mark.parametrize(("flags", "is_ordered"), [("", True), (f"--{ORDERED}=false", False)])
def test_a_later_jax_has_repeatable_sums_unless_they_are_declined(monkeypatch, flags, is_ordered):
    monkeypatch.setattr(jax, "__version_info__", (0, 12, 1))
    monkeypatch.setenv("XLA_FLAGS", flags)
    assert devices.compiler_options(A_GPU) == {ORDERED: is_ordered}
    assert devices.sums_are_repeatable(A_GPU) == is_ordered


def test_xla_knows_the_options_and_a_cpu_needs_none():
    cpu = devices.host_device("the test")
    with devices.paths_for("cpu"):
        assert devices.compiler_options(cpu) == {}
    with devices.paths_for("gpu"):
        assert jax.jit(lambda x: x + 1, compiler_options=devices.compiler_options(cpu))(1) == 2


@pytest.mark.parametrize("platforms", ["tpu", "cuda"])
def test_a_missing_cpu_is_noticed_only_when_needed_and_says_what_to_set(
    monkeypatch, choose_platforms, platforms
):
    def local_devices(backend=None):
        raise RuntimeError(f"Unknown backend {backend}")

    monkeypatch.setattr(jax, "local_devices", local_devices)
    choose_platforms(platforms)
    assert Machine.host().profile.has_float64
    with pytest.raises(jc.InputError, match=f"set JAX_PLATFORMS={platforms},cpu$"):
        devices.host_device("the test")


def test_the_host_of_a_tpu_has_float64():
    with devices.paths_for("tpu"):
        assert "FTRL needs float64" in devices.float64_obstacle("FTRL")
        with devices.on_host("FTRL"):
            assert devices.float64_obstacle("FTRL") is None
            assert jax.default_device.value.platform == "cpu"


@pytest.mark.parametrize(("platform", "steps"), [("cpu", [1, 1, 1]), ("gpu", [1, 32, 8])])
def test_only_an_accelerator_unrolls_an_episode(platform, steps):
    with jc.testing.paths_for(platform):
        assert [devices.steps_to_unroll(horizon) for horizon in (1, 32, 33)] == steps


def test_paths_that_do_not_exist_are_refused():
    with pytest.raises(jc.InputError, match="unknown platform 'cuda'"):
        jc.testing.paths_for("cuda")
