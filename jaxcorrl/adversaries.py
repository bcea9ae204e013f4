"""Attacks. Each takes `measure`, and `reward_budget` and `transition_budget`, unlimited by default.

With `measure="visited"`, `sample_budget` also limits how many steps it may change.

Those with a fixed schedule also take `strength`, `start`, `stop`, `period` and `pulse`: they act
from `start` to just before `stop`, in the first `pulse` episodes of each `period`.
"""

from jaxcorrl import attacks
from jaxcorrl.attacks import *  # noqa: F403
from jaxcorrl.attacks.timetable import Timetabled
from jaxcorrl.search.search import search

__all__ = ["Timetabled", "search"]
__all__ += attacks.__all__
