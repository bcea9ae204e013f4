"""What JAX runs on, and running the same function there and on the CPU."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from rich.filesize import decimal

from jaxcorrl.base.devices import compiler_options, host_device, on_host
from jaxcorrl.base.machines import Machine, Survey
from jaxcorrl.checkup.findings import Outcome, Trials, verdict_of

Result = TypeVar("Result")


def trials() -> Trials:
    yield "JAX starts", _starts  # It comes first, since JAX logs its failures only once.
    yield "found", _found
    yield "each one computes", _each_computes
    yield "the host's CPU", _has_host
    yield "seeds stay apart", _seeds_stay_apart


def on_device_and_cpu(function: Callable[..., Result], *arguments: object) -> tuple[Result, Result]:
    """The function's results on the first device, and on the CPU with a CPU's code paths."""

    def on(device: jax.Device) -> Result:
        program = jax.jit(function, compiler_options=compiler_options(device))
        return jax.device_get(program(*jax.device_put(arguments, device)))

    with on_host("the comparison"):
        expected = on(host_device("the comparison"))
    return on(jax.local_devices()[0]), expected


def _starts() -> Outcome:
    survey = Survey.here()
    if survey.failures:
        return "FAILED", f"it took the {survey.platform.upper()}: {' '.join(survey.failures)}"
    return "ok", "no plugin failed"


def _found() -> Outcome:
    machine = Machine.here()
    found = (
        f"{machine.device_count} x {machine.kind}, {decimal(machine.memory)}; "
        f"{machine.profile.platform} code paths"
    )
    if machine.is_cpu:
        return "skipped", f"NO ACCELERATOR, so all that follows ran on the CPU: {found}"
    return "ok", f"{found}; {jax.local_devices()[0].client.platform_version}"


def _each_computes() -> Outcome:
    sums = [int(jnp.arange(100, device=device).sum()) for device in jax.local_devices()]
    return verdict_of(set(sums) == {4950}), f"0 + ... + 99 = {', '.join(map(str, sums))}"


def _has_host() -> Outcome:
    return "ok", f"JAX has it as {host_device('this check, like a run in float64 on a TPU,')}"


def _add_or_drop(table: Array, indices: Array, amounts: Array) -> Array:
    return table.at[indices].add(amounts, mode="drop")


def _seeds_stay_apart() -> Outcome:
    """The first seed adds 100 past the end of its row, which must not reach the second seed's."""
    tables, indices = np.zeros((2, 3), np.float32), np.array([[3, 1], [0, 2]], np.int32)
    amounts, right = np.array([[100, 1], [1, 1]], np.float32), [[0, 1, 0], [1, 0, 1]]
    for place, options, advice in (
        ("a sweep", compiler_options(jax.local_devices()[0]), "please report this"),
        ("your own jit", {}, "take the options for determinism out of XLA_FLAGS, or upgrade JAX"),
    ):
        program = jax.jit(jax.vmap(_add_or_drop), compiler_options=options)
        if (found := program(tables, indices, amounts).tolist()) != right:
            return "FAILED", f"in {place}, a sum under vmap is {found}, not {right}; {advice}"
    return "ok", "an update past the end of a seed's table is dropped"
