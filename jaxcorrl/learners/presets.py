"""Constants that have a published value and a tuned one."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, NamedTuple, Self

from jaxcorrl.base import checks
from jaxcorrl.base.pytree import Pytree, static

PRESETS = ("practical", "theory")


class Constant(NamedTuple):
    theory: float
    practical: float  # as `scripts/tune.py` picks it
    low: float = 0
    high: float = 1e12


class Presets(Pytree):
    """Fills each of the `constants` that is left as None from the preset."""

    constants: ClassVar[dict[str, Constant]] = {}

    _: KW_ONLY
    preset: str = static(default="practical")

    def __post_init__(self) -> None:
        checks.one_of("preset", self.preset, PRESETS)
        for name, constant in self.constants.items():
            given = getattr(self, name)
            value = getattr(constant, self.preset) if given is None else given
            self._set(**{name: checks.number(name, value, constant.low, constant.high)})
        if hasattr(self, "delta"):
            self._set(delta=checks.number("delta", self.delta, 0, 1, strict=True))

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed. A new preset brings its own constants."""
        afresh = dict.fromkeys(self.constants) if "preset" in changes else {}
        return super().replace(**afresh | changes)
