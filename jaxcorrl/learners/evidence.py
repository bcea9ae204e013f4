"""What the scout believes: a model, and how many samples stand behind each pair."""

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.presets import Scalar
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.transitions import Transitions, table_of, weights_of, with_weights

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

    def absorb(self, counts: Counts, credit: Array) -> "Belief":
        """The belief with the counts [K, S, A, ...] of those slots that have credit [K, S, A]."""
        moves = jnp.where(credit[..., None], weights_of(counts.transitions), 0).sum(0)
        paid = jnp.where(credit, counts.rewards, 0).sum(0)
        evidence = self.evidence + moves.sum(-1)
        total = jnp.maximum(evidence, _TINY)
        moves += self.evidence[..., None] * weights_of(self.model)
        model = with_weights(self.model, moves / total[..., None])
        return Belief(model, (self.evidence * self.rewards + paid) / total, evidence)

    def surprise_at(self, other: "Belief", variance_ratio: Scalar) -> Array:
        """How strongly its evidence speaks against another belief, at each pair [S, A].

        It is the evidence times the largest squared difference, in the mean reward or in the root
        of a chance. Taking roots gives a rare outcome the same noise as a common one.
        """
        moved = (jnp.sqrt(weights_of(self.model)) - jnp.sqrt(weights_of(other.model))) ** 2
        paid = (self.rewards - other.rewards) ** 2 / variance_ratio
        return self.evidence * jnp.maximum(moved.max(-1), paid)

    def overruled(self, pairs: Array, by: "Belief") -> "Belief":
        """The belief with another's at some pairs, bool [S, A]."""
        moves = jnp.where(pairs[..., None], weights_of(by.model), weights_of(self.model))
        return Belief(
            with_weights(self.model, moves),
            jnp.where(pairs, by.rewards, self.rewards),
            jnp.where(pairs, by.evidence, self.evidence),
        )

    def can_enter(self, start: Array) -> Array:
        """Whether each state [S] can come first, or has been seen to follow some pair."""
        moves = weights_of(self.model)
        moves = moves.reshape(-1, *moves.shape[-3:]).sum(0)
        every_pair = jnp.ones_like(moves[..., 0])
        return start + table_of(with_weights(self.model, moves)).arrivals(every_pair) > 0
