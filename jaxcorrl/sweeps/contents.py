"""What an MDP, a learner or an attack holds that decides its numbers."""

import dataclasses
from typing import Any

import numpy as np

from jaxcorrl.attacks.trained import Trained
from jaxcorrl.base.pytree import old_values
from jaxcorrl.numerics.wide import Wide
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.transitions import next_states_of, weights_of


def contents(record: Any) -> dict[str, Any]:
    """A dataclass's fields, less any `added` one that keeps the old behaviour."""
    names = [each.name for each in dataclasses.fields(record)]
    if isinstance(record, MDP):  # Reading its field `transitions` would build the dense table.
        stored = {each.name for each in dataclasses.fields(MDP)}
        return _model(record) | {x: getattr(record, x, None) for x in names if x not in stored}
    fields: dict[str, Any] = {name: getattr(record, name, None) for name in names}
    if isinstance(record, Trained):
        del fields["file"]  # What it holds counts, and not where it lies.
    for name, old in old_values(type(record)).items():
        value = float(fields[name]) if isinstance(fields[name], Wide) else fields[name]
        if np.array_equal(value, old):
            del fields[name]
    return fields


def _model(mdp: MDP) -> dict[str, Any]:
    """An MDP by its meaning, however it is stored. List a new option only where it is in use."""
    weights = np.asarray(weights_of(mdp.table))
    used = np.nonzero(weights)
    reached = np.broadcast_to(next_states_of(mdp.table), weights.shape)[used]
    moves = np.ravel_multi_index((*used[:-1], reached), mdp.table.shape)
    order = np.argsort(moves)
    meaning = {
        "moves": moves[order],  # places in [S, A, S]
        "probabilities": weights[used][order],
        "rewards": mdp.rewards,
        "start": mdp.start,
        "reward_range": [float(mdp.reward_low), float(mdp.reward_high)],
        "horizon": mdp.horizon,
        "bernoulli": mdp.bernoulli,
    }
    if mdp.noise is not None:
        meaning["noise"] = mdp.noise
    if mdp.outcomes is not None:
        tables = mdp.outcomes.chances, mdp.outcomes.deviations
        meaning["outcomes"] = np.moveaxis(np.asarray(tables), (0, 1), (-2, -1))[used][order]
    return meaning
