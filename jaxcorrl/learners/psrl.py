"""Posterior sampling (Osband, Russo and Van Roy 2013)."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxcorrl.learners.contract import Learner, Spec
from jaxcorrl.learners.presets import Constant, Presets
from jaxcorrl.numerics.gamma import log_gamma
from jaxcorrl.tabular.counts import Counts, Tally
from jaxcorrl.tabular.planning import plan
from jaxcorrl.tabular.rollout import Trajectory

State = tuple[Spec, Tally]


class PSRL(Presets, Learner):
    """Draws an MDP from the posterior before each episode, and plays its optimal policy.

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        transition_prior: p, for a Dirichlet prior of p / S on each next state.
        reward_prior: r, for a Beta(r, r) prior on each mean reward. A reward between 0 and 1
            counts as that share of a success.
    """

    constants: ClassVar = {
        "transition_prior": Constant(theory=1, practical=4, low=1e-6),
        "reward_prior": Constant(theory=1, practical=1, low=1e-6),
    }

    _: KW_ONLY
    transition_prior: Any = None
    reward_prior: Any = None

    def init(self, key: Array, spec: Spec) -> State:
        return spec, Tally.zeros(spec.num_states, spec.num_actions)

    def act(self, state: State, key: Array) -> tuple[State, Array]:
        spec, tally = state
        return state, plan(*self._sample(tally.counts, key), spec.horizon, key).policy

    def update(self, state: State, trajectory: Trajectory, key: Array) -> State:
        return state[0], state[1].add(trajectory)

    def _sample(self, counts: Counts, key: Array) -> tuple[Array, Array]:
        """Transitions [S, A, S] and mean rewards [S, A] from the posterior."""
        moves = counts.transitions + self.transition_prior / len(counts.transitions)
        misses = jnp.maximum(counts.visits - counts.rewards, 0)
        outcomes = jnp.stack([counts.rewards, misses], -1) + self.reward_prior
        # In logarithms, since gamma draws of a small shape underflow.
        drawn = log_gamma(key, jnp.concatenate([moves, outcomes], -1))
        return jax.nn.softmax(drawn[..., :-2]), 1 / (1 + jnp.exp(drawn[..., -1] - drawn[..., -2]))
