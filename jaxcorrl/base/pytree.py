"""The frozen record that every model, learner, adversary and state is built on."""

import dataclasses
import functools
from typing import Any, Self, TypeVar, dataclass_transform

import jax

Tree = TypeVar("Tree")  # any pytree, in a function that returns one of the same form


def static(*, default: Any = dataclasses.MISSING, init: bool = True) -> Any:
    """Declare a field that sets a shape or picks a branch. Each value of it compiles anew."""
    return dataclasses.field(default=default, init=init, metadata={"static": True})


def added(*, was: Any, default: Any = dataclasses.MISSING, static: bool = False) -> Any:
    """Declare a keyword field that a released class has gained.

    At the value `was`, which is also the default unless one is given, the class behaves as it did
    without the field. Stored results then stay its own, and stored attacks are read with it.
    """
    default = was if default is dataclasses.MISSING else default
    return dataclasses.field(default=default, kw_only=True, metadata={"static": static, "was": was})


def old_values(kind: type) -> dict[str, Any]:
    """Each `added` field of a class, with the value that keeps the old behaviour."""
    fields = dataclasses.fields(kind)
    return {field.name: field.metadata["was"] for field in fields if "was" in field.metadata}


@jax.tree_util.register_static
class Word(str):
    """A word in a field that may also hold numbers, and so cannot be `static`."""


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field, static))
class Pytree:
    """Subclasses become frozen dataclasses whose fields are pytree leaves, unless `static`.

    `__post_init__` runs when a user builds the object, and not when JAX rebuilds it from leaves,
    so it is free to check and convert its arguments. `register_dataclass` would run it on both.
    """

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True)(cls)

        @functools.cache
        def names() -> tuple[list[str], list[str]]:
            """Read on first use: a class that is sent to a worker gets its fields only later."""
            fields = dataclasses.fields(cls)  # type: ignore[arg-type]
            fixed = [field.name for field in fields if field.metadata.get("static")]
            return fixed, [field.name for field in fields if field.name not in fixed]

        def raw_value(node: Pytree, name: str) -> object:
            """The field as it was written, since a descriptor may read it back in another form."""
            return vars(node)[name] if name in vars(node) else getattr(node, name)

        def flatten(node: Pytree) -> tuple[list[Any], tuple[Any, ...]]:
            fixed, traced = names()
            leaves = [(jax.tree_util.GetAttrKey(name), raw_value(node, name)) for name in traced]
            return leaves, tuple(getattr(node, name) for name in fixed)

        def unflatten(switches: tuple[Any, ...], leaves: Any) -> Pytree:
            node, (fixed, traced) = object.__new__(cls), names()
            node._set(**dict(zip(fixed + traced, (*switches, *leaves), strict=True)))
            return node

        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def _set(self, **fields: object) -> None:
        """Write fields of an object that is still being built."""
        self.__dict__.update(fields)
