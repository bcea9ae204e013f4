"""A sweep that is stopped half-way and resumed, against an unbroken one."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxcorrl.checkup.findings import Outcome, Trials, verdict_of
from jaxcorrl.sweeps import folder, pools
from jaxcorrl.sweeps.sweep import play_grid, prepare
from jaxcorrl.sweeps.watching import Watcher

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
class _Interrupter(Watcher):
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


def trials() -> Trials:
    yield "interrupted and resumed", _compare


def _compare() -> Outcome:
    grid = prepare(None, EXPERIMENT)
    whole, resumed = len(grid.cells) * grid.experiment.seeds, _Interrupter()
    unbroken = play_grid(grid, None, None, pools.local_pool, Watcher())
    with tempfile.TemporaryDirectory() as out:
        with contextlib.suppress(KeyboardInterrupt):
            saved = folder.open_checkpoint(Path(out), grid)
            play_grid(grid, None, saved, _short_jobs, _Interrupter(whole / 3))
        saved = folder.open_checkpoint(Path(out), grid)
        found = play_grid(grid, None, saved, pools.local_pool, resumed)
    differing = int((found.regret != unbroken.regret).any("episode").sum())
    spent = found.reward_corruption.isel(episode=-1)
    has_own_budgets = np.allclose(spent - found.adversary_reward_budget, 0, atol=1e-3)
    return verdict_of(0 < resumed.restored < whole and not differing and has_own_budgets), (
        f"resumed at {resumed.restored / whole:.0%}; {differing} of {whole} runs differ in any "
        f"bit; {'each' if has_own_budgets else 'not each'} cell spent its own budget"
    )


@contextlib.contextmanager
def _short_jobs() -> Iterator[pools.Pool]:
    with pools.local_pool() as pool:
        yield dataclasses.replace(pool, seconds=1e-9)
