"""Which engine plays a run."""

import math
from typing import Any

from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.engines.interface import Engine
from jaxcorrl.engines.leap import LeapEngine
from jaxcorrl.engines.measures import Measures
from jaxcorrl.engines.pulses import rough_pulses
from jaxcorrl.engines.scan import ScanEngine
from jaxcorrl.tabular.mdp import MDP

SCAN, LEAP = ScanEngine(), LeapEngine()
_BY_NAME: dict[str, Engine] = {engine.name: engine for engine in (SCAN, LEAP)}
ENGINES = ("auto", *_BY_NAME)


def engine_named(name: str) -> Engine:
    return _BY_NAME[name]


def engine_of(state: Any) -> Engine:
    """The engine that made a run's state."""
    for engine in _BY_NAME.values():
        if isinstance(state, engine.state_type):
            return engine
    raise InputError(f"resume must be a Run or its state, got {type(state).__name__}")


def choose_engine(
    engine: str,
    mdp: MDP,
    learner: Any,
    adversary: Adversary,
    episodes: int,
    measures: Measures | None = None,
    *,
    count_pulses: bool = True,
) -> str:
    """Resolve "auto", and refuse an engine that cannot play the run.

    The choice never depends on the number of seeds, so a seed can be replayed alone. A caller that
    may be traced turns `count_pulses` off, and the choice then rests on types and shapes alone.
    """
    no_leap = LEAP.obstacle(learner, adversary, measures)
    chosen: Engine
    if checks.one_of("engine", engine, ENGINES) == "auto":
        pulses = rough_pulses(mdp, adversary, episodes) if count_pulses and not no_leap else 0
        chosen = LEAP if not no_leap and _leap_is_cheaper(mdp, pulses, episodes) else SCAN
    else:
        chosen = engine_named(engine)
    if obstacle := chosen.obstacle(learner, adversary, measures):
        raise InputError(obstacle)
    if episodes > (limit := chosen.max_episodes(mdp.horizon)):
        raise InputError(
            f"episodes is {episodes:.4g}, over the {chosen.name} engine's limit of {limit:,} at "
            f"this horizon; {no_leap or 'use the leap engine'}"
        )
    chosen.check_length(mdp, adversary, episodes)
    return chosen.name


def _leap_is_cheaper(mdp: MDP, pulses: float, episodes: int) -> bool:
    """A rough estimate, fitted on one CPU for 64 seeds, with compilation included.

    A run has about two leaps for each doubling of its length and for each pulse of the attack.
    One leap costs as much as a few thousand scanned episodes, more in a larger model.
    """
    leaps = 2 * (math.log2(episodes + 1) + pulses)
    return episodes > leaps * (2000 + 200 * mdp.num_states) or episodes > SCAN.max_episodes(
        mdp.horizon
    )
