"""Constants that have a published value, a tuned one, and perhaps a safer tuned one."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, NamedTuple, Self

from jaxcorrl.base import checks
from jaxcorrl.base.pytree import Pytree, static

PRESETS = ("practical", "theory")


class Constant(NamedTuple):
    theory: float | None  # None leaves out the term that it multiplies
    practical: float | None  # as `scripts/tune.py` picks it
    low: float = 0
    high: float = 1e12
    sound: float | None = None  # where the practical value fails clean runs, one that does not

    def at(self, preset: str) -> float | None:
        value = getattr(self, preset)
        return self.practical if preset == "sound" and value is None else value


class Presets(Pytree):
    """Fills each of the `constants` that is left as None from the preset.

    Only a learner with a sound value for some constant has the preset "sound".
    """

    constants: ClassVar[dict[str, Constant]] = {}

    _: KW_ONLY
    preset: str = static(default="practical")

    def __post_init__(self) -> None:
        has_sound = any(constant.sound is not None for constant in self.constants.values())
        checks.one_of("preset", self.preset, (*PRESETS, "sound") if has_sound else PRESETS)
        for name, constant in self.constants.items():
            given = getattr(self, name)
            value = constant.at(self.preset) if given is None else given
            if value is not None:
                self._set(**{name: checks.number(name, value, constant.low, constant.high)})
        if hasattr(self, "delta"):
            self._set(delta=checks.number("delta", self.delta, 0, 1, strict=True))

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed. A new preset brings its own constants."""
        afresh = dict.fromkeys(self.constants) if "preset" in changes else {}
        return super().replace(**afresh | changes)
