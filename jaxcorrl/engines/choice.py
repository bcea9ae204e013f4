"""Which engine plays a run."""

import math
from typing import Any

import jax

from jaxcorrl.attacks.contract import Adversary, is_oblivious
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.engines import scan
from jaxcorrl.learners.contract import is_phased
from jaxcorrl.tabular.mdp import MDP

ENGINES = ("auto", "scan", "leap")


def why_no_leap(learner: Any, adversary: Adversary) -> str | None:
    """Why the leap engine cannot serve, or None if it can."""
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
    if jax.default_backend() == "tpu":
        return "the leap engine needs float64, which a TPU lacks; run it with JAX_PLATFORMS=cpu"
    return None


def choose_engine(engine: str, mdp: MDP, learner: Any, adversary: Adversary, episodes: int) -> str:
    """Resolve "auto", and refuse an engine that cannot play the run.

    The choice never depends on the number of seeds, so a seed can be replayed alone.
    """
    obstacle = why_no_leap(learner, adversary)
    if checks.one_of("engine", engine, ENGINES) == "auto":
        engine = (
            "leap" if obstacle is None and _leap_is_cheaper(mdp, adversary, episodes) else "scan"
        )
    if engine == "leap" and obstacle:
        raise InputError(obstacle)
    if engine == "scan" and episodes * mdp.horizon > scan.MAX_STEPS:
        advice = obstacle or "use the leap engine"
        raise InputError(
            f"episodes is {episodes:.4g}, over the scan engine's limit of "
            f"{scan.MAX_STEPS // mdp.horizon:,} at this horizon; {advice}"
        )
    return engine


def _leap_is_cheaper(mdp: MDP, adversary: Adversary, episodes: int) -> bool:
    """A rough estimate, fitted on one CPU for 64 seeds, with compilation included.

    A run has about two leaps for each doubling of its length and for each pulse of the attack.
    One leap costs as much as a few thousand scanned episodes, more in a larger model.
    """
    leaps = 2 * (math.log2(episodes + 1) + adversary._pulses(episodes))
    return (
        episodes > leaps * (2000 + 200 * mdp.num_states) or episodes * mdp.horizon > scan.MAX_STEPS
    )
