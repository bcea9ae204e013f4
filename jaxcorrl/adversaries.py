"""Attacks. Each takes `measure`, and `reward_budget` and `transition_budget`, unlimited by default.

Those with a fixed schedule also take `strength`, `start`, `stop`, `period` and `pulse`: they act
from `start` to just before `stop`, in the first `pulse` episodes of each `period`.
"""

from jaxcorrl.attacks import (
    ActionPoisoning,
    Ambush,
    Demote,
    Flip,
    Hide,
    NoAdversary,
    ObservationFree,
    PushDown,
    Scheduled,
    Sequence,
    Stall,
    StepActionPoisoning,
    SwapActions,
    Teach,
    TeachCheapest,
    Together,
    Trained,
)
from jaxcorrl.attacks.timetable import Timetabled
from jaxcorrl.search.search import search

__all__ = [
    "ActionPoisoning",
    "Ambush",
    "Demote",
    "Flip",
    "Hide",
    "NoAdversary",
    "ObservationFree",
    "PushDown",
    "Scheduled",
    "Sequence",
    "Stall",
    "StepActionPoisoning",
    "SwapActions",
    "Teach",
    "TeachCheapest",
    "Timetabled",
    "Together",
    "Trained",
    "search",
]
