"""Flipped rewards."""

from jax import Array

from jaxcorrl.attacks.timetable import Timetabled
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.mdp import MDP, unit_range, unit_rewards


class Flip(Timetabled):
    """Turns each mean reward R into 1 - R: it mirrors R in the middle of the reward range."""

    def init(self, key: Array, mdp: MDP) -> Corruption:
        return Corruption(rewards=sum(unit_range(mdp)) - unit_rewards(mdp))
