"""TwoModelSelect (Wei, Dann and Zimmert 2022, Algorithm 4): a candidate policy against the rest."""

import jax.numpy as jnp
from jax import Array

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.numerics.sums import Sum

_STEP = 1.25


class Terms(Pytree):
    """What one call of TwoModelSelect is given. All are scalars, for returns divided by H."""

    beta1: Array
    beta3: Array
    beta4: Array
    length: Array  # L, of the run of BASIC that chose the candidate
    caution: Array  # multiplies the allowances for noise; 1 in the paper


class Duel(Pytree):
    """Epoch j of TwoModelSelect. The challenger is the learner over all other policies."""

    epoch: Array  # int [], j, from 1
    rises: Array  # int [], how many steps the gap's estimate stands above its first value
    gap: Array  # [], that estimate
    longest: Array  # [], M_j
    chance: Array  # [], p_j, of playing the challenger
    played: Array  # int [], t - t_j
    lead: Sum  # [], R_0 - R_1, the importance-weighted returns of the candidate less the other's

    @classmethod
    def first(cls, terms: Terms) -> "Duel":
        gap = jnp.minimum(jnp.sqrt(terms.beta4 / terms.length), 1)
        return cls._begin(terms, jnp.int32(1), jnp.int32(0), gap, jnp.int32(0))

    @classmethod
    def _begin(cls, terms: Terms, epoch: Array, rises: Array, gap: Array, last: Array) -> "Duel":
        """An epoch that follows one of `last` episodes."""
        needed = terms.beta4 / gap**2
        longest = 2 * last.astype(float) + needed
        return cls(epoch, rises, gap, longest, needed / (2 * longest), jnp.int32(0), Sum.zeros())

    def after(self, challenged: Array, gain: Array) -> "Duel":
        weighted = gain / jnp.where(challenged, -self.chance, 1 - self.chance)
        return self.replace(played=self.played + 1, lead=self.lead.add(weighted))

    def verdict(self, terms: Terms) -> Array:
        """-1 if the lead is too small for the gap (Eq. 11), 1 if too large (Eq. 12), or else 0."""
        played, tolerated = self.played.astype(float), jnp.sqrt(terms.beta1 * terms.length)
        promised = jnp.sqrt(terms.beta1 * self.chance * played) + terms.beta3
        low = played * self.gap / 2 - terms.caution * 5 * (promised / self.chance + tolerated)
        high = 3 * self.longest * self.gap + terms.caution * 8 * tolerated
        return jnp.where(self.lead.total <= low, -1, (self.lead.total >= high).astype(jnp.int32))

    def is_over(self, terms: Terms) -> Array:
        return (self.verdict(terms) != 0) | (self.played.astype(float) + 1 > self.longest)

    def next(self, terms: Terms) -> "Duel":
        verdict = self.verdict(terms)
        gap = self.gap * _STEP ** verdict.astype(float)
        return self._begin(terms, self.epoch + 1, self.rises + verdict, gap, self.played)
