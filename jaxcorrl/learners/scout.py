"""A learner that is cheap when clean and safe when attacked. It is our own, and has no proof."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.contract import Phase, PhasedLearner
from jaxcorrl.learners.evidence import Belief
from jaxcorrl.learners.presets import FROM_PRESET, Constant, Presets, Scalar
from jaxcorrl.learners.routes import PAIRS_AT_ONCE, Outlook, Routes
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.transitions import weights_of

MAX_ENTRIES = 2**27  # of the slots' policies, and of their counts
_LEADERS = 4  # the slots before the scouts'; see `Outlook.leaders`
_DIRECT_SHARE = 1 / 4  # of the most visits that any policy pays to a pair
_SPARE, _STEEPEST_CUT = 1.5, 64  # see `_kept`
_LEAST_SLACK, _HALVINGS = 1e-9, 13
_TINY = 1e-30


class ScoutState(Pytree):
    spec: Spec
    pooled: Belief  # from all samples
    direct: Belief  # from those of policies that often visit the pair; the rest are "stray"
    leaders: Array  # int [2, H, S], the leader and the candidate to replace it
    is_direct: Array  # bool [K, S, A], whether each slot's samples of a pair are direct
    most_visits: Array  # [S, A], that a policy was lately expected to pay in one episode
    checked: Array  # [S, A], the episodes up to the end of the phase of each pair's last turn
    played: Array  # [], episodes up to the end of this phase
    restarts: Array  # int [], of single pairs


class Scout(Presets, PhasedLearner):
    """Plays its best policy, and keeps checking every pair in a few episodes drawn at random.

    Its estimates are about averages over time, in which a stretch of episodes has the same weight
    however many samples it brought. So an attack moves them by about its share of the run. A second
    belief, which leaves out the samples that an attack could most cheaply forge, checks the first.
    It is told neither T nor the corruption.

    Args:
        preset: "practical", or "theory" for the untuned efforts of 1; nothing is published.
        noise_effort: multiplies the samples that a pair's variance calls for. More of it costs
            clean regret, and makes a slow recovery from an attack rarer.
        rare_effort: multiplies those that guard against an outcome that has not been seen.
            Below 1 a clean run is cheaper, but recovery from an attack has a heavy tail.
        growth: a phase is this share of the episodes so far.
        trust: in a phase a rival of the leader may add so many times their evidence to its pairs.
        surprise: the second belief overrules the first at a pair where their squared difference,
            times its evidence, is over this times the logarithm of the episodes so far.
    """

    _revision: ClassVar = 2  # Release 0.1.0 had other rules, so its results are not this one's.
    constants: ClassVar = {
        "noise_effort": Constant(theory=1, practical=2.5),
        "rare_effort": Constant(theory=1, practical=1),
        "growth": Constant(theory=0.125, practical=0.125, low=1e-3, high=10),
        "trust": Constant(theory=4, practical=4),
        "surprise": Constant(theory=0.5, practical=0.5),
    }

    _: KW_ONLY
    noise_effort: Scalar = FROM_PRESET
    rare_effort: Scalar = FROM_PRESET
    growth: Scalar = FROM_PRESET
    trust: Scalar = FROM_PRESET
    surprise: Scalar = FROM_PRESET

    def check(self, spec: Spec) -> None:
        _refuse_if_too_large(spec, max(spec.horizon * spec.num_states, spec.num_pairs))

    def init(self, key: Array, spec: Spec) -> ScoutState:
        blank, zeros = Belief.blank(spec), jnp.zeros(spec.pairs)
        _refuse_if_too_large(spec, weights_of(blank.model).size)
        return ScoutState(
            spec,
            pooled=blank,
            direct=blank,
            leaders=jnp.zeros((2, spec.horizon, spec.num_states), jnp.int32),
            is_direct=jnp.ones((_slots(spec), *spec.pairs), bool),
            most_visits=zeros,
            checked=zeros,
            played=jnp.zeros(()),
            restarts=jnp.int32(0),
        )

    def num_slots(self, state: ScoutState) -> int:
        return _slots(state.spec)

    def diagnostics(self, state: ScoutState) -> dict[str, Array]:
        return {"restarts": state.restarts}

    def plan(self, state: ScoutState, counts: Counts, key: Array) -> tuple[ScoutState, Phase]:
        state, keys = self._review(state, counts), jax.random.split(key, 3)
        length = jnp.maximum(1, jnp.floor(self.growth * state.played))
        played = state.played + length

        # The leader's rivals all break ties alike, so that they differ only where evidence does.
        ties = keys[0]
        outlook = Outlook.of(state.spec, state.pooled, jax.random.clone(ties))
        leaders = outlook.leaders(state.leaders, state.direct, self._caution(played), ties)
        trusted = self._trusted(state, leaders.visits)

        def brought(visits: Array) -> Array:
            return jnp.tensordot(_filled(length, trusted), visits, 1, precision="highest")

        pairs = _due(state, keys[1])
        scouts = outlook.scouts(pairs, state.direct, brought(leaders.visits) / length, keys[2])
        routes = jax.tree.map(lambda x, y: jnp.concatenate([x, *y]), leaders, scouts)

        state = self._with_credit(state, routes, state.played / played)
        state = state.replace(leaders=leaders.policies[:2], played=played)
        direct = jnp.where(state.is_direct[:_LEADERS], leaders.visits, 0)
        free = jnp.stack([brought(direct), brought(leaders.visits)])
        state, sent = self._send(state, outlook, pairs, scouts, free, length)
        led = _filled(jnp.maximum(length - sent.sum(), 0), trusted)
        return state, Phase(routes.policies, jnp.concatenate([led, *sent]), length)

    def _review(self, state: ScoutState, counts: Counts) -> ScoutState:
        """Take in a phase's counts, and restart each pair at which the two beliefs disagree."""
        pooled = state.pooled.absorb(counts, jnp.ones_like(state.is_direct))
        direct = state.direct.absorb(counts, state.is_direct)
        surprise = direct.surprise_at(pooled, state.spec.variance_ratio)
        refuted = surprise > self.surprise * jnp.log(state.played + 20)
        restarts = state.restarts + refuted.sum(dtype=jnp.int32)
        return state.replace(
            pooled=pooled.overruled(refuted, direct), direct=direct, restarts=restarts
        )

    def _caution(self, played: Array) -> Array:
        """The widths that the candidate pays for each visit."""
        return jnp.sqrt(jnp.log(played + 2)) / 2

    def _trusted(self, state: ScoutState, visits: Array) -> Array:
        """The most episodes [3] for the leader's rivals, given its visits and theirs [4, S, A].

        Each is limited by its own belief's evidence, at the pairs where it leaves the leader.
        """
        evidence = jnp.stack([x.evidence for x in (state.pooled, state.pooled, state.direct)])
        boldness = (jnp.abs(visits[1:] - visits[:1]) / (evidence + 1)).reshape(3, -1).max(1)
        return jnp.maximum(self.trust / jnp.maximum(boldness, _TINY), 1)

    def _with_credit(self, state: ScoutState, routes: Routes, fading: Array) -> ScoutState:
        """The state with the pairs at which each of these slots' samples are direct.

        If a share c of the episodes is corrupted, a policy that pays p visits to a pair can be
        misled about it by c / p. No weight would do, since a leader's episodes grow without end.
        """
        most = jnp.maximum(routes.visits.max(0), routes.presence.max(0)[..., None])
        most = jnp.maximum(most, fading * state.most_visits)
        is_direct = routes.visits >= _DIRECT_SHARE * most[None]
        return state.replace(most_visits=most, is_direct=is_direct)

    def _send(
        self,
        state: ScoutState,
        outlook: Outlook,
        pairs: Array,
        scouts: Routes,
        free: Array,
        length: Array,
    ) -> tuple[ScoutState, Array]:
        """Fade the evidence of the pairs [N], and give their scouts episodes [2, N] to restore it.

        `free` [2, S, A] is the samples that the leaders bring. Along each axis of two, the direct
        belief and its scout come first.
        """

        def own(table: Array) -> Array:
            return table.ravel()[pairs]

        def at_own_pair(tables: Array) -> Array:
            return tables.reshape(2, len(pairs), -1)[:, jnp.arange(len(pairs)), pairs]

        def written(table: Array, entries: Array) -> Array:
            return table.ravel().at[pairs].set(entries).reshape(table.shape)

        beliefs, free = (state.direct, state.pooled), jax.vmap(own)(free)
        reach, is_direct = map(at_own_pair, (scouts.visits, state.is_direct[_LEADERS:]))
        variance, upside = own(outlook.variance)[None], own(outlook.upside)[None]

        def need(slack: Array | float) -> Array:
            leverage = jnp.maximum(reach - free[1:] / length, 0) / (scouts.cost + slack)
            noise = self.noise_effort * variance * leverage**2
            return noise + self.rare_effort * upside * leverage

        evidence = jnp.stack([own(belief.evidence) for belief in beliefs])
        fading = (own(state.checked)[None] + 1) / (state.played + 1)
        # A need that stray samples meet brings no fresh direct ones, so it keeps no old ones.
        wanted = need(_LEAST_SLACK)
        wanted = jnp.stack([jnp.where(is_direct, wanted, 0).max(0), wanted.max(0)])
        kept = self._kept(evidence, wanted, free, fading)
        sent = _fitted(
            lambda x: _episodes(need(x) - kept - free, reach), length, state.spec.horizon
        )

        direct, pooled = (
            belief.replace(evidence=written(belief.evidence, each))
            for belief, each in zip(beliefs, kept, strict=True)
        )
        # A pair that cannot be reached yet keeps its place at the head of the queue.
        checked = jnp.where(own(_is_reachable(state)), state.played, own(state.checked))
        checked = written(state.checked, checked)
        return state.replace(direct=direct, pooled=pooled, checked=checked), sent

    def _kept(self, evidence: Array, need: Array, free: Array, fading: Array) -> Array:
        """What is left of some evidence, of which a share `fading` would last in a time average.

        It is also cut to a little more than the present flow of samples keeps up. Otherwise the
        many samples of a former leader would outvote the few fresh ones of its scouts.
        """
        sustained = _SPARE * jnp.maximum(need, free / jnp.maximum(1 - fading, _TINY))
        return fading * jnp.clip(sustained, evidence / _STEEPEST_CUT, evidence)


