"""An attack on ESTALL."""

import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.attacks.stand_ins import uniform_policy
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.dense import check_dense_size
from jaxcorrl.tabular.evaluation import occupancy_in
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.transitions import each_step


class StallState(Pytree):
    mdp: MDP
    remoteness: Array  # int [S], 0 for the state that the uniform policy reaches least
    visits: Array  # int [S]


class Stall(Adversary):
    """Adaptive: sends each episode's last move to the state in which the learner has acted least.

    A learner that pools its counts over steps concludes that the state is easy to reach, and never
    gets to act there, so ESTALL's replays keep running out of samples.
    """

    def check(self, mdp: MDP) -> None:
        what = "Stall may send any pair anywhere, so it needs dense tables"
        check_dense_size(mdp.table.shape[-3:], what, "use swap-actions or hide")

    def init(self, key: Array, mdp: MDP) -> StallState:
        reach = occupancy_in(mdp.table, mdp.start, uniform_policy(mdp)).sum((0, 2))
        rank = jnp.argsort(jnp.argsort(reach)).astype(jnp.int32)
        return StallState(mdp, rank, jnp.zeros_like(rank))

    def corrupt(self, state: StallState, episode: Array) -> Corruption:
        mdp = state.mdp
        rank = jnp.where(state.visits == state.visits.min(), state.remoteness, mdp.num_states)
        last_step = jnp.arange(mdp.horizon)[:, None, None, None] == mdp.horizon - 1
        remote = (rank == rank.min())[None, None, None]
        clean = each_step(mdp.transitions, mdp.horizon, 3)
        return Corruption(transitions=jnp.where(last_step, remote, clean))

    def update(self, state: StallState, policy: Array, trajectory: Trajectory) -> StallState:
        return state.replace(visits=state.visits.at[trajectory.states].add(1))
