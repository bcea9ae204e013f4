"""Solving a model in a program of its own, which no edit to a learner or an attack changes."""

import functools
import threading
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.base.devices import device_profile, paths_for
from jaxcorrl.engines.arguments import in_working_precision
from jaxcorrl.engines.behaviour import Code, has_users_code
from jaxcorrl.engines.task import Gaps, gap_unit
from jaxcorrl.sweeps.compiling import compile_once
from jaxcorrl.tabular.evaluation import evaluate
from jaxcorrl.tabular.gaps import solve
from jaxcorrl.tabular.mdp import MDP, in_reward_units

_lock = threading.Lock()


class Solution(NamedTuple):
    gaps: Gaps
    optimal_value: Array  # []
    uniform_value: Array  # [], of the policy that takes every action equally often


def solution_of(mdp: MDP, code: Code, device: jax.Device, sign: int = 1) -> Solution:
    """As NumPy arrays, for the rewards times `sign`. `code` is that of a cell with this model."""
    leaves, structure = jax.tree.flatten(arguments := jax.device_put((mdp, np.int32(sign)), device))
    settings = jax.enable_x64.value, device_profile().platform, device
    with _lock:
        own = code if has_users_code(mdp) else Code()
        solver = _solver(structure, tuple(map(jax.typeof, leaves)), own, *settings)
    return jax.device_get(solver(*arguments))


@functools.lru_cache(maxsize=32)
def _solver(
    structure: jax.tree_util.PyTreeDef,
    types: tuple[jax.core.ShapedArray, ...],
    code: Code,
    x64: bool,
    platform: str,
    device: jax.Device,
) -> jax.stages.Compiled:
    sharding = jax.sharding.SingleDeviceSharding(device)
    shapes = (jax.ShapeDtypeStruct(each.shape, each.dtype, sharding=sharding) for each in types)
    with jax.disable_jit(False), jax.enable_x64(x64), paths_for(platform), code.in_force():
        return compile_once(_solution.trace(*structure.unflatten(shapes)), [device])


@jax.jit
def _solution(mdp: MDP, sign: Array) -> Solution:
    mdp = in_reward_units(in_working_precision(mdp), sign)
    unit = gap_unit(mdp)
    values, gaps = solve(in_reward_units(mdp, unit))
    uniform = evaluate(mdp, jnp.full_like(gaps, 1 / mdp.num_actions))
    return Solution(Gaps(gaps, unit), unit * jnp.sum(mdp.start * values), uniform)
