# Everything in this folder was written at format version 2. Never write it again.

import jax.numpy as jnp

import jaxcorrl as jc


class Mine(jc.Learner):
    scale: float = 0.5

    def init(self, key, spec):
        return spec, jc.Tally.of(spec)

    def act(self, state, key):
        spec, counts = state[0], state[1].counts
        hopes = counts.mean_rewards + self.scale / jnp.sqrt(jnp.maximum(counts.visits, 0.1))
        return state, jc.plan(counts.mean_transitions, hopes, spec.horizon, key).policy

    def update(self, state, trajectory, key):
        return state[0], state[1].add(trajectory)
