"""Drawing one step, for those who must act between steps. `rollout` is faster for the rest."""

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.numerics.cells import take_rows
from jaxcorrl.numerics.sampling import pick, to_uniform
from jaxcorrl.tabular.layout import Layout
from jaxcorrl.tabular.mdp import MDP, unit_rewards
from jaxcorrl.tabular.rollout import draw_rewards, pair_cells
from jaxcorrl.tabular.transitions import table_of, weights_of


class Visit(Pytree):
    """A pair of a model, at one step of an episode."""

    mdp: MDP
    index: Array  # int32 [], h
    state: Array  # int32 []
    action: Array  # int32 []

    @classmethod
    def of(cls, mdp: MDP, index: Array, state: Array, actions: Array) -> "Visit":
        """The pair that a policy's actions [S] for this step lead to."""
        action = Layout.of(mdp.table).take(actions, state)
        return cls(mdp, index, state, jnp.clip(action, 0, mdp.num_actions - 1))

    def cell(self, table: Array, rank: int = 2) -> Array:
        """The pair's row-major place in a table of `rank` axes, or one more if it is by step."""
        states, actions = self.mdp.num_states, self.mdp.num_actions
        first = self.index * states if table.ndim > rank else 0
        return (first + self.state) * actions + self.action

    def look(self, table: Array, rank: int = 2) -> Array:
        """The pair's entry [] of a table [S, A], or its row [W] of one [S, A, W]; as in `cell`."""
        if rank == 2:
            return Layout.of(self.mdp.table).take(table, self.cell(table))
        return take_rows(table.reshape(-1, table.shape[-1]), self.cell(table, rank))

    def mean(self) -> Array:
        """The clean mean reward [], on the [0, 1] scale."""
        return self.look(unit_rewards(self.mdp))

    def row(self) -> Array:
        """The clean transitions [W]."""
        return self.look(weights_of(self.mdp.table), 3)

    def has_room(self, next_state: Array) -> Array:
        """Whether the pair has a slot for a next state."""
        table, take = table_of(self.mdp.table), Layout.of(self.mdp.table).take
        slot = table.slots_of(take, self.state * self.mdp.num_actions + self.action, next_state)
        return (slot >= 0) & (slot < table.weights.shape[-1])

    def draw(self, words: Array, mean: Array, row: Array) -> tuple[Array, Array]:
        """A reward and a next state, from uint32 words for the move, the reward and the noise.

        Words that the model does not need may be left out.
        """
        mdp, pair = self.mdp, pair_cells(self.mdp, self.index, self.state, self.action)
        slot = pick(row, to_uniform(words[0]))
        own = words[min(1, len(words) - 1)], words[len(words) - 1]
        reward = draw_rewards(mdp, own, mean, pair, slot, row)
        table, take = table_of(mdp.table), Layout.of(mdp.table).take
        return reward, table.states_in(take, self.state * mdp.num_actions + self.action, slot)
