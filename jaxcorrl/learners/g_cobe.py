"""G-COBE (Wei, Dann and Zimmert 2022, Algorithm 3), over UCBVI with a known budget."""

import math
from dataclasses import KW_ONLY
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.cobe_base import CobeBase, RaceState, halving_weights, last_level
from jaxcorrl.learners.contract import unless_nan
from jaxcorrl.learners.presets import DELTA, FROM_PRESET, Constant, Scalar
from jaxcorrl.learners.two_model_select import Duel, Terms
from jaxcorrl.numerics.batching import rarely
from jaxcorrl.numerics.sampling import split, uniforms
from jaxcorrl.numerics.short_axes import fold_last
from jaxcorrl.tabular.evaluation import occupancy_in
from jaxcorrl.tabular.planning import Plan
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.transitions import Transitions

NOMINATE, DEFEND, PLAIN_COBE = 1, 2, 3  # the paper's phases
_CANDIDATE = 0  # k is never 0, so that base learner's place takes the candidate's episodes
_NEVER = 1e30


class GCobeState(Pytree):
    basic: RaceState  # phase 1's run, the challenger of phase 2, or phase 3's COBE
    weights: Array  # [L], of its base learners
    phase: Array  # int []
    level: Array  # int [], the k of phases 1 and 2
    terms: Terms  # of that k
    votes: Array  # int [H, S, A], how often base learner k chose each action in phase 1
    candidate: Array  # int [H, S]
    duel: Duel


class GCobe(CobeBase):
    """COBE with a gap-dependent bound: it names a best policy, and then checks it ever more rarely.

    With g = ln(T / delta), let beta4 = effort (2 beta1 + 84 beta2 H g + 2 beta3). For rising k:

    1. Run COBE's race for L = beta2^2 4^k / beta4 episodes. If its test fires, go to the next k.
       Otherwise the candidate is the policy that base learner k played most.
    2. Play the candidate or, with a falling probability, a COBE over all other policies. Go to the
       next k if the candidate's lead per episode proves less than half of sqrt(beta4 / L).
    3. Once L is over T, run COBE.

    It gains on COBE only if one policy is best by a clear gap.

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        scale: as in `Cobe`.
        margin: as in `Cobe`.
        slack: as in `Cobe`.
        regret_scale: as in `Cobe`.
        betas: as in `Cobe`. For L and phase 2, beta1 is at least 16 g and beta3 at least
            10 sqrt(beta1 g), as the paper asks.
        delta: the failure probability.
        effort: as above; 10^4 in the paper.
        caution: multiplies the allowances for noise in phase 2; 1 in the paper.
    """

    constants: ClassVar = {
        "scale": Constant(theory=1, practical=0.016),
        "margin": Constant(theory=8, practical=1),
        "slack": Constant(theory=21, practical=0),
        "regret_scale": Constant(theory=1, practical=0.03),
        "effort": Constant(theory=1e4, practical=0.0039, low=1e-9),
        "caution": Constant(theory=1, practical=0.01),
        "delta": DELTA,
    }

    _: KW_ONLY
    effort: Scalar = FROM_PRESET
    caution: Scalar = FROM_PRESET

    def init(self, key: Array, spec: Spec) -> GCobeState:
        first, second, third = self._raised_betas(spec)
        reach = (jnp.sqrt(first) + third) / second + 2 * spec.horizon
        level = jnp.ceil(jnp.log2(reach)).astype(jnp.int32)
        basic, terms = self._start_cobe(spec), self._terms(spec, level)
        votes = jnp.zeros((spec.horizon, spec.num_states, spec.num_actions), jnp.int32)
        weights, phase = jnp.zeros(len(basic.plays), float), jnp.int32(NOMINATE)
        blank = GCobeState(
            basic, weights, phase, level, terms, votes, votes[..., 0], Duel.first(terms)
        )
        return self._enter(blank, phase, level, basic.level)

    def act(self, state: GCobeState, key: Array) -> tuple[GCobeState, Array]:
        basic, spec, (coin_key, key) = state.basic, state.basic.spec, split(key)
        budgets = self._budgets(spec, state.weights)
        playing, counts, best = self._draw_and_plan(basic, state.weights, budgets, key)
        defending = state.phase == DEFEND
        challenged = defending & (uniforms(coin_key, ()) < state.duel.chance)
        other = best_other_policy(counts.mean_transitions, spec.start, best, state.candidate)
        policy = jnp.where(challenged, other, jnp.where(defending, state.candidate, best.policy))
        playing = jnp.where(defending & ~challenged, _CANDIDATE, playing)
        chosen = policy[..., None] == np.arange(spec.num_actions)[None, None]
        votes = state.votes + (chosen & (playing == state.level))
        return state.replace(basic=basic.replace(playing=playing), votes=votes), policy

    def update(self, state: GCobeState, trajectory: Trajectory, key: Array) -> GCobeState:
        duel = state.duel.after(state.basic.playing != _CANDIDATE, trajectory.rewards.mean())
        # A base learner's plan shows a NaN among its rewards, but the candidate has no plan.
        candidate = unless_nan(state.candidate, duel.lead.total)
        state = state.replace(basic=state.basic.after(trajectory), duel=duel, candidate=candidate)
        alarm, finished = self._events(state)
        return rarely(alarm | finished, self._move_on, state)

    def diagnostics(self, state: GCobeState) -> dict[str, Array]:
        return {"phase": state.phase, "level": state.level, "fails": state.basic.fails}

    def _raised_betas(self, spec: Spec) -> tuple[Array, Array, Array]:
        (first, second, third), log_term = self._betas(spec), self._log_term(spec)
        first = jnp.maximum(first, 16 * spec.variance_ratio * log_term)
        return first, second, jnp.maximum(third, 10 * jnp.sqrt(first * log_term))

    def _terms(self, spec: Spec, level: Array) -> Terms:
        first, second, third = self._raised_betas(spec)
        noise = 42 * second * 2 * spec.horizon * self._log_term(spec)
        fourth = self.effort * (2 * first + noise + 2 * third)
        length = jnp.ceil((second * 2 ** level.astype(float)) ** 2 / fourth)
        return Terms(*(jnp.asarray(x, float) for x in (first, third, fourth, length, self.caution)))

    def _events(self, state: GCobeState) -> tuple[Array, Array]:
        """Whether BASIC's test fires, and whether phase 1 or an epoch of phase 2 is finished."""
        budgets = self._budgets(state.basic.spec, state.weights)
        nominated = (state.phase == NOMINATE) & (state.duel.played >= state.terms.length)
        fought = (state.phase == DEFEND) & state.duel.is_over(state.terms)
        return self._some_learner_lags(state.basic, state.weights, budgets), nominated | fought

    def _move_on(self, state: GCobeState) -> GCobeState:
        basic, (alarm, finished) = state.basic, self._events(state)
        nominating, defending = state.phase == NOMINATE, state.phase == DEFEND
        duel = _either(defending & finished, state.duel.next(state.terms), state.duel)
        most_epochs = 3 * math.log(basic.spec.episodes) ** 2
        lost = defending & ((duel.rises < 0) | (duel.epoch > most_epochs))
        given_up = lost | (nominating & alarm)
        state = state.replace(
            basic=basic.replace(fails=basic.fails + alarm),
            candidate=jnp.where(
                nominating, jax.lax.argmax(state.votes, 2, jnp.int32), state.candidate
            ),
            duel=_either(nominating, Duel.first(state.terms), duel),
        )
        phase = jnp.where(given_up, NOMINATE, jnp.where(nominating, DEFEND, state.phase))
        # A COBE starts at its first level in each epoch, and rises when its own test fires.
        inner = jnp.where(finished, self._first_cobe_level(basic.spec), basic.level + 1)
        return self._enter(state, phase, state.level + given_up, inner)

    def _enter(self, state: GCobeState, phase: Array, level: Array, inner: Array) -> GCobeState:
        """Start a run of BASIC: at `level` in phase 1, and as a COBE at `inner` in the others."""
        basic, spec = state.basic, state.basic.spec
        terms, count = self._terms(spec, level), len(basic.plays)
        too_long = (terms.length > spec.episodes) | (level > last_level(spec))
        inner = jnp.where(phase == NOMINATE, self._first_cobe_level(spec), inner)
        phase = jnp.where(too_long, PLAIN_COBE, phase)
        nominating = phase == NOMINATE
        reach = jnp.sqrt(terms.beta1 * terms.length) / self._betas(spec)[1]
        top = jnp.ceil(jnp.log2(2 * spec.horizon * terms.length))
        weights = nominating_weights(level, top, reach, count), halving_weights(inner, count)
        return state.replace(
            basic=basic.afresh(jnp.where(nominating, level, inner), basic.fails),
            weights=jnp.where(nominating, *weights),
            phase=phase,
            level=level,
            terms=terms,
            votes=jnp.zeros_like(state.votes),
            duel=_either(nominating, Duel.first(terms), state.duel),  # phase 1 uses its clock
        )


