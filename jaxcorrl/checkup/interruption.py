"""A sweep that is stopped half-way and resumed, against an unbroken one."""

import contextlib
import dataclasses
import tempfile
from concurrent.futures import Future
from pathlib import Path

import jax
import numpy as np

from jaxcorrl.base.devices import sums_are_repeatable
from jaxcorrl.checkup.findings import Outcome, Trials, verdict_of
from jaxcorrl.sweeps.pools import LocalPool
from jaxcorrl.sweeps.progress import Progress
from jaxcorrl.sweeps.store import Store
from jaxcorrl.sweeps.sweep import complete, prepare
from jaxcorrl.sweeps.tiles import Job

_BUDGETS = [0, 10, 30, 100]
# Rewards that are not whole numbers show whether sums are made in a repeatable order.
EXPERIMENT = {
    "mdp": "riverswim:states=3,small_reward=0.1,horizon=4",
    "learners": ["ucbvi"],
    "adversary": "flip",
    "episodes": 5000,
    "seeds": 64,
    "sweep": {"adversary.reward_budget": _BUDGETS},
}


@dataclasses.dataclass
class _Interrupter(Progress):
    stop_at: float = np.inf
    restored: float = 0
    played: float = 0

    def advance(self, label: str, seeds: float, restored: bool = False) -> None:
        if restored:
            self.restored += seeds
            return
        self.played += seeds
        if self.played >= self.stop_at:
            self.stop_at = np.inf
            raise KeyboardInterrupt


class _ShortJobs(LocalPool):
    def play(self, worker: str | None, job: Job) -> Future:
        return super().play(worker, dataclasses.replace(job, seconds=1e-9))


def trials() -> Trials:
    yield "interrupted and resumed", _compare


def _compare() -> Outcome:
    grid = prepare(None, EXPERIMENT)
    whole, resumed = len(grid.cells) * grid.experiment.seeds, _Interrupter()
    unbroken = complete(grid, None, LocalPool, Progress())
    with tempfile.TemporaryDirectory() as out:
        with contextlib.suppress(KeyboardInterrupt):
            complete(grid, Store(Path(out)), _ShortJobs, _Interrupter(whole / 3))
        found = complete(grid, Store(Path(out)), LocalPool, resumed)
    differing = int((found.regret != unbroken.regret).any("episode").sum())
    # Where sums are not repeatable, rounding may break a tie the other way in some seeds.
    shifts = (found.regret - unbroken.regret).isel(episode=-1).values.ravel()
    is_near = abs(shifts.mean()) <= 4 * shifts.std() / np.sqrt(shifts.size)
    agrees = not differing if sums_are_repeatable(jax.local_devices()[0]) else is_near
    spent = found.reward_corruption.isel(episode=-1)
    has_own_budgets = np.allclose(spent - found.adversary_reward_budget, 0, atol=1e-3)
    return verdict_of(0 < resumed.restored < whole and agrees and has_own_budgets), (
        f"resumed at {resumed.restored / whole:.0%}; {differing} of {whole} runs differ in any "
        f"bit; {'each' if has_own_budgets else 'not each'} cell spent its own budget"
    )
