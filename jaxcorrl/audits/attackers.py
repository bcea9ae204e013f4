"""The attacks of an audit that are not of its own family: the user's, and those that see more."""

import inspect
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxcorrl.attacks.budget.totals import what_it_spends
from jaxcorrl.audits.portfolio import Shape, as_parameters
from jaxcorrl.base.errors import errors_named
from jaxcorrl.sweeps.names import Entry, look_up
from jaxcorrl.tabular.mdp import MDP

# Each level also lets in the attacks of those before it.
SEES = {
    "nothing": (),
    "past": ("demote", "stall"),
    "policy": ("ambush",),
    "step": ("push-down", "action-poisoning-step"),
}
_BUDGETS = ("reward_budget", "transition_budget")


class Trial(NamedTuple):
    """One attack at one budget."""

    label: str
    attack: Any  # as `sweep` takes it
    shape: Shape | None = None  # if the search can move it


def sighted(sees: str) -> list[str]:
    """The built-in attacks that see no more than this."""
    levels = list(SEES.values())[: list(SEES).index(sees) + 1]
    return [name for level in levels for name in level]


def within_budget(
    attack: Any, place: int, budget: float, mdp: MDP, may_spend: tuple[bool, bool]
) -> Iterator[Trial]:
    """An attack with all of a budget on rewards, all on transitions, and half on each, if it can.

    A function is first called with the budget. An object is named by its `place` in `attacks`.
    """
    if callable(attack) and not inspect.isclass(attack):
        with errors_named(f"in building an attack for the budget {budget:g}"):
            attack = attack(budget)
    entry = look_up("adversary", attack)
    built = entry.build()
    with errors_named(entry.label):
        built.check(mdp)
        spends = what_it_spends(mdp, built) & np.array(may_spend)
    for shares in ((1, 0), (0, 1), (0.5, 0.5)):
        if not spends[np.array(shares) > 0].all():
            continue
        allowed = {name: share * budget for name, share in zip(_BUDGETS, shares, strict=True)}
        lowered = {name: most for name, most in allowed.items() if most < getattr(built, name)}
        if not isinstance(attack, str | os.PathLike):
            label = f"attacks[{place}] ({entry.label}):{as_parameters(allowed)}"
        else:
            label = _name_with(entry, lowered) if lowered else entry.label
        given = attack if isinstance(attack, dict) else {"name": attack}
        yield Trial(label, given | lowered | {"label": label})


def _name_with(entry: Entry, lowered: dict[str, float]) -> str:
    """The entry's name with more parameters, which a sweep reads back unless it has parts."""
    name, parameters = entry.label, as_parameters(lowered)
    if "attacks" in entry.parameters:
        return f"({name}):{parameters}"
    if "=" in name:
        name = re.sub(rf"(?i)(?<=[:,])\s*({'|'.join(lowered)})\s*=[^,]*,?", "", name).rstrip(",")
        return f"{name}{'' if name.endswith(':') else ','}{parameters}"
    if name.lower().startswith("trained:"):
        name = name.partition(":")[2]
    return f"{name}:{entry.name}:{parameters}" if name.endswith(".py") else f"{name}:{parameters}"
