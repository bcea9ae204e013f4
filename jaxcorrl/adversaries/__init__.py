"""Attacks. Each takes `reward_budget` and `transition_budget`, unlimited by default."""

from jaxcorrl.adversaries._none import NoAdversary
from jaxcorrl.adversaries._observation_free import ObservationFree
from jaxcorrl.adversaries._scheduled import Scheduled

__all__ = ["NoAdversary", "ObservationFree", "Scheduled"]
