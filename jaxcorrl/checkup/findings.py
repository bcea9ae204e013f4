"""What a step of the check is, and what it finds."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Literal

Verdict = Literal["ok", "FAILED", "skipped"]
Outcome = tuple[Verdict, str]
Trials = Iterator[tuple[str, Callable[[], Outcome]]]  # what a step yields, each by its name


@dataclasses.dataclass(frozen=True)
class Finding:
    step: str
    trial: str
    verdict: Verdict
    detail: str


@dataclasses.dataclass(frozen=True)
class Step:
    module: str  # whose function `trials` it calls
    arguments: tuple[str, ...]
    share: float  # of the time that is left, at most
    may_stop_early: bool = False  # whether it has passed if time runs out after one trial


STEPS = {
    "devices": Step("devices", (), 0.2),
    "exact": Step("exact", (), 0.3),
    "engines": Step("engines", (), 0.65),
    "sweep": Step("interruption", (), 0.5),
    "ucbvi": Step("speed", ("ucbvi",), 0.45, may_stop_early=True),
    "barbar-rl": Step("speed", ("barbar-rl-cover",), 1, may_stop_early=True),
}


def verdict_of(has_passed: object) -> Verdict:
    return "ok" if has_passed else "FAILED"
