"""Negated rewards, as in the experiments of He, Zhou, Zhang and Gu (2022)."""

import numpy as np
from jax import Array

from jaxcorrl.attacks.timetable import Timetabled
from jaxcorrl.base import checks
from jaxcorrl.tabular.corruption import Corruption, refuse_unplayable
from jaxcorrl.tabular.mdp import MDP


class Negate(Timetabled):
    """Turns each mean reward m into -m, in the model's own units.

    The reward range must hold -m, as it does in a model with features.
    """

    def check(self, mdp: MDP) -> None:
        if not checks.is_traced(mdp):
            means, low, high = map(np.asarray, (mdp.rewards, mdp.reward_low, mdp.reward_high))
            advice = " on the learners' scale; give the model a wider reward_range, or use flip"
            refuse_unplayable("the negated mean", (-means - low) / (high - low), mdp, advice)

    def init(self, key: Array, mdp: MDP) -> Corruption:
        return Corruption(rewards=mdp.rescale(-mdp.rewards))
