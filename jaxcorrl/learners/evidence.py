"""What the scout believes: a model, and how many samples stand behind each pair."""

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.presets import Scalar
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.transitions import Transitions, weights_of, with_weights

_TINY = 1e-30


class Belief(Pytree):
    """Its tables have H before [S, A] if the model differs by step."""

    model: Transitions  # [S, A, S], with a row of zeros for a pair that has not been seen
    rewards: Array  # [S, A], means
    evidence: Array  # [S, A], how many samples they are worth

    @classmethod
    def blank(cls, spec: Spec) -> "Belief":
        counts = Counts.of(spec)
        return cls(counts.transitions, counts.rewards, jnp.zeros_like(counts.rewards))

    def absorb(self, counts: Counts, kept: Array) -> "Belief":
        """The belief after these counts, given how much of its evidence [S, A] is kept."""
        total = jnp.maximum(kept + counts.visits, _TINY)
        moves = kept[..., None] * weights_of(self.model) + weights_of(counts.transitions)
        model = with_weights(self.model, moves / total[..., None])
        return Belief(model, (kept * self.rewards + counts.rewards) / total, kept + counts.visits)

    def is_surprised(
        self, counts: Counts, allowed: Scalar, log_term: Array, variance_ratio: Scalar
    ) -> Array:
        """Whether some pair's chances or reward differ by more than is `allowed`, beyond noise."""
        fresh = jnp.maximum(counts.visits, _TINY)
        moved = jnp.abs(weights_of(counts.transitions) / fresh[..., None] - weights_of(self.model))
        paid = jnp.abs(counts.rewards / fresh - self.rewards)
        excess = jnp.maximum(
            jnp.maximum(moved.max(-1) - allowed, 0) ** 2,
            jnp.maximum(paid - allowed, 0) ** 2 / variance_ratio,
        )
        return (excess * jnp.minimum(fresh, self.evidence) > log_term).any()


def pooled(counts: Counts, credit: Array) -> Counts:
    """The sum over slots of counts [K, S, A, ...], each weighted by its credit [K, S]."""
    moves = jnp.sum(credit[..., None, None] * weights_of(counts.transitions), 0)
    rewards = jnp.sum(credit[..., None] * counts.rewards, 0)
    return Counts(with_weights(counts.transitions, moves), rewards)
