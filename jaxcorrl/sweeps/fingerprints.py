"""A digest of the user's code and of all that it refers to.

It reads the live objects, so code needs no source file, and comments, docstrings and line numbers
do not count. The code of jaxcorrl and of installed libraries is known by its name, so that an
upgrade changes nothing.
"""

import contextlib
import copyreg
import dis
import enum
import functools
import hashlib
import importlib.util
import inspect
import os
import site
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.sweeps.contents import contents

_PACKAGE = "jaxcorrl"
_LIBRARY_FOLDERS = tuple(
    os.path.join(os.path.realpath(folder), "")
    for folder in (
        str(Path(__file__).parents[1]),
        sysconfig.get_path("stdlib"),
        site.getusersitepackages(),
        *site.getsitepackages(),
    )
)
# What Python itself keeps in a class or a module.
_BOOKKEEPING = frozenset(
    f"__{name}__"
    for name in (
        *("abstractmethods", "annotate_func", "annotations", "annotations_cache", "builtins"),
        *("cached", "dataclass_fields", "dataclass_params", "dict", "doc", "file", "firstlineno"),
        *("loader", "match_args", "module", "name", "orig_bases", "package", "parameters", "path"),
        *("slotnames", "spec", "static_attributes", "warningregistry", "weakref"),
    )
) | {"_abc_impl"}


def fingerprint(value: Any) -> str:
    return _Reader().digest(value)


@functools.cache
def is_library_file(file: str) -> bool:
    if file.startswith("<"):
        return file.startswith("<frozen ")
    return os.path.realpath(file).startswith(_LIBRARY_FOLDERS) or any(
        part in ("site-packages", "dist-packages") for part in Path(file).parts
    )


def is_ours(kind: type) -> bool:
    return _package(kind.__module__) == _PACKAGE


def _package(module: Any) -> str:
    return str(module).partition(".")[0]


class _Reader:
    def __init__(self) -> None:
        self.seen: dict[int, tuple[Any, str]] = {}  # It holds each object, so no id is reused.
        self.users_packages = {"__main__"}

    def digest(self, value: Any) -> str:
        if value is None or type(value) in (bool, int, float, complex, str):
            return repr(value)
        if id(value) not in self.seen:
            self.seen[id(value)] = value, f"cycle {len(self.seen)}"
            total = hashlib.sha256()
            for part in self._parts(value):
                total.update(part if type(part) is bytes else self.digest(part).encode())
                total.update(b"\0")
            self.seen[id(value)] = value, total.hexdigest()[:16]
        return self.seen[id(value)][1]

    def _is_library(self, module: Any) -> bool:
        if _package(module) in self.users_packages:
            return False
        file = getattr(sys.modules.get(module), "__file__", None)
        return is_library_file(file) if file else _package(module) in sys.stdlib_module_names

    def _parts(self, value: Any) -> list[Any]:
        """Values that together tell this one from any other."""
        kind = type(value)
        if kind is bytes:
            return ["bytes", value]
        if kind in (list, tuple):
            return [kind.__name__, *value]
        if kind in (dict, types.MappingProxyType):
            return ["dict", *value, *value.values()]
        if isinstance(value, set | frozenset):
            return ["set", *sorted(map(self.digest, sorted(value, key=repr)))]
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            return _array_parts(value)
        if isinstance(value, types.ModuleType):
            is_library = self._is_library(value.__name__)
            return ["module", value.__name__ if is_library else _members(value)]
        if isinstance(value, type):
            return self._class_parts(value)
        if isinstance(value, types.CodeType):
            return _code_parts(value)
        if callable(value) and (name := self._library_name(value)):
            return [name]
        if isinstance(value, types.FunctionType):
            return self._function_parts(value)
        return [kind, *_object_parts(value)]

    def _library_name(self, value: Any) -> str | None:
        """Of a function that a library offers, but not of one that it made from the user's."""
        module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
        if not (isinstance(name, str) and self._is_library(module)):
            return None
        offered = getattr(sys.modules.get(str(module)), name, None)
        return f"{_package(module)} {name}" if offered is value else None

    def _class_parts(self, kind: type) -> list[Any]:
        # Some packages of learners are installed, and they are still the user's.
        if issubclass(kind, Pytree) and not is_ours(kind):
            self.users_packages.add(_package(kind.__module__))
        # A class that `type` or `make_dataclass` made claims the module of its maker.
        made = kind.__module__ in ("abc", "types", "builtins") and any(
            isinstance(member, types.FunctionType)
            and not is_library_file(member.__code__.co_filename)
            for member in vars(kind).values()
        )
        if self._is_library(kind.__module__) and not made:
            return [_package(kind.__module__), kind.__name__]
        return ["class", kind.__name__, kind.__bases__, _members(kind)]

    def _function_parts(self, function: types.FunctionType) -> list[Any]:
        closure = []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # It is still empty.
                closure.append(cell.cell_contents)
        code, held = function.__code__, [closure, function.__defaults__, function.__kwdefaults__]
        module = function.__globals__.get("__name__")
        if is_library_file(code.co_filename) and self._is_library(module):
            return [code.co_qualname, *held]
        return [code, *held, vars(function), *self._references(code, function.__globals__)]

    def _references(self, code: types.CodeType, scope: dict[str, Any]) -> Iterator[Any]:
        """The globals that code reads and the modules that it imports, or their members in use."""
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for index, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in scope:
                value = scope[step.argval]
                for following in steps[index + 1 :]:
                    if not (
                        following.opname in ("LOAD_ATTR", "LOAD_METHOD")
                        and isinstance(value, types.ModuleType)
                        and not self._is_library(value.__name__)
                    ):
                        break
                    value = getattr(value, following.argval, None)
                yield value
            elif step.opname == "IMPORT_NAME":
                level, names = steps[index - 2].argval, steps[index - 1].argval
                yield self._imported(step.argval, scope, names, level)
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                yield from self._references(constant, scope)
            elif "globals" in code.co_names and isinstance(constant, str):
                yield scope.get(constant)

    def _imported(self, name: str, scope: dict[str, Any], names: Any, level: int) -> Any:
        """The user's module that an import in a function's body will give."""
        try:
            if level == 0 and _package(name) not in self.users_packages:
                spec = importlib.util.find_spec(_package(name))
                if spec is None or (spec.origin and is_library_file(spec.origin)):
                    return None
            return __import__(name, scope, {}, names or (), level)
        except ImportError:
            return None
        except ValueError:  # A module that was made by hand has no spec.
            return sys.modules.get(name)


