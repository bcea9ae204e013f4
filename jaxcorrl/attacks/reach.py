"""Giving a model's lists of successors room for every move that an attack can bring about."""

from typing import Any

from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.tabular.mdp import MDP, with_slots
from jaxcorrl.tabular.successors import check_dense_size
from jaxcorrl.tabular.transitions import with_room_for


def with_room(mdp: MDP, adversary: Adversary, state: Any) -> MDP:
    """The clean model, in slots that also hold the targets of an attack with this first state."""
    if mdp.layout == "dense" or (reach := adversary.reach(state, mdp)) is None:
        return mdp
    if reach.shape[-1] < mdp.num_states:
        return with_slots(mdp, lambda table: with_room_for(table, reach))
    what = f"{type(adversary).__name__} may send any pair anywhere, so the run needs dense tables"
    check_dense_size(
        mdp.table.shape[-3:], what, "give its target as jaxcorrl.Successors, or define reach"
    )
    return mdp.with_layout("dense")
