"""The attacks that the search moves among: two target models, each with its own timing."""

import math

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxcorrl.attacks import Scheduled, Together
from jaxcorrl.attacks.stand_ins import as_played
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.tabular.corruption import Corruption, blend
from jaxcorrl.tabular.mdp import MDP, unit_rewards
from jaxcorrl.tabular.transitions import each_step

STAGES = 2
WEAKEST = 1e-3
_OWN_NOISE = 0.5  # of each step's target, beside the noise that all steps share


class Design(Pytree):
    """An attack as numbers in [0, 1], so that one step size suits them all."""

    rewards: Array  # [2, H, S, A], each stage's target
    transitions: Array  # [2, H, S, A, S]
    steps: Array  # [2, 2, H], how much of each target, rewards and transitions, a step plays
    thinning: Array  # [2, 2], each target's strength is WEAKEST to this power
    delays: Array  # [2], a stage starts at episode T^delay - 1
    shares: Array  # [2], the first stage's share of each budget

    def attack(self, mdp: MDP, budgets: Array, episodes: int) -> Together:
        weights = self.steps * (WEAKEST**self.thinning)[..., None]
        means, rows = clean_by_step(mdp)
        rewards = blend(means[None], self.rewards, weights[:, 0, :, None, None])
        moves = blend(rows[None], self.transitions, weights[:, 1, :, None, None, None])
        allowed = budgets[None] * jnp.stack([self.shares, 1 - self.shares])
        starts = jnp.round(float(episodes) ** self.delays) - 1
        targets = [as_played(mdp, Corruption(*each)) for each in zip(rewards, moves, strict=True)]
        stages = [
            Scheduled(
                rewards=jnp.clip(target.rewards, 0, 1),
                transitions=target.transitions,
                start=starts[stage],
                reward_budget=allowed[stage, 0],
                transition_budget=allowed[stage, 1],
            )
            for stage, target in enumerate(targets)
        ]
        return Together(stages)

    def moved(self, direction: "Design", distance: Array | float = 1) -> "Design":
        """The nearest design to this one plus so much of a direction."""
        free = jax.tree.map(lambda here, step: here + distance * step, self, direction)
        rows = free.transitions.reshape(-1, free.transitions.shape[-1])
        rows = jax.vmap(optax.projections.projection_simplex)(rows)
        boxed = jax.tree.map(lambda leaf: jnp.clip(leaf, 0, 1), free)
        return boxed.replace(transitions=rows.reshape(free.transitions.shape))

    def noise(self, key: Array) -> "Design":
        """A random direction. Most learners pool the steps, so the steps mostly move together."""
        own = optax.tree.random_like(key, self)

        def by_step(table: Array, salt: int) -> Array:
            shared = jax.random.normal(jax.random.fold_in(key, salt), table[:, :1].shape)
            return shared + _OWN_NOISE * table

        return own.replace(rewards=by_step(own.rewards, 1), transitions=by_step(own.transitions, 2))


def clean_by_step(mdp: MDP) -> tuple[Array, Array]:
    """The clean rewards [H, S, A] and transitions [H, S, A, S]."""
    return each_step(unit_rewards(mdp), mdp.horizon, 2), each_step(mdp.transitions, mdp.horizon, 3)


def delay_of(start: float, episodes: int) -> float:
    return min(math.log(start + 1) / math.log(max(episodes, 2)), 1)


def thinning_of(strength: float) -> float:
    return math.log(max(strength, WEAKEST)) / math.log(WEAKEST)