def nominating_weights(level: Array, top: Array, reach: Array, count: int) -> Array:
    """Eq. 9, [L]: min((reach + 2^k) / 2^i, 1 / (2 (top - k))) for k < i <= top; k has the rest."""
    index = np.arange(count)
    falling = (reach + 2 ** level.astype(float)) / jnp.asarray(2.0**index, float)
    others = jnp.minimum(falling, 1 / (2 * jnp.maximum(top - level, 1)))
    others = jnp.where((index > level) & (index <= top), others, 0)
    return jnp.where(index == level, 1 - others.sum(), others)


def best_other_policy(
    transitions: Transitions, start: Array, best: Plan, candidate: Array
) -> Array:
    """The best policy [H, S] of a plan that leaves the candidate at some state that it can reach.

    One change to the plan is enough. It costs the state's probability times the action's gap, which
    is 0 where the plan leaves the candidate already.
    """
    horizon, states, actions = best.action_values.shape
    barred = candidate[..., None] == np.arange(actions)[None, None]
    others = jnp.where(barred, -_NEVER, best.action_values)
    runner_up = jax.lax.argmax(others, 2, jnp.int32)
    reached = fold_last(jnp.add, occupancy_in(transitions, start, best.policy))
    agrees = best.policy == candidate
    cost = jnp.where(agrees, reached * (best.values - fold_last(jnp.maximum, others)), -1)
    cheapest = jax.lax.argmin(jnp.where(reached > 0, cost, jnp.inf).ravel(), 0, jnp.int32)
    here = np.arange(horizon * states).reshape(horizon, states) == cheapest
    return jnp.where(here & agrees, runner_up, best.policy)


def _either(first_holds: Array, first: Duel, second: Duel) -> Duel:
    return jax.tree.map(lambda one, other: jnp.where(first_holds, one, other), first, second)
