"""Whose code paths a cell takes. A TPU lacks float64, so its host plays the cells that need it."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import jax

from jaxcorrl.base.devices import backend, paths_for
from jaxcorrl.base.errors import InputError
from jaxcorrl.engines.choice import engine_named
from jaxcorrl.sweeps.signatures import Players, Signature
from jaxcorrl.tabular.spec import Spec

if TYPE_CHECKING:
    from jaxcorrl.sweeps.grid import Cell


@contextlib.contextmanager
def with_float64() -> Iterator[None]:
    """Cells are checked, and their engines chosen, as on the host if the device is a TPU."""
    if backend() != "tpu":
        yield
        return
    with paths_for("cpu"), jax.default_device(jax.local_devices(backend="cpu")[0]):
        yield


def families(cells: Iterable["Cell"], platform: str) -> list[list["Cell"]]:
    """The cells by their program, each with the paths of `platform`, or else of its host."""
    alike: dict[Signature, list[Cell]] = {}
    for cell in cells:
        alike.setdefault(cell.signature, []).append(cell)
    found = []
    for signature, members in alike.items():
        on_host = platform == "tpu" and _tpu_refuses(signature, members[0].players)
        placed = dataclasses.replace(signature, backend="cpu" if on_host else platform)
        found.append([dataclasses.replace(cell, signature=placed) for cell in members])
    return found


def _tpu_refuses(signature: Signature, players: Players) -> bool:
    with paths_for("tpu"):
        try:
            players.learner.check(Spec.of(players.mdp, signature.episodes))
        except InputError:
            return True
        return bool(engine_named(signature.engine).obstacle(players.learner, players.adversary))