def _pairs_in_a_phase(spec: Spec) -> int:
    """How many pairs have their turn: all of a small model's, and else about twice their root."""
    batches = math.ceil(2 * math.sqrt(spec.num_pairs) / PAIRS_AT_ONCE)
    return min(spec.num_pairs, batches * PAIRS_AT_ONCE)


def _slots(spec: Spec) -> int:
    return _LEADERS + 2 * _pairs_in_a_phase(spec)


def _refuse_if_too_large(spec: Spec, entries_of_a_slot: int) -> None:
    if (entries := _slots(spec) * entries_of_a_slot) > MAX_ENTRIES:
        raise InputError(
            f"Scout has a policy and counts for each of {_slots(spec):,} slots, {entries:,} "
            f"entries, over its limit of {MAX_ENTRIES:,}; use barbar-rl-cover"
        )


def _is_reachable(state: ScoutState) -> Array:
    return jnp.broadcast_to(state.pooled.can_enter(state.spec.start)[:, None], state.spec.pairs)


def _due(state: ScoutState, key: Array) -> Array:
    """The row-major pairs [N] that have waited longest. Chance keeps an attack from timing them."""
    checked = (state.checked + 1) * (1 + jax.random.uniform(key, state.spec.pairs) / 4)
    urgency = jnp.where(_is_reachable(state), -checked, -jnp.inf)
    return lax.top_k(urgency.ravel(), _pairs_in_a_phase(state.spec))[1]


