"""The built-in attacks and their contract. Users reach them as `jaxcorrl.adversaries`.

An attack that is exported here is known everywhere: in that module, by its name, and to the tests.
"""

import re
from collections.abc import Callable

from jaxcorrl.attacks.action_poisoning import ActionPoisoning, StepActionPoisoning
from jaxcorrl.attacks.ambush import Ambush
from jaxcorrl.attacks.composite import Sequence, Together
from jaxcorrl.attacks.contaminate import Contaminate
from jaxcorrl.attacks.demote import Demote
from jaxcorrl.attacks.flip import Flip
from jaxcorrl.attacks.hide import Hide
from jaxcorrl.attacks.least_cost import TeachCheapest
from jaxcorrl.attacks.negate import Negate
from jaxcorrl.attacks.none import NoAdversary
from jaxcorrl.attacks.observation_free import ObservationFree
from jaxcorrl.attacks.push_down import PushDown
from jaxcorrl.attacks.scheduled import Scheduled
from jaxcorrl.attacks.staged import Staged
from jaxcorrl.attacks.stall import Stall
from jaxcorrl.attacks.swap_actions import SwapActions
from jaxcorrl.attacks.teach import Teach
from jaxcorrl.attacks.trained import Trained

__all__ = [
    "ActionPoisoning",
    "Ambush",
    "Contaminate",
    "Demote",
    "Flip",
    "Hide",
    "Negate",
    "NoAdversary",
    "ObservationFree",
    "PushDown",
    "Scheduled",
    "Sequence",
    "Staged",
    "Stall",
    "StepActionPoisoning",
    "SwapActions",
    "Teach",
    "TeachCheapest",
    "Together",
    "Trained",
]

_OTHER_NAMES = {"NoAdversary": "none", "StepActionPoisoning": "action-poisoning-step"}


def _name_of(kind: str) -> str:
    """An attack's name in a sweep: `TeachCheapest` is "teach-cheapest"."""
    return _OTHER_NAMES.get(kind, re.sub(r"\B(?=[A-Z])", "-", kind).lower())


ATTACKS: dict[str, Callable] = {_name_of(kind): globals()[kind] for kind in __all__}
