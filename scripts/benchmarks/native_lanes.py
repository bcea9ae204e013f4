"""The main rival: `ucbvi_lanes.c`, compiled for one model by the machine's C compiler."""

import ctypes
import os
import platform
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import jaxcorrl as jc
from benchmarks.rival_inputs import confidence, payoffs

_X86 = ["-march=native", "-mprefer-vector-width=512"] if platform.machine() == "x86_64" else []
_FLAGS = ["-O3", "-fno-math-errno", "-shared", "-fPIC", *_X86]


def make_ucbvi(mdp: jc.MDP) -> Callable[[int, int], np.ndarray]:
    """Return run(seeds, episodes), which gives the mean regret of each vector of seeds."""
    mdp = mdp.with_layout("lists")
    table = mdp.table
    width = int(np.count_nonzero(np.asarray(table.weights), -1).max())
    order = np.argsort(-np.asarray(table.weights), -1, kind="stable")[..., :width]
    starts, span = np.flatnonzero(np.asarray(mdp.start)), float(mdp.reward_high - mdp.reward_low)
    if np.ptp(np.asarray(mdp.start)[starts]) > 1e-6:
        raise ValueError("the C loop needs first states that are equally likely")
    arrays = (
        np.take_along_axis(np.asarray(table.next_states, np.int32), order, -1),
        np.take_along_axis(np.asarray(table.weights, np.float32), order, -1),
        np.take_along_axis(payoffs(mdp), order, -1),
        np.asarray(mdp.rescale(mdp.rewards), np.float32),
        starts.astype(np.int32),
    )
    optimum = (float(jc.optimal_value(mdp)) - mdp.horizon * float(mdp.reward_low)) / span
    sizes = {"S": mdp.num_states, "A": mdp.num_actions, "K": width, "H": mdp.horizon}
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("ucbvi_lanes.c"), f"{folder}/ucbvi.so"
        macros = [f"-D{name}={size}" for name, size in sizes.items()]
        compiler = os.environ.get("CC", "cc")
        subprocess.run([compiler, *_FLAGS, *macros, source, "-o", built, "-lm"], check=True)
        library = ctypes.CDLL(built)
    library.ucbvi.restype, lanes = ctypes.c_double, ctypes.c_int.in_dll(library, "lanes").value

    def run(seeds: int, episodes: int) -> np.ndarray:
        doubles = map(ctypes.c_double, (optimum, confidence(mdp, episodes)))
        given = *(array.ctypes for array in arrays), len(starts), *doubles, episodes
        return span * np.array([library.ucbvi(*given, batch) for batch in range(seeds // lanes)])

    return run
