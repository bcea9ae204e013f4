from . import adversaries, learners, mdps, testing
from .attacks.contract import Adversary, PolicyAdversary, Step, StepAdversary
from .audits.audit import audit
from .base.errors import InputError
from .base.pytree import Pytree, static
from .engines.as_learner import as_learner
from .engines.environment import Environment, EnvironmentState
from .engines.estimates import Estimates, estall, reward_free
from .engines.gymnasium import to_gymnasium
from .engines.measures import Episode
from .engines.simulate import Run, simulate
from .figures.models import draw
from .figures.plot import plot
from .learners.contract import FeatureLearner, Learner, Phase, PhasedLearner
from .results.reading import compare, table
from .results.runs import as_results
from .results.storage import load
from .sweeps.replay import replay
from .sweeps.sweep import sweep
from .tabular.corruption import Corruption
from .tabular.counts import Counts, Tally
from .tabular.evaluation import evaluate, occupancy, policy_gaps
from .tabular.gaps import optimal_value
from .tabular.mdp import MDP
from .tabular.planning import Plan, plan
from .tabular.policies import policy_set
from .tabular.rollout import Trajectory, rollout
from .tabular.spec import Spec
from .tabular.successors import Successors
from .tuning import Tuning, tune

__version__: str

__all__ = [
    "MDP",
    "Adversary",
    "Corruption",
    "Counts",
    "Environment",
    "EnvironmentState",
    "Episode",
    "Estimates",
    "FeatureLearner",
    "InputError",
    "Learner",
    "Phase",
    "PhasedLearner",
    "Plan",
    "PolicyAdversary",
    "Pytree",
    "Run",
    "Spec",
    "Step",
    "StepAdversary",
    "Successors",
    "Tally",
    "Trajectory",
    "Tuning",
    "adversaries",
    "as_learner",
    "as_results",
    "audit",
    "compare",
    "draw",
    "estall",
    "evaluate",
    "learners",
    "load",
    "mdps",
    "occupancy",
    "optimal_value",
    "plan",
    "plot",
    "policy_gaps",
    "policy_set",
    "replay",
    "reward_free",
    "rollout",
    "simulate",
    "static",
    "sweep",
    "table",
    "testing",
    "to_gymnasium",
    "tune",
]
