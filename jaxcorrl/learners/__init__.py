"""Learning algorithms. Each runs with no arguments."""

from jaxcorrl.learners.barbar import Barbar
from jaxcorrl.learners.barbar_rl import BarbarRL
from jaxcorrl.learners.barbar_rl_cover import BarbarRLCover
from jaxcorrl.learners.barbat import Barbat
from jaxcorrl.learners.cobe import Cobe
from jaxcorrl.learners.cobe_linear import CobeLinear
from jaxcorrl.learners.crane import Crane
from jaxcorrl.learners.cw_oful import CWOFUL
from jaxcorrl.learners.epsilon_greedy import EpsilonGreedy
from jaxcorrl.learners.exp3 import Exp3
from jaxcorrl.learners.ftrl_known import FTRLKnown
from jaxcorrl.learners.ftrl_unknown import FTRLUnknown
from jaxcorrl.learners.g_cobe import GCobe
from jaxcorrl.learners.lsvi_ucb import LSVIUCB
from jaxcorrl.learners.oful import OFUL
from jaxcorrl.learners.policy_elimination import PolicyElimination
from jaxcorrl.learners.psrl import PSRL
from jaxcorrl.learners.q_learning import QLearning
from jaxcorrl.learners.scout import Scout
from jaxcorrl.learners.thompson import Thompson
from jaxcorrl.learners.tsallis_inf import TsallisINF
from jaxcorrl.learners.ucb import UCB
from jaxcorrl.learners.ucb_trimmed import UCBTrimmed
from jaxcorrl.learners.ucbvi import UCBVI
from jaxcorrl.learners.ucbvi_median import UCBVIMedian
from jaxcorrl.learners.ucbvi_phased import UCBVIPhased
from jaxcorrl.learners.ucbvi_robust import UCBVIRobust
from jaxcorrl.learners.uniform import Uniform

__all__ = [
    "CWOFUL",
    "LSVIUCB",
    "OFUL",
    "PSRL",
    "UCB",
    "UCBVI",
    "Barbar",
    "BarbarRL",
    "BarbarRLCover",
    "Barbat",
    "Cobe",
    "CobeLinear",
    "Crane",
    "EpsilonGreedy",
    "Exp3",
    "FTRLKnown",
    "FTRLUnknown",
    "GCobe",
    "PolicyElimination",
    "QLearning",
    "Scout",
    "Thompson",
    "TsallisINF",
    "UCBTrimmed",
    "UCBVIMedian",
    "UCBVIPhased",
    "UCBVIRobust",
    "Uniform",
]
