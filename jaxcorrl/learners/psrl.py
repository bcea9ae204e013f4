"""Posterior sampling (Osband, Russo and Van Roy 2013)."""

from dataclasses import KW_ONLY
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxcorrl.learners.contract import Learner, refuse_if_too_large
from jaxcorrl.learners.presets import FROM_PRESET, Constant, Presets, Scalar
from jaxcorrl.numerics.gamma import log_gamma
from jaxcorrl.numerics.sampling import random_bits, split, stream_of, to_normal
from jaxcorrl.numerics.short_axes import fold_last
from jaxcorrl.tabular.counts import Counts, Tally
from jaxcorrl.tabular.planning import plan
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec

State = tuple[Spec, Tally]


class PSRL(Presets, Learner):
    """Draws an MDP from the posterior before each episode, and plays its optimal policy.

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        transition_prior: p, for a Dirichlet prior of p / S on each next state.
        reward_prior: r, for a Beta(r, r) prior on each mean reward. A reward between 0 and 1
            counts as that share of a success, and **each pair's mean is clipped** to that range.
            With noise nothing is clipped: the prior is a normal one of that mean and variance, and
            a reward's variance is taken as 1/4 + noise^2.
    """

    constants: ClassVar = {
        "transition_prior": Constant(theory=1, practical=4, low=1e-6),
        "reward_prior": Constant(theory=1, practical=1, low=1e-6),
    }

    _: KW_ONLY
    transition_prior: Scalar = FROM_PRESET
    reward_prior: Scalar = FROM_PRESET

    def check(self, spec: Spec) -> None:
        refuse_if_too_large(self, (*spec.pairs, spec.num_states))

    def init(self, key: Array, spec: Spec) -> State:
        return spec, Tally.of(spec, dense=True)

    def act(self, state: State, key: Array) -> tuple[State, Array]:
        spec, tally = state
        model_key, tie_key = split(key)
        model = self._sample(tally.counts, model_key, spec.noise)
        return state, plan(*model, spec.horizon, tie_key, finite=True).policy

    def update(self, state: State, trajectory: Trajectory, key: Array) -> State:
        spec, tally = state
        if spec.noise is None:
            trajectory = trajectory.replace(rewards=spec.as_shares(trajectory.rewards))
        return spec, tally.add(trajectory)

    def _sample(
        self, counts: Counts, key: Array, noise: Array | None = None
    ) -> tuple[Array, Array]:
        """Transitions [..., S, A, S] and mean rewards [..., S, A] from the posterior."""
        seen = jnp.asarray(counts.transitions)
        moves = seen + self.transition_prior / seen.shape[-1]
        # In logarithms, since gamma draws of a small shape underflow.
        if noise is not None:
            move_key, reward_key = split(key)
            rewards = self._normal_rewards(counts, reward_key, noise)
            return _shares(log_gamma(move_key, moves)), rewards
        # An adversary that changes single steps can show rewards outside [0, 1].
        wins = jnp.clip(counts.rewards, 0, counts.visits)
        outcomes = jnp.stack([wins, counts.visits - wins], -1) + self.reward_prior
        drawn = log_gamma(key, jnp.concatenate([moves, outcomes], -1))
        return _shares(drawn[..., :-2]), 1 / (1 + jnp.exp(drawn[..., -1] - drawn[..., -2]))

    def _normal_rewards(self, counts: Counts, key: Array, noise: Array) -> Array:
        prior, each = 4 * (2 * self.reward_prior + 1), 1 / (0.25 + noise**2)  # precisions
        precision = prior + each * counts.visits
        normal = to_normal(random_bits(stream_of(key), 0, precision.size)).reshape(precision.shape)
        return (prior / 2 + each * counts.rewards) / precision + normal / jnp.sqrt(precision)


def _shares(logarithms: Array) -> Array:
    """The softmax along the last axis."""
    weights = jnp.exp(logarithms - fold_last(jnp.maximum, logarithms)[..., None])
    return weights / fold_last(jnp.add, weights)[..., None]
