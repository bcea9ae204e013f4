"""Episodes a second in a sweep, against the number of seeds."""

import contextlib
import functools
import time

from jaxcorrl.checkup.findings import Outcome, Trials
from jaxcorrl.sweeps.pools import LocalPool
from jaxcorrl.sweeps.progress import Progress
from jaxcorrl.sweeps.sweep import complete, prepare

_SEEDS = (256, 4096, 65_536, 262_144)
_MDP, _EPISODES = "riverswim:states=6,horizon=20", 10**7
_SECONDS = 3.0  # of play, at least
_BURST_SECONDS = 0.01  # within which all the tiles of a job are heard of


class _Timed(Exception):
    pass


class _Stopwatch(Progress):
    """It runs from the end of the first job, which compiles, to the end of a later one."""

    def __init__(self) -> None:
        self.first: float | None = None
        self.seconds = self.episodes = 0.0

    def advance(self, label: str, seeds: float, restored: bool = False) -> None:
        if restored:
            return
        self.first = self.first or time.monotonic()
        if (elapsed := time.monotonic() - self.first) > self.seconds + _BURST_SECONDS:
            if elapsed > _SECONDS and self.episodes:
                raise _Timed
            self.seconds = elapsed
        if self.seconds:
            self.episodes += seeds * _EPISODES


def trials(learner: str) -> Trials:
    for seeds in _SEEDS:
        yield f"{learner}; {seeds:,} seeds", functools.partial(measure, learner, seeds)


def measure(learner: str, seeds: int) -> Outcome:
    began, watch = time.monotonic(), _Stopwatch()
    fields = {"mdp": _MDP, "learners": [learner], "seeds": seeds, "engine": "scan"}
    grid = prepare(None, fields | {"episodes": _EPISODES, "records": [_EPISODES]})
    with contextlib.suppress(_Timed):
        complete(grid, None, LocalPool, watch)
    return "ok", (
        f"{watch.episodes / watch.seconds:,.0f} episodes a second over {watch.seconds:.1f} s, "
        f"after {(watch.first or began) - began:.0f} s to compile and start"
    )
