"""An attack that the search found, and the file that holds it."""

import dataclasses
from os import PathLike, fspath
from pathlib import Path
from typing import Any, BinaryIO

from jaxcorrl.attacks.composite import Together
from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.attacks.demote import Demote
from jaxcorrl.attacks.scheduled import Scheduled
from jaxcorrl.attacks.stall import Stall
from jaxcorrl.base.archives import read_archive, write_archive
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import old_values, static
from jaxcorrl.numerics.wide import Wide
from jaxcorrl.tabular.mdp import MDP

FORMAT_VERSION = 2
_KINDS: dict[str, type] = {"scheduled": Scheduled, "demote": Demote, "stall": Stall}


class Trained(Together):
    """Plays an attack that `jaxcorrl attack` saved, within the budgets that it was trained for.

    Args:
        file: the attack.npz.
    """

    attacks: tuple[Adversary, ...] = dataclasses.field(default=(), init=False, repr=False)
    file: str | PathLike | None = static(default=None)
    shape: tuple[int, ...] = static(default=(), init=False)  # H, S, A

    def __post_init__(self) -> None:
        if not isinstance(self.file, str | PathLike):
            raise InputError("file must name a saved attack, as in trained:file=attack/attack.npz")
        shape, parts = _read(fspath(self.file))
        self._set(file=fspath(self.file), shape=shape, attacks=parts)
        super().__post_init__()

    def check(self, mdp: MDP) -> None:
        if self.shape != (shape := (mdp.horizon, mdp.num_states, mdp.num_actions)):
            raise InputError(
                f"{self.file} was trained for (H, S, A) = {self.shape}, but this MDP has {shape}"
            )


def write(file: BinaryIO, shape: tuple[int, ...], parts: tuple[Adversary, ...]) -> None:
    """Write the parts of an attack, each as its kind and its parameters."""
    kinds = {kind: name for name, kind in _KINDS.items()}
    arrays: dict[str, Any] = {"shape": shape, "kinds": [kinds[type(part)] for part in parts]}
    for index, part in enumerate(parts):
        for field in dataclasses.fields(part):
            if field.init and (value := getattr(part, field.name)) is not None:
                arrays[f"{index}.{field.name}"] = float(value) if isinstance(value, Wide) else value
    write_archive(file, FORMAT_VERSION, arrays)


def _read(path: str) -> tuple[tuple[int, ...], list[Adversary]]:
    """Formats 1 and 2 hold the same arrays, but for the checksum."""
    try:
        _, arrays = read_archive(Path(path), FORMAT_VERSION)
        parts = []
        for index, kind in enumerate(arrays["kinds"]):
            stored = {
                key.removeprefix(f"{index}."): value if value.ndim else value.item()
                for key, value in arrays.items()
                if key.startswith(f"{index}.")
            }
            parts.append(_KINDS[kind](**old_values(_KINDS[kind]) | stored))
        return tuple(arrays["shape"].tolist()), parts
    except (OSError, KeyError, TypeError, ValueError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"cannot read {path} as a saved attack: {reason}") from error
