"""The policies among which the scout divides a phase, and what it expects of each."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.evidence import Belief
from jaxcorrl.tabular.evaluation import occupancy_in
from jaxcorrl.tabular.planning import action_gaps, plan
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.transitions import at_step, each_step, next_states_of, weights_of

_SURVEYED_AT_ONCE = 32
_LURE = 3  # widths that a scout's pair pays, in the plan that sends it there


class Leaders(Pytree):
    """The greedy policy and the cautious one."""

    policies: Array  # int [2, H, S]
    visits: Array  # [2, S, A], in one episode


class Scouts(Pytree):
    """One policy for each of the N pairs, which goes there and otherwise acts well."""

    policies: Array  # int [N, H, S]
    arrivals: Array  # [N, S], its visits to each state in one episode
    reach: Array  # [S, A], its visits to its own pair
    cost: Array  # [S, A], its policy gap, or the doubt about that if larger


class Outlook(Pytree):
    """What a belief implies. Tables [S, A] have H first if the model differs by step."""

    spec: Spec
    belief: Belief
    greedy: Array  # int [H, S]
    gaps: Array  # [H, S, A]
    variance: Array  # [S, A], of the reward and the next value
    upside: Array  # [S, A], the most by which one outcome could exceed their mean
    width: Array  # [S, A], about the error of an action value

    @classmethod
    def of(cls, spec: Spec, belief: Belief, key: Array) -> "Outlook":
        best = plan(belief.model, belief.rewards, spec.horizon, key, finite=True)
        variance, climb = _ahead(spec, belief, best.values)
        variance += jnp.abs(belief.rewards * (1 - belief.rewards)) + (spec.variance_ratio - 1) / 4
        upside = climb + 1 - jnp.clip(belief.rewards, 0, 1)
        width = jnp.sqrt(variance / (belief.evidence + 1)) + (climb + 1) / (belief.evidence + 1)
        return cls(spec, belief, best.policy, action_gaps(best), variance, upside, width)

    def leaders(self, caution: Array, key: Array) -> Leaders:
        """The cautious one pays so many widths at each pair that it visits."""
        policies = jnp.stack([self.greedy, self._best_with(-caution * self.width, key)])
        visits = jax.vmap(lambda policy: self.spec.pooled(self._occupancy(policy)))(policies)
        return Leaders(policies, visits)

    def scouts(self, key: Array) -> Scouts:
        spec, pairs = self.spec, jnp.arange(self.spec.num_pairs)

        def send(pair_and_key: tuple[Array, Array]) -> Scouts:
            own = (pairs == pair_and_key[0]).reshape(spec.pairs)
            policy = self._best_with(jnp.where(own, _LURE * self.width, 0), pair_and_key[1])
            occupancy = self._occupancy(policy)
            visits = spec.pooled(occupancy)
            doubt = jnp.sqrt(jnp.sum((visits * self.width) ** 2)) / 2
            cost = jnp.maximum(jnp.sum(occupancy * self.gaps), doubt)
            return Scouts(policy, visits.sum(-1), jnp.sum(own * visits), cost)

        # Whole batches, since a shorter last one would be compiled apart.
        size = min(len(pairs), _SURVEYED_AT_ONCE)
        padded = jnp.arange(len(pairs) + -len(pairs) % size)
        found = lax.map(send, (padded, jax.random.split(key, len(padded))), batch_size=size)
        found = jax.tree.map(lambda leaf: leaf[: len(pairs)], found)
        return found.replace(
            reach=found.reach.reshape(spec.pairs), cost=found.cost.reshape(spec.pairs)
        )

    def _best_with(self, bonus: Array, key: Array) -> Array:
        """The policy [H, S] with the largest sum of a bonus [S, A], less its gaps."""
        rewards = each_step(bonus, self.spec.horizon, 2) - self.gaps
        return plan(self.belief.model, rewards, self.spec.horizon, key, finite=True).policy

    def _occupancy(self, policy: Array) -> Array:
        return occupancy_in(self.belief.model, self.spec.start, policy)


def _ahead(spec: Spec, belief: Belief, values: Array) -> tuple[Array, Array]:
    """The variance [S, A] of the next value, and how far the best next state lies above its mean.

    A state that has a little-known action may be worth as much as the steps that are left.
    """
    after = jnp.concatenate([values[1:], jnp.zeros_like(values[:1])])

    def at(step: Array) -> tuple[Array, Array]:
        rows = weights_of(at_step(belief.model, step, 3))
        ahead = after[step][next_states_of(belief.model)]
        mean, left = jnp.sum(rows * ahead, -1), spec.horizon - 1 - step
        known = at_step(belief.evidence, jnp.minimum(step + 1, spec.horizon - 1), 2).min(-1)
        hoped = after[step] + jnp.maximum(left - after[step], 0) / (known + 1)
        variance = jnp.sum(rows * (ahead - mean[..., None]) ** 2, -1)
        return variance, jnp.maximum(hoped.max() - mean, 0)

    variance, climb = lax.map(at, jnp.arange(spec.horizon))
    return (variance, climb) if spec.by_step else (variance.max(0), climb.max(0))
