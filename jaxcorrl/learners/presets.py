"""Constants that have a published value and a tuned one."""

import functools
from dataclasses import KW_ONLY
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np
from jax import Array

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree, Word, static
from jaxcorrl.learners.contract import KNOWN

PRESETS = ("practical", "theory")
FROM_PRESET: Any = None  # the default of a field that the preset fills in

Scalar = float | Array  # an array [] while it is traced


@jax.tree_util.register_static
class Zero(float):
    """A 0 that is known while compiling, so that the term that it multiplies can be left out."""


class Constant(NamedTuple):
    theory: float
    practical: float  # as `scripts/tune.py` picks it
    low: float = 0
    high: float = 1e12
    strict: bool = False  # whether the two limits are themselves refused
    optional: bool = False  # whether 0 is kept as `Zero`, to spare a costly term

    def checked(self, name: str, given: object) -> Scalar:
        value = checks.number(name, given, self.low, self.high, strict=self.strict)
        return Zero() if self.optional and not checks.is_traced(value) and value == 0 else value


DELTA = Constant(theory=0.05, practical=0.05, high=1, strict=True)  # a failure probability


class Presets(Pytree):
    """Fills each of the `constants` that is left as None from the preset."""

    constants: ClassVar[dict[str, Constant]] = {}

    _: KW_ONLY
    preset: str = static(default="practical")

    def __post_init__(self) -> None:
        checks.one_of("preset", self.preset, PRESETS)
        values = self._preset_values()
        filled = {name: value for name, value in values.items() if getattr(self, name) is None}
        self._set(**filled, _not_given=tuple(filled))
        for name, constant in self.constants.items():
            self._set(**{name: constant.checked(name, getattr(self, name))})

    def replace(self, **changes: Any) -> Self:
        """Return the learner that the arguments given so far would make with these changes.

        Constants that were given stay, and the others follow a new preset.
        """
        if "preset" in changes and "_not_given" not in vars(self) and checks.is_traced(self):
            raise InputError("preset cannot be replaced in a learner that jit or vmap has traced")
        return super().replace(**dict.fromkeys(self._not_given) | changes)

    def _preset_values(self) -> dict[str, float | str]:
        """What each field is if it is not given. That may depend on the learner's switches."""
        return {name: getattr(constant, self.preset) for name, constant in self.constants.items()}

    @functools.cached_property
    def _not_given(self) -> tuple[str, ...]:
        """The fields that the preset filled in.

        It is kept outside the pytree, so that equal constants share a compilation. A learner that
        JAX has rebuilt from its leaves has lost it, and takes those that have the preset's value.
        """
        values = self._preset_values()
        return tuple(name for name in values if _is_same(getattr(self, name), values[name]))


def _is_same(held: Scalar | str, usual: float | str) -> bool:
    if isinstance(usual, str):
        return bool(held == usual)
    return not checks.is_traced(held) and np.array_equal(np.float32(held), np.float32(usual))


def checked_budget(budget: Scalar | str) -> Scalar | str:
    """An amount of corruption, or the word that has the run fill it in."""
    if isinstance(budget, str):
        return Word(checks.one_of("budget", budget, [KNOWN]))
    return checks.number("budget", budget, 0, 1e30)
