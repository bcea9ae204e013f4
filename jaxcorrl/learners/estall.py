"""ESTALL: values for a whole set of policies from the rollouts of a few."""

import math
from typing import ClassVar

import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.contract import Phase, PhasedLearner, Spec
from jaxcorrl.numerics.sampling import random_argmax, salt_of
from jaxcorrl.tabular.counts import Counts

THEORY_ROLLOUT_FACTOR = 6
_REPLAY_ENTRIES_AT_ONCE = 2**16


def replay(counts: Counts, start: Array, policies: Array, samples: Array) -> tuple[Array, Array]:
    """Replay `samples` episodes of each policy from the counts, using no visit twice.

    This is the expected flow of drawing stored samples without replacement, so one corrupted
    sample moves a value by about H / samples at most.

    Args:
        counts: the visits to replay.
        start: [S].
        policies: integers [H, S, N].
        samples: F, the episodes replayed for each policy.

    Returns:
        The values [N], and the shortfalls [N]: the share of episodes that ran out of visits.
    """
    states, actions = counts.rewards.shape
    supply = (counts.visits / samples).T[:, :, None]
    arrive = counts.mean_transitions.transpose(2, 1, 0).reshape(states, actions * states)

    def over_pairs(weights: Array, table: Array) -> Array:
        return jnp.matmul(weights, table.reshape(actions * states, -1), precision="highest")

    def step(carry: tuple[Array, Array], choices: Array) -> tuple[tuple[Array, Array], None]:
        mass, demand = carry  # [S, n], and what the earlier steps asked of each pair, [A, S, n]
        wanted = jnp.where(
            choices == jnp.arange(actions, dtype=choices.dtype)[:, None, None], mass, 0
        )
        used = jnp.minimum(wanted, jnp.maximum(supply - demand, 0))
        return (over_pairs(arrive, used), demand + wanted), None

    def replay_block(block: Array) -> tuple[Array, Array]:
        zeros = jnp.zeros((actions, *block.shape[1:]), supply.dtype)
        (_, demand), _ = lax.scan(step, (start[:, None] + zeros[0], zeros), block)
        # Adding up what is lost keeps the shortfall exactly 0 when nothing is; 1 - mass would not.
        return (
            over_pairs(counts.mean_rewards.T.ravel(), jnp.minimum(demand, supply)),
            over_pairs(jnp.ones(actions * states), jnp.maximum(demand - supply, 0)),
        )

    count = policies.shape[-1]
    # A power of two, which most sets fill without padding.
    most = max(_REPLAY_ENTRIES_AT_ONCE // (states * actions), 16)
    width = min(count, 2 ** (most.bit_length() - 1))
    padded = jnp.pad(policies, ((0, 0), (0, 0), (0, -count % width)))
    blocks = jnp.moveaxis(padded.reshape(*policies.shape[:2], -1, width), 2, 0)
    values, shortfalls = lax.map(replay_block, blocks)
    return values.reshape(-1)[:count], shortfalls.reshape(-1)[:count]


def theory_samples(spec: Spec, accuracy: Array, log_term: Array) -> Array:
    """F = 8 S^2 A^2 H^4 log_term / accuracy^2."""
    return (
        8.0 * (spec.num_states * spec.num_actions * spec.horizon**2) ** 2 * log_term / accuracy**2
    )


def theory_rollouts(spec: Spec, accuracy: Array) -> Array:
    """S A ln(H^2 S A / accuracy), the rollouts that suffice when transitions are clean."""
    pairs = spec.num_states * spec.num_actions
    return pairs * jnp.maximum(jnp.log(spec.horizon**2 * pairs / accuracy), 1)


class EstallState(Pytree):
    start: Array  # [S]
    counts: Counts
    values: Array  # [N], on the [0, 1] scale
    finished: Array  # bool []
    rolled_out: Array  # int []


class Estall(PhasedLearner):
    """ESTALL on its own. Each phase is one rollout; the phase after the last lasts for ever."""

    pool_slots: ClassVar[bool] = True

    policies: Array  # int [H, S, N]
    samples: Array  # F
    rollout_length: Array  # episodes in a rollout
    allowed_shortfall: Array
    rounds: Array  # the rollouts that it may make before it fails

    @classmethod
    def sized(
        cls, spec: Spec, policies: Array, epsilon: Array, delta: Array, preset: str
    ) -> "Estall":
        """The constants that aim at an error of `epsilon`, on the [0, 1] scale."""
        horizon = spec.horizon
        log_term = math.log(2 * policies.shape[-1]) - jnp.log(delta)
        if preset == "theory":
            factor = THEORY_ROLLOUT_FACTOR
            accuracy = epsilon / (1 + factor)
            samples = jnp.ceil(theory_samples(spec, accuracy, log_term))
            allowed = factor * accuracy / horizon
            rounds = jnp.ceil(theory_rollouts(spec, accuracy))
        else:
            factor = 2
            samples = jnp.ceil(horizon**2 * log_term / (2 * epsilon**2))
            allowed = epsilon / (4 * horizon)
            rounds = jnp.asarray(2.0 * spec.num_states * spec.num_actions)
        return cls(policies, samples, factor * samples, allowed, rounds)

    def init(self, key: Array, spec: Spec) -> EstallState:
        counts = Counts.zeros(spec.num_states, spec.num_actions)
        values = jnp.zeros(self.policies.shape[-1])
        return EstallState(spec.start, counts, values, jnp.array(False), jnp.int32(0))

    def num_slots(self, state: EstallState) -> int:
        return 1

    def plan(self, state: EstallState, counts: Counts, key: Array) -> tuple[EstallState, Phase]:
        counts = state.counts + counts
        values, shortfalls = replay(counts, state.start, self.policies, self.samples)
        finished = shortfalls.max() <= self.allowed_shortfall
        going_on = ~finished & (state.rolled_out < self.rounds)
        neediest = self.policies[..., random_argmax(salt_of(key), shortfalls)]
        phase = Phase(
            neediest[None], jnp.ones(1), jnp.where(going_on, self.rollout_length, jnp.inf)
        )
        return EstallState(
            state.start, counts, values, finished, state.rolled_out + going_on
        ), phase
