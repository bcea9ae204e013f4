"""A learner that is cheap when clean and safe when attacked. It is our own, and has no proof."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.contract import Phase, PhasedLearner
from jaxcorrl.learners.evidence import Belief, pooled
from jaxcorrl.learners.presets import FROM_PRESET, Constant, Presets, Scalar
from jaxcorrl.learners.routes import Outlook, Scouts
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.spec import Spec

MAX_ENTRIES = 2**27  # of the scouts' policies, and of their counts
_HALVINGS = 13
_TINY = 1e-30


class ScoutState(Pytree):
    spec: Spec
    belief: Belief
    credit: Array  # [K, S], for how much each slot's samples count in each state
    played: Array  # [], episodes since the last restart, with this phase's
    share: Array  # [], this phase's of those
    restarts: Array  # int []


class Scout(Presets, PhasedLearner):
    """Plays its best policy, and keeps checking every pair in a few episodes drawn at random.

    Old samples fade, so that fresh ones can outvote an attack, and data that contradict its model
    make it start afresh. It is told neither T nor the corruption.

    Args:
        preset: "practical", or "theory" for the untuned efforts of 1; nothing is published.
        noise_effort: multiplies the samples that a pair's variance calls for.
        rare_effort: multiplies those that guard against an outcome that has not been seen.
            Below 1 a clean run is cheaper, but recovery from an attack has a heavy tail.
        growth: a phase is this share of the episodes so far.
        trust: in a phase the greedy policy may add so many times their evidence to its pairs.
        surprise: the change in a chance or a mean reward that makes it start afresh.
    """

    constants: ClassVar = {
        "noise_effort": Constant(theory=1, practical=0.8),
        "rare_effort": Constant(theory=1, practical=1),
        "growth": Constant(theory=0.125, practical=0.125, low=1e-3, high=10),
        "trust": Constant(theory=4, practical=4),
        "surprise": Constant(theory=0.15, practical=0.15),
    }

    _: KW_ONLY
    noise_effort: Scalar = FROM_PRESET
    rare_effort: Scalar = FROM_PRESET
    growth: Scalar = FROM_PRESET
    trust: Scalar = FROM_PRESET
    surprise: Scalar = FROM_PRESET

    def check(self, spec: Spec) -> None:
        if (
            entries := spec.num_pairs * spec.num_states * max(spec.horizon, spec.num_pairs)
        ) > MAX_ENTRIES:
            raise InputError(
                f"Scout has a policy and counts for each pair, {entries:,} entries, over its limit "
                f"of {MAX_ENTRIES:,}; use barbar-rl-cover"
            )

    def init(self, key: Array, spec: Spec) -> ScoutState:
        credit = jnp.ones((2 + spec.num_pairs, *spec.pairs[:-1]))
        played, share = jnp.zeros(()), jnp.full((), 0.5, float)
        return ScoutState(spec, Belief.blank(spec), credit, played, share, jnp.int32(0))

    def num_slots(self, state: ScoutState) -> int:
        return len(state.credit)

    def diagnostics(self, state: ScoutState) -> dict[str, Array]:
        return {"restarts": state.restarts}

    def plan(self, state: ScoutState, counts: Counts, key: Array) -> tuple[ScoutState, Phase]:
        state, keys = self._review(state, counts), jax.random.split(key, 3)
        length = jnp.maximum(1, jnp.floor(self.growth * state.played))
        played = state.played + length
        share, outlook = length / (played + 1), Outlook.of(state.spec, state.belief, keys[0])
        leaders, scouts = outlook.leaders(self._caution(played), keys[1]), outlook.scouts(keys[2])

        credit = self._credit(jnp.concatenate([leaders.visits.sum(-1), scouts.arrivals]))
        credited = credit[:2, ..., None] * leaders.visits
        trusted = jnp.minimum(length, self._trusted(credited[0], state.belief.evidence))
        usual, free = (
            trusted * x[0] + (length - trusted) * x[1] for x in (leaders.visits, credited)
        )

        def scouting(slack: Array) -> Array:
            need = self._need(outlook, scouts, usual / length, slack)
            return self._episodes(need, state.belief.evidence, share, free, scouts.reach).ravel()

        # Every scout has a slot. If only those that want most had one, the others would starve.
        episodes = _fitted(scouting, length, state.spec.horizon)
        rest = jnp.maximum(length - episodes.sum(), 0)
        greedy = jnp.minimum(rest, trusted)
        phase = Phase(
            jnp.concatenate([leaders.policies, scouts.policies]),
            jnp.concatenate([jnp.stack([greedy, rest - greedy]), episodes]),
            length,
        )
        return state.replace(credit=credit, played=played, share=share), phase

    def _review(self, state: ScoutState, counts: Counts) -> ScoutState:
        """Take in a phase's counts or, if they are a surprise, forget everything."""
        everything, log_term = (
            pooled(counts, jnp.ones_like(state.credit)),
            jnp.log(state.played + 20),
        )
        restart = state.belief.is_surprised(
            everything, self.surprise, log_term, state.spec.variance_ratio
        )
        fresh = pooled(counts, state.credit)
        learnt = state.belief.absorb(fresh, self._kept(state, fresh.visits))
        belief, played = jax.tree.map(lambda x: jnp.where(restart, 0, x), (learnt, state.played))
        return state.replace(belief=belief, played=played, restarts=state.restarts + restart)

    def _kept(self, state: ScoutState, fresh: Array) -> Array:
        """The evidence [S, A] that outlasts a phase with these fresh visits.

        It falls by the phase's share, and up to 8 times more where few samples come, so that those
        few can outvote many corrupted ones.
        """
        old = (1 - state.share) * state.belief.evidence
        return jnp.clip((2 * fresh + 1) / state.share, old / 8, old)

    def _credit(self, arrivals: Array) -> Array:
        """For how much samples count, [K, S], given each policy's expected visits to each state.

        They count in full only where the policy was expected. Otherwise an attack could send a few
        of the leader's many episodes to a rare state, and outvote its scouts there.
        """
        enough = jnp.minimum(arrivals.max(0, keepdims=True), 1) / 4
        return jnp.where(enough > 0, jnp.minimum(1, arrivals / jnp.maximum(enough, _TINY)) ** 2, 1)

    def _caution(self, played: Array) -> Array:
        """The widths that the cautious leader pays for each visit."""
        return jnp.sqrt(jnp.log(played + 2)) / 2

    def _trusted(self, visits: Array, evidence: Array) -> Array:
        """The most episodes for the greedy policy, which makes visits [S, A] in each."""
        return jnp.maximum(self.trust / jnp.max(visits / (evidence + 1)), 1)

    def _need(self, outlook: Outlook, scouts: Scouts, usual: Array, slack: Array) -> Array:
        """The evidence [S, A] that would show whether each pair's scout beats the leaders."""
        leverage = jnp.maximum(scouts.reach - usual, 0) / (scouts.cost + slack)
        noise = self.noise_effort * outlook.variance * leverage**2
        return noise + self.rare_effort * outlook.upside * leverage

    def _episodes(
        self, need: Array, evidence: Array, share: Array, free: Array, reach: Array
    ) -> Array:
        """Each scout's [S, A]: enough to make up for fading, or for all that is lacking."""
        visits = jnp.maximum(share * need, need - (1 - share) * evidence)
        visits = jnp.maximum(visits - free, 0)
        # A pair that seems to lead to itself would get a small part of one episode, and so none.
        episodes = jnp.maximum(visits / jnp.maximum(reach, _TINY), jnp.minimum(visits, 1))
        return jnp.where(reach > 0, episodes, 0)


def _fitted(scouting: Callable[[Array], Array], length: Array, horizon: int) -> Array:
    """The scouts' episodes [N], at about the least slack in their costs that fits a phase."""

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        fits = scouting(jnp.exp(middle)).sum() <= length
        return jnp.where(fits, ends[0], middle), jnp.where(fits, middle, ends[1])

    low, high = jnp.log(jnp.array([1e-9, 1e4 * horizon], length.dtype))
    return scouting(jnp.exp(lax.fori_loop(0, _HALVINGS, halve, (low, high))[1]))
