"""Which engine plays a run."""

import math
from typing import Any

from jaxcorrl import _checks as checks
from jaxcorrl._checks import InputError
from jaxcorrl.adversaries._contract import Adversary, is_oblivious
from jaxcorrl.engines import scan
from jaxcorrl.learners._contract import is_phased
from jaxcorrl.tabular.mdp import MDP

ENGINES = ("auto", "scan", "leap")


def why_no_leap(learner: Any, adversary: Adversary) -> str | None:
    """Why leaping would not have the protocol's law, or None if it would."""
    if not is_phased(learner):
        return (
            f"{type(learner).__name__} chooses a policy in every episode, and the leap engine "
            "needs a phased learner, such as ucbvi-phased or barbar-rl-cover"
        )
    if not is_oblivious(adversary):
        return (
            f"{type(adversary).__name__} may adapt to history, and the leap engine needs an "
            "adversary with a fixed schedule, one that defines next_change"
        )
    return None


def choose_engine(engine: str, mdp: MDP, learner: Any, adversary: Adversary, episodes: int) -> str:
    """Resolve "auto", and refuse an engine that cannot play the run.

    The choice never depends on the number of seeds, so a seed can be replayed alone.
    """
    obstacle = why_no_leap(learner, adversary)
    if checks.one_of("engine", engine, ENGINES) == "auto":
        engine = "leap" if obstacle is None and _leap_is_cheaper(mdp, episodes) else "scan"
    if engine == "leap" and obstacle:
        raise InputError(obstacle)
    if engine == "scan" and episodes * mdp.horizon > scan.MAX_STEPS:
        advice = obstacle or "use the leap engine"
        raise InputError(
            f"episodes is {episodes:.4g}, over the scan engine's limit of "
            f"{scan.MAX_STEPS // mdp.horizon:,} at this horizon; {advice}"
        )
    return engine


def _leap_is_cheaper(mdp: MDP, episodes: int) -> bool:
    """Compare the work for one step of one seed, in units of a step of the scan engine.

    A run has a few leaps for each doubling of its length, and a leap draws for every state under
    about as many policies as there are states.
    """
    leaps = 2 * math.log2(episodes + 1)
    per_leap = 2000 + 100 * mdp.num_states**2
    return episodes > leaps * per_leap or episodes * mdp.horizon > scan.MAX_STEPS
