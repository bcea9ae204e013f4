"""BARBAR-RL without a list of policies. This variant is the project's own, and has no proof."""

from dataclasses import KW_ONLY
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.base import checks
from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.learners.contract import Phase, PhasedLearner
from jaxcorrl.learners.presets import FROM_PRESET, Constant, Presets, Scalar
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.evaluation import occupancy_in
from jaxcorrl.tabular.planning import action_gaps, plan
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.transitions import Transitions, weights_of, with_weights

_MAX_DEFAULT_ROOM = 512


class CoverState(Pytree):
    spec: Spec
    epoch: Array  # int [], m, from 0
    gaps: Array  # [H, S, A], g: a policy's estimated gap is its expected sum of these
    design_model: Transitions  # [S, A, S], the latest empirical row of each pair, or zeros
    leader: Array  # int [H, S]
    counts: Counts  # this epoch's
    fails: Array  # int []
    rolled_out: Array  # int []


class Design(Pytree):
    """A mixture under construction, with room for K policies."""

    policies: Array  # int [K, H, S]
    episodes: Array  # [K], 0 for a free slot
    planned: Array  # [S, A], the visits that the epoch expects to end with
    wanting: Array  # bool [], whether to look for another policy


class BarbarRLCover(Presets, PhasedLearner):
    """BARBAR-RL's outline for MDPs with too many policies to list.

    Epoch m aims at the accuracy eps = H 2^-(m+1). A policy is under-sampled if its expected sum of
    min(H, sqrt(f / n(s, a))) exceeds its estimated gap plus eps; backward induction finds the worst
    one. Such policies are mixed with the leader until none is left, each in proportion to
    (1 + log2(1 + gap / eps)) / (gap + eps)^2. If the episodes then leave a policy under-sampled by
    a factor of 2, under the old gaps or the new, that is a Fail and the epoch goes on. Otherwise
    the gaps are replaced.

    Args:
        preset: "practical", or "theory" for the untuned scale of 1; nothing is published.
        scale: f is 4 times this.
        room: slots for policies beside the leader; by default S A, kept between 16 and 512.
            Too little room only costs more phases.
    """

    pool_slots: ClassVar[bool] = True
    constants: ClassVar = {"scale": Constant(theory=1, practical=0.35, low=1e-6, high=1e6)}

    _: KW_ONLY
    scale: Scalar = FROM_PRESET
    room: int | None = static(default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(room=None if self.room is None else checks.whole("room", self.room, high=4096))

    def init(self, key: Array, spec: Spec) -> CoverState:
        states, actions, counts = spec.num_states, spec.num_actions, Counts.of(spec)
        return CoverState(
            spec=spec,
            epoch=jnp.int32(0),
            gaps=jnp.zeros((spec.horizon, states, actions)),
            design_model=counts.transitions,
            leader=jax.random.randint(key, (spec.horizon, states), 0, actions, jnp.int32),
            counts=counts,
            fails=jnp.int32(0),
            rolled_out=jnp.int32(0),
        )

    def num_slots(self, state: CoverState) -> int:
        return 1 + (self.room or min(max(16, state.spec.num_pairs), _MAX_DEFAULT_ROOM))

    def plan(self, state: CoverState, counts: Counts, key: Array) -> tuple[CoverState, Phase]:
        review_key, design_key = jax.random.split(key)
        played = counts.visits.any()
        state = lax.cond(played, lambda: self._review(state, counts, review_key), lambda: state)
        design = self._design(state, design_key)
        explored = design.episodes.sum()
        length = jnp.ceil(jnp.maximum(explored, self._effort(state) / _accuracy(state) ** 2))
        phase = Phase(
            jnp.concatenate([state.leader[None], design.policies]),
            jnp.concatenate([(length - explored)[None], design.episodes]),
            length,
        )
        used = jnp.sum(design.episodes > 0, dtype=jnp.int32)
        return state.replace(rolled_out=state.rolled_out + used), phase

    def diagnostics(self, state: CoverState) -> dict[str, Array]:
        return {"epoch": state.epoch, "fails": state.fails, "rolled_out": state.rolled_out}

    def _effort(self, state: CoverState) -> Array:
        """f H: about this many episodes estimate a policy's value to within 1."""
        return jnp.asarray(4 * self.scale * state.spec.variance_ratio * state.spec.horizon)

    def _excess(
        self, state: CoverState, model: Transitions, visits: Array, slack: float, key: Array | None
    ) -> tuple[Array, Array]:
        """The most under-sampled policy [H, S], and by how much its width passes gap + eps."""
        horizon = state.spec.horizon
        variance = 4 * self.scale * state.spec.variance_ratio
        width = jnp.sqrt(variance / jnp.where(visits > 0, visits, 1)) / slack
        width = jnp.where(visits > 0, jnp.minimum(width, horizon), horizon)
        excess = jnp.broadcast_to(width, state.gaps.shape) - state.gaps
        worst = plan(model, excess, horizon, key, finite=True)
        return worst.policy, jnp.sum(state.spec.start * worst.values[0]) - _accuracy(state)

    def _design(self, state: CoverState, key: Array) -> Design:
        """Add episodes of the most under-sampled policy until there is none, or no room."""
        spec, room = state.spec, self.num_slots(state) - 1

        def extend(carry: tuple[Design, Array]) -> tuple[Design, Array]:
            design, key = carry
            key, tie_key = jax.random.split(key)
            policy, excess = self._excess(state, state.design_model, design.planned, 1, tie_key)
            occupancy = occupancy_in(state.design_model, spec.start, policy)
            margin = jnp.sum(occupancy * state.gaps) + _accuracy(state)
            # A gap that stays far above eps needs ever more evidence. Otherwise bad luck keeps the
            # best policy out of favour, epoch after epoch, often enough for linear regret.
            evidence = 1 + jnp.log2(margin / _accuracy(state))
            episodes = jnp.maximum(
                1, self._effort(state) * jnp.maximum(evidence / margin**2, 1 / margin)
            )

            # Slots fill in order, so a policy that acts alike is found before the first free slot.
            alike = ((design.policies == policy[None]) | (occupancy.sum(-1) == 0)[None]).all((1, 2))
            usable = alike | (design.episodes == 0)
            slot, wanting = jnp.argmax(usable), (excess > 0) & usable.any()
            held = design.episodes[slot]
            episodes = jnp.where(wanting, jnp.maximum(episodes, held / 2), 0)
            return Design(
                design.policies.at[slot].set(jnp.where(held > 0, design.policies[slot], policy)),
                design.episodes.at[slot].add(episodes),
                design.planned + episodes * spec.pooled(occupancy),
                wanting,
            ), key

        empty = Design(
            jnp.zeros((room, spec.horizon, spec.num_states), jnp.int32),
            jnp.zeros(room),
            state.counts.visits,
            jnp.array(True),
        )
        return lax.while_loop(lambda carry: carry[0].wanting, extend, (empty, key))[0]

    def _review(self, state: CoverState, phase_counts: Counts, key: Array) -> CoverState:
        """Take in a phase's counts, and either end the epoch or count a Fail."""
        counts, horizon = state.counts + phase_counts, state.spec.horizon
        model, rewards, visits = counts.mean_transitions, counts.mean_rewards, counts.visits
        new_gaps = action_gaps(plan(model, rewards, horizon, finite=True))
        covered = self._excess(state, model, visits, 2, None)[1] <= 0
        # Without this, a poor policy that looks best on a few lucky samples takes a whole epoch.
        confirmed = self._excess(state.replace(gaps=new_gaps), model, visits, 2, None)[1] <= 0
        passed = covered & confirmed
        doubted_gaps = jnp.where(covered, jnp.maximum(new_gaps, state.gaps / 4), state.gaps)
        wary = jnp.broadcast_to(rewards, state.gaps.shape) - state.gaps / 16
        leader = plan(model, wary, horizon, key, finite=True).policy
        rows = jnp.where(visits[..., None] > 0, weights_of(model), weights_of(state.design_model))
        return state.replace(
            epoch=state.epoch + passed,
            gaps=jnp.where(passed, new_gaps, doubted_gaps),
            design_model=with_weights(model, rows),
            leader=jnp.where(passed, leader, state.leader),
            counts=jax.tree.map(lambda total: jnp.where(passed, 0, total), counts),
            fails=state.fails + ~passed,
        )


def _accuracy(state: CoverState) -> Array:
    """eps = H 2^-(m+1)."""
    return state.spec.horizon * 0.5 ** (state.epoch + 1.0)
