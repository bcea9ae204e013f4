"""What JAX runs on, and running the same function there and on the CPU."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from rich.filesize import decimal

from jaxcorrl.base.devices import backend, paths_for
from jaxcorrl.checkup.findings import Outcome, Trials, verdict_of
from jaxcorrl.sweeps.machines import Machine


def trials() -> Trials:
    yield "found", _found
    yield "each one computes", _each_computes


def on_device_and_cpu(function: Callable, *arguments: Any) -> tuple[Any, Any]:
    """The CPU takes its own code paths."""

    def on(device: Any) -> Any:
        with jax.default_device(device):
            return jax.device_get(jax.jit(function)(*jax.device_put(arguments, device)))

    found = on(jax.local_devices()[0])
    with paths_for("cpu"):
        return found, on(jax.local_devices(backend="cpu")[0])


def _found() -> Outcome:
    machine = Machine.here()
    found = f"{machine.devices} x {machine.kind}, {decimal(machine.memory)}; {backend()} code paths"
    if machine.is_cpu:
        return "skipped", f"NO ACCELERATOR, so all that follows ran on the CPU: {found}"
    return "ok", f"{found}; {jax.local_devices()[0].client.platform_version}"


def _each_computes() -> Outcome:
    sums = [int(jnp.arange(100, device=device).sum()) for device in jax.local_devices()]
    return verdict_of(set(sums) == {4950}), f"0 + ... + 99 = {', '.join(map(str, sums))}"
