"""BARBAR-RL (Chen, Du and Jamieson 2021), over an enumerated set of policies."""

import math
from dataclasses import KW_ONLY
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners import estall
from jaxcorrl.learners.contract import Phase
from jaxcorrl.learners.epochs import ListingLearner, halved, next_gaps
from jaxcorrl.learners.presets import DELTA, FROM_PRESET, Constant, Scalar
from jaxcorrl.numerics.sampling import random_argmax, salt_of
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.spec import Spec

_MIN_LEVELS = 16


class Schedule(Pytree):
    """The sizes of one epoch, over L levels."""

    samples: Array  # [L], F_j, or 0 for a level that holds no policy
    allowed_shortfall: Array  # [L]
    phase_length: Array  # []
    rounds: Array  # [], phases in a sub-epoch


class BarbarRLState(Pytree):
    spec: Spec
    epoch: Array  # int [], m, from 1
    levels: Array  # int8 [N]
    leader: Array  # int [], an index into the policies
    counts: Counts  # [L, ...], this sub-epoch's
    finished: Array  # bool [L]; an empty level counts as finished
    rounds_done: Array  # [], rounds of this sub-epoch that have been handed out
    fails: Array  # int []
    rolled_out: Array  # int []


class BarbarRL(ListingLearner):
    """Samples policies in proportion to 1 / gap^2, and never drops one for good.

    Each policy has a level j, for an estimated gap of about eps_j = 2^-j. In epoch m each level
    runs its own ESTALL with F_j replayed episodes, and is drawn with probability F_j / sum F. A
    sub-epoch has `rounds` phases of tau sum F episodes. If an ESTALL is unfinished at its end,
    that is a Fail, and it is repeated. Otherwise the gaps become
    max(2^-m, max(value - eps_j / 16) - value), and the next epoch begins.

    - practical: F_j = f H 4^j (m - j), f = max(4, H), tau = 2, rounds = 2 S A, and a shortfall of
      eps_j / (4 H) is allowed.
    - theory, unverified against the paper's text: with e_j = eps_j / 128,
      F_j = 8 S^2 A^2 H^4 ln(10 N T / delta) / e_j^2, tau = 6, a shortfall of tau e_j / H, and
      rounds = 2 l1 l2 / tau, where l1 = 6 S A ln(H^2 S A / e_j) at the finest level in use and
      l2 = 12 ln(8 T / delta).

    Args:
        preset: "practical" or "theory".
        policies: "all", "stationary", or your own integers [N, H, S].
        scale: multiplies every F_j; by default the preset's.
        delta: the theory preset's failure probability.
    """

    constants: ClassVar = {
        "scale": Constant(theory=1, practical=1, low=1e-20, high=1e6),
        "delta": DELTA,
    }

    _: KW_ONLY
    scale: Scalar = FROM_PRESET
    delta: Scalar = FROM_PRESET

    def init(self, key: Array, spec: Spec) -> BarbarRLState:
        count = self._columns(spec).shape[-1]
        # Epoch m takes some 4^(m - 1) episodes, and its levels are 0 to m - 1.
        levels = max(_MIN_LEVELS, math.ceil(math.log(spec.episodes, 4)) + 2)
        return BarbarRLState(
            spec=spec,
            epoch=jnp.int32(1),
            levels=jnp.zeros(count, jnp.int8),
            leader=jax.random.randint(key, (), 0, count, jnp.int32),
            counts=Counts.of(spec, (levels,)),
            finished=jnp.zeros(levels, bool),
            rounds_done=jnp.zeros(()),
            fails=jnp.int32(0),
            rolled_out=jnp.int32(0),
        )

    def num_slots(self, state: BarbarRLState) -> int:
        return len(state.finished)

    def plan(self, state: BarbarRLState, counts: Counts, key: Array) -> tuple[BarbarRLState, Phase]:
        policies, salt = self._columns(state.spec), salt_of(key)
        state = state.replace(counts=state.counts + counts)
        schedule = self._schedule(state)
        ended = state.rounds_done >= schedule.rounds

        wanted = (schedule.samples > 0) & (ended | ~state.finished)
        found = _play_rounds(state, policies, schedule, wanted, salt + 1)
        state, values = state.replace(finished=state.finished | found.finished), found.values

        state = lax.cond(ended, lambda: _end_sub_epoch(state, values, salt), lambda: state)
        schedule = self._schedule(state)
        # With the empty counts of a new sub-epoch, every policy falls wholly short.
        neediest = jnp.where(ended, random_argmax(salt + 1, 1.0 * _members(state)), found.neediest)
        finished = state.finished | (schedule.samples == 0)
        chosen = jnp.where(finished, state.leader, neediest)
        rounds = jnp.where(finished.all(), schedule.rounds - state.rounds_done, 1)
        state = state.replace(
            finished=finished,
            rounds_done=state.rounds_done + rounds,
            rolled_out=state.rolled_out + jnp.sum(~finished, dtype=jnp.int32),
        )
        slots = jnp.moveaxis(policies[..., chosen], -1, 0)
        return state, Phase(slots, schedule.samples, rounds * schedule.phase_length)

    def diagnostics(self, state: BarbarRLState) -> dict[str, Array]:
        return {"epoch": state.epoch, "fails": state.fails, "rolled_out": state.rolled_out}

    def _schedule(self, state: BarbarRLState) -> Schedule:
        spec, horizon = state.spec, state.spec.horizon
        level = jnp.arange(len(state.finished))
        occupied = _members(state).any(-1)
        accuracy = halved(level)
        if self.preset == "theory":
            accuracy, factor = accuracy / 128, estall.THEORY_ROLLOUT_FACTOR
            log_term = math.log(10 * len(state.levels) * spec.episodes) - jnp.log(self.delta)
            samples = estall.theory_samples(spec, accuracy, log_term)
            allowed = factor * accuracy / horizon
            first = 6 * estall.theory_rollouts(spec, accuracy[state.levels.max()])
            second = 12 * (math.log(8 * spec.episodes) - jnp.log(self.delta))
            rounds = jnp.ceil(2 * first * second / factor)
        else:
            factor = 2
            samples = max(4, horizon) * horizon * (state.epoch - level) / accuracy**2
            samples *= spec.variance_ratio
            allowed = accuracy / (4 * horizon)
            rounds = jnp.asarray(2.0 * spec.num_pairs)
        samples = jnp.where(occupied, jnp.ceil(self.scale * samples), 0)
        return Schedule(samples, allowed, jnp.ceil(factor * samples.sum()), rounds)


