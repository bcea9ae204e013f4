"""Learning algorithms. Each runs with no arguments."""

from jaxcorrl.learners._barbar import Barbar
from jaxcorrl.learners._barbar_rl import BarbarRL
from jaxcorrl.learners._barbar_rl_cover import BarbarRLCover
from jaxcorrl.learners._barbat import Barbat
from jaxcorrl.learners._cobe import Cobe
from jaxcorrl.learners._crane import Crane
from jaxcorrl.learners._ftrl_known import FTRLKnown
from jaxcorrl.learners._ftrl_unknown import FTRLUnknown
from jaxcorrl.learners._psrl import PSRL
from jaxcorrl.learners._tsallis_inf import TsallisINF
from jaxcorrl.learners._ucb import UCB
from jaxcorrl.learners._ucbvi import UCBVI
from jaxcorrl.learners._ucbvi_phased import UCBVIPhased
from jaxcorrl.learners._ucbvi_robust import UCBVIRobust
from jaxcorrl.learners._uniform import Uniform

__all__ = [
    "PSRL",
    "UCB",
    "UCBVI",
    "Barbar",
    "BarbarRL",
    "BarbarRLCover",
    "Barbat",
    "Cobe",
    "Crane",
    "FTRLKnown",
    "FTRLUnknown",
    "TsallisINF",
    "UCBVIPhased",
    "UCBVIRobust",
    "Uniform",
]
