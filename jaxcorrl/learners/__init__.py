"""Learning algorithms. Each runs with no arguments."""

from jaxcorrl.learners._barbar_rl import BarbarRL
from jaxcorrl.learners._barbar_rl_cover import BarbarRLCover
from jaxcorrl.learners._ucbvi import UCBVI
from jaxcorrl.learners._ucbvi_phased import UCBVIPhased
from jaxcorrl.learners._uniform import Uniform

__all__ = ["UCBVI", "BarbarRL", "BarbarRLCover", "UCBVIPhased", "Uniform"]
