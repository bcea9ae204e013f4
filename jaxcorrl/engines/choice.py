"""Which engine plays a run."""

import math

from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.jax_settings import entry_point
from jaxcorrl.engines.arguments import AnyLearner
from jaxcorrl.engines.interface import Engine
from jaxcorrl.engines.leap import LeapEngine
from jaxcorrl.engines.measures import Measures
from jaxcorrl.engines.scan import ScanEngine
from jaxcorrl.tabular.mdp import MDP

SCAN, LEAP = ScanEngine(), LeapEngine()
_BY_NAME: dict[str, Engine] = {engine.name: engine for engine in (SCAN, LEAP)}
ENGINES = ("auto", *_BY_NAME)


def engine_named(name: str) -> Engine:
    return _BY_NAME[name]


def engine_of(state: object) -> Engine:
    """The engine that made a run's state."""
    return next(engine for engine in _BY_NAME.values() if isinstance(state, engine.state_type))


@entry_point
def choose_engine(
    engine: str,
    mdp: MDP,
    learner: AnyLearner,
    adversary: Adversary,
    episodes: int,
    measures: Measures | None = None,
) -> str:
    """Resolve "auto", and refuse an engine that cannot play the run.

    The choice rests on T and on types and shapes alone. So it is the same in a sweep, under `jit`
    or `vmap`, and for any number of seeds, and a seed can be replayed alone.
    """
    no_leap = LEAP.model_obstacle(mdp) or LEAP.obstacle(learner, adversary, measures)
    chosen: Engine
    if checks.one_of("engine", engine, ENGINES) == "auto":
        chosen = LEAP if not no_leap and _leap_is_cheaper(mdp, episodes) else SCAN
    else:
        chosen = engine_named(engine)
    if obstacle := chosen.model_obstacle(mdp) or chosen.obstacle(learner, adversary, measures):
        raise InputError(obstacle)
    if episodes > (limit := chosen.max_episodes(mdp.horizon)):
        raise InputError(
            f"episodes is {episodes:.4g}, over the {chosen.name} engine's limit of {limit:,} at "
            f"this horizon; {no_leap or 'use the leap engine'}"
        )
    chosen.check_length(mdp, adversary, episodes)
    return chosen.name


def _leap_is_cheaper(mdp: MDP, episodes: int) -> bool:
    """A rough estimate, fitted on one CPU for 64 seeds, with compilation included.

    A run has about two leaps for each doubling of its length. One leap costs as much as a few
    thousand scanned episodes, more in a larger model.
    """
    cost = 2 * math.log2(episodes + 1) * (2000 + 200 * mdp.num_states)
    return episodes > min(cost, SCAN.max_episodes(mdp.horizon))
