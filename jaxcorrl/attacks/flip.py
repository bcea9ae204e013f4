"""Flipped rewards."""

from jax import Array

from jaxcorrl.attacks.timetable import Timetabled
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.mdp import MDP, unit_rewards


class Flip(Timetabled):
    """Turns each mean reward R into 1 - R."""

    def init(self, key: Array, mdp: MDP) -> Corruption:
        return Corruption(rewards=1 - unit_rewards(mdp))