def _filled(episodes: Array, trusted: Array) -> Array:
    """The leader's part of some episodes and its rivals', [4]. No rival can crowd out another."""
    rivals = jnp.minimum(episodes, trusted)
    rivals *= jnp.minimum(episodes / jnp.maximum(rivals.sum(), _TINY), 1)
    return jnp.append(jnp.maximum(episodes - rivals.sum(), 0), rivals)


def _episodes(lacking: Array, reach: Array) -> Array:
    """Those [2, N] in which the scouts bring what each belief lacks. Direct samples serve both."""
    direct = jnp.maximum(lacking[0], 0)
    visits = jnp.stack([direct, jnp.maximum(lacking[1] - direct, 0)])
    # A pair that seems to lead to itself would get a small part of one episode, and so none.
    episodes = jnp.maximum(visits / jnp.maximum(reach, _TINY), jnp.minimum(visits, 1))
    return jnp.where(reach > 0, episodes, 0)


def _fitted(scouting: Callable[[Array], Array], length: Array, horizon: int) -> Array:
    """The scouts' episodes, at about the least slack in their costs that fits a phase."""

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        fits = scouting(jnp.exp(middle)).sum() <= length
        return jnp.where(fits, ends[0], middle), jnp.where(fits, middle, ends[1])

    low, high = jnp.log(jnp.array([_LEAST_SLACK, 1e4 * horizon], length.dtype))
    return scouting(jnp.exp(lax.fori_loop(0, _HALVINGS, halve, (low, high))[1]))