def _members(owner: Any) -> dict[str, Any]:
    """Less the methods that `dataclass` writes, which name every inherited field."""

    def is_generated(member: Any) -> bool:
        code = inspect.isfunction(member) and getattr(inspect.unwrap(member), "__code__", None)
        return isinstance(code, types.CodeType) and code.co_qualname.startswith("__create_fn__")

    members = sorted(vars(owner).items())
    return {name: x for name, x in members if name not in _BOOKKEEPING and not is_generated(x)}


def _code_parts(code: types.CodeType) -> list[Any]:
    parts: list[Any] = [code.co_varnames, code.co_argcount, code.co_kwonlyargcount]
    parts += [code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS), code.co_exceptiontable]
    for step in dis.get_instructions(code):
        is_constant = step.opcode in dis.hasconst
        parts += [step.opname, code.co_consts[step.arg or 0] if is_constant else step.argval]
    return parts


def _array_parts(value: Any) -> list[Any]:
    if isinstance(value, jax.core.Tracer):
        return ["tracer"]
    is_key = isinstance(value, jax.Array) and jax.dtypes.issubdtype(
        value.dtype, jax.dtypes.prng_key
    )
    array = np.asarray(jax.random.key_data(value) if is_key else value)
    entries = array.tolist() if array.dtype.hasobject else array.tobytes()
    return [str(value.dtype), array.shape, entries]


def _object_parts(value: Any) -> list[Any]:
    if isinstance(value, Pytree):
        return [dict(sorted(contents(value).items()))]
    if isinstance(value, enum.Enum):
        return [value.name, value.value]
    if isinstance(value, Path):
        return [value.read_bytes() if value.is_file() else str(value)]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    attributes = getattr(value, "__dict__", {})
    if isinstance(value, staticmethod | classmethod) or "__wrapped__" in attributes:  # as by jit
        return [value.__wrapped__, *(x for _, x in sorted(attributes.items()) if callable(x))]
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        recipe = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:  # What cannot be pickled, such as a lock or a file, is known by its class.
        return []
    if isinstance(recipe, str):
        return [recipe]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]
