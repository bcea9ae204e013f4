"""Episodic tabular reinforcement learning under adversarial corruption, in JAX.

The names in `__all__`, here and in `mdps`, `learners`, `adversaries` and `testing`, are the public
interface. Each loads on first use, as `__init__.pyi` lists them.
"""

import lazy_loader

from jaxcorrl.base.garbage import rare_collections

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = rare_collections()(_load)
__version__ = "0.2.0"
