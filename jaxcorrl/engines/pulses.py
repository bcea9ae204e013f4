"""How many pulses a run meets, each of which costs the leap engine two leaps."""

import math

from jaxcorrl.attacks.contract import Adversary, parts_of
from jaxcorrl.attacks.timetable import Timetabled
from jaxcorrl.base import checks


def count_pulses(attack: Adversary, episodes: float) -> float:
    if not isinstance(attack, Timetabled):
        return sum(count_pulses(part, episodes) for part in parts_of(attack))
    if checks.is_traced(attack) or float(attack.period) == float(attack.pulse):
        return 0
    budget = min(attack.reward_budget, attack.transition_budget) or math.inf
    # An episode at full strength seldom costs under a tenth.
    funded = 10 * budget / (max(attack.strength, 1e-30) * float(attack.pulse))
    return min(min(episodes, float(attack.stop)) / float(attack.period), funded)
