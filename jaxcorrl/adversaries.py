"""Attacks. Each takes `reward_budget` and `transition_budget`, unlimited by default.

Those with a fixed schedule also take `strength`, `start`, `stop`, `period` and `pulse`: they act
from `start` to just before `stop`, in the first `pulse` episodes of each `period`.
"""

from jaxcorrl.attacks import (
    ActionPoisoning,
    Demote,
    Flip,
    Hide,
    NoAdversary,
    ObservationFree,
    Scheduled,
    Sequence,
    Stall,
    SwapActions,
    Teach,
    Together,
    Trained,
)
from jaxcorrl.attacks.timetable import Timetabled
from jaxcorrl.search.search import search

__all__ = [
    "ActionPoisoning",
    "Demote",
    "Flip",
    "Hide",
    "NoAdversary",
    "ObservationFree",
    "Scheduled",
    "Sequence",
    "Stall",
    "SwapActions",
    "Teach",
    "Timetabled",
    "Together",
    "Trained",
    "search",
]
