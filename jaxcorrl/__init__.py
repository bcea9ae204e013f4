"""Episodic tabular reinforcement learning under adversarial corruption, in JAX.

The names in `__all__`, here and in `mdps`, `learners` and `adversaries`, are the public interface.
"""

from importlib.metadata import version

from jaxcorrl import adversaries, learners, mdps, testing
from jaxcorrl._pytree import static
from jaxcorrl.adversaries._contract import Adversary
from jaxcorrl.engines.estimates import Estimates, estall, reward_free
from jaxcorrl.engines.simulate import Run, simulate
from jaxcorrl.learners._contract import Learner, Phase, PhasedLearner, Spec
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.counts import Counts, Tally
from jaxcorrl.tabular.evaluation import evaluate, occupancy, policy_gaps
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.planning import Plan, optimal_value, plan
from jaxcorrl.tabular.policies import policy_set
from jaxcorrl.tabular.rollout import Trajectory, rollout

__version__ = version("jaxcorrl")

__all__ = [
    "MDP",
    "Adversary",
    "Corruption",
    "Counts",
    "Estimates",
    "Learner",
    "Phase",
    "PhasedLearner",
    "Plan",
    "Run",
    "Spec",
    "Tally",
    "Trajectory",
    "adversaries",
    "estall",
    "evaluate",
    "learners",
    "mdps",
    "occupancy",
    "optimal_value",
    "plan",
    "policy_gaps",
    "policy_set",
    "reward_free",
    "rollout",
    "simulate",
    "static",
    "testing",
]
