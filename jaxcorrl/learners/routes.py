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

PAIRS_AT_ONCE = 32
_LURE = 6  # widths that a scout's pair pays, in the plan that sends it there
_ROUNDING = 1e-5


class Routes(Pytree):
    """Policies, and what the pooled belief expects of one episode of each."""

    policies: Array  # int [..., H, S]
    visits: Array  # [..., S, A]
    presence: Array  # [..., S], the largest chance, over the steps, of being in each state
    gap: Array  # [...], the policy gap
    cost: Array  # [...], the same, or the doubt about it if that is larger


class Outlook(Pytree):
    """What a belief implies. Tables [S, A] have H first if the model differs by step."""

    spec: Spec
    belief: Belief
    greedy: Array  # int [H, S]
    gaps: Array  # [H, S, A]
    variance: Array  # [S, A], of the reward and the next value
    climb: Array  # [S, A], how far the best next state lies above the mean one

    @classmethod
    def of(cls, spec: Spec, belief: Belief, key: Array) -> "Outlook":
        best = plan(belief.model, belief.rewards, spec.horizon, key, finite=True)
        variance, climb = _ahead(spec, belief, best.values)
        variance += jnp.abs(belief.rewards * (1 - belief.rewards)) + (spec.variance_ratio - 1) / 4
        return cls(spec, belief, best.policy, action_gaps(best), variance, climb)

    @property
    def upside(self) -> Array:
        """[S, A], what an outcome that has not been seen could add.

        The reward counts twice, since hiding a reward costs an attack less than hiding a move.
        """
        return self.climb + 2 * (1 - jnp.clip(self.belief.rewards, 0, 1))

    def width(self, evidence: Array) -> Array:
        """[S, A], about the error of an action value that rests on this evidence [S, A]."""
        return jnp.sqrt(self.variance / (evidence + 1)) + (self.climb + 1) / (evidence + 1)

    def leaders(self, last: Array, direct: Belief, caution: Array, key: Array) -> Routes:
        """The leader, the candidate, the greedy policy, and the direct belief's greedy policy.

        The candidate is the best policy if each visit to a pair costs `caution` widths. It leads
        only after a phase of trial, unless all its evidence is direct. Otherwise a few forged
        samples could hand it a whole phase. `last` [2, H, S] is the last leader and candidate.
        """
        toll = caution * self.width(self.belief.evidence)
        candidate = self._best_with(-toll, jax.random.clone(key))
        second = plan(direct.model, direct.rewards, self.spec.horizon, key, finite=True).policy
        fresh = jnp.stack([candidate, self.greedy, second])
        routes = jax.vmap(self._route)(jnp.concatenate([last, fresh]))

        is_new = routes.visits[2] > routes.visits[0]
        has_strays = self.belief.evidence > (1 + _ROUNDING) * direct.evidence
        losses = routes.gap[:2] + (routes.visits[:2] * toll[None]).reshape(2, -1).sum(1)
        leader = jnp.where((is_new & has_strays).any(), jnp.where(losses[1] <= losses[0], 1, 0), 2)
        return jax.tree.map(lambda leaf: jnp.concatenate([leaf[leader][None], leaf[2:]]), routes)

    def scouts(self, pairs: Array, direct: Belief, usual: Array, key: Array) -> Routes:
        """Two policies [2, N] for each of the row-major pairs [N], which go there and act well.

        The direct scout is lured by the width of the direct evidence. The thrifty one is paid at
        most half of what each of the first's visits costs, beyond the leaders' `usual` [S, A]. So
        it finds any cheaper way there, which may be the only affordable one to settle a near tie.
        """
        lures = [_LURE * self.width(x.evidence).ravel() for x in (direct, self.belief)]

        def send_both(pair: Array) -> Routes:
            own = (jnp.arange(self.spec.num_pairs) == pair).reshape(self.spec.pairs)

            def send(lure: Array, number: Array) -> tuple[Array, Routes]:
                policy = self._best_with(jnp.where(own, lure, 0), jax.random.fold_in(key, number))
                route = self._route(policy)
                extra = route.visits.ravel()[pair] - usual.ravel()[pair]
                price = jnp.where(extra > 0, route.cost / extra, jnp.inf)
                return jnp.minimum(lures[1][pair], price / 2), route

            return lax.scan(send, lures[0][pair], jnp.stack([2 * pair, 2 * pair + 1]))[1]

        found = lax.map(send_both, pairs, batch_size=min(len(pairs), PAIRS_AT_ONCE))
        return jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), found)

    def _best_with(self, bonus: Array, key: Array) -> Array:
        """The policy [H, S] with the largest sum of a bonus [S, A], less its gaps."""
        rewards = each_step(bonus, self.spec.horizon, 2) - self.gaps
        return plan(self.belief.model, rewards, self.spec.horizon, key, finite=True).policy

    def _route(self, policy: Array) -> Routes:
        occupancy = occupancy_in(self.belief.model, self.spec.start, policy)
        visits = self.spec.pooled(occupancy)
        doubt = jnp.sqrt(jnp.sum((visits * self.width(self.belief.evidence)) ** 2)) / 2
        gap, presence = jnp.sum(occupancy * self.gaps), occupancy.sum(-1)
        presence = presence if self.spec.by_step else presence.max(0)
        return Routes(policy, visits, presence, gap, jnp.maximum(gap, doubt))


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
