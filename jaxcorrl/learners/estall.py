"""ESTALL: values for a whole set of policies from the rollouts of a few."""

import math
from typing import ClassVar

import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.contract import Phase, PhasedLearner
from jaxcorrl.numerics.sampling import random_argmax, salt_of
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.transitions import at_step, table_of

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
    actions = counts.rewards.shape[-1]
    by_step, model = counts.rewards.ndim == 3, counts.mean_transitions
    supply = (counts.visits / samples).swapaxes(-2, -1)[..., None]

    def over_pairs(weights: Array, table: Array) -> Array:
        return jnp.matmul(weights, table.reshape(len(weights), -1), precision="highest")

    def step(carry: tuple[Array, Array], now: tuple[Array, Array]) -> tuple[tuple, Array | None]:
        # The mass [S, n], and what the earlier steps asked of the same counts, [A, S, n]
        (mass, demand), (h, choices) = carry, now
        taken = choices[None] == jnp.arange(actions, dtype=choices.dtype)[:, None, None]
        wanted = jnp.where(taken, mass[None], 0)
        used = jnp.minimum(wanted, jnp.maximum(at_step(supply, h, 3) - demand, 0))
        mass = table_of(at_step(model, h, 3)).arrivals_by_column(used)
        return ((mass, demand), wanted) if by_step else ((mass, demand + wanted), None)

    def replay_block(block: Array) -> tuple[Array, Array]:
        zeros = jnp.zeros((actions, *block.shape[1:]), supply.dtype)
        steps = jnp.arange(len(block), dtype=jnp.int32)
        (_, demand), each = lax.scan(step, (start[:, None] + zeros[0], zeros), (steps, block))
        demand = demand if each is None else each
        rewards = counts.mean_rewards.swapaxes(-2, -1).ravel()
        # Adding up what is lost keeps the shortfall exactly 0 when nothing is; 1 - mass would not.
        return (
            over_pairs(rewards, jnp.minimum(demand, supply)),
            over_pairs(jnp.ones_like(rewards), jnp.maximum(demand - supply, 0)),
        )

    count = policies.shape[-1]
    # A power of two, which most sets fill without padding.
    most = max(_REPLAY_ENTRIES_AT_ONCE // supply.size, 16)
    width = min(count, 2 ** (most.bit_length() - 1))
    padded = jnp.pad(policies, ((0, 0), (0, 0), (0, -count % width)))
    blocks = jnp.moveaxis(padded.reshape(*policies.shape[:2], -1, width), 2, 0)
    values, shortfalls = lax.map(replay_block, blocks)
    return values.reshape(-1)[:count], shortfalls.reshape(-1)[:count]


class Round(Pytree):
    """What one round of ESTALL finds."""

    values: Array  # [N]
    finished: Array  # bool [], whether every member has enough samples
    neediest: Array  # int [], the member to roll out next


def play_round(
    counts: Counts,
    start: Array,
    policies: Array,
    members: Array | bool,
    samples: Array,
    allowed_shortfall: Array,
    salt: Array,
    first: Array | int = 0,
) -> Round:
    """One round of ESTALL over the members, bool [N], of policies [H, S, N].

    `salt` and `first` break ties, as in `random_argmax`.
    """
    values, shortfalls = replay(counts, start, policies, samples)
    shortfalls = jnp.where(members, shortfalls, -1)
    return Round(
        values, shortfalls.max() <= allowed_shortfall, random_argmax(salt, shortfalls, first)
    )


def theory_samples(spec: Spec, accuracy: Array, log_term: Array) -> Array:
    """F = 8 S^2 A^2 H^4 log_term / accuracy^2."""
    return (
        8.0 * (spec.num_pairs * spec.horizon**2) ** 2 * spec.variance_ratio * log_term / accuracy**2
    )


def theory_rollouts(spec: Spec, accuracy: Array) -> Array:
    """S A ln(H^2 S A / accuracy), the rollouts that suffice when transitions are clean."""
    pairs = spec.num_pairs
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
            samples = jnp.ceil(horizon**2 * spec.variance_ratio * log_term / (2 * epsilon**2))
            allowed = epsilon / (4 * horizon)
            rounds = jnp.asarray(2.0 * spec.num_pairs)
        return cls(policies, samples, factor * samples, allowed, rounds)

    def init(self, key: Array, spec: Spec) -> EstallState:
        counts = Counts.of(spec)
        values = jnp.zeros(self.policies.shape[-1])
        return EstallState(spec.start, counts, values, jnp.array(False), jnp.int32(0))

    def num_slots(self, state: EstallState) -> int:
        return 1

    def plan(self, state: EstallState, counts: Counts, key: Array) -> tuple[EstallState, Phase]:
        counts = state.counts + counts
        sizes = self.samples, self.allowed_shortfall
        found = play_round(counts, state.start, self.policies, True, *sizes, salt_of(key))
        continues = ~found.finished & (state.rolled_out < self.rounds)
        length = jnp.where(continues, self.rollout_length, jnp.inf)
        state = EstallState(
            state.start, counts, found.values, found.finished, state.rolled_out + continues
        )
        return state, Phase(self.policies[..., found.neediest][None], jnp.ones(1), length)
