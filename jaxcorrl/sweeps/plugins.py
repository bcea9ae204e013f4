"""A learner or an adversary from the user's own file."""

import dataclasses
import importlib
import sys
import traceback
from pathlib import Path
from types import ModuleType

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.sweeps.fingerprints import fingerprint, is_library_file
from jaxcorrl.sweeps.identity import digest, key_of

MODULE_PREFIX = "jaxcorrl_user_"


@dataclasses.dataclass
class _Plugin:
    module: ModuleType
    neighbours: dict[str, ModuleType]  # the modules beside it that it brought in
    digests: dict[Path, str]  # of its file and theirs, as they were run

    @property
    def is_current(self) -> bool:
        return all(file.is_file() and digest(file) == old for file, old in self.digests.items())


_loaded: dict[Path, _Plugin] = {}


def load_class(path: Path, name: str, kinds: tuple[type, ...]) -> type:
    """Run a Python file, again if it or a neighbour has changed, and return one of its classes."""
    if (file := path.resolve()) not in _loaded or not _loaded[file].is_current:
        _loaded[file] = _load(path)
    module = _loaded[file].module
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


def _load(path: Path) -> _Plugin:
    file = path.resolve()
    digests, folder = {file: digest(path)}, file.parent
    if path.suffix != ".py":
        raise InputError(f"{path} must end in .py, in lower case")
    _forget_neighbours(folder)
    name = MODULE_PREFIX + key_of([str(file), digests[file]])
    module = sys.modules[name] = ModuleType(name)
    module.__file__, before = str(file), set(sys.modules)
    # A .pyc file would hide an edit that keeps the size and the second.
    writes_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
        fingerprint(module)  # It imports the neighbours that only a function's body names.
    except Exception as error:
        for stale in (name, *_modules_in(folder, before)):
            del sys.modules[stale]
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {f.lineno}" for f in frames if f.filename == str(file)] or [""]
        raise InputError(f"{path}{lines[-1]}: {type(error).__name__}: {error}") from error
    finally:
        sys.dont_write_bytecode = writes_none
    neighbours = _modules_in(folder, before)
    files = (Path(str(each.__file__)) for each in neighbours.values())
    return _Plugin(module, neighbours, digests | {each: digest(each) for each in files})


def _forget_neighbours(folder: Path) -> None:
    """Have the next import find this folder's files as they are now, and no other plugin's."""
    for plugin in _loaded.values():
        for name, module in plugin.neighbours.items():
            if sys.modules.get(name) is module:
                del sys.modules[name]
    others = {str(file.parent) for file in _loaded}
    if str(folder) not in sys.path or str(folder) in others:
        place = next((i for i, each in enumerate(sys.path) if each in others), len(sys.path))
        sys.path[:] = list(dict.fromkeys([*sys.path[:place], str(folder), *sys.path[place:]]))
    importlib.invalidate_caches()


def _modules_in(folder: Path, known: set[str]) -> dict[str, ModuleType]:
    """The user's modules under a folder, but for the `known` names."""
    return {
        name: sys.modules[name]
        for name in set(sys.modules) - known
        if isinstance(file := getattr(sys.modules[name], "__file__", None), str)
        and Path(file).is_relative_to(folder)
        and not is_library_file(file)
    }
