"""A learner or an adversary from the user's own file."""

import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.sweeps.identity import digest

MODULE_PREFIX = "jaxcorrl_user_"


def load_class(path: Path, name: str, kinds: tuple[type, ...]) -> type:
    """Run a Python file, once for each content, and return one of its classes."""
    module = _load(path)
    found = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, kinds) and value not in kinds
    }
    own = [key for key, value in found.items() if value.__module__ == module.__name__]
    if not name and len(own) == 1:
        return found[own[0]]
    what = f"subclass of jaxcorrl.{kinds[0].__name__} in {path.name},"
    return found[checks.one_of(what, name, found)]


def _load(path: Path) -> ModuleType:
    name = MODULE_PREFIX + digest(path)
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise InputError(f"{path} must end in .py, in lower case")
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        sys.path.append(str(path.resolve().parent))  # so that it can import its neighbours
        try:
            spec.loader.exec_module(module)
        except Exception as error:
            del sys.modules[name]
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f", line {f.lineno}" for f in frames if f.filename == spec.origin] or [""]
            raise InputError(f"{path}{lines[-1]}: {type(error).__name__}: {error}") from error
    return sys.modules[name]
