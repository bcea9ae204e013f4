"""How long a user waits for a short sweep. Each docstring is its table's title."""

import compileall
import io
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import jaxcorrl as jc
from benchmarks.timing import REPEATS, Row, timed

_FIRST_RELEASE = "fd16595"
_ROOT = Path(__file__).parents[2]
_LEARNER = """
import jax.numpy as jnp
import jaxcorrl as jc

class Mine(jc.Learner):
    scale: float = 1.0

    def init(self, key, spec):
        return spec, jc.Tally.of(spec)

    def act(self, state, key):
        spec, tally = state
        counts = tally.counts
        bonus = self.scale * spec.horizon / jnp.sqrt(counts.visits + {edit})
        best = jc.plan(counts.mean_transitions, counts.mean_rewards + bonus, spec.horizon, key)
        return state, best.policy

    def update(self, state, trajectory, key):
        return state[0], state[1].add(trajectory)
"""
_TASK = {"mdp": "riverswim", "horizon": 20, "adversary": "flip:reward_budget=100"}
_SHORT = _TASK | {"episodes": 2000, "seeds": 16}
_SCRIPT = f"""
import jaxcorrl as jc
from mine import Mine
print(jc.table(jc.sweep(learners=[Mine], **{_SHORT})))
"""
_COMMAND = [
    "from jaxcorrl.cli import main; main()",
    "run",
    *(f"--{k}={x}" for k, x in _SHORT.items()),
]
_MINE = [*_COMMAND, "--learner=mine.py:Mine"]
# Each job's arguments of `python -c`, whether the learner is edited first, and its exit status.
_JOBS = {
    "a script, after an edit": ([_SCRIPT], True, 0),
    "the script again": ([_SCRIPT], False, 0),
    "the command, after an edit": ([*_MINE, "--overwrite"], True, 0),
    "the command again, with --overwrite": ([*_MINE, "--overwrite"], False, 0),
    "the command again, whose folder is finished": (_MINE, False, 0),
    "the command, with an unknown name": ([*_COMMAND, "--learner=ucbv"], False, 2),
    "the command, with an unknown parameter": ([*_COMMAND, "--learner=ucbvi:scael=2"], False, 2),
    "importing JAX and xarray alone": (["import jax.numpy, xarray; xarray.DataArray(0)"], False, 0),
}


def waiting(environments: Path | None, repeats: int = 3) -> list[Row]:
    """Processor seconds of a new process: a user's learner, 16 seeds of 2,000 episodes, a table"""
    with tempfile.TemporaryDirectory() as scratch:
        folders = _releases(Path(scratch))
        times: dict[tuple[str, Path], list[float]] = {}
        for folder in folders:
            (folder / "mine.py").write_text(_LEARNER.format(edit=1))
            _seconds(folder, [*_MINE], 0)  # Each release may keep what it compiles.
        for turn in range(repeats):
            for place, (name, (arguments, is_edited, status)) in enumerate(_JOBS.items()):
                for folder in folders:
                    if is_edited:
                        edit = 2 + turn * len(_JOBS) + place
                        (folder / "mine.py").write_text(_LEARNER.format(edit=edit))
                    times.setdefault((name, folder), []).append(_seconds(folder, arguments, status))
    medians = {name: [statistics.median(times[name, x]) for x in folders] for name in _JOBS}
    return [
        {"name": name, "0.1.0": old, "now": new, "times sooner": old / new}
        for name, (old, new) in medians.items()
    ]


def shared(environments: Path | None, repeats: int = REPEATS) -> list[Row]:
    """`jc.sweep` of 400 runs under `flip` on RiverSwim, S = 6, H = 20, once it has compiled"""
    rows = []
    for learner, episodes in (("ucbvi", 2000), ("ucbvi", 20_000), ("ucbvi-phased", 1e9)):
        fields = _TASK | {"learners": [learner], "episodes": episodes}

        def seconds(cells: int, fields: dict = fields) -> float:
            grid = {"adversary.reward_budget": range(100, 100 + cells)}
            return timed(lambda: jc.sweep(**fields, seeds=400 // cells, sweep=grid).attrs)[0]

        rounds = [[seconds(cells) for cells in (1, 200)] for _ in range(1 + repeats)]
        one, many = map(statistics.median, zip(*rounds[1:], strict=True))
        times = {"one cell, s": one, "200 cells of 2 seeds, s": many, "ratio": many / one}
        rows.append({"learner": learner, "episodes": episodes} | times)
    return rows


def _releases(scratch: Path) -> list[Path]:
    """A folder with the first release's package, and one with today's, compiled as pip would."""
    old, new = scratch / "old", scratch / "new"
    packed = subprocess.check_output(["git", "archive", _FIRST_RELEASE, "jaxcorrl"], cwd=_ROOT)
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extractall(old, filter="data")
    shutil.copytree(_ROOT / "jaxcorrl", new / "jaxcorrl")
    compileall.compile_dir(scratch, quiet=1)
    return [old, new]


def _seconds(folder: Path, arguments: list[str], status: int) -> float:
    """Of `python -c`, which imports the package that lies in the folder."""
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment |= {"XDG_CACHE_HOME": str(folder / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    before = os.times()
    done = subprocess.run(
        [sys.executable, "-c", *arguments], cwd=folder, env=environment, capture_output=True
    )
    after = os.times()
    if done.returncode != status:
        raise RuntimeError(done.stderr.decode())
    return sum(after[2:4]) - sum(before[2:4])
