"""Attacks. Each takes `reward_budget` and `transition_budget`, unlimited by default.

Those with a fixed schedule also take `strength`, `start`, `stop`, `period` and `pulse`: they act
from `start` to just before `stop`, in the first `pulse` episodes of each `period`.
"""

from typing import TYPE_CHECKING, Any

from jaxcorrl.adversaries._action_poisoning import ActionPoisoning
from jaxcorrl.adversaries._composite import Sequence, Together
from jaxcorrl.adversaries._demote import Demote
from jaxcorrl.adversaries._flip import Flip
from jaxcorrl.adversaries._hide import Hide
from jaxcorrl.adversaries._none import NoAdversary
from jaxcorrl.adversaries._observation_free import ObservationFree
from jaxcorrl.adversaries._scheduled import Scheduled
from jaxcorrl.adversaries._stall import Stall
from jaxcorrl.adversaries._swap_actions import SwapActions
from jaxcorrl.adversaries._teach import Teach
from jaxcorrl.adversaries._trained import Trained

if TYPE_CHECKING:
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
    "Together",
    "Trained",
    "search",
]


def __getattr__(name: str) -> Any:
    """The search is built on the engines, which import this package, so it loads on first use."""
    if name != "search":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from jaxcorrl.search.search import search

    return search
