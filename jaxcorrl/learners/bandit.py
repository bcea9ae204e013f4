"""The base of the learners that serve bandits only."""

from jaxcorrl.base.errors import InputError
from jaxcorrl.learners.contract import Learner
from jaxcorrl.learners.presets import Presets
from jaxcorrl.tabular.spec import Spec


class BanditLearner(Presets, Learner):
    def check(self, spec: Spec) -> None:
        if (spec.num_states, spec.horizon) != (1, 1):
            raise InputError(
                f"{type(self).__name__} is a bandit algorithm and needs S = H = 1, but this MDP "
                f"has S = {spec.num_states} and H = {spec.horizon}; use ucbvi or ftrl-known"
            )