def _members(state: BarbarRLState) -> Array:
    """Whether each level holds each policy, [L, N]."""
    return state.levels[None] == jnp.arange(len(state.finished))[:, None]


def _play_rounds(
    state: BarbarRLState, policies: Array, schedule: Schedule, wanted: Array, salt: Array
) -> estall.Round:
    """A round of each wanted level's ESTALL: values [N], and the rest by level, [L]."""

    def play_first(carry: tuple[Array, estall.Round]) -> tuple[Array, estall.Round]:
        waiting, found = carry
        level = jnp.argmax(waiting)
        members = state.levels == level
        sizes = schedule.samples[level], schedule.allowed_shortfall[level]
        own = estall.play_round(
            state.counts[level],
            state.spec.start,
            policies,
            members,
            *sizes,
            salt,
            level * len(members),
        )
        return waiting.at[level].set(False), estall.Round(
            jnp.where(members, own.values, found.values),
            found.finished.at[level].set(own.finished),
            found.neediest.at[level].set(own.neediest),
        )

    nothing = estall.Round(jnp.zeros(len(state.levels)), ~wanted, jnp.zeros(len(wanted), jnp.int32))
    return lax.while_loop(lambda carry: carry[0].any(), play_first, (wanted, nothing))[1]


def _end_sub_epoch(state: BarbarRLState, values: Array, salt: Array) -> BarbarRLState:
    """Empty the counts, and either move to the next epoch's levels or count a Fail."""
    lower_bounds = values - halved(state.levels) / 16
    gaps = next_gaps(values, lower_bounds, state.epoch)
    # floor(-log2 gap) by comparison, since log2 may round a power of two the wrong way.
    levels = jnp.sum(gaps[None] <= halved(jnp.arange(1, len(state.finished)))[:, None], 0)
    passed = state.finished.all()
    return state.replace(
        epoch=state.epoch + passed,
        levels=jnp.where(passed, levels.astype(jnp.int8), state.levels),
        leader=jnp.where(passed, random_argmax(salt, lower_bounds), state.leader),
        counts=jax.tree.map(jnp.zeros_like, state.counts),
        finished=jnp.zeros_like(state.finished),
        rounds_done=jnp.zeros_like(state.rounds_done),
        fails=state.fails + ~passed,
    )
