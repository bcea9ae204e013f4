"""Built-in MDPs, and those imported from Gymnasium or from files."""

from jaxcorrl.mdps.files import from_file
from jaxcorrl.mdps.grids import gridworld
from jaxcorrl.mdps.gymnasium import from_gymnasium
from jaxcorrl.mdps.linear import linear_bandit, linear_mdp
from jaxcorrl.mdps.synthetic import (
    bandit,
    combination_lock,
    deep_sea,
    fork,
    garnet,
    random,
    riverswim,
)

__all__ = [
    "bandit",
    "combination_lock",
    "deep_sea",
    "fork",
    "from_file",
    "from_gymnasium",
    "garnet",
    "gridworld",
    "linear_bandit",
    "linear_mdp",
    "random",
    "riverswim",
]
