"""Built-in MDPs, and those imported from Gymnasium."""

from jaxcorrl.mdps._gymnasium import from_gymnasium
from jaxcorrl.mdps._synthetic import bandit, combination_lock, fork, random, riverswim

__all__ = ["bandit", "combination_lock", "fork", "from_gymnasium", "random", "riverswim"]
