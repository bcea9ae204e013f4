"""What a hand-written UCBVI must be told, to play as the library's default does."""

import math

import numpy as np

import jaxcorrl as jc


def confidence(mdp: jc.MDP, episodes: int) -> float:
    """The l of the bonus sqrt(2 l / n) (1/2 + sd) + (l + 1) v / n.

    There n counts a pair's visits, v the steps left, and sd is the deviation of the next value.
    """
    default, triples = jc.learners.UCBVI(), mdp.num_states * mdp.num_actions * mdp.horizon
    return default.spread * math.log(5 * triples * episodes / default.delta)


def payoffs(mdp: jc.MDP) -> np.ndarray:
    """The mean reward of a move to each slot of the model's table, [S, A, W], scaled to [0, 1]."""
    weights = mdp.table.weights if mdp.layout == "lists" else mdp.table
    paid = np.broadcast_to(np.asarray(mdp.rewards)[..., None], weights.shape)
    if mdp.outcomes is not None:
        paid = paid + np.sum(np.asarray(mdp.outcomes.chances * mdp.outcomes.deviations), 0)
    return np.asarray(mdp.rescale(paid), np.float32)
