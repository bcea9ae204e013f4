"""What XLA's GPU compiler makes of a run, for an H100 that need not be there. It shows no speed.

It needs `pip install ".[cuda]"` in the clone, and JAX_PLATFORMS=cpu where there is no GPU.
"""

import functools
import math
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import jax
from jax.experimental import topologies

import jaxcorrl as jc
from benchmarks.timing import Row, timed

# The chip's published figures, as a GpuTargetConfigProto.
_CHIP = """
gpu_device_info {
  cuda_compute_capability { major: 9 }
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  device_memory_size: 84942979072  memory_bandwidth: 3352320000000  l2_cache_size: 52428800
}
platform_name: "CUDA"
dnn_version_info { major: 9 }
device_description_str: "H100"
"""
_COMPUTATION = re.compile(r"^(?:ENTRY )?(%[\w.-]+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_INSTRUCTION = re.compile(r"\s*(?:ROOT )?(%[\w.-]+) = (.*?) ([a-z][\w-]*)\((.*?)\)(.*)")
_NAME = re.compile(r"%[\w.-]+")
_KERNELS = ("fusion", "custom-call", "copy", "sort", "scatter")
_PARTIAL_READS = ("slice", "dynamic-slice", "gather")
_UPDATES = {"dynamic-update-slice": 1, "scatter": 2}  # and which operand is written in place


class Instruction(NamedTuple):
    name: str
    size: int  # of its results, in bytes
    operation: str
    operands: list[str]
    attributes: str


Program = dict[str, dict[str, Instruction]]  # by computation, and by name


def h100(environments: Path | None) -> list[Row]:
    """Programs for an H100, with the default records. Counts are for an episode between plans"""
    river, taxi = jc.mdps.riverswim(6, 20), jc.mdps.from_gymnasium("Taxi-v4", 30)
    learners = jc.learners
    return [
        _row("ucbvi, RiverSwim", river, learners.UCBVI(), 65_536),
        _row("ucbvi-phased, RiverSwim", river, learners.UCBVIPhased(), 65_536),
        _row("barbar-rl, RiverSwim", river, learners.BarbarRL(policies="stationary"), 65_536),
        _row("barbar-rl-cover, RiverSwim", river, learners.BarbarRLCover(), 65_536),
        _row("ucbvi, Taxi", taxi, learners.UCBVI(), 4096),
    ]


def _row(name: str, mdp: jc.MDP, learner: jc.Learner | jc.PhasedLearner, seeds: int) -> Row:
    def one_seed(key: jax.Array, mdp: jc.MDP) -> jax.Array:
        return jc.simulate(key, mdp, learner, episodes=10_000, engine="scan").regret

    chip = topologies.get_topology_desc("h100", "cuda", target_config=_CHIP, topology="1x1x1")
    place = jax.sharding.SingleDeviceSharding(chip.devices[0])
    shapes = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=place),
        (jax.random.split(jax.random.key(0), seeds), mdp),
    )
    with jc.testing.paths_for("gpu"):
        run = jax.jit(jax.vmap(one_seed, (0, None)))
        seconds, compiled = timed(lambda: run.lower(*shapes).compile())
    episode = episode_costs(parse(compiled.as_text()))
    return {
        "name": name,
        "seeds": seeds,
        "compilation, s": seconds,
        "kernels": episode["kernels"],
        "MB moved": episode["bytes"] / 1e6,
        "waits for the host": episode["waits"],
        "temporary MB": compiled.memory_analysis().temp_size_in_bytes / 1e6,
    }


def parse(text: str) -> Program:
    def instruction(name: str, shape: str, operation: str, operands: str, rest: str) -> Instruction:
        size = sum(
            int(bits or 8) // 8 * math.prod(int(each) for each in axes.split(",") if each)
            for bits, axes in re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", shape)
        )
        return Instruction(name, size, operation, _NAME.findall(operands), rest)

    lines = {
        name: map(_INSTRUCTION.match, body.splitlines())
        for name, body in _COMPUTATION.findall(text)
    }
    return {name: {m[1]: instruction(*m.groups()) for m in own if m} for name, own in lines.items()}


def episode_costs(program: Program) -> Counter:
    """Those of one trip of the engine's loop over episodes."""
    loop = next(
        each
        for computation in program.values()
        for each in computation.values()
        if each.operation == "while"
        and re.search(r'op_name="[^"]*episodes/while"', each.attributes)
    )
    return _trip(program, loop) + Counter(waits=int(_trips(loop) is None))


def _trips(loop: Instruction) -> int | None:
    """None if the host must ask the device after each."""
    known = re.search(r'known_trip_count":\{"n":"(\d+)"', loop.attributes)
    return int(known[1]) if known else None


def _trip(program: Program, loop: Instruction) -> Counter:
    parts = re.findall(r"(?:body|condition)=(%[\w.-]+)", loop.attributes)
    return sum((_costs(program, name) for name in parts[_trips(loop) is not None :]), Counter())


def _costs(program: Program, name: str) -> Counter:
    """A loop of unknown length counts once, and a branch as its dearest side."""
    total = Counter()
    for each in program[name].values():
        if each.operation == "while":
            trips = _trips(each)
            total += Counter({key: n * (trips or 1) for key, n in _trip(program, each).items()})
            total["waits"] += trips is None
        elif each.operation in ("call", "conditional"):
            called = re.findall(r"(?:to_apply|_computations?)=(\{[^}]*|%[\w.-]+)", each.attributes)
            sides = map(functools.partial(_costs, program), _NAME.findall(" ".join(called)))
            total += max(sides, key=lambda side: side["kernels"])
            total["waits"] += each.operation == "conditional"
        elif each.operation in _KERNELS:
            total += Counter(kernels=1, bytes=_bytes_moved(program, program[name], each))
    return total


def _bytes_moved(program: Program, around: dict[str, Instruction], kernel: Instruction) -> int:
    """What it reads and writes of its operands and results. Caches are ignored."""
    if not (calls := re.search(r"calls=(%[\w.-]+)", kernel.attributes)):
        return kernel.size + sum(around[name].size for name in kernel.operands)
    inside = program[calls[1]]

    def read(array: Instruction) -> int:
        touched = 0
        for user in (each for each in inside.values() if array.name in each.operands):
            if user.operation == "bitcast":
                touched += read(user)
            elif user.operands[0] != array.name:
                touched += array.size
            elif user.operation in _UPDATES:
                touched += inside[user.operands[_UPDATES[user.operation]]].size
            else:
                touched += user.size if user.operation in _PARTIAL_READS else array.size
        return min(touched, array.size)

    spared = sum(
        max(each.size - inside[each.operands[_UPDATES[each.operation]]].size, 0)
        for each in inside.values()
        if each.operation in _UPDATES
    )
    inputs = (each for each in inside.values() if each.operation == "parameter")
    return max(kernel.size - spared, 0) + sum(map(read, inputs))
