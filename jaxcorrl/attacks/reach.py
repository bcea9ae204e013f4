"""Giving a model's lists of successors room for every move that an attack can bring about."""

from jaxcorrl.attacks.contract import Adversary, AttackState
from jaxcorrl.attacks.stand_ins import reach_of_stand_ins
from jaxcorrl.tabular.dense import check_dense_size
from jaxcorrl.tabular.mdp import MDP, with_slots
from jaxcorrl.tabular.transitions import table_of


def with_room(mdp: MDP, adversary: Adversary, state: AttackState) -> MDP:
    """The clean model, in slots that also hold the targets of an attack with this first state."""
    if mdp.layout == "dense" or (reach := adversary.reach(state, mdp)) is None:
        return mdp
    if reach.shape[-1] < mdp.num_states:
        reach = reach_of_stand_ins(mdp, reach)
        return with_slots(mdp, lambda table: table_of(table).with_room_for(reach))
    what = f"{type(adversary).__name__} may send any pair anywhere, so the run needs dense tables"
    check_dense_size(
        mdp.table.shape[-3:], what, "give its target as jaxcorrl.Successors, or define reach"
    )
    return mdp.with_layout("dense")
